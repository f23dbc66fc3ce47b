// The three kinds of package, with their revision kinds and whether they get a Deployment and ClusterRoles.
import type { Kind } from './kind.ts';
import type { KubeObject } from './kubernetes.ts';
import { CONFIGURATIONS, FUNCTIONS, type Package, packageKey, type PackageKind, PROVIDERS } from './package.ts';
import {
  CONFIGURATION_REVISIONS,
  FUNCTION_REVISIONS,
  packageNameOf,
  PROVIDER_REVISIONS,
  type ProviderRevision,
  type Revision,
} from './revision.ts';

export interface PackageKindInfo {
  readonly packages: Kind<Package>;
  readonly revisions: Kind<Revision>;
  /** False for a kind that only Crossplane installs. */
  readonly isManagedByXfam: boolean;
  readonly hasRuntime: boolean;
  readonly hasRoles: boolean;
}

export const PACKAGE_KINDS = {
  Provider: {
    packages: PROVIDERS,
    revisions: PROVIDER_REVISIONS,
    isManagedByXfam: true,
    hasRuntime: true,
    hasRoles: true,
  },
  Configuration: {
    packages: CONFIGURATIONS,
    revisions: CONFIGURATION_REVISIONS,
    isManagedByXfam: true,
    hasRuntime: false,
    hasRoles: false,
  },
  Function: {
    packages: FUNCTIONS,
    revisions: FUNCTION_REVISIONS,
    isManagedByXfam: false,
    hasRuntime: true,
    hasRoles: false,
  },
} as const satisfies Record<PackageKind, PackageKindInfo>;

const ALL: readonly PackageKindInfo[] = Object.values(PACKAGE_KINDS);
const MANAGED = ALL.filter(({ isManagedByXfam }) => isManagedByXfam);

/** The package kinds that xfam can manage: Providers and Configurations. The `ALL_` lists add Functions. */
export const PACKAGE_RESOURCES = MANAGED.map(({ packages }) => packages);
export const REVISION_RESOURCES = MANAGED.map(({ revisions }) => revisions);
export const ALL_PACKAGE_RESOURCES = ALL.map(({ packages }) => packages);
export const ALL_REVISION_RESOURCES = ALL.map(({ revisions }) => revisions);

/**
 * True for Provider and Configuration. It is false for Function, because a ClusterState may lack the Functions, and an
 * owner reference to one must then not count as dangling.
 */
export function isPackageKind(kind: string): kind is PackageKind {
  return PACKAGE_RESOURCES.some((resource) => resource.kind === kind);
}

/** True for ProviderRevision and ConfigurationRevision. See `isPackageKind` for why FunctionRevision is left out. */
export function isRevisionKind(kind: string): boolean {
  return REVISION_RESOURCES.some((resource) => resource.kind === kind);
}

export function isPackage(object: KubeObject): object is Package {
  return Object.hasOwn(PACKAGE_KINDS, object.kind);
}

export function isRevision(object: KubeObject): object is Revision {
  return ALL_REVISION_RESOURCES.some(({ kind }) => kind === object.kind);
}

/**
 * The package kind in a kind such as `ProviderRevision`, or in a package key such as `Provider/aws-s3`. Throws for
 * anything else.
 */
export function packageKindOf(text: string): PackageKind {
  const kind = text.replace(/Revision$|\/.*/, '');
  if (!Object.hasOwn(PACKAGE_KINDS, kind)) throw new Error(`${text} is no kind of package`);
  return kind as PackageKind;
}

/** The entry of `PACKAGE_KINDS` for a package kind, a revision kind or a package key. */
export function packageKindInfo(text: string): PackageKindInfo {
  return PACKAGE_KINDS[packageKindOf(text)];
}

/** Whether this is a kind of revision for which xfam runs a Deployment: a ProviderRevision. */
export function hasRuntime(revision: Revision | undefined): revision is ProviderRevision {
  const info = revision && packageKindInfo(revision.kind);
  return info !== undefined && info.hasRuntime && info.isManagedByXfam;
}

/** Whether this is a kind of revision that gets ClusterRoles: a ProviderRevision. */
export function hasRoles(revision: Revision | undefined): revision is ProviderRevision {
  return revision !== undefined && packageKindInfo(revision.kind).hasRoles;
}

/** The key of the package that a revision belongs to, such as `Provider/aws-s3`. */
export function packageKeyOf(revision: Revision): string {
  return packageKey(packageKindOf(revision.kind), packageNameOf(revision));
}
