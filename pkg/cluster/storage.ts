// Storage migration: gets a CRD's objects out of the versions that its next release drops.
import { setTimeout as sleep } from 'node:timers/promises';
import { CRDS } from '../../apis/builtin.ts';
import type { CustomResourceDefinition } from '../../apis/crd.ts';
import type { KubeObject } from '../../apis/kubernetes.ts';
import type { Kube, MergePatch } from '../client/kube/api.ts';
import { hasStatus } from '../client/kube/errors.ts';
import { compareVersions, describeStorageRemedy } from '../format/crd/changes.ts';
import { describeFindings, findingsOf } from '../format/crd/findings.ts';
import { nameOf } from '../format/crd/judgement.ts';
import { bridgeVersion, convertsByWebhook, storageVersionOf, storedVersionsOf, versionOf } from '../format/crd/spec.ts';
import { messageOf, UserError } from '../util/errors.ts';
import { mapParallel } from '../util/parallel.ts';
import { listOf } from '../util/text.ts';
import { countObjects, servedResource } from './objects.ts';
import { judgeStored } from './preflight.ts';

export interface MigrationOptions {
  readonly signal?: AbortSignal;
  /** How long every API server gets to learn of the storage version. */
  readonly settleMs?: number;
}

/** No API tells when all replicas have seen a CRD. The API server itself allows them five seconds. */
const SETTLE_MS = 5000;
const SIDE_BY_SIDE = 8;
const CONFLICT_RETRIES = 10;

interface Move {
  readonly live: CustomResourceDefinition;
  readonly target: string;
  readonly dropped: readonly string[];
  readonly signal: AbortSignal | undefined;
}

/**
 * Rewrites the objects in a version that the live CRD and `next` share, then trims `storedVersions`. Nothing in them
 * changes but the versions that their managedFields name.
 * The trim comes last and everything before it can be repeated, so after a kill the same call finishes the job.
 */
export async function migrateStorage(
  kube: Kube,
  next: CustomResourceDefinition,
  { signal, settleMs = SETTLE_MS }: MigrationOptions = {},
): Promise<void> {
  const { name } = next.metadata;
  const found = await kube.objects(CRDS).get(name, { signal });
  const dropped = found?.spec.versions.map((version) => version.name).filter((one) => !versionOf(next, one)) ?? [];
  if (!found || dropped.length === 0) return;

  const failure = `${name}: its objects cannot be moved out of ${listOf(dropped)}.`;
  const bridged =
    bridgeVersion(found, next) === undefined && (await bridgeIfEmpty(kube, found, next, { signal, settleMs }));
  const live = bridged || found;
  const target = bridgeVersion(live, next);
  if (target === undefined) throw new UserError(`${failure} ${describeStorageRemedy(undefined)}`);
  const move = { live, target, dropped, signal };
  if (!storedVersionsOf(live).some((version) => dropped.includes(version))) return rewriteObjects(kube, move, 'stale');
  const loss = await lossOnTheWay(kube, live, target, signal);
  if (loss) throw new UserError(`${failure} ${loss}`);

  const { generation, uid } = (await storeIn(kube, live, target, signal)).metadata;
  await sleep(settleMs, undefined, { signal });
  await rewriteObjects(kube, move, 'all');

  const latest = (await kube.metadata(CRDS).get(name, { signal }))?.metadata;
  if (!latest || latest.uid !== uid || latest.generation !== generation) {
    throw new UserError(`${name} changed while its objects were rewritten, so the migration must start again.`);
  }
  const trim = { metadata: { resourceVersion: latest.resourceVersion }, status: { storedVersions: [target] } };
  await kube.metadata(CRDS).patch(name, trim, { subresource: 'status', signal });
}

/**
 * Gives an empty CRD the storage version of `next`, as the only one that it serves. No object can then be written in an
 * old version, and the storage has not moved yet, so the package can still undo this if one came in just before.
 */
