// Objects in memory, found by key. The manager's watches, a command's lists and a plan's forecast all fill one of these.
import { DEPLOYMENTS, type Deployment } from '../../../apis/builtin.ts';
import { findInstalledKind } from '../../../apis/installed.ts';
import { idOf, ownersOf, type KubeObject } from '../../../apis/kubernetes.ts';
import {
  FAMILY_LABEL,
  isAnchor,
  labelOf,
  OWNER_LABEL,
  PROVIDER_LABEL,
  REVISION_LABEL,
} from '../../../apis/metadata.ts';
import { isPackageKind, isRevision, packageKeyOf } from '../../../apis/package-kinds.ts';
import { packageKey } from '../../../apis/package.ts';

/** Builds the keys under which objects are indexed, apart from their kind and their id. */
export const KEYS = {
  revision: (uid: string) => `revision ${uid}`,
  revisionsOf: (packageKey: string) => `revisions of ${packageKey}`,
  family: (label: string) => `family ${label}`,
  /** The revisions of a family whose images begin with the same two segments, usually a registry and an organisation. */
  familyOrigin: (label: string, image: string) => `family ${label} from ${image.split('/', 2).join('/')}`,
  /**
   * No object is indexed under this key. It lets a reader be woken by every change of a resourceVersion, including
   * changes that a metadata-only cache cannot see.
   */
  resourceVersion: (id: string) => `resource version of ${id}`,
  /** `owner` is a UID, or a package's key, which stays the same after a restore from a backup. */
  installedBy: (owner: string) => `installed by ${owner}`,
  ownedBy: (kind: string, uid: string) => `${kind} of ${uid}`,
  labelled: (kind: string, label: string, value: string) => `${kind} with ${label}=${value}`,
};

/** The keys under which `ObjectIndex.find` returns `object`. */
export function computeIndexKeys(object: KubeObject): string[] {
  const { kind } = object;
  if (isRevision(object)) {
    const family = labelOf(object, FAMILY_LABEL);
    const own = [KEYS.revision(object.metadata.uid ?? ''), KEYS.revisionsOf(packageKeyOf(object))];
    return [kind, ...own, ...(family ? [KEYS.family(family), KEYS.familyOrigin(family, object.spec.image)] : [])];
  }
  const owners = ownersOf(object).filter((owner) => !isAnchor(owner));
  const installed = findInstalledKind(kind);
  if (installed) {
    const label = labelOf(object, OWNER_LABEL);
    const named = owners.map((owner) => (isPackageKind(owner.kind) ? packageKey(owner.kind, owner.name) : owner.uid));
    return [kind, ...[...named, ...(label ? [packageKey(installed.installedBy, label)] : [])].map(KEYS.installedBy)];
  }
  const labels = kind === DEPLOYMENTS.kind ? (object as Deployment).spec?.selector.matchLabels : object.metadata.labels;
  return [
    kind,
    ...owners.map(({ uid }) => KEYS.ownedBy(kind, uid)),
    ...[REVISION_LABEL, PROVIDER_LABEL].flatMap((label) =>
      labels?.[label] ? KEYS.labelled(kind, label, labels[label]) : [],
    ),
  ];
}

export class ObjectIndex {
  readonly #byId = new Map<string, KubeObject>();
  readonly #byKey = new Map<string, Map<string, KubeObject>>();

  constructor(objects: Iterable<KubeObject> = []) {
    for (const object of objects) this.set(object);
  }

  get(id: string): KubeObject | undefined {
    return this.#byId.get(id);
  }

  find(key: string): KubeObject[] {
    const bucket = this.#byKey.get(key);
    return bucket ? [...bucket.values()] : [];
  }

  count(key: string): number {
    return this.#byKey.get(key)?.size ?? 0;
  }

  copy(): ObjectIndex {
    return new ObjectIndex(this.#byId.values());
  }

  /**
   * Adds or replaces an object. A replaced object keeps its position in every list, so that output derived from the
   * lists is stable.
   */
  set(object: KubeObject): void {
    const [id, keys] = [idOf(object), computeIndexKeys(object)];
    this.#unlist(id, keys);
    this.#byId.set(id, object);
    for (const key of keys)
      this.#byKey.set(key, (this.#byKey.get(key) ?? new Map<string, KubeObject>()).set(id, object));
  }

  delete(id: string): void {
    this.#unlist(id, []);
    this.#byId.delete(id);
  }

  /** Removes an object from the lists of all its keys but `except`. */
  #unlist(id: string, except: readonly string[]): void {
    const present = this.#byId.get(id);
    for (const key of present ? computeIndexKeys(present) : []) {
      const bucket = this.#byKey.get(key);
      if (!except.includes(key) && bucket?.delete(id) && bucket.size === 0) this.#byKey.delete(key);
    }
  }
}
