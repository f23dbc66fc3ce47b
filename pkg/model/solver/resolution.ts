// The input and output types of the solver, which resolves the dependencies of all of a cluster's packages at once.
import { isCrdOrXrd } from '../../../apis/installed.ts';
import type { Dependency } from '../../../apis/package-meta.ts';
import type { PackageKind } from '../../../apis/package.ts';
import { isDigest, withVersion } from '../../client/oci/reference.ts';
import type { PackageSource } from '../../format/xpkg/content.ts';
import { highestFirst, parseConstraint } from './constraint.ts';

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
  /** Its creation timestamp. Of two duplicates the older one is used, unless only the newer one runs. */
  readonly createdAt: string;
  /**
   * True if the package was installed as a dependency and nobody has edited it, so the solver may change its version.
   */
  readonly automatic: boolean;
  /** True if the package is being deleted. It is never moved, and any other package of its identity replaces it. */
  readonly deleting?: boolean;
  readonly skipDependencyResolution: boolean;
  readonly pullSecrets: readonly string[];
  /** The name of its runtime config, unless that is the default one. */
  readonly runtimeConfig?: string;
  /** A reference on another registry that was found to have the same digest as the running release. */
  readonly sameAs?: string;
  /** The release that `reference` names. Undefined until it has been fetched. */
  readonly wanted?: Release;
  /** The release of its committed revision, if it has one. */
  readonly running?: Release;
}

/**
 * How the solver reads registries. A rejected promise means that the answer is unknown, never that an image is missing.
 */
export interface Catalog {
  tags(repository: string, pullSecrets: readonly string[]): Promise<readonly string[]>;
  /** Undefined when there is no such image. */
  release(reference: string, pullSecrets: readonly string[]): Promise<Release | undefined>;
  /** The names of a release's CRDs. This downloads the whole package. */
  crds?(reference: string, pullSecrets: readonly string[]): Promise<readonly string[]>;
}

/** A Catalog rejects with this error while a registry request is still in flight. */
export class Pending extends Error {
  override name = 'Pending';
}

/** A dependency, and the package that meets it: one that exists, or one that `changes` creates. */
export interface Edge {
  readonly dependency: Dependency;
  /** Such as `Provider/aws-config`. */
  readonly key: string;
  /** The image that package `key` must run before the dependent's revision may be activated. */
  readonly reference: string;
}

/** The solver's result for one package. */
export type Outcome =
  /**
   * The dependencies of the wanted release can be met. `skipped` are the dependencies on Functions that were not
   * resolved.
   */
  | { readonly state: 'resolved'; readonly edges: readonly Edge[]; readonly skipped: readonly Dependency[] }
  /** The wanted release has not been fetched yet. */
  | { readonly state: 'unknown' }
  /** The package came as a dependency, and the declared package `by` now installs the same repository. */
  | { readonly state: 'replaced'; readonly by: string }
  | { readonly state: 'duplicate'; readonly of: string; readonly message: string }
  | { readonly state: 'conflict' | 'cycle'; readonly message: string }
  /** A registry request that the result depends on has failed. */
  | { readonly state: 'unavailable'; readonly message: string; readonly cause: unknown };

/** The creation of a dependency, or a change of its version. */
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
  /** True if the package is to be created already paused for Crossplane, so that xfam manages it from the start. */
  readonly isTaken?: boolean;
}

export interface Resolution {
  /** By package key, for every installation and every package that `changes` installs. */
  readonly outcomes: ReadonlyMap<string, Outcome>;
  /** Dependencies before their dependents. */
  readonly changes: readonly Change[];
  /** Keys of automatic packages that no wanted or running release needs. */
  readonly unneeded: readonly string[];
  /**
   * Maps the key of a package that meets a dependency on another repository, by having the same digest, to that
   * reference.
   */
  readonly copies?: ReadonlyMap<string, string>;
}

/** The dependencies of a resolved package. Any other outcome has none. */
export function resolvedEdges(outcome: Outcome): readonly Edge[] {
  return outcome.state === 'resolved' ? outcome.edges : [];
}

/** The keys of the packages that `key` depends on directly. */
export function directDependencyKeys(key: string, { outcomes }: Resolution): string[] {
  return resolvedEdges(outcomes.get(key) ?? { state: 'unknown' }).map((edge) => edge.key);
}

export function sourceAsCatalog(
  source: Omit<PackageSource, 'load'> & Partial<PackageSource>,
  signal?: AbortSignal,
): Catalog {
  return {
    tags: (repository, pullSecrets) => source.tags(repository, { pullSecrets, signal }),
    async release(reference, pullSecrets) {
      const digest = await source.resolve(reference, { pullSecrets, signal });
      if (digest === undefined) return undefined;
      const { meta } = await source.meta(reference, { pullSecrets, digest, signal });
      return { reference, digest, dependencies: meta.dependencies };
    },
    async crds(reference, pullSecrets) {
      const { objects = [] } = (await source.load?.(reference, { pullSecrets, signal })) ?? {};
      return objects.filter(isCrdOrXrd).map(({ name }) => name);
    },
  };
}

/** The reference that Crossplane would install for a dependency: its digest, or the highest tag that it accepts. */
export async function highestReference(
  { package: repository, constraint }: Dependency,
  listTags: (repository: string) => Promise<readonly string[]>,
): Promise<string | undefined> {
  if (isDigest(constraint)) return withVersion(repository, constraint);
  const parsed = parseConstraint(constraint);
  const [tag] = parsed ? highestFirst(await listTags(repository), parsed) : [];
  return tag && withVersion(repository, tag);
}
