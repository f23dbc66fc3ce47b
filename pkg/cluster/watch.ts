// Keeps a cluster's state current through watches, and tells who has read something when it changes.
import { SERVICE_ACCOUNTS } from '../../apis/builtin.ts';
import { idOf, ownersOf, type KubeObject, type Resource, specManagersOf } from '../../apis/kubernetes.ts';
import { FAMILY_LABEL, labelOf } from '../../apis/metadata.ts';
import { isRevision } from '../../apis/package-kinds.ts';
import type { Cache, Caches, Listener } from '../client/kube/api.ts';
import { linkedAbortController, sleep, whenAborted } from '../client/kube/timing.ts';
import { haveOnePublisher } from '../model/rbac/membership.ts';
import { ClusterState, type ClusterEnvironment } from '../model/state/cluster-state.ts';
import { indexKeysOf, KEYS, ObjectIndex } from '../model/state/object-index.ts';
import { sameJson } from '../util/hash.ts';
import { readOptionsOf, type AnyResource } from './kinds.ts';
import { ReadTracker } from './read-tracker.ts';
import { withStandIns } from './unreadable.ts';

/** The notes that Kopf, Argo CD and Flux leave on objects. */
const FOREIGN_NOTES = /^(kopf\.zalando\.org|argocd\.argoproj\.io|[^/]+\.fluxcd\.io)\//;

/** An installation changes many objects at once. They are shown together. */
const GATHER_MS = 250;

export class ClusterWatch {
  /** Writes through `cacheOf` are in it at once. */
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

  /** Resolves once the state holds these kinds. Each job asks for its own, so that none needs another's rights. */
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

  /** Calls `act` when more than the status of such an object changes. */
  onSpecChange(resources: readonly AnyResource[], act: () => void): void {
    this.subscribe(resources, (after, before) => {
      if (!after || !before || !sameJson(essenceOf(after), essenceOf(before))) act();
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

  /** Gives states that remember what each reader has read, and call `wake` for it when that changes. */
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
    const { metadataOnly, ...options } = readOptionsOf(resource);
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

/** The keys whose readers a change concerns. Those that a whole family reads are spared what only one member minds. */
function changedKeys(after: KubeObject | undefined, before: KubeObject | undefined, state: ClusterState): string[] {
  const versions = [after, before].filter((object) => object !== undefined);
  const all = versions.flatMap((object) => [idOf(object), ...indexKeysOf(object)]);
  const family = labelOf(after ?? before, FAMILY_LABEL) ?? '';
  const ofMember = all.filter((key) => key !== KEYS.family(family));
  if (after && before && sameJson(essenceOf(after), essenceOf(before))) {
    const hasNewStatus = !sameJson(Reflect.get(after, 'status'), Reflect.get(before, 'status'));
    return hasNewStatus ? ofMember.filter((key) => key !== after.kind) : [KEYS.resourceVersion(idOf(after))];
  }
  const revisions = versions.filter(isRevision);
  if (revisions.length > 0) {
    // Members read their family only to learn who is left out of it, and with one publisher nobody is.
    return haveOnePublisher([...revisions, ...state.revisionsInFamily(family)], state.identities) ? ofMember : all;
  }
  if (!after || !before) return all;
  const ownerless = ({ metadata, ...rest }: KubeObject) =>
    essenceOf({ ...rest, metadata: { ...metadata, ownerReferences: [] } });
  if (after.kind !== SERVICE_ACCOUNTS.kind || !sameJson(ownerless(after), ownerless(before))) return all;
  // One more user of a shared account is no news to the others, nor is the end of one.
  return ownersOf(before).flatMap(({ uid }) =>
    ownersOf(after).some((owner) => owner.uid === uid) ? [] : KEYS.revision(uid),
  );
}

/** An object less its status, other controllers' notes, and the API server's own bookkeeping. */
function essenceOf(object: KubeObject): unknown {
  const { resourceVersion: _version, managedFields: _fields, annotations = {}, ...metadata } = object.metadata;
  return {
    ...object,
    status: undefined,
    metadata,
    annotations: Object.entries(annotations).filter(([key]) => !FOREIGN_NOTES.test(key)),
    writers: specManagersOf(object),
  };
}