async function bridgeIfEmpty(
  kube: Kube,
  live: CustomResourceDefinition,
  next: CustomResourceDefinition,
  { signal, settleMs }: MigrationOptions,
): Promise<CustomResourceDefinition | undefined> {
  const { name } = live.metadata;
  const isEmpty = async () => (await countObjects(kube, [name], { atMost: 1, signal })).get(name) === 0;
  if (!(await isEmpty())) return undefined;
  const versions = [
    ...live.spec.versions.map((version) => ({ ...version, served: false })),
    ...next.spec.versions
      .filter(({ storage }) => storage)
      .map((version) => ({ ...version, served: true, storage: false })),
  ];
  const spec = { ...live.spec, versions, conversion: undefined };
  await kube.metadata(CRDS).update({ ...live, spec }, { signal });
  await sleep(settleMs, undefined, { signal });
  return (await isEmpty()) ? kube.objects(CRDS).get(name, { signal }) : undefined;
}

/** With no webhook to convert them, objects are merely relabelled, and lose what the target's schema lacks. */
async function lossOnTheWay(
  kube: Kube,
  live: CustomResourceDefinition,
  target: string,
  signal?: AbortSignal,
): Promise<string | undefined> {
  if (convertsByWebhook(live)) return undefined;
  const risks = storedVersionsOf(live)
    .filter((version) => version !== target)
    .flatMap((version) => compareVersions(live, version, live, target));
  const { changes, unreadable } = await judgeStored(kube, live, risks, signal);
  return unreadable ?? describeFindings(findingsOf(live, live, changes).filter(({ severity }) => severity === 'hold'));
}

async function storeIn(kube: Kube, live: CustomResourceDefinition, target: string, signal?: AbortSignal) {
  if (storageVersionOf(live) === target) return live;
  const versions = live.spec.versions.map((version) => ({ ...version, storage: version.name === target }));
  return kube.metadata(CRDS).update({ ...live, spec: { ...live.spec, versions } }, { signal });
}

/** `stale` objects are those whose managedFields name a dropped version. */
async function rewriteObjects(kube: Kube, move: Move, which: 'all' | 'stale'): Promise<void> {
  const { live, target, signal } = move;
  const objects = kube.metadata(servedResource(live, target));
  // All names are read first, as a list's continue token would expire during a long rewrite.
  const pending: { name: string; namespace?: string; stale: boolean }[] = [];
  for await (const page of objects.pages({ signal })) {
    for (const object of page) {
      const { name, namespace } = object.metadata;
      const stale = relabelled(object, move) !== undefined;
      if (stale || which === 'all') pending.push({ name, namespace, stale });
    }
  }

  async function rewrite(item: (typeof pending)[number], retries = CONFLICT_RETRIES): Promise<void> {
    const { name, namespace, stale } = item;
    try {
      const object = stale ? await objects.get(name, { namespace, signal }) : undefined;
      // Even an empty patch makes the API server store the object anew, if its encoding would differ.
      await objects.patch(name, (object && relabelled(object, move)) ?? {}, { namespace, signal });
    } catch (error) {
      // A 404 can also mean that the version is no longer served, and then the object is still to do.
      if (
        hasStatus(error, 404) &&
        !(await objects.list({ namespace, signal, fieldSelector: `metadata.name=${name}` })).length
      )
        return;
      if (hasStatus(error, 409) && retries > 0) return rewrite(item, retries - 1);

      const subject = nameOf({ metadata: item });
      throw new UserError(`${live.metadata.name}: ${subject} cannot be rewritten as ${target}: ${messageOf(error)}`);
    }
  }

  await mapParallel(pending, SIDE_BY_SIDE, (item) => rewrite(item));
}

/** The patch that keeps every field's owner, under the target version. Undefined when none is needed. */
function relabelled({ metadata }: KubeObject, { live, target, dropped }: Move): MergePatch | undefined {
  const { resourceVersion, managedFields: entries = [] } = metadata;
  const apiVersionOf = (version: string) => `${live.spec.group}/${version}`;
  const isStale = (entry: (typeof entries)[number]) => dropped.some((old) => entry['apiVersion'] === apiVersionOf(old));
  if (!entries.some(isStale)) return undefined;
  const managedFields = entries.map((entry) =>
    isStale(entry) ? { ...entry, apiVersion: apiVersionOf(target) } : entry,
  );
  return { metadata: { resourceVersion, managedFields } };
}
