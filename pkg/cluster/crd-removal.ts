// The only place that deletes a CRD for being empty. The API server has no "delete if empty", so the CRD is first
// closed: its schema is changed to refuse every write. It is deleted only if it is still empty after every create
// that began earlier has ended.
import { z } from 'zod';
import { MRDS } from '../../apis/activation-policy.ts';
import { CRDS, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS } from '../../apis/builtin.ts';
import { preferredResource, splitCrdName, summarizeCrd, type CrdSummary, type CrdVersion } from '../../apis/crd.ts';
import { apiVersionOf, type KubeObject } from '../../apis/kubernetes.ts';
import { PAUSED } from '../../apis/metadata.ts';
import type { Kube } from '../client/kube/api.ts';
import { ApiError } from '../client/kube/errors.ts';
import { sleep } from '../client/kube/timing.ts';
import { messageOf, UserError } from '../util/errors.ts';
import { mapParallel } from '../util/parallel.ts';
import { listOf } from '../util/text.ts';
import { countObjects } from './objects.ts';
import { poll } from './poll.ts';
import type { ClusterClient } from './read.ts';

export interface RemovalOptions {
  /** Called with the CRDs that are still empty at the final count. Returns those of them to delete. */
  readonly confirm: (names: readonly string[]) => Promise<readonly string[]>;
  /**
   * Set by the package loop, whose next reconcile rewrites a closed CRD from its package, even after a crash. Closing
   * then replaces the schema by one that keeps all fields and is far cheaper to serve. Otherwise the schema is kept, and
   * a CRD that stays is opened again here.
   */
  readonly isRepairedByLoop?: boolean;
  /** The provider's pods are gone, so no create can still be waiting for its conversion webhook. */
  readonly isRuntimeStopped?: boolean;
  /** With `isRepairedByLoop`, this is added to the message that a refused write gets. */
  readonly advice?: (crdName: string) => string;
  readonly signal?: AbortSignal;
}

export interface CrdRemoval {
  /** The names of the deleted CRDs. They may still be terminating. */
  readonly removed: readonly string[];
  /** A sentence for each CRD that an error kept from being counted, closed or deleted. */
  readonly failures: readonly string[];
}

interface ClosedCrd {
  readonly name: string;
  readonly summary: CrdSummary;
  /** The CRD's metadata just after it was closed. */
  readonly metadata: KubeObject['metadata'];
}

const REFUSAL = 'xfam is removing this unused kind';
const CONCURRENCY = 4;
/** The time that Kubernetes itself allows for a change to a CRD to reach every API server. */
const PROPAGATION_MS = 5000;
/** The API server cancels a create after this long. */
const LONGEST_CREATE_MS = 34_000;
const CLOSE_TIMEOUT_MS = 120_000;

const Webhooks = z.object({
  webhooks: z
    .array(
      z.object({
        timeoutSeconds: z.number().default(10),
        rules: z.array(z.object({ apiGroups: z.array(z.string()), operations: z.array(z.string()) })).default([]),
      }),
    )
    .default([]),
});

/**
 * Deletes all of `crds` if all are empty, and otherwise none. Resolves to whether they are gone or terminating, and
 * throws if one cannot be counted, closed or deleted.
 */
export async function deleteCrdsIfEmpty(
  client: ClusterClient,
  crds: readonly KubeObject[],
  options: Omit<RemovalOptions, 'confirm'> = {},
): Promise<boolean> {
  const confirm = async (empty: readonly string[]) => (empty.length === crds.length ? empty : []);
  const { removed, failures } = await removeEmptyCrds(client, crds, { ...options, confirm });
  if (failures.length > 0) throw new UserError(listOf(failures, 3));
  return removed.length === crds.length;
}

