// One entry for each package: what runs, how it is doing, and why it is there.
import { conditionOf } from '../../apis/conditions.ts';
import { isDeleting } from '../../apis/kubernetes.ts';
import { FAMILY_LABEL, labelOf, MEMBER_LABEL } from '../../apis/marks.ts';
import type { Dependency } from '../../apis/package-meta.ts';
import { keyOf, type Package, type PackageKind } from '../../apis/package.ts';
import { packageKeyOf, recordedMetaOf, servingRevision, type Revision } from '../../apis/revision.ts';
import { exclusionsOf } from '../rbac/membership.ts';
import { identities, type Identities } from '../solver/identity.ts';
import { dependenciesIn, isAutomatic } from '../solver/installations.ts';
import { versionLabel } from '../solver/requirement.ts';
import { closure, groupBy } from '../util/collections.ts';
import { healthOf, type Health } from './health.ts';
import { kindsOf, type Kinds, type Usage } from './kinds.ts';
import type { ClusterState } from './state.ts';

export interface Need {
  readonly package: string;
  readonly constraint: string;
  /** The key of the package that has this identity. Absent when none is installed. */
  readonly key?: string;
}

export interface PackageEntry extends Health {
  /** Such as `Provider/aws-s3`. */
  readonly key: string;
  readonly kind: PackageKind;
  readonly name: string;
  /** Its spec.package. */
  readonly package: string;
  readonly publisher: string;
  /** The tag or digest that runs. Absent when nothing does. */
  readonly version?: string;
  /** The tag or digest of spec.package, where that is not what runs. */
  readonly wantedVersion?: string;
  readonly revision?: string;
  /** The value of its family label. */
  readonly family?: string;
  /** Why it gets none of its family's permissions. */
  readonly excluded?: string;
  readonly origin: 'declared' | 'dependency' | 'family';
  /** The ProviderFamily that keeps it. */
  readonly keptBy?: string;
  readonly dependencies: readonly Need[];
  readonly neededBy: readonly { readonly key: string; readonly constraint: string }[];
  /** It came as a dependency, and no declared package needs it any more. */
  readonly unneeded: boolean;
  readonly crds: Kinds;
  readonly warnings: readonly string[];
}

interface History {
  readonly pkg: Package;
  readonly serving: Revision | undefined;
  readonly latest: Revision | undefined;
}

export function packageEntries(
  state: ClusterState,
  crds: ReadonlyMap<string, readonly string[]>,
  usage: Usage | undefined,
): PackageEntry[] {
  const ids = identities(state.aliases, state.imageConfigs);
  const exclusions = exclusionsOf(state.revisions, ids);
  const histories = historiesOf(state);
  const needs = needsOf(histories, state, ids);
  const edges = [...needs].flatMap(([from, list]) => list.map((need) => ({ ...need, from })));
  const dependents = groupBy(edges, ({ key }) => key);
  const origins = new Map(state.packages.map((pkg) => [keyOf(pkg), originOf(pkg, dependents.has(keyOf(pkg)))]));
  const declared = [...origins].filter(([, origin]) => origin !== 'dependency').map(([key]) => key);
  const needed = closure(declared, (key) => needs.get(key)?.flatMap((need) => need.key ?? []) ?? []);

  return histories.map(({ pkg, serving, latest }) => {
    const key = keyOf(pkg);
    const health = healthOf(pkg, latest);
    const [version, wanted] = [serving && versionLabel(serving.spec.image), versionLabel(pkg.spec.package)];
    return {
      key,
      kind: pkg.kind,
      name: pkg.metadata.name,
      package: pkg.spec.package,
      publisher: ids.publisherOf(serving?.spec.image ?? pkg.spec.package),
      version,
      wantedVersion: wanted === version ? undefined : wanted,
      revision: serving?.metadata.name,
      ...health,
      family: labelOf(serving ?? latest, FAMILY_LABEL) || undefined,
      excluded: exclusions.get((serving ?? latest)?.metadata.name ?? ''),
      origin: origins.get(key) ?? 'declared',
      keptBy: labelOf(pkg, MEMBER_LABEL),
      dependencies: needs.get(key) ?? [],
      neededBy: dependents.get(key)?.map(({ from, constraint }) => ({ key: from, constraint })) ?? [],
      unneeded: !needed.has(key) && !isDeleting(pkg),
      crds: kindsOf(crds.get(key) ?? [], usage),
      warnings: warningsOf(pkg, serving, health),
    };
  });
}

function historiesOf({ packages, revisions }: ClusterState): History[] {
  const byPackage = groupBy(revisions, packageKeyOf);
  return packages
    .toSorted((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1))
    .map((pkg) => {
      const own = byPackage.get(keyOf(pkg))?.toSorted((a, b) => b.spec.revision - a.spec.revision) ?? [];
      return { pkg, serving: servingRevision(own), latest: own[0] };
    });
}

/** What each package's running revision needs, and what the one that is to follow it does. */
function needsOf(histories: readonly History[], { lock }: ClusterState, ids: Identities): Map<string, Need[]> {
  const locked = new Map(lock?.packages?.map((entry) => [entry.name, dependenciesIn(entry)]));
  const declaredBy = (revision: Revision | undefined): readonly Dependency[] =>
    (revision && (recordedMetaOf(revision)?.dependencies ?? locked.get(revision.metadata.name))) ?? [];
  // Of two packages with one identity, the one that runs meets the need.
  const runningLast = histories.toSorted((a, b) => Number(a.serving !== undefined) - Number(b.serving !== undefined));
  const holders = new Map(runningLast.map(({ pkg }) => [ids.of(pkg.spec.package), keyOf(pkg)]));
  return new Map(
    histories.map(({ pkg, serving, latest }) => {
      const all = pkg.spec.skipDependencyResolution ? [] : [...declaredBy(serving), ...declaredBy(latest)];
      const distinct = new Map(all.map((dependency) => [ids.of(dependency.package), dependency]));
      const needs = [...distinct].map(([id, need]) => ({
        package: need.package,
        constraint: need.constraint,
        key: holders.get(id),
      }));
      return [keyOf(pkg), needs];
    }),
  );
}

function originOf(pkg: Package, needed: boolean): PackageEntry['origin'] {
  if (labelOf(pkg, MEMBER_LABEL) !== undefined) return 'family';
  // Crossplane leaves no mark on a dependency, and installs its chart's packages under the same field manager.
  const writers = pkg.metadata.managedFields?.filter(({ fieldsV1 }) => fieldsV1?.['f:spec'] !== undefined) ?? [];
  const crossplanes = needed && writers.length === 1 && writers[0]?.manager === 'crossplane';
  return crossplanes || isAutomatic(pkg) ? 'dependency' : 'declared';
}

function warningsOf(pkg: Package, serving: Revision | undefined, { message = '', stage }: Health): string[] {
  const [noted, runtime] = [conditionOf(pkg, 'Warnings'), conditionOf(serving, 'RuntimeHealthy')];
  // A held upgrade or a waiting deletion must not hide that the runtime is stopped or down as well.
  const hidden = stage !== 'progressing' && runtime?.status === 'False' && !message.includes(runtime.message ?? '');
  return [noted?.status === 'True' && noted.message, hidden && runtime.message].filter(
    (text) => typeof text === 'string',
  );
}
