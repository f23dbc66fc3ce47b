// One entry for each package: what runs, how it is doing, and why it is there.
import { conditionOf } from '../../../apis/conditions.ts';
import { isDeleting, specManagersOf } from '../../../apis/kubernetes.ts';
import { FAMILY_LABEL, labelOf } from '../../../apis/metadata.ts';
import { Migration } from '../../../apis/migration.ts';
import { keyOf, type Package, type PackageKind } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import type { Mentions } from '../../format/compositions/mentions.ts';
import type { ObjectCounts } from '../../format/crd/counts.ts';
import { findFamilyExclusions } from '../rbac/membership.ts';
import type { Identities } from '../solver/identity.ts';
import { automaticIn } from '../solver/installations.ts';
import { versionLabel } from '../solver/requirement.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { healthOf, type Health } from '../state/health.ts';
import type { Manager } from '../state/managers.ts';
import { closure, groupBy } from '../../util/collections.ts';
import { composersOf, familyKeeping, migrationOf, withSafeAdvice } from './advice.ts';
import { kindsOf, type Kinds } from './kinds.ts';

export interface DependencyEntry {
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
  readonly manager: Exclude<Manager, 'none'>;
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
  readonly dependencies: readonly DependencyEntry[];
  readonly neededBy: readonly { readonly key: string; readonly constraint: string }[];
  /** It came as a dependency, and no declared package needs it any more. */
  readonly unneeded: boolean;
  /** The monolith whose migration it is part of. */
  readonly migration?: string;
  /** The Compositions that name one of its API groups. Absent when they were not read. */
  readonly composedBy?: readonly string[];
  readonly crds: Kinds;
  readonly warnings: readonly string[];
}

/** What is known beside the state. Advice that would need an absent part is not given. */
export interface Evidence {
  readonly usage?: ObjectCounts;
  readonly migrations?: readonly Migration[];
  readonly compositions?: Mentions;
}

interface History {
  readonly pkg: Package;
  readonly committed: Revision | undefined;
  readonly latest: Revision | undefined;
}

export function packageEntries(
  state: ClusterState,
  crds: ReadonlyMap<string, readonly string[]>,
  { usage, migrations = [], compositions }: Evidence,
): PackageEntry[] {
  const ids = state.identities;
  const exclusions = findFamilyExclusions(state.revisions, ids);
  const histories = historiesOf(state);
  const needs = needsOf(histories, state, ids);
  const edges = [...needs].flatMap(([from, list]) => list.map((need) => ({ ...need, from })));
  const dependents = groupBy(edges, ({ key }) => key);
  const isAutomatic = automaticIn(state);
  const originOf = (pkg: Package): PackageEntry['origin'] => {
    if (familyKeeping(pkg, state)) return 'family';
    const isMovable = pkg.kind === 'Provider' && (state.manager === 'xfam' || state.isHandedOver(keyOf(pkg)));
    const seemsSo = !isMovable && dependents.has(keyOf(pkg)) && isWrittenByCrossplane(pkg);
    return seemsSo || isAutomatic(pkg) ? 'dependency' : 'declared';
  };
  const origins = new Map(state.packages.map((pkg) => [keyOf(pkg), originOf(pkg)]));
  const declared = [...origins].filter(([, origin]) => origin !== 'dependency').map(([key]) => key);
  const needed = closure(declared, (key) => needs.get(key)?.flatMap((need) => need.key ?? []) ?? []);

  return histories.map(({ pkg, committed, latest }) => {
    const key = keyOf(pkg);
    const health = withSafeAdvice(healthOf(pkg, state), pkg, state, migrations);
    const migration = migrationOf(key, migrations)?.monolith.provider.metadata.name;
    const [version, wanted] = [committed && versionLabel(committed.spec.image), versionLabel(pkg.spec.package)];
    return {
      key,
      kind: pkg.kind,
      name: pkg.metadata.name,
      package: pkg.spec.package,
      publisher: ids.publisherOf(committed?.spec.image ?? pkg.spec.package),
      manager: state.managerOfPackage(key),
      version,
      wantedVersion: wanted === version ? undefined : wanted,
      revision: committed?.metadata.name,
      ...health,
      family: labelOf(committed ?? latest, FAMILY_LABEL) || undefined,
      excluded: exclusions.get((committed ?? latest)?.metadata.name ?? ''),
      origin: origins.get(key) ?? 'declared',
      keptBy: familyKeeping(pkg, state)?.metadata.name,
      dependencies: needs.get(key) ?? [],
      neededBy: dependents.get(key)?.map(({ from, constraint }) => ({ key: from, constraint })) ?? [],
      unneeded: !needed.has(key) && !isDeleting(pkg) && migration === undefined,
      migration,
      composedBy: compositions && composersOf(crds.get(key) ?? [], compositions),
      crds: kindsOf(crds.get(key) ?? [], usage),
      warnings: warningsOf(pkg, committed, health),
    };
  });
}

function historiesOf(state: ClusterState): History[] {
  return state.packages
    .sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1))
    .map((pkg) => ({ pkg, committed: state.committedRevision(keyOf(pkg)), latest: state.revisionsOf(keyOf(pkg))[0] }));
}

/** What each package's running revision needs, and what the one that is to follow it does. */
function needsOf(histories: readonly History[], state: ClusterState, ids: Identities): Map<string, DependencyEntry[]> {
  // Of two packages with one identity, the one that runs meets the need.
  const runningLast = histories.toSorted(
    (a, b) => Number(a.committed !== undefined) - Number(b.committed !== undefined),
  );
  const holders = new Map(runningLast.map(({ pkg }) => [ids.of(pkg.spec.package), keyOf(pkg)]));
  return new Map(
    histories.map(({ pkg, committed, latest }) => {
      const all = pkg.spec.skipDependencyResolution
        ? []
        : [committed, latest].flatMap((revision) => state.dependenciesOf(revision));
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

/** Crossplane leaves no mark on a dependency, and installs its chart's packages under the same field manager. */
function isWrittenByCrossplane(pkg: Package): boolean {
  const writers = specManagersOf(pkg);
  return writers.length === 1 && writers[0] === 'crossplane';
}

function warningsOf(pkg: Package, committed: Revision | undefined, { message = '', stage }: Health): string[] {
  const [noted, runtime] = [conditionOf(pkg, 'Warnings'), conditionOf(committed, 'RuntimeHealthy')];
  // A held upgrade or a waiting deletion must not hide that the runtime is stopped or down as well.
  const hidden = stage !== 'progressing' && runtime?.status === 'False' && !message.includes(runtime.message ?? '');
  return [noted?.status === 'True' && noted.message, hidden && runtime.message].filter(
    (text) => typeof text === 'string',
  );
}
