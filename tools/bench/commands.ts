// `xfam plan` and `xfam status` as a family grows. Its CRDs are small: both commands read only the metadata of those
// that stay as they are, and tools/bench/objects.ts measures the check of those that change.
// Run: npm run build && npx tsx tools/bench/commands.ts [--packages 10,100,156]
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { table } from '../../pkg/util/layout.ts';
import { provider, schemaWith, stream } from '../../test/plan/manifests.ts';
import { crd, packagesIn } from '../../test/support/packages.ts';
import { startTestSandbox } from '../../test/support/sandbox.ts';
import { measureCommand } from './measure.ts';

/** As in the AWS family, where 156 packages have 900. */
const CRDS_EACH = 6;
const [OLD, NEW] = ['v1.0.0', 'v1.1.0'];

const { values } = parseArgs({ options: { packages: { type: 'string', default: '10,100,156' } } });
const sizes = values.packages.split(',').map(Number);
if (!sizes.every((size, at) => size > (sizes[at - 1] ?? 1))) throw new Error('--packages takes rising sizes above 1.');

const box = await startTestSandbox();
const p = packagesIn(box);

/** The first CRD of each service changes between the two versions. */
async function publish(service: string, tag: string): Promise<void> {
  const crds = Array.from({ length: CRDS_EACH }, (_, at) =>
    crd(`kind${at}s.${service}.acme.io`, { schema: schemaWith(at === 0 && tag === NEW ? 'tier' : 'size') }),
  );
  await p.publish(service, tag, crds, { family: p.family, needs: { [p.family]: `>=${OLD}` } });
}

async function fileOf(services: readonly string[], tag: string): Promise<string> {
  const file = join(box.dir, `${tag}.yaml`);
  await writeFile(file, stream(services.map((service) => provider(service, p.reference(service, tag)))));
  return file;
}

async function measure(args: readonly string[]): Promise<string[]> {
  const before = box.audited('cli').length;
  return [...(await measureCommand(box, args)), String(box.audited('cli').length - before)];
}

try {
  await box.startManager();
  await p.publishFamily(OLD);
  const rows = [['PACKAGES', 'COMMAND', 'SECONDS', 'PEAK MIB', 'API REQUESTS']];
  const services: string[] = [];
  for (const size of sizes) {
    // The config provider is one of the packages.
    while (services.length < size - 1) {
      const service = `s${services.length}`;
      services.push(service);
      await Promise.all([publish(service, OLD), publish(service, NEW)]);
    }
    const [installed, upgraded] = [await fileOf(services, OLD), await fileOf(services, NEW)];
    const coldCache = ['--cache-dir', join(box.dir, `cache-${size}`)];
    await measureCommand(box, ['apply', '-f', installed, '--yes', '--timeout', '30m']);
    const commands = {
      'plan, to install': ['plan', '-f', installed, '--offline', ...coldCache],
      'plan, to upgrade': ['plan', '-f', upgraded, ...coldCache],
      'plan, no change': ['plan', '-f', installed],
      status: ['status'],
      'status NAME': ['status', 's0'],
      'status --usage': ['status', '--usage'],
    };
    for (const [label, args] of Object.entries(commands)) rows.push([String(size), label, ...(await measure(args))]);
  }
  console.log(table(rows));
} finally {
  await box.stop();
}
