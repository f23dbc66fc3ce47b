// Keeps a ClusterState current through watches, and wakes each reader when something that it has read changes.
import { SERVICE_ACCOUNTS } from '../../apis/builtin.ts';
import { idOf, ownersOf, type KubeObject, type Resource, specFieldManagers } from '../../apis/kubernetes.ts';
import { FAMILY_LABEL, labelOf } from '../../apis/metadata.ts';
import { isRevision } from '../../apis/package-kinds.ts';
import type { Cache, Caches, Listener } from '../client/kube/api.ts';
import { linkedAbortController, sleep, whenAborted } from '../client/kube/timing.ts';
import { haveOnePublisher, sharesOriginWithFamily } from '../model/rbac/membership.ts';
import { ClusterState, type ClusterEnvironment } from '../model/state/cluster-state.ts';
import { computeIndexKeys, KEYS, ObjectIndex } from '../model/state/object-index.ts';
import { sameJson } from '../util/hash.ts';
import { readOptionsForKind, type AnyResource } from './kinds.ts';
import { ReadTracker } from './read-tracker.ts';
import { withStandIns } from './unreadable.ts';

/** Annotations of Kopf, Argo CD and Flux. A change to them wakes no reader. */
const IGNORED_ANNOTATIONS = /^(kopf\.zalando\.org|argocd\.argoproj\.io|[^/]+\.fluxcd\.io)\//;

/** `changes` waits this long after a change, so that a burst of changes gives one update. */
const GATHER_MS = 250;

export class ClusterWatch {
  /** A write through `cacheOf` shows in this state at once. */
  readonly state: ClusterState;
  readonly #caches: Caches;
  readonly #namespace: string;
  readonly #opening = new Map<string, Promise<void>>();
  readonly #open = new Map<string, Cache<KubeObject>>();
  readonly #trackers: ReadTracker[] = [];

  constructor(caches: Caches, namespace: string, environment?: ClusterEnvironment) {
    this.#caches = caches;
    this.#namespace = namespace;
    this.state = new ClusterState(new ObjectIndex(), environment);
  }

  /**
   * Starts watches of these kinds, and resolves once they are listed. Each job watches only what it needs, so that it
   * needs no other job's permissions.
   */
  async watch(resources: readonly AnyResource[]): Promise<void> {
    for (const resource of resources) {
      if (!this.#opening.has(resource.kind)) this.#opening.set(resource.kind, this.#fill(resource));
    }
    await Promise.all(resources.map(async ({ kind }) => this.#opening.get(kind)));
  }

  cacheOf<T extends KubeObject = KubeObject>(resource: Resource<T> | string): Cache<T> {
    const kind = typeof resource === 'string' ? resource : resource.kind;
    const cache = this.#open.get(kind);
    if (!cache) throw new Error(`${kind} is not watched`);
    return cache as unknown as Cache<T>;
  }

  subscribe<T extends KubeObject>(resources: readonly Resource<T>[], listener: Listener<T>): void {
    for (const resource of resources) this.cacheOf(resource).subscribe(listener);
  }

  /** Calls `act` when an object of these kinds is created or deleted, or changes outside its status. */
  onSpecChange(resources: readonly AnyResource[], act: () => void): void {
    this.subscribe(resources, (after, before) => {
      if (!after || !before || !sameJson(significantFields(after), significantFields(before))) act();
    });
  }

  /** A copy of the state now, and again after every change to these kinds, until `signal` fires. */
  async *changes(resources: readonly AnyResource[], signal: AbortSignal): AsyncGenerator<ClusterState> {
    await this.watch(resources);
    let change = linkedAbortController(signal);
    this.subscribe(resources, () => change.abort());
    while (!signal.aborted) {
      yield this.state.with([]);
      await whenAborted(change.signal);
      await sleep(GATHER_MS, signal);
      change = linkedAbortController(signal);
    }
  }

  /**
   * Returns a state for each reader that records what the reader reads. Calls `wake` with the reader's name when any of
   * that changes.
   */
  track(wake: (reader: string) => void): { stateFor(reader: string): ClusterState; forget(reader: string): void } {
    const tracker = new ReadTracker(wake);
    this.#trackers.push(tracker);
    const { index, environment } = this.state;
    return {
      stateFor: (reader) => new ClusterState(index, environment, tracker.renew(reader)),
      forget: (reader) => tracker.forget(reader),
    };
  }

  async #fill(resource: AnyResource): Promise<void> {
    const { metadataOnly, ...options } = readOptionsForKind(resource);
    const namespace = resource.namespaced ? this.#namespace : undefined;
    const cache = await this.#caches[metadataOnly ? 'metadata' : 'objects'](withStandIns(resource), {
      ...options,
      namespace,
    });
    const { index } = this.state;
    for (const object of cache.list()) index.set(object);
    cache.subscribe((after, before) => {
      if (after) index.set(after);
      else if (before) index.delete(idOf(before));
      const keys = changedKeys(after, before, this.state);
      for (const tracker of this.#trackers) tracker.notify(keys);
    });
    this.#open.set(resource.kind, cache);
  }
}

/**
 * The index keys whose readers must be woken by this change. The family's key is left out if the change affects one
 * member only, so that the work does not grow with the family.
 */
function changedKeys(after: KubeObject | undefined, before: KubeObject | undefined, state: ClusterState): string[] {
  const versions = [after, before].filter((object) => object !== undefined);
  const all = versions.flatMap((object) => [idOf(object), ...computeIndexKeys(object)]);
  const family = labelOf(after ?? before, FAMILY_LABEL) ?? '';
  const ofMember = all.filter((key) => key !== KEYS.family(family));
  if (after && before && sameJson(significantFields(after), significantFields(before))) {
    const hasNewStatus = !sameJson(Reflect.get(after, 'status'), Reflect.get(before, 'status'));
    return hasNewStatus ? ofMember.filter((key) => key !== after.kind) : [KEYS.resourceVersion(idOf(after))];
  }
  const revisions = versions.filter(isRevision);
  if (revisions.length > 0) {
    // Members read their family only to find revisions from other publishers, so with one publisher none needs waking.
    const hasOnePublisher =
      revisions.every((revision) => sharesOriginWithFamily(revision, family, state)) ||
      haveOnePublisher([...revisions, ...state.revisionsInFamily(family)], state.identities);
    return hasOnePublisher ? ofMember : all;
  }
  if (!after || !before) return all;
  const ownerless = ({ metadata, ...rest }: KubeObject) =>
    significantFields({ ...rest, metadata: { ...metadata, ownerReferences: [] } });
  if (after.kind !== SERVICE_ACCOUNTS.kind || !sameJson(ownerless(after), ownerless(before))) return all;
  // If only a ServiceAccount's owners changed, wake only the owners that were removed.
  return ownersOf(before).flatMap(({ uid }) =>
    ownersOf(after).some((owner) => owner.uid === uid) ? [] : KEYS.revision(uid),
  );
}

/**
 * The object without its status, resourceVersion, managedFields and ignored annotations, for comparing two versions of
 * it.
 */
function significantFields(object: KubeObject): unknown {
  const { resourceVersion: _version, managedFields: _fields, annotations = {}, ...metadata } = object.metadata;
  return {
    ...object,
    status: undefined,
    metadata,
    annotations: Object.entries(annotations).filter(([key]) => !IGNORED_ANNOTATIONS.test(key)),
    writers: specFieldManagers(object),
  };
}
