// The one model of a cluster: its packages, which revision of each runs, who owns which CRD, and who manages them.
import { MRDS } from '../../../apis/activation-policy.ts';
import { ACTIVATION_RULES } from '../../../apis/activation-rule.ts';
import { ALIASES } from '../../../apis/alias.ts';
import { type Deployment, DEPLOYMENTS, isLivePod, NAMESPACES, type Pod, PODS } from '../../../apis/builtin.ts';
import { crossplaneTraits, type CrossplaneTraits } from '../../../apis/crossplane-versions.ts';
import { IMAGE_CONFIGS, type ImageConfig } from '../../../apis/image-config.ts';
import { CRD, MRD, XRDS } from '../../../apis/installed.ts';
import {
  controllerOf,
  isDeleting,
  isOwnedBy,
  namesOf,
  ownersOf,
  type KubeObject,
  type OwnerReference,
  type Resource,
} from '../../../apis/kubernetes.ts';
import { lockEntryDependencies, LOCK_NAME, LOCKS, type Lock, type LockEntry } from '../../../apis/lock.ts';
import {
  ANCHOR_NAMESPACE,
  annotationOf,
  APPLIED,
  isAnchored,
  isHandedOver,
  labelOf,
  OWNER_LABEL,
  REVISION_LABEL,
  START_CHECK_LABEL,
} from '../../../apis/metadata.ts';
import {
  ALL_PACKAGE_RESOURCES,
  ALL_REVISION_RESOURCES,
  isPackageKind,
  isRevisionKind,
  packageKindInfo,
  packageKeyOf,
  packageKindOf,
  REVISION_RESOURCES,
} from '../../../apis/package-kinds.ts';
import type { Dependency } from '../../../apis/package-meta.ts';
import { keyOf, nameInKey, packageKey, providerKey, PROVIDERS, type Package } from '../../../apis/package.ts';
import { isActive, lacksDigestAnnotation, readRecordedMeta, type Revision } from '../../../apis/revision.ts';
import { RUNTIME_CONFIGS, type DeploymentRuntimeConfig } from '../../../apis/runtime-config.ts';
import { CROSSPLANE_VERSION } from '../../../apis/version.ts';
import { hasRegistry } from '../../client/oci/reference.ts';
import { identities, type Identities } from '../solver/identity.ts';
import type { ClusterMode, Manager, ObservedManagers } from './managers.ts';
import { KEYS, type ObjectIndex } from './object-index.ts';
import { ranBeforeRestore } from './restore.ts';

/** What is known about a cluster apart from its objects. */
export interface ClusterEnvironment extends ObservedManagers {
  /** Who does the RBAC job for the packages that are not handed over. Set only in the process that has that job. */
  readonly rbacManager?: Manager;
  /** For a plan: the keys of the Providers that xfam will have taken from Crossplane by the time they change. */
  readonly aboutToBeTaken?: ReadonlySet<string>;
  /** The references that `xfam run --provider` lists. */
  readonly listedProviders?: readonly string[];
  /** Check constraints against `CROSSPLANE_VERSION` when the version of the cluster's Crossplane is unknown. */
  readonly assumesVersion?: boolean;
}

/** The controller of an object, when it does not belong to the package in question. */
export interface OtherController {
  readonly controller: OwnerReference;
  /** Set when the controller is a revision. */
  readonly packageKey?: string;
}

/**
 * Answers questions about a cluster from the current contents of `index`. A kind that was not loaded has no objects.
 */
export class ClusterState {
  readonly index: ObjectIndex;
  readonly environment: ClusterEnvironment;
  readonly #onRead: (key: string) => void;

  /** `onRead` is called with each id or index key that is looked up, so that a caller can watch what it has read. */
  constructor(index: ObjectIndex, environment: ClusterEnvironment = {}, onRead: (key: string) => void = () => {}) {
    this.index = index;
    this.environment = environment;
    this.#onRead = onRead;
  }

  /** A copy in which xfam has taken the Providers with these keys over from Crossplane. */
  afterHandover(keys: readonly string[]): ClusterState {
    return new ClusterState(this.index, { ...this.environment, aboutToBeTaken: new Set(keys) });
  }

