// Between the cluster's objects and the solver's view of them.
import { apiVersionOf, isDeleting, specManagersOf } from '../../../apis/kubernetes.ts';
import {
  annotationOf,
  APPLY_SET_LABEL,
  AUTOMATIC,
  DIGEST,
  INHERITED_RUNTIME,
  isPaused,
  labelOf,
  LAST_APPLIED,
  MEMBER_LABEL,
  SAME_AS,
  stateAnnotations,
} from '../../../apis/metadata.ts';
import { dependencyName } from '../../../apis/names.ts';
import { PACKAGE_KINDS, packageKeyOf } from '../../../apis/package-kinds.ts';
import { keyOf, pullSecretsOf, type Package } from '../../../apis/package.ts';
import { sourceOf, tryParseReference } from '../../client/oci/reference.ts';
import { asTaken } from '../sharing/marks.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { dependentsIn } from '../state/dependents.ts';
import { hashOf } from '../../util/hash.ts';
import { settingsFor } from '../../format/xpkg/image-configs.ts';
import type { Change, Installation, Release } from './resolution.ts';

/**
 * Whether xfam installed it as a dependency and nobody has edited or declared it since. Someone who applies the very
 * spec that it has leaves a trace in `managedFields` alone, so read the package with those.
 */
export function isAutomatic(pkg: Package): boolean {
  // xfam is the one writer of the spec, though Crossplane may have created it. A user who applies equal values becomes
  // a second owner of the fields.
  const writers = new Set(specManagersOf(pkg).filter((manager) => !isCrossplane(manager)));
  return annotationOf(pkg, AUTOMATIC) === hashOf(pkg.spec) && writers.size <= 1 && !isDeclared(pkg);
}

/**
 * Gives the test for whether a package came as a dependency, from xfam or from Crossplane. Crossplane leaves no mark,
 * and installs its chart's packages and those of `crossplane xpkg install` in the same name. In doubt, it is a user's.
 */
export function automaticIn(state: ClusterState): (pkg: Package) => boolean {
  const { crossplane, listedProviders = [] } = state.environment;
  const listed = new Set([...(crossplane?.providers ?? []), ...listedProviders].map(sourceOf));
  let dependentsOf: ReturnType<typeof dependentsIn> | undefined;
  return (pkg) => {
    if (listed.has(sourceOf(pkg.spec.package))) return false;
    if (annotationOf(pkg, AUTOMATIC) !== undefined) return isAutomatic(pkg);
    const writers = specManagersOf(pkg);
    const isNamedSo = () => pkg.metadata.name === dependencyName(tryParseReference(pkg.spec.package)?.repository ?? '');
    if (
      pkg.kind !== 'Provider' ||
      writers.length === 0 ||
      !writers.every(isCrossplane) ||
      isDeclared(pkg) ||
      !isNamedSo()
    )
      return false;
    return (dependentsOf ??= dependentsIn(state))(pkg).some(({ revision }) => {
      const since = state.packageOf(packageKeyOf(revision))?.metadata.creationTimestamp ?? '';
      return since <= (pkg.metadata.creationTimestamp ?? '');
    });
  };
}

/** Its field manager is the name of its binary. provider-kubernetes, which applies users' manifests, has a like one. */
function isCrossplane(manager: string): boolean {
  return manager.startsWith('crossplane') && !manager.includes('provider');
}

function isDeclared(pkg: Package): boolean {
  const labels = [MEMBER_LABEL, APPLY_SET_LABEL];
  return annotationOf(pkg, LAST_APPLIED) !== undefined || labels.some((label) => labelOf(pkg, label) !== undefined);
}

/** The whole object that a change leads to, with its defaults. */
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
  return isTaken ? asTaken(marked) : marked;
}

/** `wantedOf` gives what a package's spec.package is, if that is known. It is told what runs. */
export function installationsOf(
  packages: readonly Package[],
  state: ClusterState,
  wantedOf: (pkg: Package, running: Release | undefined) => Release | undefined,
): Installation[] {
  const cameAsDependency = automaticIn(state);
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
      // One that is not stored yet is the newest.
      createdAt: pkg.metadata.creationTimestamp ?? '9999',
      // A paused package is left alone like a declared one.
      automatic: cameAsDependency(pkg) && !isPaused(pkg),
      deleting: isDeleting(pkg),
      skipDependencyResolution: pkg.spec.skipDependencyResolution,
      pullSecrets: pullSecretsOf(pkg),
      runtimeConfig: runtimeConfigOf(pkg, state),
      sameAs: annotationOf(committed, SAME_AS),
      wanted: wantedOf(pkg, running),
      running,
    };
  });
}

function runtimeConfigOf(pkg: Package, state: ClusterState): string | undefined {
  if (!('runtimeConfigRef' in pkg.spec)) return undefined;
  const { name } = settingsFor(pkg.spec.package, state.imageConfigs).runtimeConfigRef ?? pkg.spec.runtimeConfigRef;
  return name === 'default' ? annotationOf(pkg, INHERITED_RUNTIME) : name;
}
