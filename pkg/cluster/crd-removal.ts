// Removes empty CRDs while their kinds are in reach of users. The API server has no "delete if empty", so each CRD is
// first made to refuse every write. That changes its generation, and the package's next reconcile takes it for an edit
// and undoes it: after a crash, and for a CRD that turns out to hold an object.
import { z } from 'zod';
import { CRDS, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS } from '../../apis/builtin.ts';
import { resourceOf, type CrdSummary } from '../../apis/crd.ts';
import { apiVersionOf, type KubeObject } from '../../apis/kubernetes.ts';
import type { Kube } from '../client/kube/api.ts';
import { ApiError } from '../client/kube/errors.ts';
import { sleep } from '../client/kube/timing.ts';
import { messageOf, UserError } from '../util/errors.ts';
import { mapParallel } from '../util/parallel.ts';
import { countObjects } from './objects.ts';
import { patchIfUnchanged } from './patch.ts';
import { poll } from './poll.ts';
import type { ClusterClient } from './read.ts';

export interface SpareCrd {
  readonly live: KubeObject;
  readonly crd: CrdSummary;
}

/** Called once the final count is in. Gives those of the CRDs that are still to go. */
export type ConfirmRemoval = (names: readonly string[]) => Promise<readonly string[]>;

export interface CrdRemoval {
  /** By name. They may still be terminating. */
  readonly removed: readonly string[];
  /** What kept an empty CRD from going, for each such CRD. */
  readonly failures: readonly string[];
}

const REFUSAL = 'xfam is removing this unused kind';
const SIDE_BY_SIDE = 4;
/** What Kubernetes itself allows for a change to a CRD to reach every API server. */
const SPREAD_MS = 5000;
/** The API server gives up on a create after this long. */
const LONGEST_CREATE_MS = 34_000;
const WAIT_MS = 120_000;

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

export async function removeEmptyCrds(
  client: ClusterClient,
  spare: readonly SpareCrd[],
  confirm: ConfirmRemoval,
  signal?: AbortSignal,
): Promise<CrdRemoval> {
  const { kube } = client;
  const failures: string[] = [];
  /** Gives those that pass. One that fails holds up no other. */
  const each = async (some: readonly SpareCrd[], step: (one: SpareCrd) => Promise<SpareCrd | undefined>) => {
    const passed = await mapParallel(some, SIDE_BY_SIDE, (one) =>
      step(one).catch((error: unknown) => {
        signal?.throwIfAborted();
        failures.push(`${one.crd.name} was not removed: ${messageOf(error)}`);
        return undefined;
      }),
    );
    return passed.filter((one) => one !== undefined);
  };
  const namesIn = (some: readonly SpareCrd[]) => some.map(({ crd }) => crd.name);
  const emptyOf = async (some: readonly SpareCrd[]) => {
    const counts = await countObjects(kube, namesIn(some), { signal, atMost: 1 });
    return each(some, async (one) => {
      const amount = counts.get(one.crd.name);
      if (typeof amount === 'object') throw new UserError(`its objects cannot be counted: ${amount.unknown}`);
      return amount === 0 ? one : undefined;
    });
  };

  const empty = await emptyOf(spare);
  if (empty.length === 0) return { removed: [], failures };
  const longestCreate = await longestCreateMs(kube, new Set(empty.map(({ crd }) => crd.group)));
  const closed = await each(empty, (one) => close(kube, one, signal));
  const refusing = await each(closed, (one) => untilRefused(client, one.crd, signal).then(() => one));
  if (refusing.length === 0) return { removed: [], failures };
  await sleep(SPREAD_MS + longestCreate, signal);
  signal?.throwIfAborted();

  const stillEmpty = await emptyOf(refusing);
  const confirmed = new Set(await confirm(namesIn(stillEmpty)));
  const doomed = stillEmpty.filter(({ crd }) => confirmed.has(crd.name));
  return { removed: namesIn(await each(doomed, (one) => deleteIfStillClosed(kube, one, signal))), failures };
}

/** A create that began before its CRD was closed can still be waiting for admission webhooks. */
async function longestCreateMs(kube: Kube, groups: ReadonlySet<string>): Promise<number> {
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

/** The schema keeps every field of an object that is there after all, and is far cheaper to serve than the real one. */
async function close(kube: Kube, { live, crd }: SpareCrd, signal?: AbortSignal): Promise<SpareCrd> {
  const crds = kube.metadata(CRDS);
  // A CRD that an admission policy protects is left as it is, and its provider is not restarted.
  await crds.delete(crd.name, { dryRun: true, signal });
  const openAPIV3Schema = {
    type: 'object',
    'x-kubernetes-preserve-unknown-fields': true,
    'x-kubernetes-validations': [
      { rule: 'false', message: `${REFUSAL}. To have it back: xfam trim --no-remove --keep ${crd.name}` },
    ],
  };
  const versions = crd.versions.map((version) => ({ ...version, schema: { openAPIV3Schema } }));
  return { crd, live: await patchIfUnchanged(crds, { object: live, patch: { spec: { versions } } }, { signal }) };
}

/** A busy API server takes a change up late. Where a dry run is stopped before validation, only the wait is left. */
async function untilRefused({ kube, namespace }: ClusterClient, crd: CrdSummary, signal?: AbortSignal): Promise<void> {
  const resource = resourceOf(crd);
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
  if (!(await poll(WAIT_MS, isRefused))) throw new UserError('it still takes objects');
}

async function deleteIfStillClosed(kube: Kube, closed: SpareCrd, signal?: AbortSignal): Promise<SpareCrd | undefined> {
  const { name, uid, generation } = closed.live.metadata;
  const live = (await kube.metadata(CRDS).get(name, { signal }))?.metadata;
  if (!live || live.uid !== uid || live.generation !== generation) return undefined;
  await kube.metadata(CRDS).delete(name, { signal, preconditions: { uid, resourceVersion: live.resourceVersion } });
  return closed;
}
