// One run of the benchmark: the floor on one control plane, and the manager on another.
import { setTimeout as sleep } from 'node:timers/promises';
import { CRDS } from '../../../apis/builtin.ts';
import { isConditionTrue } from '../../../apis/conditions.ts';
import { crdNameOf } from '../../../apis/crd.ts';
import { PACKAGE_LABEL } from '../../../apis/metadata.ts';
import { PROVIDERS } from '../../../apis/package.ts';
import { isActive, PROVIDER_REVISIONS } from '../../../apis/revision.ts';
import { UserError } from '../../../pkg/util/errors.ts';
import { stringifyJson } from '../../../pkg/util/json.ts';
import { mapParallel } from '../../../pkg/util/parallel.ts';
import type { TestRegistry } from '../../../test/supply/server.ts';
import { isWrite } from '../../../test/support/audit.ts';
import { packagesIn } from '../../../test/support/packages.ts';
import type { TestSandbox } from '../../../test/support/sandbox.ts';
import { cpuSeconds, peakMiB } from '../measure.ts';
import { gapOf, median, type Figures } from './figures.ts';
import { definitionOf, type Workload } from './workload.ts';

export const TAGS = ['v1.0.0', 'v1.1.0'] as const;

const PATIENCE_MS = 900_000;
const QUIET_MS = 5000;
const RESTART_MS = 20_000;

/** The seconds that it takes to post the CRDs, four at a time and with no manager, and to see them in discovery. */
export async function measureFloor(box: TestSandbox, workload: Workload): Promise<number> {
  const bodies = [...workload.values()].flat().map((crd) => {
    // Only a manager could say where a conversion webhook is.
    const { spec, ...rest } = definitionOf(crd);
    return { metadata: rest.metadata, json: stringifyJson({ ...rest, spec: { ...spec, conversion: undefined } }) };
  });
  const began = performance.now();
  await mapParallel(bodies, 4, (body) => box.kube.metadata(CRDS).create(body));
  await poll('discovery', 250, () => isServed(box, workload));
  return (performance.now() - began) / 1000;
}

/** `registry` has the workload at both tags. */
export async function measureManager(
  box: TestSandbox,
  registry: TestRegistry,
  workload: Workload,
  { floor, idleSeconds }: { readonly floor: number; readonly idleSeconds: number },
): Promise<Figures> {
  const figures: Figures = {};
  const names = [...workload.keys()];
  const packages = packagesIn({ kube: box.kube, registry: registry.host });
  let manager = await box.startManager();
  let peak = 0;

  async function phase(name: string, act: () => Promise<unknown>, tag?: string) {
    const before = { requests: box.audited().length, pulls: registry.seen.length, cpu: cpuSeconds(manager.pid) };
    const [began, { pid }] = [performance.now(), manager];
    await act();
    if (tag) {
      // Each look lists every package, and takes time from the API server.
      const isDone = async () => (await allRun(box, names.length, tag)) && isServed(box, workload);
      await poll(`every package to run ${tag}`, 250 + 10 * names.length, isDone);
      const seconds = (performance.now() - began) / 1000;
      Object.assign(figures, { [`${name}, s`]: seconds, [`${name}, against the floor`]: seconds / floor });
    }
    await quiet(box);
    const requests = box
      .audited()
      .slice(before.requests)
      .filter(({ resource }) => resource !== 'events');
    Object.assign(figures, {
      [`${name}, writes`]: requests.filter(isWrite).length,
      [`${name}, reads`]: requests.filter((it) => !isWrite(it)).length,
      [`${name}, registry requests`]: registry.seen.length - before.pulls,
      [`${name}, manager's CPU s`]: cpuSeconds(manager.pid) - (manager.pid === pid ? before.cpu : 0),
    });
    peak = Math.max(peak, Number(peakMiB(manager.pid)));
    return requests;
  }

  await quiet(box);
  await phase('Install', () => mapParallel(names, 1, (name) => packages.install(name, TAGS[0])), TAGS[0]);
  const old = await deploymentsOf(box);
  const upgrade = await phase(
    'Upgrade',
    () => mapParallel(names, 1, (name) => packages.change(name, TAGS[1])),
    TAGS[1],
  );
  const gaps = [...(await deploymentsOf(box))].map(([name, next]) => gapOf(upgrade, [old.get(name) ?? '', next]));
  figures['Upgrade, longest gap with no controller, s'] = Math.max(...gaps);
  figures['Upgrade, median gap, s'] = median(gaps);
  await phase('Restart', async () => {
    await manager.kill();
    manager = await box.startManager();
    await sleep(RESTART_MS);
  });
  if (idleSeconds > 0) await phase('Idle', () => sleep(1000 * idleSeconds));
  return { ...figures, "Manager's peak memory, MiB": peak };
}

async function poll(what: string, everyMs: number, check: () => Promise<boolean>): Promise<void> {
  for (const deadline = Date.now() + PATIENCE_MS; !(await check()); await sleep(everyMs)) {
    if (Date.now() > deadline) throw new UserError(`Timed out waiting for ${what}.`);
  }
}

function quiet(box: TestSandbox): Promise<void> {
  let seen: number | undefined;
  return poll('the manager to go quiet', QUIET_MS, async () => seen === (seen = box.audited().length));
}

async function isServed({ kube }: TestSandbox, workload: Workload): Promise<boolean> {
  const served = new Set((await kube.discoverAll()).map(crdNameOf));
  return [...workload.values()].flat().every(({ name }) => served.has(name));
}

async function allRun({ kube }: TestSandbox, amount: number, tag: string): Promise<boolean> {
  const providers = await kube.objects(PROVIDERS).list();
  if (!providers.every((it) => isConditionTrue(it, 'Installed') && isConditionTrue(it, 'Healthy'))) return false;
  const revisions = (await kube.objects(PROVIDER_REVISIONS).list()).filter(
    (it) => isActive(it) && it.spec.image.endsWith(tag),
  );
  return (
    revisions.filter((it) => isConditionTrue(it, 'RevisionHealthy') && isConditionTrue(it, 'RuntimeHealthy')).length ===
    amount
  );
}

/** By package, the name of its Deployment, which is that of its active revision. */
async function deploymentsOf({ kube }: TestSandbox): Promise<Map<string | undefined, string>> {
  const revisions = (await kube.objects(PROVIDER_REVISIONS).list()).filter(isActive);
  return new Map(revisions.map(({ metadata }) => [metadata.labels?.[PACKAGE_LABEL], metadata.name]));
}
