// Finds stale and duplicate Lock entries. Crossplane resolves no dependency while a source is listed twice.
import { isDeleting } from '../../../apis/kubernetes.ts';
import { isStandIn, type Lock, type LockEntry } from '../../../apis/lock.ts';
import { isHandedOver } from '../../../apis/metadata.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import type { Package } from '../../../apis/package.ts';
import { packageNameOf, type Revision } from '../../../apis/revision.ts';
import { hasRegistry, sourceOf } from '../../client/oci/reference.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { groupBy } from '../../util/collections.ts';
import { listOf } from '../../util/text.ts';
import type { Diagnosis, Repair } from './diagnosis.ts';

export function lockFindings(state: ClusterState, hasFunctions = false): Diagnosis[] {
  const { lock } = state;
  if (!lock) return [];
  const revisions = new Map(state.revisions.map((revision) => [revision.metadata.name, revision]));
  // Skip Function entries if Functions were not read: their revisions would all appear to be missing.
  const isKnown = (entry: LockEntry) => hasFunctions || (entry.kind ?? entry.type) !== 'Function';
  // xfam's stand-ins have no revision, and are needed for as long as it has Providers of Crossplane's.
  const hasHandover = state.revisions.some(isHandedOver) || state.packages.some(isHandedOver);
  const entries = (lock.packages ?? []).filter((entry) => isKnown(entry) && !(hasHandover && isStandIn(entry)));
  const entriesByName = groupBy(entries, ({ name }) => name);
  const flaws = new Map(
    entries.flatMap((entry) => {
      const revision = revisions.get(entry.name);
      const flaw =
        findEntryFlaw(entry, revision, entriesByName.get(entry.name)?.[0] !== entry) ??
        findShortSource(entry, revision && state.packageOf(packageKeyOf(revision)));
      return flaw ? [[entry, flaw] as const] : [];
    }),
  );
  const repair = planLockRepair(lock, flaws);
  const sound = entries.filter((entry) => !flaws.has(entry) || flaws.get(entry)?.replacement);
  const repeated = [...groupBy(sound, ({ source }) => source)].filter(([, some]) => some.length > 1);
  const revisionOfEntry = ({ name }: LockEntry) => revisions.get(name) ?? [];
  return [
    ...[...flaws].map(([{ name }, { code, cause, remedy }]): Diagnosis => ({
      code,
      subject: name,
      severity: 'problem',
      summary: `The Lock has a ${code === 'StaleLockEntry' ? 'stale' : 'second'} entry for ${name}.`,
      cause,
      remedy,
      repair,
    })),
    ...repeated.map(([source, some]) => repeatedSourceFinding(state, source, some.flatMap(revisionOfEntry))),
  ];
}

interface Flaw {
  readonly code: 'StaleLockEntry' | 'DuplicateLockEntry';
  readonly cause: string;
  readonly remedy: string;
  /** The corrected entry. Undefined if the entry is to be removed. */
  readonly replacement?: LockEntry;
}

/** Returns what is wrong with a Lock entry, if anything. `repeated` means that an earlier entry has the same name. */
function findEntryFlaw(entry: LockEntry, revision: Revision | undefined, repeated: boolean): Flaw | undefined {
  const remedy = `Remove that entry for ${entry.name}.`;
  const stale = (cause: string): Flaw => ({ code: 'StaleLockEntry', cause, remedy });
  if (repeated) return { code: 'DuplicateLockEntry', cause: 'The Lock was edited or restored.', remedy };
  if (!revision) return stale('That revision is gone. It lost its finalizer, or the Lock was restored from a backup.');
  if (isDeleting(revision)) return stale('That revision is being deleted, and no manager has taken it out.');
  if (revision.spec.desiredState === 'Inactive')
    return stale('That revision is Inactive, and no manager has taken it out.');
  if (revision.spec.skipDependencyResolution && entry.dependencies.length > 0) {
    return {
      ...stale(
        'Its package has since been set to skip dependency resolution, yet Crossplane still installs what the entry lists.',
      ),
      remedy: `Clear the dependencies of the entry for ${entry.name}.`,
      replacement: { ...entry, dependencies: [] },
    };
  }
  return undefined;
}

/** Finds an entry that kept its short source after a registry was added to `spec.package`, as Crossplane 1 leaves it. */
function findShortSource(entry: LockEntry, pkg: Package | undefined): Flaw | undefined {
  const source = sourceOf(pkg?.spec.package ?? '');
  if (hasRegistry(entry.source) || source !== `${source.split('/')[0]}/${entry.source}`) return undefined;
  return {
    code: 'StaleLockEntry',
    cause: `Its package now names a registry, and the entry still has the source ${entry.source}, so Crossplane cannot find it.`,
    remedy: `Set the source of the entry for ${entry.name} to ${source}.`,
    replacement: { ...entry, source },
  };
}

/** Builds the one patch that removes or corrects every flawed entry of the Lock. */
function planLockRepair(lock: Lock, flaws: ReadonlyMap<LockEntry, Flaw>): Repair {
  const packages = lock.packages?.flatMap((entry) =>
    flaws.has(entry) ? (flaws.get(entry)?.replacement ?? []) : entry,
  );
  return { patches: [{ object: lock, patch: { packages } }] };
}

/** Reports several revisions in the Lock with one source. Repairable if one is a superseded staged revision. */
function repeatedSourceFinding(state: ClusterState, source: string, revisions: readonly Revision[]): Diagnosis {
  const names = (some: readonly Revision[]) => listOf(some.map(({ metadata }) => metadata.name));
  const superseded = revisions.filter(
    (revision) => revision.spec.desiredState === '' && state.revisionsOf(packageKeyOf(revision))[0] !== revision,
  );
  const common = {
    code: 'DuplicateLockEntry',
    subject: source,
    packages: revisions.map(packageKeyOf),
    summary: `The Lock lists ${source} more than once: ${names(revisions)}.`,
  } as const;
  const effect = 'Crossplane resolves no dependency while that lasts.';
  const packages = [...new Set(revisions.map(packageNameOf))];
  if (superseded.length > 0) {
    return {
      ...common,
      // This repair is safe during a migration too, so the finding is not tied to the packages.
      packages: undefined,
      severity: 'problem',
      cause: `A staged revision was superseded before it was ever active, and stayed in the Lock. ${effect}`,
      remedy: `Set the desiredState of ${names(superseded)} to Inactive.`,
      repair: { patches: superseded.map((object) => ({ object, patch: { spec: { desiredState: 'Inactive' } } })) },
    };
  }
  return packages.length > 1
    ? {
        ...common,
        severity: 'problem',
        cause: `${listOf(packages)} install the same package. ${effect}`,
        remedy: 'Keep one of them, as the finding about those packages says.',
      }
    : {
        ...common,
        severity: 'warning',
        cause: `An upgrade is staged beside the revision that runs. ${effect}`,
        remedy: 'Activate the staged revision, or set spec.package back.',
      };
}
