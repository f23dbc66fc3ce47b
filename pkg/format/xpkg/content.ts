// A package that has been read and checked, and the source from which controllers and commands get packages.
import type { CrdSummary, CustomResourceDefinition } from '../../../apis/crd.ts';
import type { Unstructured } from '../../../apis/kubernetes.ts';
import type { PackageMeta } from '../../../apis/package-meta.ts';
import type { PullSettings } from './image-configs.ts';

/** One object of a package. An MRD appears as the CRD that it describes. */
export interface PackagedObject {
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
  /**
   * A hash of everything but `metadata` and `status`. If the installed object has the same hash, it need not be
   * rewritten.
   */
  readonly hash: string;
  /** Set for a CRD. */
  readonly crd?: CrdSummary;
  /** Set for a CRD that the package ships as an MRD: the state that it declares. */
  readonly declaredState?: 'Active' | 'Inactive';
  /** Set for an object that was read through the cache: the hash of its document, under which the cache has it. */
  readonly document?: string;
}

/** Holds the summaries in memory and reads each document on demand, so that a 100 MB package costs little. */
export interface PackageContent {
  /** The digest of the top-level manifest or index. */
  readonly digest: string;
  readonly meta: PackageMeta;
  readonly objects: readonly PackagedObject[];
  /** The size of `meta` and `objects` as JSON. Set for a package that was read through the cache. */
  readonly summaryBytes?: number;
  /** What was skipped, and why. */
  readonly warnings: readonly string[];
  /**
   * Reads the whole object, without its status. If the cached copy is damaged or gone, the package is downloaded again.
   */
  read(object: PackagedObject): Promise<Unstructured>;
  /**
   * Like `read`, for concurrent work: waits until the memory budget has room for the object, and holds that room until
   * `work` ends.
   */
  use<T>(object: PackagedObject, work: (document: Unstructured) => Promise<T>): Promise<T>;
}

/**
 * Reads a packaged CRD. `object` must have a `crd` summary, which shows that its shape was checked when the package was
 * read.
 */
export async function readCrd(content: PackageContent, object: PackagedObject): Promise<CustomResourceDefinition> {
  return (await content.read(object)) as unknown as CustomResourceDefinition;
}

export interface PullOptions {
  /** Names of the package's own pull secrets. */
  readonly pullSecrets?: readonly string[];
  readonly signal?: AbortSignal;
}

export interface LoadOptions extends PullOptions {
  /** The digest that the reference is known to have. With it, cached content needs no registry. */
  readonly digest?: string;
  /** Fail rather than ask a registry. */
  readonly cacheOnly?: boolean;
}

/**
 * Takes references as users and packages write them, and applies ImageConfig rewrites, credentials and signature
 * policies itself. Rejects with a UserError that names the reference and the cause, and never holds a secret.
 */
export interface PackageSource {
  /** The digest that a reference has now. Undefined when the registry says that there is no such image. */
  resolve(reference: string, options?: PullOptions): Promise<string | undefined>;
  /** Every tag of a repository. Empty when the registry says that there is no such repository. */
  tags(repository: string, options?: PullOptions): Promise<string[]>;
  /** The verified content. Calls for one digest share one download. */
  load(reference: string, options?: LoadOptions): Promise<PackageContent>;
  /** The verified meta document alone, which takes much less work than `load`. */
  meta(reference: string, options?: LoadOptions): Promise<{ digest: string; meta: PackageMeta }>;
}

/** Verifies images that are not packages, such as one that a runtime config names. */
export interface ImageVerifier {
  /** The image's digest, once it has passed the signature policy in `settings`. */
  verifyImage(settings: PullSettings, options?: PullOptions): Promise<string>;
}