  /** A copy with these objects written, and those of the `removed` ids gone. */
  with(written: Iterable<KubeObject>, removed: Iterable<string> = []): ClusterState {
    const index = this.index.copy();
    for (const id of removed) index.delete(id);
    for (const object of written) index.set(object);
    return new ClusterState(index, this.environment);
  }

  get<T extends KubeObject = KubeObject>(kind: Resource<T> | string, name: string): T | undefined {
    return this.#get<T>(`${typeof kind === 'string' ? kind : kind.kind}/${name}`);
  }

  list<T extends KubeObject>(...resources: readonly Resource<T>[]): T[] {
    return new Array<T>().concat(...resources.map(({ kind }) => this.#find<T>(kind)));
  }

  /** Whether the API server serves a kind: it is built in, or its CRD exists. */
  serves({ group, plural }: Pick<Resource, 'group' | 'plural'>): boolean {
    return !group.includes('.') || group.endsWith('.k8s.io') || this.crd(`${plural}.${group}`) !== undefined;
  }

  /** Unlike other reads, this has the caller woken by every write to the object. */
  resourceVersionOf(kind: string, name: string): string | undefined {
    this.#onRead(KEYS.resourceVersion(`${kind}/${name}`));
    return this.get(kind, name)?.metadata.resourceVersion;
  }

  /** Providers, Configurations and, if a command has loaded them, Functions. */
  get packages(): Package[] {
    return this.list(...ALL_PACKAGE_RESOURCES);
  }

  get revisions(): Revision[] {
    return this.list(...ALL_REVISION_RESOURCES);
  }

  /** The metadata of every CRD in the cluster, whoever installed it. */
  get crds(): KubeObject[] {
    return this.#find(CRD);
  }

  get lock(): Lock | undefined {
    return this.get(LOCKS, LOCK_NAME);
  }

  get imageConfigs(): ImageConfig[] {
    return this.list(IMAGE_CONFIGS);
  }

  /** Tells which references name the same package, given the cluster's aliases and mirrors. */
  get identities(): Identities {
    return identities(this.list(ALIASES), this.imageConfigs);
  }

  /**
   * An owner reference to `kube-system`. That Namespace cannot be deleted, so nothing that it owns is garbage
   * collected.
   */
  get anchor(): OwnerReference {
    const namespace = this.get(NAMESPACES, ANCHOR_NAMESPACE);
    return { apiVersion: 'v1', kind: NAMESPACES.kind, name: ANCHOR_NAMESPACE, uid: namespace?.metadata.uid ?? '' };
  }

  crd(name: string): KubeObject | undefined {
    return this.get(CRD, name);
  }

  runtimeConfig(name: string): DeploymentRuntimeConfig | undefined {
    return this.get(RUNTIME_CONFIGS, name);
  }

  // Packages and their revisions.

  packageOf(key: string): Package | undefined {
    return this.#get<Package>(key);
  }

  revisionOf(uid: string): Revision | undefined {
    return this.#find<Revision>(KEYS.revision(uid))[0];
  }

  /** The revisions of package `key`, newest first. They can outlive a package whose finalizer was removed by hand. */
  revisionsOf(key: string): Revision[] {
    const revisions = this.#find<Revision>(KEYS.revisionsOf(key));
    // Most packages have one or two revisions, and `sort` allocates about a kilobyte whatever the length.
    if (revisions.length > 2) return revisions.sort((a, b) => b.spec.revision - a.spec.revision);
    return (revisions[1]?.spec.revision ?? 0) > (revisions[0]?.spec.revision ?? 0) ? revisions.reverse() : revisions;
  }

  /**
   * The revisions with this family label. A watcher of this list is woken only while the family has several publishers.
   */
  revisionsInFamily(label: string): Revision[] {
    return this.#find(KEYS.family(label));
  }

  /** The number of `revisionsInFamily`, in a time that does not grow with the family. It counts as a read of that list. */
  countRevisionsInFamily(label: string): number {
    this.#onRead(KEYS.family(label));
    return this.index.count(KEYS.family(label));
  }

  /**
   * The one revision of a package that runs, or is taking over. xfam commits to a revision by anchoring it, so the
   * newest anchored one wins. Without one, it is an Active revision that Crossplane made, or one restored from a
   * backup.
   */
  committedRevision(key: string): Revision | undefined {
    const revisions = this.revisionsOf(key);
    return (
      revisions.find(isAnchored) ??
      revisions.find(
        (revision) => (isActive(revision) && lacksDigestAnnotation(revision)) || ranBeforeRestore(revision),
      )
    );
  }

  /** The committed revision or, if there is none, the revision for the package's current `spec.package`. */
  currentRevision(key: string): Revision | undefined {
    const wanted = this.packageOf(key)?.spec.package;
    return this.committedRevision(key) ?? this.revisionsOf(key).find(({ spec }) => spec.image === wanted);
  }

  lockEntryOf(revision: Revision | undefined): LockEntry | undefined {
    return this.lock?.packages?.find(({ name }) => name === revision?.metadata.name);
  }

  /**
   * The dependencies that a revision's package declares. For a revision that xfam has not read, they come from the
   * Lock.
   */
  dependenciesOf(revision: Revision | undefined): readonly Dependency[] {
    if (!revision) return [];
    const recorded = readRecordedMeta(revision)?.dependencies;
    const entry = recorded ? undefined : this.lockEntryOf(revision);
    return recorded ?? (entry ? lockEntryDependencies(entry) : []);
  }

  // Who owns what.

  /** Every installed object or MRD that names package `key` or one of its revisions, as an owner or in its label. */
  objectsNaming(key: string): KubeObject[] {
    const owners = [key, ...this.revisionsOf(key).map(({ metadata }) => metadata.uid ?? '')];
    return [...new Set(owners.flatMap((owner) => this.#find(KEYS.installedBy(owner))))];
  }

  /**
   * The objects that package `key` owns or is named on. Each MRD is replaced by its CRD, which may not name the
   * package.
   */
  ownedObjects(key: string): KubeObject[] {
    const objects = this.objectsNaming(key).flatMap((live) =>
      live.kind === MRD ? (this.crd(live.metadata.name) ?? []) : live,
    );
    return [...new Set(objects)];
  }

  /** The CRDs among `ownedObjects`, and those that Crossplane made from the package's XRDs. */
  crdsOf(key: string): KubeObject[] {
    return this.ownedObjects(key).flatMap((live) => this.crdsDefinedBy(live));
  }

  /** `live` itself if it is a CRD, or the CRDs that Crossplane made from it if it is an XRD. */
  crdsDefinedBy(live: KubeObject): KubeObject[] {
    if (live.kind !== XRDS.kind) return live.kind === CRD ? [live] : [];
    return this.#find(KEYS.installedBy(live.metadata.uid ?? '')).filter(({ kind }) => kind === CRD);
  }

  /** The names of the CRDs that a revision owns, itself or through their MRDs. */
  crdNamesOf({ metadata }: Revision): string[] {
    const isCrd = (live: KubeObject) =>
      live.kind === CRD || (live.kind === MRD && this.withMrd(this.crd(live.metadata.name)).includes(live));
    return [...new Set(namesOf(this.#find(KEYS.installedBy(metadata.uid ?? '')).filter(isCrd)))].sort();
  }

  /**
   * `live` and, if Crossplane made that CRD from an MRD, the MRD. An owner of either one keeps the CRD in the cluster.
   */
  withMrd(live: KubeObject | undefined): KubeObject[] {
    if (!live) return [];
    const mrd = ownersOf(live).some(({ kind }) => kind === MRD) ? this.get(MRD, live.metadata.name) : undefined;
    return mrd && isOwnedBy(live, mrd) && !isDeleting(mrd) ? [live, mrd] : [live];
  }

  /**
   * The key of the package that controls a CRD, else of the one in its label, else of its first owner. That package may
   * no longer exist.
   */
  packageOwning(crd: KubeObject): string | undefined {
    const owners = this.withMrd(crd).flatMap(ownersOf);
    const keyAmong = (some: readonly OwnerReference[]) =>
      some.flatMap(({ uid }) => this.revisionOf(uid) ?? []).map(packageKeyOf)[0];
    const label = labelOf(crd, OWNER_LABEL);
    return keyAmong(owners.filter(({ controller }) => controller)) ?? (label ? providerKey(label) : keyAmong(owners));
  }

  /** The controller of `live`, unless that is a revision of package `key` or a revision that no longer exists. */
  foreignControllerOf(live: KubeObject, key: string): OtherController | undefined {
    const controller = controllerOf(live);
    if (!controller) return undefined;
    const revision = this.revisionOf(controller.uid);
    if (!revision && !isRevisionKind(controller.kind)) return { controller };
    return revision && packageKeyOf(revision) !== key ? { controller, packageKey: packageKeyOf(revision) } : undefined;
  }

  /** The revisions of other packages that own `live`, leaving out revisions and packages that are being deleted. */
  successorsOf(live: KubeObject, key: string): Revision[] {
    return this.withMrd(live)
      .flatMap(ownersOf)
      .flatMap(({ uid }) => {
        const revision = this.revisionOf(uid);
        const pkg = revision && this.packageOf(packageKeyOf(revision));
        return revision && pkg && keyOf(pkg) !== key && !isDeleting(pkg) && !isDeleting(revision) ? [revision] : [];
      });
  }

  /** Whether `live` would have no controller and no other owning package once package `key` is deleted. */
  isLastOwner(key: string, live: KubeObject): boolean {
    return !this.foreignControllerOf(live, key) && this.successorsOf(live, key).length === 0;
  }

  /** Whether package `key` installed or controlled `live`, and was not merely staged over it. */
  hasControlled(key: string, live: KubeObject): boolean {
    const owners = this.withMrd(live).flatMap(ownersOf);
    const uids = new Set(this.revisionsOf(key).map(({ metadata }) => metadata.uid));
    const own = owners.filter(({ uid }) => uids.has(uid));
    // An owner reference to a revision that was never active has no `controller` field.
    if (own.some(({ controller }) => controller !== undefined)) return true;
    const isLabelled = labelOf(live, OWNER_LABEL) === nameInKey(key);
    // The first stored format also has the label on objects that were only staged over. Those lack `APPLIED`.
    if (own.length > 0) return isLabelled && annotationOf(live, APPLIED) !== undefined;
    // On a CRD that an earlier upgrade dropped, Crossplane leaves only the package itself as an owner.
    return isLabelled || (!isAnchored(live) && owners.some(({ kind, name }) => `${kind}/${name}` === key));
  }

  /** Whether `owner` names a package or a revision that does not exist. */
  isDangling({ kind, name, uid }: OwnerReference): boolean {
    if (isRevisionKind(kind)) return !this.revisionOf(uid);
    return isPackageKind(kind) && this.packageOf(packageKey(kind, name))?.metadata.uid !== uid;
  }

  // What runs.

  /** The objects of one kind that have an owner reference to `owner`. */
  ownedBy<T extends KubeObject>({ kind }: Resource<T>, owner: KubeObject | undefined): T[] {
    return this.#find(KEYS.ownedBy(kind, owner?.metadata.uid ?? ''));
  }

  /** The objects with this revision or provider label. For a Deployment, the label is looked for in its selector. */
  labelled<T extends KubeObject>({ kind }: Resource<T>, label: string, value: string): T[] {
    return this.#find(KEYS.labelled(kind, label, value));
  }

  /** The Deployments that run a revision's pods. */
  deploymentsOf(revision: Revision | undefined): Deployment[] {
    // A Deployment restored from a backup has no owner, or an owner reference with the revision's old UID.
    const restored = this.labelled(DEPLOYMENTS, REVISION_LABEL, revision?.metadata.name ?? '').filter((deployment) =>
      ownersOf(deployment).every(({ kind, name }) => kind === revision?.kind && name === revision.metadata.name),
    );
    return [...new Set([...this.ownedBy(DEPLOYMENTS, revision), ...restored])];
  }

  /** A revision's pods that have not ended, without its start-check pods. */
  podsOf({ metadata }: Revision): Pod[] {
    return this.labelled(PODS, REVISION_LABEL, metadata.name).filter(
      (pod) => isLivePod(pod) && !labelOf(pod, START_CHECK_LABEL),
    );
  }

  /** The pods that only test whether a revision's image starts. */
  startCheckPodsOf({ metadata }: Revision): Pod[] {
    return this.labelled(PODS, REVISION_LABEL, metadata.name).filter((pod) => labelOf(pod, START_CHECK_LABEL));
  }

  // Who manages.

  get mode(): ClusterMode {
    const { manager } = this;
    if (manager !== 'crossplane') return manager === 'xfam' ? 'standalone' : 'none';
    const { xfam, manageProviders } = this.environment;
    const isBeside = xfam ?? manageProviders ?? [...this.packages, ...this.revisions].some(isHandedOver);
    return isBeside ? 'beside' : 'crossplane';
  }

  /**
   * Who manages the packages that are not handed over. When no Deployment or Lease shows a manager, the annotations on
   * the active revisions decide. In doubt it is Crossplane, so that no caller counts on xfam's protection.
   */
  get manager(): Manager {
    const { manager = 'none' } = this.environment;
    if (manager !== 'none' || !this.serves(PROVIDERS)) return manager;
    const active = this.list(...REVISION_RESOURCES).filter(isActive);
    if (active.some(isHandedOver)) return 'crossplane';
    const isXfam =
      active.length > 0 ? !active.some(lacksDigestAnnotation) : !this.serves(MRDS) && this.serves(ACTIVATION_RULES);
    return isXfam ? 'xfam' : 'crossplane';
  }

  /** Who manages package `key`, or would once it exists. */
  managerOf(key: string): Exclude<Manager, 'none'> {
    if (!packageKindInfo(key).isManagedByXfam) return 'crossplane';
    if (this.manager !== 'crossplane' || this.isHandedOver(key)) return 'xfam';
    const { manageProviders, aboutToBeTaken } = this.environment;
    const takesAll = manageProviders === 'all' && packageKindOf(key) === PROVIDERS.kind;
    return takesAll || aboutToBeTaken?.has(key) ? 'xfam' : 'crossplane';
  }

  /**
   * How the cluster's Crossplane behaves, or the version that xfam stands for where there is none. When Crossplane's
   * Deployment shows no version, the kinds that the cluster serves tell the major versions apart.
   */
  get crossplaneTraits(): CrossplaneTraits {
    if (this.manager !== 'crossplane') return crossplaneTraits(CROSSPLANE_VERSION);
    const { version, registry } = this.environment.crossplane ?? {};
    const isVersion1 = () => this.crd('controllerconfigs.pkg.crossplane.io') !== undefined && !this.serves(MRDS);
    const versionByKinds = () => (!isVersion1() ? CROSSPLANE_VERSION : this.serves(RUNTIME_CONFIGS) ? '1.20' : '1.13');
    const traits = crossplaneTraits(version ?? versionByKinds());
    return { ...traits, defaultRegistry: traits.defaultRegistry && (registry ?? traits.defaultRegistry) };
  }

  /** Adds Crossplane 1's default registry to a reference that names none. Other managers have no default. */
  withRegistry(reference: string): string {
    const registry = !hasRegistry(reference) && this.crossplaneTraits.defaultRegistry;
    return registry ? `${registry}/${reference}` : reference;
  }

  /**
   * Whether xfam has taken package `key` from Crossplane. Its revisions show that even if its own annotations were
   * removed.
   */
  isHandedOver(key: string): boolean {
    return isHandedOver(this.packageOf(key)) || this.revisionsOf(key).some(isHandedOver);
  }

  /**
   * The version that a package's `crossplane.version` is checked against. Undefined if Crossplane does that check and
   * its version is unknown.
   */
  constraintCheckVersion(key: string): string | undefined {
    const running = this.manager === 'crossplane' ? this.environment.crossplane?.version : undefined;
    return (
      running ??
      (this.managerOf(key) === 'crossplane' && !this.environment.assumesVersion ? undefined : CROSSPLANE_VERSION)
    );
  }

  #get<T extends KubeObject>(id: string): T | undefined {
    this.#onRead(id);
    return this.index.get(id) as T | undefined;
  }

  #find<T extends KubeObject = KubeObject>(key: string): T[] {
    this.#onRead(key);
    return this.index.find(key) as T[];
  }
}
