// Converts package objects into the solver's input, and the solver's changes into package objects.
import { apiVersionOf, isDeleting } from '../../../apis/kubernetes.ts';
import {
  annotationOf,
  AUTOMATIC,
  DIGEST,
  INHERITED_RUNTIME,
  isPaused,
  SAME_AS,
  stateAnnotations,
} from '../../../apis/metadata.ts';
import { PACKAGE_KINDS } from '../../../apis/package-kinds.ts';
import { keyOf, pullSecretNames, type Package } from '../../../apis/package.ts';
import { settingsFor } from '../../format/xpkg/image-configs.ts';
import { hashOf } from '../../util/hash.ts';
import { withHandoverAnnotations } from '../sharing/marks.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { type DependencyGraph, dependencyGraph, packageOrigin } from '../state/dependents.ts';
import type { Change, Installation, Release } from './resolution.ts';

/**
 * Builds the Provider or Configuration for a dependency that xfam installs, with the annotation that marks it as
 * automatic.
 */
export function automaticPackage({
  kind,
  name,
  reference,
  pullSecrets,
  runtimeConfig,
  isTaken,
}: Omit<Change, 'action' | 'reason'>): Package {
  const resource = PACKAGE_KINDS[kind].packages;
  const packagePullSecrets = pullSecrets.map((secret) => ({ name: secret }));
  const pkg = resource.parse({
    apiVersion: apiVersionOf(resource),
    kind,
    metadata: { name },
    spec: { package: reference, ...(pullSecrets.length > 0 && { packagePullSecrets }) },
  });
  const annotations = stateAnnotations({
    [AUTOMATIC]: hashOf(pkg.spec),
    ...(runtimeConfig && { [INHERITED_RUNTIME]: runtimeConfig }),
  });
  const marked = { ...pkg, metadata: { name, annotations } };
  return isTaken ? withHandoverAnnotations(marked) : marked;
}

/**
 * Describes `packages` for the solver. `wantedRelease` returns the release that a package's spec.package names, or undefined
 * if that has not been fetched.
 */
export function toInstallations(
  packages: readonly Package[],
  state: ClusterState,
  wantedRelease: (pkg: Package, running: Release | undefined) => Release | undefined,
): Installation[] {
  let graph: DependencyGraph | undefined;
  const dependentsOf = (pkg: Package) => (graph ??= dependencyGraph(state)).dependentsOf(pkg);
  // The packages of Crossplane's chart are known only for Providers, so other kinds need xfam's own mark.
  const isMovable = (pkg: Package) =>
    (pkg.kind === 'Provider' || annotationOf(pkg, AUTOMATIC) !== undefined) &&
    packageOrigin(pkg, state, dependentsOf) === 'dependency' &&
    !isPaused(pkg);
  return packages.map((pkg) => {
    const committed = state.committedRevision(keyOf(pkg));
    const running = committed && {
      reference: committed.spec.image,
      digest: annotationOf(committed, DIGEST),
      dependencies: state.dependenciesOf(committed),
    };
    return {
      kind: pkg.kind,
      name: pkg.metadata.name,
      reference: pkg.spec.package,
      // A package that exists only in a plan sorts as the newest.
      createdAt: pkg.metadata.creationTimestamp ?? '9999',
      automatic: isMovable(pkg),
      deleting: isDeleting(pkg),
      skipDependencyResolution: pkg.spec.skipDependencyResolution,
      pullSecrets: pullSecretNames(pkg),
      runtimeConfig: effectiveRuntimeConfig(pkg, state),
      sameAs: annotationOf(committed, SAME_AS),
      wanted: wantedRelease(pkg, running),
      running,
    };
  });
}

/**
 * The name of the runtime config that a package uses, from an ImageConfig, its spec or its dependent. Undefined for the
 * default one.
 */
function effectiveRuntimeConfig(pkg: Package, state: ClusterState): string | undefined {
  if (!('runtimeConfigRef' in pkg.spec)) return undefined;
  const { name } = settingsFor(pkg.spec.package, state.imageConfigs).runtimeConfigRef ?? pkg.spec.runtimeConfigRef;
  return name === 'default' ? annotationOf(pkg, INHERITED_RUNTIME) : name;
}
