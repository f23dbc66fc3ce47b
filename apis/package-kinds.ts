// The kinds of package, and what sets each apart.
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
  /** Where not, only Crossplane installs it. */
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

/** What xfam's controllers watch. Only commands that show the whole platform read the other kinds. */
export const PACKAGE_RESOURCES = MANAGED.map(({ packages }) => packages);
export const REVISION_RESOURCES = MANAGED.map(({ revisions }) => revisions);
export const ALL_PACKAGE_RESOURCES = ALL.map(({ packages }) => packages);
export const ALL_REVISION_RESOURCES = ALL.map(({ revisions }) => revisions);

/** For owner references. False for Functions, which a state may not hold: such an owner must never count as gone. */
export function isPackageKind(kind: string): kind is PackageKind {
  return PACKAGE_RESOURCES.some((resource) => resource.kind === kind);
}

export function isRevisionKind(kind: string): boolean {
  return REVISION_RESOURCES.some((resource) => resource.kind === kind);
}

export function isPackage(object: KubeObject): object is Package {
  return Object.hasOwn(PACKAGE_KINDS, object.kind);
}

export function isRevision(object: KubeObject): object is Revision {
  return ALL_REVISION_RESOURCES.some(({ kind }) => kind === object.kind);
}

/** Takes the kind of a package or of a revision, or a package's key. */
export function packageKindOf(text: string): PackageKind {
  const kind = text.replace(/Revision$|\/.*/, '');
  if (!Object.hasOwn(PACKAGE_KINDS, kind)) throw new Error(`${text} is no kind of package`);
  return kind as PackageKind;
}

export function kindInfoOf(text: string): PackageKindInfo {
  return PACKAGE_KINDS[packageKindOf(text)];
}

/** Whether xfam runs a Deployment for it. */
export function hasRuntime(revision: Revision | undefined): revision is ProviderRevision {
  const info = revision && kindInfoOf(revision.kind);
  return info !== undefined && info.hasRuntime && info.isManagedByXfam;
}

export function hasRoles(revision: Revision | undefined): revision is ProviderRevision {
  return revision !== undefined && kindInfoOf(revision.kind).hasRoles;
}

export function packageKeyOf(revision: Revision): string {
  return packageKey(packageKindOf(revision.kind), packageNameOf(revision));
}