/** Closes those of `crds` that are empty, and deletes those that stay empty. An error for one does not stop the others. */
export async function removeEmptyCrds(
  client: ClusterClient,
  crds: readonly KubeObject[],
  options: RemovalOptions,
): Promise<CrdRemoval> {
  const { kube } = client;
  const { signal } = options;
  const failures: string[] = [];
  /** Runs `step` for each CRD, and returns the results that are defined. An error goes into `failures`. */
  const forEach = async <In extends { name: string }, Out>(some: In[], step: (one: In) => Promise<Out | undefined>) => {
    const results = await mapParallel(some, CONCURRENCY, (one) =>
      step(one).catch((error: unknown) => {
        signal?.throwIfAborted();
        failures.push(`${one.name} was not removed: ${messageOf(error)}`);
        return undefined;
      }),
    );
    return results.filter((one) => one !== undefined);
  };
  const names = (some: readonly { name: string }[]) => some.map(({ name }) => name);
  const keepEmpty = async <T extends { name: string }>(some: T[]) => {
    const counts = await countObjects(kube, names(some), { signal, atMost: 1 });
    return forEach(some, async (one) => {
      const amount = counts.get(one.name);
      if (typeof amount === 'object') throw new UserError(`its objects cannot be counted: ${amount.unknown}`);
      return amount === 0 ? one : undefined;
    });
  };

  const empty = await keepEmpty(crds.map(({ metadata }) => metadata));
  if (empty.length === 0) return { removed: [], failures };
  const admissionMs = await longestAdmissionMs(kube, new Set(empty.map(({ name }) => splitCrdName(name).group)));
  const closed = await forEach(empty, (metadata) => close(kube, metadata, options));
  const refusing = await forEach(closed, (one) => untilWritesAreRefused(client, one.summary, signal).then(() => one));
  // A create is converted to the storage version after it is validated, and the conversion webhook has no timeout of its own.
  const converts = refusing.some(({ summary }) => summary.conversionWebhook && summary.versions.length > 1);
  const longestCreateMs = converts && !options.isRuntimeStopped ? LONGEST_CREATE_MS : admissionMs;
  if (refusing.length > 0) await sleep(PROPAGATION_MS + longestCreateMs, signal);
  signal?.throwIfAborted();

  const stillEmpty = await keepEmpty(refusing);
  const confirmed = new Set(await options.confirm(names(stillEmpty)));
  const toDelete = stillEmpty.filter(({ name }) => confirmed.has(name));
  const removed = new Set(await forEach(toDelete, (one) => deleteIfStillClosed(kube, one, signal)));
  const staying = options.isRepairedByLoop ? [] : empty.filter(({ name }) => !removed.has(name));
  await forEach(staying, (metadata) => reopen(kube, metadata));
  return { removed: [...removed], failures };
}

/** How long a create in one of these API groups can wait for admission webhooks: the sum of their timeouts. */
async function longestAdmissionMs(kube: Kube, groups: ReadonlySet<string>): Promise<number> {
  const lists = await Promise.all([VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS].map((kind) => kube.objects(kind).list()));
  const seconds = lists
    .flat()
    .flatMap((configuration) => Webhooks.parse(configuration).webhooks)
    .filter(({ rules }) =>
      rules.some(
        ({ apiGroups, operations }) =>
          apiGroups.some((group) => group === '*' || groups.has(group)) &&
          operations.some((operation) => operation === '*' || operation === 'CREATE'),
      ),
    )
    .reduce((sum, { timeoutSeconds }) => sum + timeoutSeconds, 0);
  return Math.min(LONGEST_CREATE_MS, 1000 * seconds);
}

/** Makes every version of the CRD refuse all writes. Undefined if the CRD was deleted or recreated. */
async function close(
  kube: Kube,
  { name, uid }: KubeObject['metadata'],
  { isRepairedByLoop, advice, signal }: RemovalOptions,
): Promise<ClosedCrd | undefined> {
  // If an admission policy would refuse the deletion, fail before the CRD is changed.
  await kube.metadata(CRDS).delete(name, { dryRun: true, signal });
  const crd = await kube.objects(CRDS).get(name, { signal });
  if (!crd || crd.metadata.uid !== uid) return undefined;
  if (hasMrd(crd.metadata)) await setMrdPaused(kube, name, true);
  const openAPIV3Schema = {
    type: 'object',
    'x-kubernetes-preserve-unknown-fields': true,
    'x-kubernetes-validations': [{ rule: 'false', message: advice ? `${REFUSAL}. ${advice(name)}` : REFUSAL }],
  };
  const versions = crd.spec.versions.map((version) =>
    isRepairedByLoop ? { ...version, schema: { openAPIV3Schema } } : withClosingField(version, true),
  );
  const patch = { metadata: { resourceVersion: crd.metadata.resourceVersion }, spec: { versions } };
  const { metadata } = await kube.metadata(CRDS).patch(name, patch, { signal });
  return { name, summary: summarizeCrd(crd), metadata };
}

