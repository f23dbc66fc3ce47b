// A cluster's packages as `xfam status` shows them. Its JSON output is this report.
import { ACTIVATION_RULES, type ActivationRule } from '../../../apis/activation-rule.ts';
import { conditionOf } from '../../../apis/conditions.ts';
import { untestedCrossplaneNote } from '../../../apis/crossplane-versions.ts';
import { FAMILIES, ROUTINE_FAMILY_REASONS, type ProviderFamily } from '../../../apis/family.ts';
import { isDeleting } from '../../../apis/kubernetes.ts';
import { keyOf } from '../../../apis/package.ts';
import { CRD_BUDGET, nearsBudget } from '../../format/crd/counts.ts';
import { groupBy } from '../../util/collections.ts';
import { count, listOf } from '../../util/text.ts';
import { findRollouts } from '../rollout/members.ts';
import { describeRollout } from '../rollout/progress.ts';
import { sharingProblems } from '../sharing/problems.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { owningFamily } from '../state/dependents.ts';
import type { Manager } from '../state/managers.ts';
import { inactiveKinds, missingKinds, unmatchedPatterns } from '../usage/kinds.ts';
import { KEEP_MEMBERS, migrationAdvice, unreadAdvice } from './advice.ts';
import { crdsByPackage, type Evidence, packageEntries, type PackageEntry } from './packages.ts';
import { type GuardHealth, type PlatformFacts, type PlatformFinding, platformFindings } from './platform.ts';
import type { SleepEntry } from './sleep.ts';

export interface FamilyEntry {
  readonly name: string;
  readonly publisher: string;
  /** Package keys. */
  readonly members: readonly string[];
  /** The names of the members that run each version. More than one is skew. */
  readonly versions: Readonly<Record<string, readonly string[]>>;
}

export interface StatusNotice {
  readonly code:
    | 'CrdBudget'
    | 'VersionSkew'
    | 'Unneeded'
    | 'Orphaned'
    | 'ProviderFamily'
    | 'Rollout'
    | 'ActivationRule'
    | 'Migration'
    | 'Handover'
    | 'UntestedCrossplane'
    | 'MissingKind'
    | 'UnmatchedPattern'
    | PlatformFinding['code'];
  readonly message: string;
  /** Set if the notice only reports a sound change that is under way. */
  readonly inProgress?: true;
}

export interface StatusReport {
  /** True if every package is available, or staged on purpose. */
  readonly ready: boolean;
  /** Who manages the packages that xfam has not taken. Each package says who manages it. */
  readonly manager: Manager;
  /** Whether the deletion guard works. Left out where xfam neither runs nor has a guard installed. */
  readonly guard?: GuardHealth['state'];
  readonly crds: {
    readonly cluster: number;
    readonly packages: number;
    readonly inUse?: number;
    readonly budget: number;
  };
  readonly families: readonly FamilyEntry[];
  readonly packages: readonly PackageEntry[];
  readonly notices: readonly StatusNotice[];
  /** The providers that sleep, could sleep or are kept awake by a webhook. */
  readonly sleep?: readonly SleepEntry[];
}

export interface ReportOptions extends Evidence {
  readonly budget?: number;
  readonly platform?: PlatformFacts;
}

export function buildReport(state: ClusterState, options: ReportOptions = {}): StatusReport {
  const { migrations = [], budget = CRD_BUDGET, platform } = options;
  const guard = platform?.guard.state;
  const owned = crdsByPackage(state);
  const packages = packageEntries(state, owned, options);
  const families = groupIntoFamilies(packages);
  const sum = (of: (entry: PackageEntry) => number) => packages.reduce((total, entry) => total + of(entry), 0);
  const counted = packages.every(({ crds }) => crds.inUse);
  return {
    ready: packages.every(({ stage }) => stage === 'ready'),
    manager: state.manager,
    guard: state.environment.xfam || guard === 'working' || guard === 'failing' ? guard : undefined,
    crds: {
      cluster: state.crds.length,
      packages: sum(({ crds }) => crds.installed),
      inUse: counted ? sum(({ crds }) => crds.inUse?.length ?? 0) : undefined,
      budget,
    },
    families,
    packages,
    notices: [
      ...migrations.map((one): StatusNotice => ({ code: 'Migration', message: migrationAdvice(one) })),
      ...[
        ...(platform ? platformFindings(state, platform) : []),
        ...sharingProblems(state).map((problem) => ({ ...problem, code: 'Handover' as const })),
      ].map(({ code, summary, cause, remedy }): StatusNotice => ({ code, message: `${summary} ${cause} ${remedy}` })),
      ...[untestedCrossplaneNote(state.environment.crossplane?.version) ?? []]
        .flat()
        .map((message): StatusNotice => ({ code: 'UntestedCrossplane', message })),
      ...activationNotices(state, options),
      ...budgetNotices(state.crds.length, budget),
      ...families.flatMap((family) => versionNotices(family, packages, state)),
      ...unneededNotices(packages, options),
      ...orphanNotices(owned, packages),
      ...state.list(FAMILIES).flatMap((family) => familyNotices(family, packages)),
      ...state.list(ACTIVATION_RULES).flatMap(ruleNotices),
    ],
  };
}

