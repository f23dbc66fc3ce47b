// Everything that one reconcile of the package loop reads or does. The model test supplies these too.
import type { KubeObject, Unstructured } from '../../../apis/kubernetes.ts';
import type { Problem } from '../../../apis/reasons.ts';
import type { ConfirmRemoval, CrdRemoval, SpareCrd } from '../../cluster/crd-removal.ts';
import type { ObjectCounts } from '../../format/crd/counts.ts';
import type { Finding } from '../../format/crd/findings.ts';
import type { Edit } from '../../model/lifecycle/edits.ts';
import type { WantedObject } from '../../model/lifecycle/objects.ts';
import type { PendingRevision } from '../../model/lifecycle/release-check.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import type { PackageContent, PackagedObject } from '../../format/xpkg/content.ts';
import type { Recorder } from '../context.ts';
import type { Gates } from '../gates.ts';
import type { ActivationRules, Dependencies, RevisionRoles, Runtimes } from '../ports.ts';

export interface FetchRequest {
  readonly reference: string;
  /** Without one, the registry is asked what the reference is now. */
  readonly digest?: string;
  readonly pullSecrets: readonly string[];
  readonly pullPolicy: string;
}

export type Fetch =
  | { readonly state: 'ready'; readonly content: PackageContent }
  | { readonly state: 'pending' }
  | { readonly state: 'failed'; readonly problem: Problem };

/** A write fails with 409 if its object has changed since it was read. Its result is in the state at once. */
export interface Writer {
  create(object: KubeObject): Promise<KubeObject>;
  replace(object: Unstructured): Promise<KubeObject>;
  edit(edit: Edit): Promise<void>;
  delete(object: KubeObject, propagation?: 'Orphan'): Promise<void>;
  /** Runs one of many writes to a package's objects, within the bound that all packages share. */
  limited<T>(write: () => Promise<T>): Promise<T>;
}

/** The questions that only the API server can answer. */
export interface LiveChecks {
  /** With `dryRun`, the CRDs are tried on the API server too. */
  findings(pending: PendingRevision, state: ClusterState, dryRun: boolean): Promise<Finding[]>;
  refusals(pending: PendingRevision, state: ClusterState): Promise<string[]>;
  migrateStorage(content: PackageContent, object: PackagedObject): Promise<void>;
  countObjects(crdNames: readonly string[]): Promise<ObjectCounts>;
  /** A count for a deletion that may wait long. While some kinds still hold objects, it recounts only those. */
  recount(crdNames: readonly string[]): Promise<ObjectCounts>;
  deleteIfEmpty(live: KubeObject): Promise<boolean>;
  /** Resolves once those that it deleted have left the state. The same CRDs are not tried again before `retryAfterMs`. */
  removeEmptyCrds(
    spare: readonly SpareCrd[],
    confirm: ConfirmRemoval,
  ): Promise<CrdRemoval & { readonly retryAfterMs?: number }>;
  /** With all its labels and annotations. Fails with 409 if it has changed since `live` was read. */
  wholeMetadata(live: KubeObject): Promise<KubeObject>;
  /** The CRDs among `wanted` that discovery does not list yet. */
  unserved(wanted: readonly WantedObject[]): Promise<string[]>;
  /** The API server's words for why it does not accept a CRD's names, if it does not. */
  nameClash(crdName: string): Promise<string | undefined>;
}

export interface Ports {
  readonly state: ClusterState;
  readonly writer: Writer;
  readonly checks: LiveChecks;
  readonly dependencies: Pick<Dependencies, 'request' | 'outcomeOf'>;
  readonly runtimes: Runtimes;
  /** Undefined when the RBAC is somebody else's job. */
  readonly roles: RevisionRoles | undefined;
  readonly rules: Omit<ActivationRules, 'subscribe'>;
  readonly gates: Gates;
  readonly events: Recorder;
  readonly now: () => Date;

  /** By CRD, for those with large labels or annotations: the hash of what was last found to be in order. */
  readonly comparedMetadata: Map<string, string>;
  /** Never waits: the download goes on in the background, and wakes the package when it has ended. */
  readonly fetch: (request: FetchRequest) => Fetch;
  /** Reserves objects until this reconcile ends, so that two packages cannot both find them free. Names a holder if any. */
  readonly reserve: (objectKeys: readonly string[]) => string | undefined;
  /** For how many milliseconds this package has been in `state`. */
  readonly timeIn: (state: string) => number;
}
