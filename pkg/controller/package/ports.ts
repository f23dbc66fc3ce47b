// Everything that one turn of the package loop reads or does. The model test supplies these too.
import type { KubeObject, Unstructured } from '../../../apis/kubernetes.ts';
import type { Revision } from '../../../apis/revision.ts';
import type { Finding } from '../../crd/findings.ts';
import type { Census } from '../../lifecycle/deletion.ts';
import type { Wanted } from '../../lifecycle/objects.ts';
import type { ClusterView, Edit } from '../../lifecycle/state.ts';
import type { PackageContent, PackagedObject } from '../../xpkg/content.ts';
import type { ImageSettings } from '../../xpkg/image-configs.ts';
import type { Recorder } from '../context.ts';
import type { Gates } from '../gates.ts';
import type { ActivationRules, Dependencies, Grants, Runtimes } from '../ports.ts';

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
  | { readonly state: 'failed'; readonly message: string; readonly unverified: boolean };

/** A write fails with 409 if its object has changed since it was read. Its result is in the view at once. */
export interface Writer {
  create(object: KubeObject): Promise<KubeObject>;
  replace(object: Unstructured): Promise<KubeObject>;
  edit(edit: Edit): Promise<void>;
  delete(object: KubeObject, propagation?: 'Orphan'): Promise<void>;
  /** Runs one of many writes to a package's objects, when it is that package's turn among the others. */
  inTurn<T>(write: () => Promise<T>): Promise<T>;
}

export interface CheckOptions {
  /** A revision runs, so the CRDs are tried on the API server before it is stopped. */
  readonly dryRun: boolean;
  readonly rollback: boolean;
}

/** The questions that only the API server can answer. */
export interface Inspector {
  check(content: PackageContent, wanted: readonly Wanted[], options: CheckOptions): Promise<Finding[]>;
  migrateStorage(content: PackageContent, object: PackagedObject): Promise<void>;
  census(crdNames: readonly string[]): Promise<Census>;
  /** A census for a deletion that may wait long. While some kinds still hold objects, it recounts only those. */
  recount(crdNames: readonly string[]): Promise<Census>;
  deleteIfEmpty(live: KubeObject): Promise<boolean>;
  /** The CRDs among `wanted` that discovery does not list yet. */
  unserved(wanted: readonly Wanted[]): Promise<string[]>;
  /** The API server's words for why it does not accept a CRD's names, if it does not. */
  nameClash(crdName: string): Promise<string | undefined>;
}

export interface Ports {
  readonly view: ClusterView;
  readonly writer: Writer;
  readonly inspector: Inspector;
  readonly dependencies: Pick<Dependencies, 'offer' | 'outcomeOf'>;
  readonly runtimes: Omit<Runtimes, 'subscribe'>;
  /** Undefined when the RBAC is somebody else's job. */
  readonly grants: Omit<Grants, 'subscribe'> | undefined;
  readonly rules: Omit<ActivationRules, 'subscribe'>;
  readonly gates: Gates;
  readonly events: Recorder;
  readonly now: () => Date;
  readonly settingsOf: (reference: string) => ImageSettings;
  /** Why a revision is left out of the family whose label it has. */
  readonly exclusionOf: (revision: Revision) => string | undefined;
  /** Of a CRD. Having read it, the package is woken even by a change to that CRD's status. */
  readonly resourceVersionOf: (crdName: string) => string | undefined;
  /** Never waits: the download goes on in the background, and wakes the package when it has ended. */
  readonly fetch: (request: FetchRequest) => Fetch;
  /** Reserves objects until this turn ends, so that two packages cannot both find them free. Names a holder if any. */
  readonly reserve: (objectKeys: readonly string[]) => string | undefined;
  /** For how many milliseconds this package has been in `state`. */
  readonly timeIn: (state: string) => number;
}
