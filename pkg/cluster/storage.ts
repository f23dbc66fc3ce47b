// Storage migration: rewrites a CRD's objects so that none is stored in an API version that the next release drops.
import { setTimeout as sleep } from 'node:timers/promises';
import { CRDS } from '../../apis/builtin.ts';
import type { CustomResourceDefinition } from '../../apis/crd.ts';
import type { KubeObject, Resource } from '../../apis/kubernetes.ts';
import type { Kube, MergePatch } from '../client/kube/api.ts';
import { hasStatus } from '../client/kube/errors.ts';
import { compareVersions, describeStorageRemedy } from '../format/crd/changes.ts';
import { describeFindings, buildFindings } from '../format/crd/findings.ts';
import { namespacedName } from '../format/crd/judgement.ts';
import {
  bridgeVersion,
  convertsByWebhook,
  storageVersionName,
  storedVersionNames,
  findVersion,
} from '../format/crd/spec.ts';
import { messageOf, UserError } from '../util/errors.ts';
import { mapParallel } from '../util/parallel.ts';
import { listOf } from '../util/text.ts';
import { countObjects, servedResource } from './objects.ts';
import { poll } from './poll.ts';
import { findTouchedObjects } from './preflight.ts';

export interface MigrationOptions {
  readonly signal?: AbortSignal;
  /** How long to wait for every API server to see a change to the CRD. */
  readonly settleMs?: number;
}

/** No API tells when all replicas have seen a CRD. The API server itself allows them five seconds. */
const SETTLE_MS = 5000;
const CONCURRENCY = 8;
/** How long a request is repeated. It covers a restart of the provider's pod, which serves the conversion webhook. */
const RETRY_MS = 60_000;

/** A migration that has been prepared. It holds no schema, so hundreds fit in memory. */
export interface PreparedMigration {
  readonly name: string;
  /** Where the objects are served in the version that they are to be stored in. */
  readonly resource: Resource;
  readonly target: string;
  readonly dropped: readonly string[];
  /** The CRD's metadata once `target` became its storage version. Absent if only managedFields name a dropped version. */
  readonly switched?: { readonly uid?: string; readonly generation?: number; readonly settledAt: number };
}

/**
 * The first half of a migration: makes a version that both the live CRD and `next` have the storage version. Resolves to
 * undefined if `next` drops no version. Prepare all CRDs before finishing any, so that they share one wait.
 */
export async function prepareMigration(
  kube: Kube,
  next: CustomResourceDefinition,
  { signal, settleMs = SETTLE_MS }: MigrationOptions = {},
): Promise<PreparedMigration | undefined> {
  const { name } = next.metadata;
  const found = await kube.objects(CRDS).get(name, { signal });
  const dropped = found?.spec.versions.map((version) => version.name).filter((one) => !findVersion(next, one)) ?? [];
  if (!found || dropped.length === 0) return undefined;

  const failure = `${name}: its objects cannot be moved out of ${listOf(dropped)}.`;
  const bridged =
    bridgeVersion(found, next) === undefined && (await addNextVersionIfEmpty(kube, found, next, { signal, settleMs }));
  const live = bridged || found;
  const target = bridgeVersion(live, next);
  if (target === undefined) throw new UserError(`${failure} ${describeStorageRemedy(undefined)}`);
  const migration = { name, resource: servedResource(live, target), target, dropped };
  if (!storedVersionNames(live).some((version) => dropped.includes(version))) return migration;
  const loss = await describeConversionLoss(kube, live, target, signal);
  if (loss) throw new UserError(`${failure} ${loss}`);

  const { generation, uid } = (await setStorageVersion(kube, live, target, signal)).metadata;
  return { ...migration, switched: { uid, generation, settledAt: performance.now() + settleMs } };
}

/**
 * The second half: rewrites the objects, and then removes the other versions from `status.storedVersions`. Only the API
 * versions in managedFields change. Both halves can be repeated, so running them again after a crash finishes the job.
 */
export async function finishMigration(kube: Kube, migration: PreparedMigration, signal?: AbortSignal): Promise<void> {
  const { name, target, switched } = migration;
  if (switched) await sleep(Math.max(0, switched.settledAt - performance.now()), undefined, { signal });
  await rewriteObjects(kube, migration, signal);
  if (!switched) return;

  const latest = (await kube.metadata(CRDS).get(name, { signal }))?.metadata;
  if (!latest || latest.uid !== switched.uid || latest.generation !== switched.generation) {
    throw new UserError(`${name} changed while its objects were rewritten, so the migration must start again.`);
  }
  const trim = { metadata: { resourceVersion: latest.resourceVersion }, status: { storedVersions: [target] } };
  await kube.metadata(CRDS).patch(name, trim, { subresource: 'status', signal });
}

