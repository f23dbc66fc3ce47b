// Builds each package's entry in the status report: its running version, its health, and why it is installed.
import { conditionOf } from '../../../apis/conditions.ts';
import { namesOf, isDeleting } from '../../../apis/kubernetes.ts';
import { FAMILY_LABEL, labelOf } from '../../../apis/metadata.ts';
import { Migration } from '../../../apis/migration.ts';
import { CONFIGURATIONS, keyOf, nameInKey, type Package, type PackageKind } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import type { Mentions } from '../../format/compositions/mentions.ts';
import type { ObjectCounts } from '../../format/crd/counts.ts';
import { groupBy, closure } from '../../util/collections.ts';
import { count } from '../../util/text.ts';
import { findFamilyExclusions } from '../rbac/membership.ts';
import { lastGoodRevision } from '../runtime/trial.ts';
import { versionLabel } from '../solver/requirement.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import {
  dependencyGraph,
  isActiveOrRequested,
  owningFamily,
  packageOrigin,
  type PackageOrigin,
} from '../state/dependents.ts';
import { packageHealthFromStatus, type Health } from '../state/health.ts';
import type { Manager } from '../state/managers.ts';
import { compositionsUsing, findMigration, withSafeAdvice } from './advice.ts';

export interface DependencyEntry {
  readonly package: string;
  readonly constraint: string;
  /** The key of the package that has this identity. Absent when none is installed. */
  readonly key?: string;
}

export interface ResourceSummary {
  readonly synced: number;
  /** Resources with Synced=False, other than paused ones. */
  readonly notSynced: number;
  readonly commonestError?: string;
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
  /** The latest revision that became Ready and was not rolled back. Only xfam keeps track of that. */
  readonly lastGood?: { readonly revision: string; readonly version: string };
  /** Set for a healthy provider that has no pod on purpose: `idle` with no active kind, `asleep` with no resource. */
  readonly dormant?: 'idle' | 'asleep';
  /** A Provider's managed resources. Absent when they were not read. */
  readonly resources?: ResourceSummary;
  /** The value of its family label. */
  readonly family?: string;
  /** Set if the package is left out of its family's role, with the reason. */
  readonly excluded?: string;
  readonly origin: PackageOrigin;
  /** The name of the ProviderFamily of which it is a member. */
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

/** Facts that take extra requests to read. Advice that depends on a missing one is left out. */
export interface Evidence {
  readonly usage?: ObjectCounts;
  readonly migrations?: readonly Migration[];
  readonly compositions?: Mentions;
  /** By package key. */
  readonly resources?: ReadonlyMap<string, ResourceSummary>;
}

/** One entry for each package, sorted by name. `crds` holds the names of each package's CRDs. */
export function packageEntries(
  state: ClusterState,
  crds: ReadonlyMap<string, readonly string[]>,
  { usage, migrations = [], compositions, resources }: Evidence,
): PackageEntry[] {
  const ids = state.identities;
  const exclusions = findFamilyExclusions(state.revisions, ids);
  const graph = dependencyGraph(
    state,
    (revision) => isActiveOrRequested(revision, state) && !revision.spec.skipDependencyResolution,
  );
  const origins = new Map(state.packages.map((pkg) => [keyOf(pkg), packageOrigin(pkg, state, graph.dependentsOf)]));
  const declared = [...origins].filter(([, origin]) => origin !== 'dependency').map(([key]) => key);
  const needed = closure(declared, (key) => graph.dependenciesOf(key).flatMap((edge) => edge.dependencyKey ?? []));

  return state.packages
    .sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1))
    .map((pkg) => {
      const key = keyOf(pkg);
      const [committed, latest] = [state.committedRevision(key), state.revisionsOf(key)[0]];
      // Where two revisions of a package declare the same dependency, the newer revision's constraint is shown.
      const dependencies = new Map(graph.dependenciesOf(key).map((edge) => [ids.of(edge.package), edge]));
      const dependents = new Map(graph.dependentsOf(pkg).map((edge) => [edge.dependentKey, edge]));
      const health = withSafeAdvice(packageHealthFromStatus(pkg, state), pkg, state, migrations);
      const migration = findMigration(key, migrations)?.monolith.provider.metadata.name;
      const [version, wanted] = [committed && versionLabel(committed.spec.image), versionLabel(pkg.spec.package)];
      const lastGood = state.managerOf(key) === 'xfam' ? lastGoodRevision(key, state) : undefined;
      const counted = resources?.get(key);
      return {
        key,
        kind: pkg.kind,
        name: pkg.metadata.name,
        package: pkg.spec.package,
        publisher: ids.publisherOf(committed?.spec.image ?? pkg.spec.package),
        manager: state.managerOf(key),
        version,
        wantedVersion: wanted === version ? undefined : wanted,
        revision: committed?.metadata.name,
        lastGood: lastGood && { revision: lastGood.metadata.name, version: versionLabel(lastGood.spec.image) },
        ...health,
        dormant: health.state === 'Available' ? findDormancy(pkg) : undefined,
        resources: counted && {
          synced: counted.synced,
          notSynced: counted.notSynced,
          commonestError: counted.commonestError,
        },
        family: labelOf(committed ?? latest, FAMILY_LABEL) || undefined,
        excluded: exclusions.get((committed ?? latest)?.metadata.name ?? ''),
        origin: origins.get(key) ?? 'declared',
        keptBy: owningFamily(pkg, state)?.metadata.name,
        dependencies: [...dependencies.values()].map((edge) => ({
          package: edge.package,
          constraint: edge.constraint,
          key: edge.dependencyKey,
        })),
        neededBy: [...dependents.values()]
          .filter(({ dependencyKey }) => dependencyKey === key)
          .map(({ dependentKey, constraint }) => ({ key: dependentKey, constraint }))
          .sort((a, b) => (nameInKey(a.key) < nameInKey(b.key) ? -1 : 1)),
        unneeded: !needed.has(key) && !isDeleting(pkg) && migration === undefined,
        migration,
        composedBy: compositions && compositionsUsing(crds.get(key) ?? [], compositions),
        crds: summarizeKinds(crds.get(key) ?? [], usage),
        warnings: collectWarnings(pkg, committed, health),
      };
    });
}

