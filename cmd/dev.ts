import { realpathSync } from 'node:fs';
import { Command } from 'commander';
import { startDemo, type Demo } from '../pkg/command/sandbox/demo.ts';
import { startSandbox, type Sandbox } from '../pkg/command/sandbox/sandbox.ts';
import { suggestionsFor } from '../pkg/command/sandbox/suggestions.ts';
import { renderTree } from '../pkg/command/status/render.ts';
import { parseGates } from '../pkg/controller/gates.ts';
import { UserError } from '../pkg/util/errors.ts';
import { withExamples } from './shared/options.ts';
import { interruption, columns, print, progress, withActivityLine } from './shared/terminal.ts';

export function devCommand(): Command {
  const command = new Command('dev')
    .description('Start a throwaway control plane and registry on loopback, with xfam and an example family.')
    .option('--once', 'exit as soon as the example is healthy')
    .option('--feature-gates <list>', "gates for the sandbox's manager, as in +A,-B")
    .action(runSandbox);
  return withExamples(command, {
    'Start the sandbox, and keep it until Ctrl-C': 'xfam dev',
    'Check that this installation works': 'xfam dev --once',
    'Try an alpha feature': 'xfam dev --feature-gates +KindPruning',
  });
}

interface DevFlags {
  readonly once?: boolean;
  readonly featureGates?: string;
}

async function runSandbox(flags: DevFlags): Promise<void> {
  const { env } = process;
  const gates = flags.featureGates ?? env['XFAM_FEATURE_GATES'] ?? '';
  parseGates(gates);
  const signal = interruption();
  const entry = realpathSync(process.argv[1] ?? '');
  let sandbox: Sandbox | undefined;
  let healthy = false;
  try {
    progress('Starting etcd, kube-apiserver, kube-controller-manager and a registry on loopback.');
    const starting = <T>(work: Promise<T>) =>
      withActivityLine(
        () => 'Starting',
        () => work,
      );
    sandbox = await starting(startSandbox({ env, controllers: true, progress, signal }));
    progress("There is no kubelet: the example's controllers run as local processes, and no other pod runs.");
    const demo = await starting(startDemo(sandbox, { entry, gates, progress, signal }));
    for await (const _ of showUntilHealthy(demo)) {
      healthy = true;
      if (flags.once) return print('\nEvery package is healthy.');
      print(`\n${suggestionsFor(sandbox, demo.published, entry)}\n`);
      progress('Changes appear here. Ctrl-C stops the sandbox and removes all of it.');
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    await sandbox?.stop();
  }
  if (flags.once && !healthy) throw new UserError('Interrupted before the example was healthy.');
  progress('The sandbox is gone.');
}

/** Shows the tree at each change, and yields once: when it has first become healthy. */
async function* showUntilHealthy(demo: Demo): AsyncGenerator<void> {
  let wasHealthy = false;
  let shown = '';
  let erase = '';
  for await (const { report, complete } of demo.reports) {
    const tree = `\n${renderTree(report)}`;
    if (tree === shown && (wasHealthy || !complete)) continue;
    shown = tree;
    process.stderr.write(erase);
    if (complete && !wasHealthy) {
      [wasHealthy, erase] = [true, ''];
      print(tree);
      yield;
    } else {
      progress(tree);
      erase = eraseSequence(tree);
    }
  }
}

/**
 * The escape sequence that erases `text` from a terminal, so that the next tree replaces it. Empty without a terminal.
 */
function eraseSequence(text: string): string {
  if (!process.stderr.isTTY || process.env['NO_COLOR']) return '';
  const rows = text.split('\n').reduce((sum, line) => sum + Math.max(1, Math.ceil(line.length / (columns() || 80))), 0);
  return `\u001b[${rows}A\u001b[J`;
}
