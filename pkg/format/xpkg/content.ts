// A package that has been read and checked.
import type { CrdSummary, CustomResourceDefinition } from '../../../apis/crd.ts';
import type { Unstructured } from '../../../apis/kubernetes.ts';
import type { PackageMeta } from '../../../apis/package-meta.ts';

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
}

/** Holds the summaries in memory and reads each document on demand, so that a 100 MB package costs little. */
export interface PackageContent {
  /** The digest of the top-level manifest or index. */
  readonly digest: string;
  readonly meta: PackageMeta;
  readonly objects: readonly PackagedObject[];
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
