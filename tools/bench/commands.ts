// The commands as a platform grows. Each service has three small CRDs, 100 resources of 3 KB and five Compositions of
// four resources each. The upgrade removes a field from every CRD, so `plan` must read every resource and Composition.
// Linux only. Run: npm run build && npx tsx tools/bench/commands.ts [--services 10,100]
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { CRDS } from '../../apis/builtin.ts';
import { COMPOSITIONS } from '../../apis/installed.ts';
import { table } from '../../pkg/util/layout.ts';
import { mapParallel } from '../../pkg/util/parallel.ts';
import { provider, stream } from '../../test/plan/manifests.ts';
import { crd, packagesIn, resourceNamed } from '../../test/support/packages.ts';
import { startTestSandbox, until } from '../../test/support/sandbox.ts';
import { map, object, OPEN, TEXT } from '../../test/support/schemas.ts';
import { cpuSeconds, measureCommand, measureCommandWithCpu } from './measure.ts';

const EACH_SERVICE = { crds: 3, resources: 100, compositions: 5 };
const [OLD, NEW] = ['v1.0.0', 'v1.1.0'];

const { values } = parseArgs({ options: { services: { type: 'string', default: '10,100' } } });
const sizes = values.services.split(',').map(Number);
if (!sizes.every((size, at) => size > (sizes[at - 1] ?? 0))) throw new Error('--services takes rising numbers.');

const times = <T>(amount: number, make: (index: number) => T) => Array.from({ length: amount }, (_, n) => make(n));
const crdName = (service: string, index: number) => `kind${index % EACH_SERVICE.crds}s.${service}.acme.io`;
/** With its managedFields, a resource that has these tags takes 3 KB. */
const tags = Object.fromEntries(times(30, (n) => [`tag-${n}`, `value-${n}`.repeat(8)]));

const box = await startTestSandbox();
const p = packagesIn(box);

async function publish(service: string, tag: string): Promise<void> {
  const forProvider = object({ region: TEXT, tags: map(TEXT), ...(tag === OLD && { acl: TEXT }) });
  const schema = object({ spec: object({ forProvider }), status: OPEN });
  const crds = times(EACH_SERVICE.crds, (n) => crd(crdName(service, n), { schema }));
  const spec = { capabilities: ['safe-start'] };
  await p.publish(service, tag, crds, { family: p.family, needs: { [p.family]: `>=${OLD}` }, spec });
}

function resourceOf(service: string, index: number, forProvider: object) {
  const { group, version, kind } = resourceNamed(crdName(service, index));
  return { apiVersion: `${group}/${version}`, kind, metadata: { name: `r${index}` }, spec: { forProvider } };
}

/** Every other Composition patches its resources, and the rest have a Go template. */
function compositionOf(service: string, index: number) {
  const patches = [{ fromFieldPath: 'spec.region', toFieldPath: 'spec.forProvider.region' }];
  const resources = times(4, (n) => ({ name: `r${n}`, base: resourceOf(service, n, { tags: { a: 'b' } }), patches }));
  const template = resources
    .map(({ name, base: { apiVersion, kind } }) =>
      [
        `apiVersion: ${apiVersion}\nkind: ${kind}`,
        `metadata:\n  annotations:\n    gotemplating.fn.crossplane.io/composition-resource-name: ${name}`,
        'spec:\n  forProvider:\n    region: {{ .observed.composite.resource.spec.region }}\n',
      ].join('\n'),
    )
    .join('---\n');
  const input =
    index % 2 === 0
      ? { apiVersion: 'pt.fn.crossplane.io/v1beta1', kind: 'Resources', resources }
      : { apiVersion: 'gotemplating.fn.crossplane.io/v1beta1', kind: 'GoTemplate', inline: { template } };
  const spec = { mode: 'Pipeline', pipeline: [{ step: 'compose', functionRef: { name: 'function' }, input }] };
  const metadata = { name: `${service}-${index}` };
  return { apiVersion: `${COMPOSITIONS.group}/v1`, kind: COMPOSITIONS.kind, metadata, spec };
}

async function createObjects(service: string): Promise<void> {
  for (let index = 0; index < EACH_SERVICE.resources; index++) {
    const resource = resourceOf(service, index, { region: 'eu-west-1', tags });
    await box.kube.metadata(resourceNamed(crdName(service, index))).create(resource);
  }
  for (const composition of times(EACH_SERVICE.compositions, (n) => compositionOf(service, n))) {
    await until('Compositions to be served', () => box.kube.metadata(COMPOSITIONS).create(composition));
  }
}

async function fileOf(services: readonly string[], tag: string): Promise<string> {
  const file = join(box.dir, `${tag}.yaml`);
  await writeFile(file, stream(services.map((service) => provider(service, p.reference(service, tag)))));
  return file;
}

async function measure(args: readonly string[]): Promise<string[]> {
  const servers = box.servers().filter(({ name }) => /apiserver|etcd/.test(name));
  const serverCpu = () => servers.reduce((sum, { pid }) => sum + cpuSeconds(pid), 0);
  const before = { requests: box.audited('cli').length, cpu: serverCpu() };
  const own = await measureCommandWithCpu(box, args);
  return [...own, (serverCpu() - before.cpu).toFixed(2), String(box.audited('cli').length - before.requests)];
}

try {
  await box.kube.objects(CRDS).create(crd(`${COMPOSITIONS.plural}.${COMPOSITIONS.group}`));
  await box.startManager();
  await p.publishFamily(OLD);
  const rows = [['SERVICES', 'COMMAND', 'SECONDS', 'PEAK MIB', 'CPU S', 'API SERVER AND ETCD CPU S', 'API REQUESTS']];
  for (const [at, size] of sizes.entries()) {
    const services = times(size, (n) => `s${n}`);
    const added = services.slice(sizes[at - 1] ?? 0);
    await mapParallel(added, 4, (service) => Promise.all([publish(service, OLD), publish(service, NEW)]));
    const [installed, upgraded] = [await fileOf(services, OLD), await fileOf(services, NEW)];
    const coldCache = ['--cache-dir', join(box.dir, `cache-${size}`)];
    await measureCommand(box, ['apply', '-f', installed, '--yes', '--timeout', '30m']);
    await mapParallel(added, 8, createObjects);
    const commands = {
      'plan, to install': ['plan', '-f', installed, '--offline', ...coldCache],
      'plan, to upgrade': ['plan', '-f', upgraded, ...coldCache],
      'plan, no change': ['plan', '-f', installed],
      'trim --dry-run': ['trim', '--dry-run'],
      status: ['status'],
      'status --usage': ['status', '--usage'],
    };
    for (const [label, args] of Object.entries(commands)) rows.push([String(size), label, ...(await measure(args))]);
  }
  console.log(table(rows));
} finally {
  await box.stop();
}
