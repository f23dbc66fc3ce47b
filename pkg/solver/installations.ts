// Between the cluster's objects and the solver's view of them.
import { apiVersionOf, isDeleting } from '../../apis/kubernetes.ts';
import type { Lock, LockEntry } from '../../apis/lock.ts';
import {
  annotationOf,
  APPLY_SET_LABEL,
  AUTOMATIC,
  DIGEST,
  isPaused,
  labelOf,
  MEMBER_LABEL,
  stateAnnotations,
} from '../../apis/marks.ts';
import { MetaKind, type Dependency } from '../../apis/package-meta.ts';
import { CONFIGURATIONS, keyOf, PROVIDERS, type Package } from '../../apis/package.ts';
import { packageKeyOf, recordedMetaOf, servingRevision, type Revision } from '../../apis/revision.ts';
import { groupBy } from '../util/collections.ts';
import { hashOf } from '../util/hash.ts';
import type { Change, Installation, Release } from './resolution.ts';

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

/**
 * Whether xfam installed it as a dependency and nobody has edited or declared it since. Someone who applies the very
 * spec that it has leaves a trace in `managedFields` alone, so read the package with those.
 */
export function isAutomatic(pkg: Package): boolean {
  // xfam is the one writer of the spec. A user who applies equal values becomes a second owner of the fields.
  const writers = (pkg.metadata.managedFields ?? []).filter(({ fieldsV1 }) => fieldsV1?.['f:spec'] !== undefined);
  return (
    annotationOf(pkg, AUTOMATIC) === hashOf(pkg.spec) &&
    new Set(writers.map(({ manager }) => manager)).size <= 1 &&
    annotationOf(pkg, LAST_APPLIED) === undefined &&
    labelOf(pkg, MEMBER_LABEL) === undefined &&
    labelOf(pkg, APPLY_SET_LABEL) === undefined
  );
}

/** The whole object that a change leads to, with its defaults. */
export function automaticPackage({ kind, name, reference, pullSecrets }: Omit<Change, 'action' | 'reason'>): Package {
  const resource = kind === 'Provider' ? PROVIDERS : CONFIGURATIONS;
  const packagePullSecrets = pullSecrets.map((secret) => ({ name: secret }));
  const pkg = resource.parse({
    apiVersion: apiVersionOf(resource),
    kind,
    metadata: { name },
    spec: { package: reference, ...(pullSecrets.length > 0 && { packagePullSecrets }) },
  });
  return { ...pkg, metadata: { name, annotations: stateAnnotations({ [AUTOMATIC]: hashOf(pkg.spec) }) } };
}

/** `wantedOf` gives what a package's spec.package is, if that is known. It is told what runs. */
export function installationsOf(
  packages: readonly Package[],
  revisions: readonly Revision[],
  lock: Lock | undefined,
  wantedOf: (pkg: Package, running: Release | undefined) => Release | undefined,
): Installation[] {
  const histories = groupBy(revisions, packageKeyOf);
  const entries = new Map(lock?.packages?.map((entry) => [entry.name, entry]));
  return packages.map((pkg) => {
    const serving = servingRevision(histories.get(keyOf(pkg)) ?? []);
    const running = serving && releaseOf(serving, entries.get(serving.metadata.name));
    return {
      kind: pkg.kind,
      name: pkg.metadata.name,
      reference: pkg.spec.package,
      // One that is not stored yet is the newest.
      createdAt: pkg.metadata.creationTimestamp ?? '9999',
      // A paused package is left alone like a declared one.
      automatic: isAutomatic(pkg) && !isPaused(pkg),
      deleting: isDeleting(pkg),
      skipDependencyResolution: pkg.spec.skipDependencyResolution,
      pullSecrets: pkg.spec.packagePullSecrets?.map((secret) => secret.name) ?? [],
      wanted: wantedOf(pkg, running),
      running,
    };
  });
}

function releaseOf(revision: Revision, entry: LockEntry | undefined): Release {
  const dependencies = recordedMetaOf(revision)?.dependencies ?? (entry ? dependenciesIn(entry) : []);
  return { reference: revision.spec.image, digest: annotationOf(revision, DIGEST), dependencies };
}

/** The dependencies of an entry of the Lock, as its package declared them. */
export function dependenciesIn(entry: LockEntry): Dependency[] {
  return entry.dependencies.map(({ package: repository, constraints, apiVersion, kind, type }) => ({
    kind: MetaKind.safeParse(kind ?? type).data ?? 'Provider',
    package: repository,
    constraint: constraints,
    ...(apiVersion !== undefined && { apiVersion }),
  }));
}
