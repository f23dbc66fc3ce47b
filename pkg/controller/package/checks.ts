// One package's slow requests to the API server, such as dry runs and counts, with their results cached.
import { CRDS } from '../../../apis/builtin.ts';
import { preferredResource } from '../../../apis/crd.ts';
import { CRD } from '../../../apis/installed.ts';
import { apiVersionOf, type KubeObject, namesOf } from '../../../apis/kubernetes.ts';
import { keyOf } from '../../../apis/package.ts';
import { hasRunBefore } from '../../../apis/revision.ts';
import { ApiError } from '../../client/kube/errors.ts';
import { deleteCrdsIfEmpty, type RemovalOptions, removeEmptyCrds } from '../../cluster/crd-removal.ts';
import { listDryRuns, sendDryRuns } from '../../cluster/dry-runs.ts';
import { resourceOfObject } from '../../cluster/kinds.ts';
import { countObjects } from '../../cluster/objects.ts';
import { poll } from '../../cluster/poll.ts';
import { changingCrds, preflight, preflightRelease, type MentionsOfGroup } from '../../cluster/preflight.ts';
import { finishMigration, prepareMigration } from '../../cluster/storage.ts';
import type { ObjectCounts } from '../../format/crd/counts.ts';
import type { Finding } from '../../format/crd/findings.ts';
import { type PackageContent, type PackagedObject, readCrd } from '../../format/xpkg/content.ts';
import { droppedDefinitions, type WantedObject } from '../../model/lifecycle/objects.ts';
import type { PendingRevision } from '../../model/lifecycle/release-check.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { groupBy } from '../../util/collections.ts';
import { ExpiringCache } from '../../util/expiring-cache.ts';
import { hashOf } from '../../util/hash.ts';
import { mapParallel } from '../../util/parallel.ts';
import type { Context } from '../context.ts';
import type { LiveChecks } from './ports.ts';

/** How long a result that depends on custom resources is cached, at least. */
const FRESH_MS = 4000;
/** How long a check with no finding is cached, if no CRD changes. */
const NO_FINDINGS_MS = 3_600_000;
/** How long an accepted dry run is cached. Admission policies can change, and are not watched. */
const ACCEPTED_MS = 120_000;
/** How long to wait before trying again to delete CRDs that could not be deleted. */
const REMOVE_AGAIN_MS = 60_000;
const TERMINATION_MS = 120_000;
const MIGRATIONS_AT_ONCE = 8;

export class CachedChecks implements LiveChecks {
  readonly #context: Context;
  readonly #compositions: MentionsOfGroup;
  readonly #findings: ExpiringCache<Finding[]>;
  readonly #refusals: ExpiringCache<string[]>;
  readonly #counts: ExpiringCache<ObjectCounts>;
  readonly #removals: ExpiringCache<boolean>;
  /** The CRDs that discovery has listed, by UID and generation. */
  #served = new Set<string>();
  /** The CRDs of the last checked release whose changes cannot affect any object. `recheck` skips them. */
  #harmless: { readonly digest: string; readonly names: ReadonlySet<string> } | undefined;

  /** `compositions` is shared by all packages, so that a family's upgrade lists the Compositions once. */
  constructor(context: Context, compositions: MentionsOfGroup) {
    const now = () => context.now();
    this.#context = context;
    this.#compositions = compositions;
    this.#findings = new ExpiringCache(now);
    this.#refusals = new ExpiringCache(now);
    this.#counts = new ExpiringCache(now);
    this.#removals = new ExpiringCache(now);
  }