/** Undoes `close` for a CRD whose schema was kept, and lets Crossplane reconcile the CRD's ManagedResourceDefinition again. */
async function reopen(kube: Kube, { name }: KubeObject['metadata']): Promise<void> {
  const crd = await kube.objects(CRDS).get(name);
  if (!crd) return;
  const versions = crd.spec.versions.map((version) => withClosingField(version, false));
  const { resourceVersion } = crd.metadata;
  await kube.metadata(CRDS).patch(name, { metadata: { resourceVersion }, spec: { versions } });
  if (hasMrd(crd.metadata)) await setMrdPaused(kube, name, false);
}

/**
 * Adds or removes a required field that no object has, named so that the API server's refusal explains itself. A CEL rule
 * would not do with a kept schema: it is skipped for an incomplete object, such as the probe of `untilWritesAreRefused`.
 */
function withClosingField(version: CrdVersion, isClosed: boolean): CrdVersion {
  const schema = version.schema?.openAPIV3Schema;
  const required = [...(schema?.required ?? []).filter((field) => field !== REFUSAL), ...(isClosed ? [REFUSAL] : [])];
  return { ...version, schema: { openAPIV3Schema: { ...schema, required } } };
}

function hasMrd({ ownerReferences }: KubeObject['metadata']): boolean {
  return ownerReferences?.some(({ kind }) => kind === MRDS.kind) ?? false;
}

/** Crossplane 2 rewrites a CRD from its ManagedResourceDefinition, which would undo the closing, unless that is paused. */
async function setMrdPaused(kube: Kube, name: string, isPaused: boolean): Promise<void> {
  const mrds = kube.metadata(MRDS);
  if (await mrds.get(name))
    await mrds.patch(name, { metadata: { annotations: { [PAUSED]: isPaused ? 'true' : null } } });
}

/**
 * Waits until a dry-run create is refused because the CRD is closed, since a busy API server applies a CRD change late. If the
 * dry run is stopped before validation, such as by RBAC, returns at once and leaves only the fixed wait.
 */
async function untilWritesAreRefused(
  { kube, namespace }: ClusterClient,
  crd: CrdSummary,
  signal?: AbortSignal,
): Promise<void> {
  const resource = preferredResource(crd);
  if (!resource) return;
  const probe = { apiVersion: apiVersionOf(resource), kind: resource.kind, metadata: { name: 'xfam-dry-run' } };
  const isRefused = () =>
    kube
      .metadata(resource)
      .create(probe, { namespace, dryRun: true, signal })
      .then(
        () => false,
        (error: unknown) => {
          if (!(error instanceof ApiError)) throw error;
          return error.message.includes(REFUSAL) || error.status !== 422 || !error.message.includes(' is invalid');
        },
      );
  if (!(await poll(CLOSE_TIMEOUT_MS, isRefused))) throw new UserError('it still accepts objects');
}

/** Deletes the CRD, and then its ManagedResourceDefinition, unless the CRD's spec has changed since it was closed. */
async function deleteIfStillClosed(kube: Kube, closed: ClosedCrd, signal?: AbortSignal): Promise<string | undefined> {
  const { name, uid, generation } = closed.metadata;
  const live = (await kube.metadata(CRDS).get(name, { signal }))?.metadata;
  if (!live || live.uid !== uid || live.generation !== generation) return undefined;
  await kube.metadata(CRDS).delete(name, { signal, preconditions: { uid, resourceVersion: live.resourceVersion } });
  if (hasMrd(live)) await kube.metadata(MRDS).delete(name, { signal });
  return name;
}
