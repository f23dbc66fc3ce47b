// Everything that a reconcile reads or does outside its own code. The crash model implements these interfaces too.
import type { KubeObject, Unstructured } from '../../../apis/kubernetes.ts';
import type { Package } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import type { CrdRemoval, RemovalOptions } from '../../cluster/crd-removal.ts';
import type { ObjectCounts } from '../../format/crd/counts.ts';
import type { Finding } from '../../format/crd/findings.ts';
import type { PackageContent, PackagedObject } from '../../format/xpkg/content.ts';
import type { Edit } from '../../model/lifecycle/edits.ts';
import type { WantedObject } from '../../model/lifecycle/objects.ts';
import type { PendingRevision } from '../../model/lifecycle/release-check.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import type { Recorder } from '../context.ts';
import type { Gates } from '../gates.ts';
import type { ActivationRules, Dependencies, RevisionRoles, Runtimes } from '../ports.ts';

export interface FetchRequest {
  readonly reference: string;
  /** Without a digest, the registry is asked which digest the reference has now. */
  readonly digest?: string;
  readonly pullSecrets: readonly string[];
  readonly pullPolicy: string;
}

export type Fetch =
  | { readonly state: 'ready'; readonly content: PackageContent }
  | { readonly state: 'pending' }
  | { readonly state: 'failed'; readonly problem: Problem };

/** A write fails with 409 if its object has changed since it was read. `Ports.state` shows the result at once. */
export interface Writer {
  create(object: KubeObject): Promise<KubeObject>;
  replace(object: Unstructured): Promise<KubeObject>;
  edit(edit: Edit): Promise<void>;
  delete(object: KubeObject, propagation?: 'Orphan'): Promise<void>;
  /**
   * Runs one of many writes to a package's objects, within the concurrency limit that all packages share. `mayWait` is
   * for a provider whose old pod still runs, and lets the writes of providers with no pod go first.
   */
  limited<T>(write: () => Promise<T>, mayWait?: boolean): Promise<T>;
}

/** What the caches cannot tell, so that it takes requests to the API server. */
export interface LiveChecks {
  /** Compares the revision's CRDs with the live CRDs and their objects. With `dryRun`, also sends them as a dry run. */
  findings(pending: PendingRevision, state: ClusterState, dryRun: boolean): Promise<Finding[]>;
  /** Checks the stored objects again, with no cache and no dry run, against the CRDs that are yet to be rewritten. */
  recheck(pending: PendingRevision, state: ClusterState, isWebhookDown: boolean): Promise<Finding[]>;
  /** Dry-runs the revision's Deployment and other objects. Resolves to a sentence for each that is refused. */
  refusals(pending: PendingRevision, state: ClusterState): Promise<string[]>;
  /** Rewrites the objects of these CRDs, so that none is stored in a version that `content` drops. */
  migrateStorage(content: PackageContent, crds: readonly PackagedObject[]): Promise<void>;
  countObjects(crdNames: readonly string[]): Promise<ObjectCounts>;
  /** Counts for a deletion that may wait long. While some CRDs still have objects, only those are counted again. */
  recount(crdNames: readonly string[]): Promise<ObjectCounts>;
  /** Deletes these CRDs and XRDs if none has an object. Resolves to whether it did. `isRuntimeStopped` saves a wait. */
  deleteIfEmpty(definitions: readonly KubeObject[], isRuntimeStopped: boolean): Promise<boolean>;
  /** Resolves once the deleted CRDs have left the cache. The CRDs that stay are not tried again before `retryAfterMs`. */
  removeEmptyCrds(
    crds: readonly KubeObject[],
    confirm: RemovalOptions['confirm'],
  ): Promise<CrdRemoval & { readonly retryAfterMs?: number }>;
  /** Reads the object with all its labels and annotations. Fails with 409 if it has changed since `live` was read. */
  wholeMetadata(live: KubeObject): Promise<KubeObject>;
  /** The CRDs among `wanted` that discovery does not list yet. */
  unserved(wanted: readonly WantedObject[]): Promise<string[]>;
  /** The message of the CRD's NamesAccepted condition, if that is False. */
  nameClash(crdName: string): Promise<string | undefined>;
}

export interface Ports {
  readonly state: ClusterState;
  readonly writer: Writer;
  readonly checks: LiveChecks;
  readonly dependencies: Pick<Dependencies, 'request' | 'outcomeOf'>;
  readonly runtimes: Runtimes;
  /** Undefined when xfam does not manage RBAC. */
  readonly roles: RevisionRoles | undefined;
  readonly rules: Omit<ActivationRules, 'subscribe'>;
  readonly gates: Gates;
  readonly events: Recorder;
  readonly now: () => Date;

  /** For each CRD whose metadata is too large to cache: a hash of the inputs of the last comparison that matched. */
  readonly comparedMetadata: Map<string, string>;
  /** Never waits: the download goes on in the background, and wakes the package when it has ended. */
  readonly fetch: (request: FetchRequest) => Fetch;
  /** Returns a problem if the memory limit has no room for a new revision. `size` is unknown before the download. */
  readonly admit: (pkg: Package, size?: number) => Problem | undefined;
  /** Reserves objects until this reconcile ends, so that two packages cannot both find them free. Returns the key of a package that has reserved one already. */
  readonly reserve: (objectKeys: readonly string[]) => string | undefined;
  /** For how many milliseconds consecutive reconciles of this package have asked about the named `state`. */
  readonly timeIn: (state: string) => number;
}