  async findings(pending: PendingRevision, state: ClusterState, dryRun: boolean): Promise<Finding[]> {
    const { kube, signal } = this.#context;
    const changing = changingCrds(pending, state, dryRun);
    const dropped = namesOf(droppedDefinitions(keyOf(pending.pkg), pending.content, state));
    if (changing.length + dropped.length === 0) return [];
    return this.#findings.getOrLoad(
      hashOf([pending.content.digest, dryRun, hasRunBefore(pending.revision), changing.map(generationKey), dropped]),
      async () => {
        const compositions = this.#compositions;
        const { findings, crds } = await preflightRelease(kube, pending, state, { dryRun, compositions, signal });
        const withFindings = new Set(findings.map(({ crd }) => crd));
        const harmless = crds.filter(({ name }) => !withFindings.has(name));
        this.#harmless = { digest: pending.content.digest, names: new Set(harmless.map(({ name }) => name)) };
        return findings;
      },
      // With no finding, no change could affect a custom resource, so the result holds until a CRD changes.
      (findings, tookMs) =>
        findings.length + dropped.length === 0
          ? NO_FINDINGS_MS
          : lifetimeMs(
              findings.some(({ severity }) => severity !== 'warning'),
              tookMs,
            ),
    );
  }

  async recheck(pending: PendingRevision, state: ClusterState, isWebhookDown: boolean): Promise<Finding[]> {
    const { kube, signal } = this.#context;
    const harmless = this.#harmless?.digest === pending.content.digest ? this.#harmless.names : undefined;
    const objects = changingCrds(pending, state, false).flatMap(({ object }) =>
      harmless?.has(object.name) ? [] : object,
    );
    this.#findings.clear();
    const { findings } = await preflight(kube, pending.content, objects, { dryRun: false, isWebhookDown, signal });
    return findings;
  }

  refusals(pending: PendingRevision, state: ClusterState): Promise<string[]> {
    const dryRuns = listDryRuns(pending, state);
    return this.#refusals.getOrLoad(
      hashOf(dryRuns.map(({ input }) => input)),
      () => sendDryRuns(this.#context.kube, dryRuns),
      (refusals) => (refusals.length > 0 ? FRESH_MS : ACCEPTED_MS),
    );
  }

  async migrateStorage(content: PackageContent, crds: readonly PackagedObject[]): Promise<void> {
    const { kube, cluster, signal } = this.#context;
    this.#findings.clear();
    const prepare = async (object: PackagedObject) =>
      prepareMigration(kube, await readCrd(content, object), { signal });
    const prepared = await mapParallel(crds, MIGRATIONS_AT_ONCE, prepare);
    // One CRD at a time, as its objects are rewritten concurrently and all go through one conversion webhook.
    for (const migration of prepared) if (migration) await finishMigration(kube, migration, signal);
    await mapParallel(crds, MIGRATIONS_AT_ONCE, ({ name }) => cluster.cacheOf(CRD).refresh(name));
  }

  countObjects(crdNames: readonly string[]): Promise<ObjectCounts> {
    return countObjects(this.#context.kube, crdNames, { signal: this.#context.signal });
  }

  recount(crdNames: readonly string[]): Promise<ObjectCounts> {
    const hasObjects = (counts: ObjectCounts) => [...counts.values()].some((amount) => amount !== 0);
    return this.#counts.getOrLoad(
      hashOf(crdNames.toSorted()),
      async (earlier) => {
        const again = await this.countObjects(crdNames.filter((name) => earlier?.get(name) !== 0));
        const others = crdNames.filter((name) => !again.has(name));
        const rest = hasObjects(again) ? others.map((name) => [name, 0] as const) : await this.countObjects(others);
        return new Map([...again, ...rest]);
      },
      (counts, tookMs) => (hasObjects(counts) ? lifetimeMs(true, tookMs) : 0),
    );
  }

  async deleteIfEmpty(definitions: readonly KubeObject[], isRuntimeStopped: boolean): Promise<boolean> {
    const { cluster, signal } = this.#context;
    this.#findings.clear();
    const crds = definitions.filter(({ kind }) => kind === CRD);
    // A package that is being deleted repairs no CRD, and may yet orphan them.
    const options = { isRepairedByLoop: !isRuntimeStopped, isRuntimeStopped, signal };
    const areDeleted = await deleteCrdsIfEmpty(this.#context, crds, options);
    await mapParallel(crds, 4, ({ metadata }) => cluster.cacheOf(CRD).refresh(metadata.name));
    // An XRD's composites are stored under the CRD of its name. That CRD cannot be closed, as Crossplane rewrites it.
    for (const { kind, metadata } of areDeleted ? definitions.filter((live) => live.kind !== CRD) : []) {
      if ((await this.countObjects([metadata.name])).get(metadata.name) !== 0) return false;
      await cluster.cacheOf(kind).delete(metadata.name, { preconditions: { uid: metadata.uid } });
    }
    return areDeleted;
  }

  async removeEmptyCrds(crds: readonly KubeObject[], confirm: RemovalOptions['confirm']) {
    const { cluster, signal } = this.#context;
    const names = namesOf(crds);
    const cacheKey = (some: readonly string[]) => hashOf(some.toSorted());
    const waitMs = this.#removals.msLeft(cacheKey(names));
    if (waitMs > 0) return { removed: [], failures: [], retryAfterMs: waitMs };

    const advice = (name: string) => `To have it back: xfam trim --no-remove --keep ${name}`;
    const options = { confirm, advice, isRepairedByLoop: true, signal };
    const { removed, failures } = await removeEmptyCrds(this.#context, crds, options);
    await poll(TERMINATION_MS, async () => signal.aborted || removed.every((name) => !cluster.state.crd(name)));
    const left = names.filter((name) => !removed.includes(name));
    this.#removals.set(cacheKey(left), true, REMOVE_AGAIN_MS);
    return { removed, failures, retryAfterMs: left.length > 0 ? REMOVE_AGAIN_MS : undefined };
  }

  async wholeMetadata(live: KubeObject): Promise<KubeObject> {
    const { kube, cluster, signal } = this.#context;
    const { name, resourceVersion } = live.metadata;
    const whole = await kube.metadata(resourceOfObject(live)).get(name, { signal });
    if (whole && whole.metadata.resourceVersion === resourceVersion) {
      return { ...whole, metadata: { ...whole.metadata, managedFields: undefined } };
    }
    await cluster.cacheOf(live.kind).refresh(name);
    throw new ApiError(409, 'Conflict', `${live.kind} ${name} has changed`);
  }

  async unserved(wanted: readonly WantedObject[]): Promise<string[]> {
    const { kube, signal } = this.#context;
    const served = new Set(wanted.map(generationKey).filter((state) => this.#served.has(state)));
    const open = wanted.flatMap((one) => {
      const resource = one.object.crd && !served.has(generationKey(one)) && preferredResource(one.object.crd);
      return resource ? [{ one, resource }] : [];
    });
    const ask = async ([apiVersion, group]: [string, typeof open]) => {
      const plurals = new Set((await kube.discover(apiVersion, { signal })).map(({ plural }) => plural));
      for (const { one, resource } of group) if (plurals.has(resource.plural)) served.add(generationKey(one));
    };
    // The API server serves CRDs in the order of writing, so the other groups are queried only once the last is served.
    const groups = [...groupBy(open.toReversed(), ({ resource }) => apiVersionOf(resource))];
    await Promise.all(groups.slice(0, 1).map(ask));
    if (open.slice(-1).every(({ one }) => served.has(generationKey(one)))) await Promise.all(groups.slice(1).map(ask));
    this.#served = served;
    return open.filter(({ one }) => !served.has(generationKey(one))).map(({ one }) => one.name);
  }

  async nameClash(crdName: string): Promise<string | undefined> {
    const crd = await this.#context.kube.objects(CRDS).get(crdName);
    return crd?.status?.conditions?.find(({ type, status }) => type === 'NamesAccepted' && status === 'False')?.message;
  }
}

/** A result that blocks is cached for ten times as long as it took, so that retries take at most a tenth of the time. */
function lifetimeMs(isBlocking: boolean, tookMs: number): number {
  return Math.max(FRESH_MS, isBlocking ? 10 * tookMs : 0);
}

/** Changes when the live object is recreated or its spec is changed. */
function generationKey({ name, live }: WantedObject): string {
  return live ? `${live.metadata.uid}/${live.metadata.generation}` : name;
}
