// What `xfam trim` saves: CRDs, pods and the API server's heap, with real CRDs and objects in some of their kinds.
// Run: npx tsx tools/bench/trim.ts --help
import { setTimeout as sleep } from 'node:timers/promises';
import { Command } from 'commander';
import { CRDS, DEPLOYMENTS } from '../../apis/builtin.ts';
import { crdNameOf, type JsonSchema, preferredResource, summarizeCrd } from '../../apis/crd.ts';
import { apiVersionOf, isDeleting } from '../../apis/kubernetes.ts';
import { listed, wholeNumber } from '../../cmd/shared/options.ts';
import { isConfigCrd } from '../../pkg/format/crd/selection.ts';
import { messageOf } from '../../pkg/util/errors.ts';
import { table } from '../../pkg/util/layout.ts';
import { TestRegistry } from '../../test/supply/server.ts';
import { packagesIn } from '../../test/support/packages.ts';
import { startTestSandbox, type TestSandbox, until } from '../../test/support/sandbox.ts';
import { measureCommand } from './measure.ts';
import { type Crd, definitionOf, publish, readWorkload, type Workload } from './workload.ts';

interface Flags {
  readonly services?: readonly string[];
  readonly inUse: readonly string[];
  readonly kinds: number;
  readonly settle: number;
}

const TAG = 'v1.0.0';
const PATIENCE_MS = 900_000;

/** The first kinds of each service in turn. */
function kindsToUse(workload: Workload, { inUse, kinds }: Flags): Crd[] {
  const managed = [...workload.values()].map((crds) =>
    crds.filter(
      ({ name, group }) => !isConfigCrd(name) && (inUse.length === 0 || inUse.includes(group.split('.')[0] ?? '')),
    ),
  );
  const ranked = managed.flatMap((crds) => crds.map((crd, rank) => ({ crd, rank })));
  return ranked
    .sort((a, b) => a.rank - b.rank)
    .slice(0, kinds)
    .map(({ crd }) => crd);
}

/** The least that a schema asks for. */
function sampleOf({ type, properties = {}, required = [] }: JsonSchema): unknown {
  if (type === 'object') return Object.fromEntries(required.map((name) => [name, sampleOf(properties[name] ?? {})]));
  return type === 'array' ? [] : type === 'string' ? 'sample' : type === 'boolean' ? false : 1;
}

/** Gives a check that the very object is still there. One that is only observed needs no parameters. */
async function createObject({ kube, namespace }: TestSandbox, crd: Crd): Promise<() => Promise<boolean>> {
  const definition = definitionOf(crd);
  const resource = preferredResource(summarizeCrd(definition));
  if (!resource) throw new Error(`${crd.name} serves no version.`);
  const schema = definition.spec.versions.find(({ name }) => name === resource.version)?.schema?.openAPIV3Schema;
  const spec = Object.assign({ managementPolicies: ['Observe'] }, sampleOf(schema?.properties?.['spec'] ?? {}));
  const object = { apiVersion: apiVersionOf(resource), kind: resource.kind, metadata: { name: 'sample' }, spec };
  const { uid } = (await kube.objects(resource).create(object, { namespace })).metadata;
  return async () => {
    const live = await kube.objects(resource).get('sample', { namespace });
    return live !== undefined && live.metadata.uid === uid && !isDeleting(live);
  };
}

/** A provider watches all its kinds, which makes the API server build each one's handler and cache. A list does too. */
async function measure(box: TestSandbox, settleSeconds: number): Promise<string[]> {
  const { kube, namespace } = box;
  const raw = async (path: string) => {
    const { code, stdout, stderr } = await box.kubectl(['get', '--raw', path]);
    if (code !== 0) throw new Error(stderr);
    return stdout;
  };
  const crds = new Set((await kube.metadata(CRDS).list()).map(({ metadata }) => metadata.name));
  for (const resource of await kube.discoverAll()) {
    if (crds.has(crdNameOf(resource))) await kube.metadata(resource).list();
  }
  await raw('/openapi/v2');
  await sleep(1000 * settleSeconds);
  // Pools give up what they hold only at the second collection.
  await raw('/debug/pprof/heap?gc=1');
  const heap = /^# HeapAlloc = (\d+)/m.exec(await raw('/debug/pprof/heap?gc=1&debug=1'))?.[1];
  const deployments = await kube.objects(DEPLOYMENTS).list({ namespace });
  const pods = deployments.reduce((sum, { spec }) => sum + (spec?.replicas ?? 1), 0);
  return [crds.size, pods, Math.round(Number(heap) / 2 ** 20)].map(String);
}

async function bench(path: string, flags: Flags): Promise<void> {
  const workload = await readWorkload(path, flags);
  const registry = await new TestRegistry().start();
  const box = await startTestSandbox({ profiling: true });
  const row = async (label: string) => {
    const cells = [label, ...(await measure(box, flags.settle))];
    console.error(cells.join(' '));
    return cells;
  };
  try {
    await publish(registry, workload, TAG, ['safe-start']);
    await box.startManager();
    const rows = [await row('No provider')];
    const packages = packagesIn({ kube: box.kube, registry: registry.host });
    for (const name of workload.keys()) await packages.install(name, TAG);
    for (const name of workload.keys()) await until(name, () => packages.healthy(name), PATIENCE_MS);
    const checks = await Promise.all(kindsToUse(workload, flags).map((crd) => createObject(box, crd)));
    rows.push(await row('Before'));
    const [seconds] = await measureCommand(box, ['trim', '--yes']);
    rows.push(await row('After'));
    const intact = (await Promise.all(checks.map((check) => check()))).filter(Boolean).length;
    console.log(table([['', 'CRDS', 'PODS', 'LIVE HEAP, MIB'], ...rows]));
    console.log(`xfam trim took ${seconds} s. ${intact} of ${checks.length} objects have kept their UIDs.`);
    if (intact < checks.length) process.exitCode = 1;
  } finally {
    registry.stop();
    await box.stop();
  }
}

const command = new Command('npx tsx tools/bench/trim.ts')
  .description('Install a family with safe-start, create objects, and measure the cluster before and after xfam trim.')
  .argument('<crds>', 'a folder of CRDs, such as package/crds of a provider, or a YAML stream, which may be gzipped')
  .option('--services <names>', 'only these services and the config provider', listed)
  .option('--in-use <names>', 'create objects only in these services', listed, [])
  .option('--kinds <n>', 'how many kinds get an object', wholeNumber, 25)
  .option('--settle <seconds>', 'how long to wait before each measurement', wholeNumber, 20)
  .action(bench);
await command.parseAsync().catch((error: unknown) => command.error(messageOf(error)));