/**
 * For an empty CRD that shares no version with `next`: adds the storage version of `next`, and stops serving the
 * others. Returns the CRD if it is still empty five seconds later. The storage version has not changed at that point,
 * so the package loop can undo this.
 */
async function addNextVersionIfEmpty(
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

/**
 * Describes the fields that objects would lose when stored as `target`. Without a conversion webhook, the API server
 * changes only the apiVersion and prunes what the schema lacks.
 */
async function describeConversionLoss(
  kube: Kube,
  live: CustomResourceDefinition,
  target: string,
  signal?: AbortSignal,
): Promise<string | undefined> {
  if (convertsByWebhook(live)) return undefined;
  const risks = storedVersionNames(live)
    .filter((version) => version !== target)
    .flatMap((version) => compareVersions(live, version, live, target));
  const { changes, unreadable } = await findTouchedObjects(kube, live, risks, signal);
  return (
    unreadable ?? describeFindings(buildFindings(live, live, changes).filter(({ severity }) => severity === 'hold'))
  );
}

async function setStorageVersion(kube: Kube, live: CustomResourceDefinition, target: string, signal?: AbortSignal) {
  if (storageVersionName(live) === target) return live;
  const versions = live.spec.versions.map((version) => ({ ...version, storage: version.name === target }));
  return kube.metadata(CRDS).update({ ...live, spec: { ...live.spec, versions } }, { signal });
}

/**
 * Patches the objects so that they are stored in the target version. If the storage version was not switched, patches
 * only those whose managedFields name a dropped version.
 */
async function rewriteObjects(kube: Kube, migration: PreparedMigration, signal?: AbortSignal): Promise<void> {
  const { resource, target, switched } = migration;
  const objects = kube.metadata(resource);
  // All names are read first, as a list's continue token would expire during a long rewrite.
  const pending = new Map<string, { name: string; namespace?: string; stale: boolean }>();
  await retryingBriefFailures(async () => {
    for await (const page of objects.pages({ signal })) {
      for (const object of page) {
        const { name, namespace } = object.metadata;
        const stale = managedFieldsPatch(object, migration) !== undefined;
        if (stale || switched) pending.set(namespacedName(object), { name, namespace, stale });
      }
    }
  });

  await mapParallel([...pending], CONCURRENCY, ([subject, { name, namespace, stale }]) =>
    retryingBriefFailures(async () => {
      const object = stale ? await objects.get(name, { namespace, signal }) : undefined;
      // Even an empty patch makes the API server store the object anew, if its encoding would differ.
      await objects.patch(name, (object && managedFieldsPatch(object, migration)) ?? {}, { namespace, signal });
    }).catch(async (error: unknown) => {
      // A 404 can also mean that the version is no longer served, and then the object is still to do.
      const options = { namespace, signal, fieldSelector: `metadata.name=${name}` };
      if (hasStatus(error, 404) && (await objects.list(options)).length === 0) return;
      throw new UserError(`${migration.name}: ${subject} cannot be rewritten as ${target}: ${messageOf(error)}`);
    }),
  );
}

/**
 * Repeats `request` after a conflict or a server error, such as from a busy conversion webhook. A failed migration starts
 * again from the first CRD, so one lost request must not fail it.
 */
async function retryingBriefFailures(request: () => Promise<void>): Promise<void> {
  let failure: Error | undefined;
  const isDone = await poll(
    RETRY_MS,
    () => request().then(() => true),
    (error) => (failure = error),
  );
  if (!isDone && failure) throw failure;
}

/** The patch that changes dropped versions in managedFields to the target version. Undefined if there are none. */
function managedFieldsPatch(
  { metadata }: KubeObject,
  { resource, target, dropped }: PreparedMigration,
): MergePatch | undefined {
  const { resourceVersion, managedFields: entries = [] } = metadata;
  const apiVersionOf = (version: string) => `${resource.group}/${version}`;
  const isStale = (entry: (typeof entries)[number]) => dropped.some((old) => entry['apiVersion'] === apiVersionOf(old));
  if (!entries.some(isStale)) return undefined;
  const managedFields = entries.map((entry) =>
    isStale(entry) ? { ...entry, apiVersion: apiVersionOf(target) } : entry,
  );
  return { metadata: { resourceVersion, managedFields } };
}