/** Groups the packages that have the same family label and publisher. */
function groupIntoFamilies(packages: readonly PackageEntry[]): FamilyEntry[] {
  const labelled = packages.filter(({ family }) => family !== undefined);
  const groups = [...groupBy(labelled, ({ family, publisher }) => `${family} ${publisher}`)];
  return groups
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([, members]) => {
      const running = groupBy(
        members.filter(({ version }) => version !== undefined),
        ({ version = '' }) => version,
      );
      return {
        name: members[0]?.family ?? '',
        publisher: members[0]?.publisher ?? '',
        members: members.map(({ key }) => key),
        versions: Object.fromEntries([...running].map(([version, some]) => [version, some.map(({ name }) => name)])),
      };
    });
}

/**
 * Notices about kinds that a Composition uses but no policy activates, and about policy patterns that match no kind.
 */
function activationNotices(state: ClusterState, { compositions }: Evidence): StatusNotice[] {
  return [
    ...missingKinds(compositions?.mentions ?? [], inactiveKinds(state)).map(({ message, command }): StatusNotice => ({
      code: 'MissingKind',
      message: `${message} Run: ${command}`,
    })),
    ...unmatchedPatterns(state).map((message): StatusNotice => ({ code: 'UnmatchedPattern', message })),
  ];
}

function budgetNotices(total: number, budget: number): StatusNotice[] {
  if (!nearsBudget(total, budget)) return [];
  const message =
    `The cluster has ${count(total, 'CRD')}, ${total > budget ? 'above' : 'near'} its budget of ${budget}. ` +
    'Each costs the API server memory and slows discovery. xfam doctor says what can go.';
  return [{ code: 'CrdBudget', message }];
}

/** Says which members of a family run which version. Undefined if all run the same version. */
export function describeSkew({ name, versions }: FamilyEntry): string | undefined {
  // A digest says nothing about which version it is.
  const tagged = Object.entries(versions).filter(([version]) => !version.includes(':'));
  const groups = tagged.map(([version, members]) => `${version} (${listOf(members, 2)})`);
  return tagged.length < 2 ? undefined : `Version skew in ${name}: ${listOf(groups)}.`;
}

/** How to bring a family's members to one version. */
export function skewAdvice({ members }: FamilyEntry, packages: readonly PackageEntry[]): string {
  const own = packages.filter(({ key }) => members.includes(key));
  const { migration } = own.find((one) => one.migration) ?? {};
  if (migration) return `Once the migration of ${migration} is over, move the members to one version.`;
  const keptBy = own.every((one) => one.keptBy) && own[0]?.keptBy;
  return keptBy
    ? `The status of ProviderFamily ${keptBy} says what keeps them apart.`
    : 'Move the members to one version, the config provider first.';
}

/** The progress of each of the family's rollouts. While it has one, its members differ in version by design. */
export function rolloutProgress(family: FamilyEntry, state: ClusterState) {
  return findRollouts(family.name, state).flatMap((rollout) => {
    const [progress, pkg] = [describeRollout(rollout, state), rollout.members[0]?.pkg];
    return progress && pkg && family.members.includes(keyOf(pkg))
      ? { ...progress, keptBy: owningFamily(pkg, state) }
      : [];
  });
}

/** The state of the family's rollout if it has one that no ProviderFamily reports, and otherwise any version skew. */
function versionNotices(family: FamilyEntry, packages: readonly PackageEntry[], state: ClusterState): StatusNotice[] {
  const rollouts = rolloutProgress(family, state);
  if (rollouts.length > 0)
    return rollouts.flatMap(({ message, reason, keptBy }) =>
      keptBy ? [] : { code: 'Rollout', message: `Family ${family.name}: ${message}`, ...progressMark(reason) },
    );
  const skew = describeSkew(family);
  return skew ? [{ code: 'VersionSkew', message: `${skew} ${skewAdvice(family, packages)}` }] : [];
}

