// What resolving a whole cluster's dependencies takes and gives.
import type { Dependency } from '../../../apis/package-meta.ts';
import type { PackageKind } from '../../../apis/package.ts';

/** One version of a package, with what it needs. */
export interface Release {
  /** As in spec.package: a repository with a tag, a digest or both. */
  readonly reference: string;
  readonly digest?: string;
  readonly dependencies: readonly Dependency[];
}

/** A Provider or Configuration that exists, or that a plan would create. */
export interface Installation {
  readonly kind: PackageKind;
  readonly name: string;
  /** Its spec.package. */
  readonly reference: string;
  /** Orders duplicates: the older one wins, unless only the newer one runs. */
  readonly createdAt: string;
  /** xfam installed it as a dependency and nobody has edited it, so it may be moved. */
  readonly automatic: boolean;
  /** It is being deleted: it is never moved, and gives way to any other package of its identity. */
  readonly deleting?: boolean;
  readonly skipDependencyResolution: boolean;
  readonly pullSecrets: readonly string[];
  /** The name of its runtime config, unless that is the default one. */
  readonly runtimeConfig?: string;
  /** Another reference that what runs was found to have the digest of. */
  readonly sameAs?: string;
  /** What `reference` is. Undefined while it is being fetched, or cannot be. */
  readonly wanted?: Release;
  /** What its committed revision is, if it has one. */
  readonly running?: Release;
}

/** A registry, as the solver asks it. A rejection means "cannot tell", never "there is none". */
export interface Catalog {
  tags(repository: string, pullSecrets: readonly string[]): Promise<readonly string[]>;
  /** Undefined when there is no such image. */
  release(reference: string, pullSecrets: readonly string[]): Promise<Release | undefined>;
  /** The names of a release's CRDs. It takes a whole download. */
  crds?(reference: string, pullSecrets: readonly string[]): Promise<readonly string[]>;
}

/** What a catalog rejects with while the answer is on its way. */
export class Pending extends Error {
  override name = 'Pending';
}

/** A dependency, and the package that meets it: one that exists, or one that `changes` creates. */
export interface Edge {
  readonly dependency: Dependency;
  /** Such as `Provider/aws-config`. */
  readonly key: string;
  /** The reference that it must have reached before the dependent may go on. */
  readonly reference: string;
}

export type Outcome =
  /** Its wanted release fits. `skipped` are its dependencies on Functions, which block nothing. */
  | { readonly state: 'resolved'; readonly edges: readonly Edge[]; readonly skipped: readonly Dependency[] }
  /** It has no `wanted` release yet, so nothing can be said. */
  | { readonly state: 'unknown' }
  /** An automatic package whose identity a declared one, `by`, now has. */
  | { readonly state: 'replaced'; readonly by: string }
  | { readonly state: 'duplicate'; readonly of: string; readonly message: string }
  | { readonly state: 'conflict' | 'cycle'; readonly message: string }
  /** The catalog rejected a question that its answer depends on. */
  | { readonly state: 'unavailable'; readonly message: string; readonly cause: unknown };

/** A write to an automatic package. */
export interface Change {
  readonly action: 'install' | 'move';
  readonly kind: PackageKind;
  readonly name: string;
  readonly reference: string;
  /** Inherited from its dependents on the same registry. */
  readonly pullSecrets: readonly string[];
  /** Inherited from a dependent, when it is first installed. */
  readonly runtimeConfig?: string;
  /** Such as `aws-s3 needs >=v1.21.0`. */
  readonly reason: string;
  /** It is created paused for a running Crossplane. */
  readonly isTaken?: boolean;
}

export interface Resolution {
  /** By package key, for every installation and every package that `changes` installs. */
  readonly outcomes: ReadonlyMap<string, Outcome>;
  /** Dependencies before their dependents. */
  readonly changes: readonly Change[];
  /** Keys of automatic packages that no wanted or running release needs. */
  readonly unneeded: readonly string[];
  /** By key, the packages that meet a dependency because they have its digest, with its reference. */
  readonly copies?: ReadonlyMap<string, string>;
}

export function edgesOf(outcome: Outcome): readonly Edge[] {
  return outcome.state === 'resolved' ? outcome.edges : [];
}

/** The keys of the packages that `key` depends on directly. */
export function dependencyKeysOf(key: string, { outcomes }: Resolution): string[] {
  return edgesOf(outcomes.get(key) ?? { state: 'unknown' }).map((edge) => edge.key);
}
