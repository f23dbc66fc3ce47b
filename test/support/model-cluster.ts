// An API server and a garbage collector in memory, with just the rules that ownership depends on. It lets the model
// test run thousands of histories; the same behaviour is tested on a real control plane in test/lifecycle.
import { isDeleting, ownersOf } from '../../apis/kubernetes.ts';
import { ApiError } from '../../pkg/client/kube/errors.ts';
import { ObjectIndex } from '../../pkg/model/state/object-index.ts';

const CRD = 'CustomResourceDefinition';
const CLEANUP = 'customresourcecleanup.apiextensions.k8s.io';

function merged(target, patch) {
  if (typeof patch !== 'object' || patch === null || Array.isArray(patch)) return patch;
  const result = { ...target };
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete result[key];
    else if (value !== undefined) result[key] = merged(result[key], value);
  }
  return result;
}

export class ModelCluster {
  readonly objects = new Map();
  readonly index = new ObjectIndex();
  /** How many objects each CRD holds. */
  readonly stored = new Map();
  /** The CRDs that were deleted while they held objects, and by whom. */
  readonly losses = [];

  #serial = 0;

  constructor() {
    this.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'kube-system' } });
    this.create({ apiVersion: 'v1', kind: 'DeploymentRuntimeConfig', metadata: { name: 'default' } });
  }

  get(kind, name) {
    return this.objects.get(`${kind}/${name}`);
  }

  list(kind) {
    return this.index.find(kind);
  }

  byUid(uid) {
    return this.objects.get(uid.split('#')[0])?.metadata.uid === uid ? this.objects.get(uid.split('#')[0]) : undefined;
  }

  create(object) {
    const { kind, metadata } = object;
    if (this.get(kind, metadata.name)) throw new ApiError(409, 'AlreadyExists', `${metadata.name} exists`);
    const assigned = {
      uid: `${kind}/${metadata.name}#${++this.#serial}`,
      generation: 1,
      creationTimestamp: '2020-01-03T00:00:00Z',
    };
    return this.#store({ ...object, metadata: { ...metadata, ...assigned } });
  }

  /** Fails unless `seen` is the object as it is now. */
  update(seen, change) {
    const before = this.get(seen.kind, seen.metadata.name);
    if (before?.metadata.resourceVersion !== seen.metadata.resourceVersion)
      throw new ApiError(409, 'Conflict', 'changed');
    const after = change(before);
    const generation = before.metadata.generation + Number(JSON.stringify(after.spec) !== JSON.stringify(before.spec));
    return this.#store({ ...after, metadata: { ...after.metadata, generation } });
  }

  patch(seen, patch) {
    return this.update(seen, (before) => merged(before, patch));
  }

  delete(seen, by, propagation = 'Background') {
    const object = this.byUid(seen.metadata.uid);
    if (!object || isDeleting(object)) return;
    const full = object.kind === CRD && this.stored.get(object.metadata.name) > 0;
    if (full) this.losses.push({ crd: object.metadata.name, by });
    const extra = { Foreground: ['foregroundDeletion'], Orphan: ['orphan'] }[propagation] ?? (full ? [CLEANUP] : []);
    const finalizers = [...(object.metadata.finalizers ?? []), ...extra];
    this.patch(object, { metadata: { deletionTimestamp: '2020-01-02T00:00:00Z', finalizers } });
  }

  /** As a backup tool brings it back: with a new UID, and with no owners or status. */
  restore({ status: _status, metadata: { name, labels, annotations, finalizers }, ...object }) {
    if (!this.get(object.kind, name)) this.create({ ...object, metadata: { name, labels, annotations, finalizers } });
  }

  /** Empties a CRD, which lets a terminating one go. */
  empty(name) {
    this.stored.delete(name);
    const crd = this.get(CRD, name);
    if (crd && isDeleting(crd)) this.#finalize(crd, CLEANUP);
  }

  /** Does one of the things that the garbage collector could do now. False when there is none. */
  collect(choice = 0) {
    const steps = [...this.objects.values()].flatMap((object) => this.#stepFor(object) ?? []);
    steps[choice % steps.length]?.();
    return steps.length > 0;
  }

  #stepFor(object) {
    const has = (one, finalizer) => one?.metadata.finalizers?.includes(finalizer);
    const keep = (owners) => () => this.patch(object, { metadata: { ownerReferences: owners } });
    const owners = ownersOf(object);
    const staying = owners.filter(({ uid }) => !has(this.byUid(uid), 'orphan'));
    if (staying.length < owners.length) return keep(staying);

    const solid = owners.filter(({ uid }) => this.byUid(uid) && !has(this.byUid(uid), 'foregroundDeletion'));
    if (solid.length < owners.length && !isDeleting(object)) {
      const awaited = owners.some(({ uid }) => this.byUid(uid));
      return solid.length > 0
        ? keep(solid)
        : () => this.delete(object, 'the collector', awaited && object.kind !== CRD ? 'Foreground' : 'Background');
    }
    const finalizer = ['orphan', 'foregroundDeletion'].find((one) => has(object, one));
    if (!finalizer) return undefined;
    const blocks = (owner) => owner.uid === object.metadata.uid && (finalizer === 'orphan' || owner.blockOwnerDeletion);
    const blocked = [...this.objects.values()].some((other) => ownersOf(other).some(blocks));
    return blocked ? undefined : () => this.#finalize(object, finalizer);
  }

  #finalize(object, finalizer) {
    this.patch(object, { metadata: { finalizers: object.metadata.finalizers.filter((one) => one !== finalizer) } });
  }

  #store(object) {
    const stored = { ...object, metadata: { ...object.metadata, resourceVersion: String(++this.#serial) } };
    const key = `${object.kind}/${object.metadata.name}`;
    if (ownersOf(stored).filter(({ controller }) => controller).length > 1)
      throw new Error(`${key} has two controllers`);
    if (isDeleting(stored) && !stored.metadata.finalizers?.length) this.objects.delete(key);
    else this.objects.set(key, stored);
    if (this.objects.has(key)) this.index.set(stored);
    else this.index.delete(key);
    return stored;
  }
}