/** A notice for each dependency that nothing needs any more, which says whether it is safe to delete. */
function unneededNotices(packages: readonly PackageEntry[], { compositions }: Evidence): StatusNotice[] {
  const removalAdvice = ({ kind, name, crds, composedBy = [] }: PackageEntry) => {
    if (crds.inUse?.length) return `It still holds objects of ${listOf(crds.inUse, 3)}.`;
    if (composedBy.length > 0) return `Its kinds are still named by ${listOf(composedBy, 3)}.`;
    if (kind !== 'Provider') return 'Keep it for as long as anything uses what it installs.';
    if (crds.installed === 0 || !crds.inUse || crds.unknown || !compositions)
      return 'Whether its kinds are in use is not known.';
    return unreadAdvice(compositions) ?? `To remove it: kubectl delete provider.pkg ${name}`;
  };
  return packages
    .filter(({ unneeded }) => unneeded)
    .map((entry) => ({
      code: 'Unneeded',
      message: `${entry.name} came as a dependency, and no package needs it any more. ${removalAdvice(entry)}`,
    }));
}

/** A notice for each deleted package whose CRDs are still installed. */
function orphanNotices(
  owned: ReadonlyMap<string, readonly string[]>,
  packages: readonly PackageEntry[],
): StatusNotice[] {
  const existing = new Set(packages.map(({ key }) => key));
  return [...owned]
    .filter(([key]) => !existing.has(key))
    .map(([key, crds]) => ({
      code: 'Orphaned',
      message: `${key} is gone and has left ${listOf(crds, 3)}. A package that holds those CRDs adopts them.`,
    }));
}

/** The reasons of a ProviderFamily's Ready condition that its spec.version can cause. */
const VERSION_PROBLEMS = ['UpgradeHeld', 'RolledBack', 'RolloutHalted', 'NoMatchingVersion'];

/** A notice if the ProviderFamily is being deleted or is not Ready. */
function familyNotices(family: ProviderFamily, packages: readonly PackageEntry[]): StatusNotice[] {
  const subject = `ProviderFamily ${family.metadata.name}`;
  const verdict = conditionOf(family, 'Ready') ?? conditionOf(family, 'Healthy');
  if (isDeleting(family)) {
    const message = `${subject} is being deleted, and each member is deleted once its CRDs have no objects. ${KEEP_MEMBERS}`;
    return [{ code: 'ProviderFamily', message }];
  }
  if (verdict?.status === 'True') return [];
  const members = packages.filter(({ keptBy }) => keptBy === family.metadata.name);
  const [running, other] = new Set(members.flatMap(({ version }) => version ?? []));
  const canGoBack =
    VERSION_PROBLEMS.includes(verdict?.reason ?? '') && running && !other && running !== family.spec.version;
  const goBack = canGoBack ? ` To stay at the running version, set spec.version to ${running}.` : '';
  const message = verdict
    ? `${subject}: ${verdict.message ?? verdict.reason}${goBack}`
    : `${subject} has no status yet. If this lasts, check that xfam is installed and runs the families job.`;
  return [{ code: 'ProviderFamily', message, ...progressMark(verdict?.reason) }];
}

function progressMark(reason = ''): Pick<StatusNotice, 'inProgress'> {
  return ROUTINE_FAMILY_REASONS.has(reason) ? { inProgress: true } : {};
}

/** Notices with an ActivationRule's problems, and with the revisions that it would hold without dryRun. */
function ruleNotices({ metadata, status }: ActivationRule): StatusNotice[] {
  const notice = (text: string): StatusNotice => ({
    code: 'ActivationRule',
    message: `ActivationRule ${metadata.name}: ${text}`,
  });
  if (!status)
    return [
      notice(
        'nothing enforces it. Check that xfam manages packages, and that its gate ActivationRules is not turned off.',
      ),
    ];
  const [ready, warnings] = [conditionOf({ status }, 'Ready'), conditionOf({ status }, 'Warnings')];
  const tried = status.revisions?.filter(({ state }) => state.startsWith('Would')).map(({ name }) => name) ?? [];
  const texts = [
    ready?.message,
    warnings?.message,
    tried.length > 0 && `but for dryRun, it would hold ${listOf(tried)}.`,
  ];
  return texts.filter((text) => typeof text === 'string').map(notice);
}
