// A package that has been read and checked.
import type { CrdSummary, CustomResourceDefinition } from '../../../apis/crd.ts';
import type { Unstructured } from '../../../apis/kubernetes.ts';
import type { PackageMeta } from '../../../apis/package-meta.ts';

/** One object of a package. An MRD appears as the CRD that it describes. */
export interface PackagedObject {
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
  /** Of everything but `metadata` and `status`. Equal hashes mean that there is nothing to rewrite. */
  readonly hash: string;
  /** Set for a CRD. */
  readonly crd?: CrdSummary;
  /** Set for a CRD that the package ships as an MRD: the state that it declares. */
  readonly declaredState?: 'Active' | 'Inactive';
}

/** Holds the summaries in memory and reads each document on demand, so that a 100 MB package costs little. */
export interface PackageContent {
  /** Of the top-level manifest or index. */
  readonly digest: string;
  readonly meta: PackageMeta;
  readonly objects: readonly PackagedObject[];
  /** What was skipped, and why. */
  readonly warnings: readonly string[];
  /** The whole object, less its status. If its cached copy is damaged or gone, it is fetched again. */
  read(object: PackagedObject): Promise<Unstructured>;
  /** For work that runs side by side: waits until there is memory for the object, which counts until `work` ends. */
  use<T>(object: PackagedObject, work: (document: Unstructured) => Promise<T>): Promise<T>;
}

/** `object` must be one with a `crd` summary, whose shape was checked when the package was read. */
export async function readCrd(content: PackageContent, object: PackagedObject): Promise<CustomResourceDefinition> {
  return (await content.read(object)) as unknown as CustomResourceDefinition;
}