/** The package's `Warnings` condition, and its runtime's problem if the package's own message does not include that. */
function collectWarnings(pkg: Package, committed: Revision | undefined, { message = '', stage }: Health): string[] {
  const [noted, runtime] = [conditionOf(pkg, 'Warnings'), conditionOf(committed, 'RuntimeHealthy')];
  // A held upgrade or a waiting deletion must not hide that the runtime is stopped or down as well.
  const hidden = stage !== 'progressing' && runtime?.status === 'False' && !message.includes(runtime.message ?? '');
  return [noted?.status === 'True' && noted.message, hidden && runtime.message].filter(
    (text) => typeof text === 'string',
  );
}

/** Why a provider has no pod, from its `RuntimeActive` condition. Undefined if it should have one. */
function findDormancy(pkg: Package): PackageEntry['dormant'] {
  const active = conditionOf(pkg, 'RuntimeActive');
  if (active?.status === 'False' && active.reason !== 'AwaitingActivation') return 'asleep';
  return [active, conditionOf(pkg, 'Healthy')].some((one) => one?.reason === 'AwaitingActivation') ? 'idle' : undefined;
}

/** Says how many of a Provider's resources are not Synced, and the commonest error. Undefined if all are Synced. */
export function describeUnsynced({ resources }: PackageEntry): string | undefined {
  if (!resources?.notSynced) return undefined;
  const { synced, notSynced, commonestError } = resources;
  return `${notSynced.toLocaleString('en-US')} of its ${count(synced + notSynced, 'resource')} ${notSynced === 1 ? 'is' : 'are'} not Synced, most often with "${commonestError}".`;
}

export interface Kinds {
  readonly installed: number;
  /** The CRDs that hold objects. Absent when they were not looked at. */
  readonly inUse?: readonly string[];
  /** The CRDs whose objects could not be listed. */
  readonly unknown?: readonly string[];
}

/** The sorted names of each package's CRDs, by package key. The package itself may have been deleted. */
export function crdsByPackage(state: ClusterState): Map<string, string[]> {
  // A Configuration owns its XRDs, and each XRD owns the CRDs of its composites and claims.
  const throughXrds = new Map(
    state.list(CONFIGURATIONS).flatMap((pkg) => state.crdsOf(keyOf(pkg)).map((crd) => [crd, keyOf(pkg)] as const)),
  );
  const owned = [...groupBy(state.crds, (crd) => state.packageOwning(crd) ?? throughXrds.get(crd))];
  return new Map(owned.flatMap(([key, crds]) => (key ? [[key, namesOf(crds).sort()]] : [])));
}

/**
 * Counts the CRDs and, if `usage` covers them all, lists those that have objects and those that could not be counted.
 */
export function summarizeKinds(names: readonly string[], usage: ObjectCounts | undefined): Kinds {
  if (!usage || !names.every((name) => usage.has(name))) return { installed: names.length };
  const unknown = names.filter((name) => typeof usage.get(name) !== 'number');
  const inUse = names.filter((name) => typeof usage.get(name) === 'number' && usage.get(name) !== 0);
  return { installed: names.length, inUse, ...(unknown.length > 0 && { unknown }) };
}
