// Installs and upgrades real CRDs beside the floor, which is the same CRDs posted with no manager. Linux only.
// Run: npm run bench -- --help
import { cpus, totalmem } from 'node:os';
import { resolve } from 'node:path';
import { Command } from 'commander';
import { listed, wholeNumber } from '../../cmd/shared/options.ts';
import { messageOf } from '../../pkg/util/errors.ts';
import { table } from '../../pkg/util/layout.ts';
import { count } from '../../pkg/util/text.ts';
import { TestRegistry } from '../../test/supply/server.ts';
import { startTestSandbox, type TestSandbox } from '../../test/support/sandbox.ts';
import { medians, type Figures } from './install/figures.ts';
import { measureFloor, measureManager, TAGS } from './install/phases.ts';
import { publish, readWorkload, withChanges, type WorkloadOptions } from './install/workload.ts';

interface Flags extends WorkloadOptions {
  readonly changeEvery: number;
  readonly idle: number;
  readonly runs: number;
  readonly json?: boolean;
}

async function inSandbox<T>(work: (box: TestSandbox) => Promise<T>): Promise<T> {
  const box = await startTestSandbox();
  return work(box).finally(() => box.stop());
}

async function bench(path: string, flags: Flags): Promise<void> {
  // npm runs scripts in the project's root, wherever it was called from.
  const workload = await readWorkload(resolve(process.env['INIT_CWD'] ?? '', path), flags);
  const crds = [...workload.values()].flat().length;
  const machine = `${count(cpus().length, 'core')} of ${cpus()[0]?.model}, ${(totalmem() / 2 ** 30).toFixed(0)} GiB`;
  console.error(
    `${count(workload.size, 'package')} with ${count(crds, 'CRD')}, on ${machine}, Node.js ${process.version}`,
  );

  const runs: Figures[] = [];
  const registry = await new TestRegistry().start();
  try {
    await publish(registry, workload, TAGS[0]);
    await publish(registry, withChanges(workload, flags.changeEvery), TAGS[1]);
    do {
      console.error(`Run ${runs.length + 1} of ${flags.runs}`);
      const floor = await inSandbox((box) => measureFloor(box, workload));
      const figures = await inSandbox((box) =>
        measureManager(box, registry, workload, { floor, idleSeconds: flags.idle }),
      );
      runs.push({ 'Floor, s': floor, ...figures });
    } while (runs.length < flags.runs);
  } finally {
    registry.stop();
  }

  const median = medians(runs);
  if (flags.json) return console.log(JSON.stringify({ packages: workload.size, crds, machine, median, runs }));
  const rows = Object.keys(median).map((label) => [
    label,
    ...[median, ...runs].map((figures) => String(Number(figures[label]?.toFixed(2)))),
  ]);
  console.log(table([['FIGURE', 'MEDIAN', ...runs.map((_run, index) => `RUN ${index + 1}`)], ...rows]));
}

const command = new Command('npm run bench --')
  .description('Measure an install, an upgrade, a restart and idling, each run on fresh control planes.')
  .argument('<crds>', 'a folder of CRDs, such as package/crds of a provider, or a YAML stream, which may be gzipped')
  .option('--services <names>', 'only these services and the config provider', listed)
  .option('--monolith', 'one package, in place of one for each service')
  .option('--conversion-webhook', 'give every CRD a conversion webhook, as upjet providers do')
  .option('--change-every <n>', 'the upgrade changes every nth CRD of a package, or with 0 none', wholeNumber, 10)
  .option('--idle <seconds>', 'how long to watch the idle manager, or 0', wholeNumber, 65)
  .option('--runs <n>', 'how many runs to take the median of', wholeNumber, 3)
  .option('--json', 'print JSON')
  .action(bench);
await command.parseAsync().catch((error: unknown) => command.error(messageOf(error)));
