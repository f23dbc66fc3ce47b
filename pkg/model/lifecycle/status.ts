// Turns a reconcile's results into the status of a package and its revisions.
import { conditionOf, mergeConditions, type ConditionUpdate } from '../../../apis/conditions.ts';
import { isDeleting } from '../../../apis/kubernetes.ts';
import { HANDOVER_CONDITION, isHandedOver, isPaused, findPauseAnnotation } from '../../../apis/metadata.ts';
import { hasRuntime } from '../../../apis/package-kinds.ts';
import { keyOf, type Package } from '../../../apis/package.ts';
import { isReason, REASONS, type Problem } from '../../../apis/reasons.ts';
import { isActive, readRecordedMeta, type ObjectReference, type Revision } from '../../../apis/revision.ts';
import { settingsFor } from '../../format/xpkg/image-configs.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import type { DependencyCounts } from './dependencies.ts';
import { editOf, statusEdit, type Edit } from './edits.ts';
import { rolledBackProblem } from './release-check.ts';

/**
 * The results for one revision. A field that is undefined was not examined, and keeps its present value in the status.
 */
export interface RevisionReport {
  readonly name: string;
  /** A problem with its objects or its dependencies. */
  readonly problem?: Problem;
  readonly runtimeProblem?: Problem;
  /** Set while the runtime is usable and has yet to pass its trial. It affects only the Ready condition. */
  readonly verifying?: Problem;
  /** Whether the provider has a pod or, if it is usable without one, why. */
  readonly activity?: 'running' | keyof typeof WITHOUT_POD;
  readonly objectRefs?: readonly ObjectReference[];
  readonly counts?: DependencyCounts;
  readonly warnings?: readonly string[];
  /** Why the revision is left out of its family's role. */
  readonly excluded?: string;
}

export interface Report {
  /** A problem of the package itself, rather than of one revision. */
  readonly problem?: Problem;
  readonly committed?: RevisionReport;
  /** The revision of spec.package, where that is not the one that runs. */
  readonly candidate?: RevisionReport;
  /** The reconcile ended before it examined the revisions, so only the Ready conditions are written. */
  readonly partial?: boolean;
}

const PAUSED_CONDITION = {
  type: 'Synced',
  status: 'False',
  reason: 'ReconcilePaused',
} as const;
const WITHOUT_POD = {
  idle: {
    reason: 'AwaitingActivation',
    message: 'None of its kinds is active, so it has no pod. To activate some: xfam trim --no-remove --keep GLOB',
  },
  asleep: { reason: 'Asleep', message: 'Its kinds are all empty, so it has no pod. The first object starts one.' },
};
const UNPACKING = new Set(['PackageUnavailable', 'VerificationFailed']);
const OPTIONAL_TYPES = ['Stalled', 'Reconciling'];

/**
 * Merges `verdicts` into the object's conditions, and removes the `owned` types that are not among them. Adds
 * Synced=False for a paused object, except beside Crossplane, which writes Synced itself.
 */
function mergedConditions(
  object: Package | Revision,
  verdicts: readonly ConditionUpdate[],
  owned: readonly string[],
  now: Date,
  isTaken: boolean,
) {
  const pause = isTaken ? undefined : findPauseAnnotation(object);
  const synced = pause ? [{ ...PAUSED_CONDITION, message: `the annotation ${pause} is set` }] : [];
  return mergeConditions(object.status?.conditions, [...verdicts, ...synced], {
    now,
    generation: object.metadata.generation,
    owned: isTaken ? owned : [...owned, 'Synced', HANDOVER_CONDITION],
  });
}

/** Conditions that Crossplane writes. xfam removes those that it does not write itself, as they would go stale. */
const LEFT_BY_CROSSPLANE = ['Healthy', 'Verified', 'RuntimeActive'];

/**
 * The reason and message of the Ready condition. A problem of the package or of its upgrade comes before one of the
 * running revision.
 */
export function readySummary({ problem, committed, candidate }: Report): Problem {
  const found =
    problem ?? candidate?.problem ?? committed?.problem ?? committed?.runtimeProblem ?? committed?.verifying;
  if (found) return found;
  return candidate
    ? { reason: 'Staged', message: `revision ${candidate.name} is not active` }
    : { reason: 'Available', message: '' };
}

export function packageStatusEdit(
  pkg: Package,
  report: Report,
  state: ClusterState,
  now: Date,
): Edit<Package> | undefined {
  const revisions = state.revisionsOf(keyOf(pkg));
  const { generation } = pkg.metadata;
  const stamp = (verdicts: readonly ConditionUpdate[], owned: readonly string[]) =>
    mergedConditions(pkg, verdicts, owned, now, state.isHandedOver(keyOf(pkg)));
  const ready = readiness(readySummary(report));
  if (report.partial || isPaused(pkg)) {
    return statusEdit(pkg, { conditions: stamp(ready, OPTIONAL_TYPES) }, { observedGeneration: generation });
  }
  const { committed, candidate } = report;
  // `currentRevision` names the running revision while an upgrade is held, and the staged one under the Manual policy.
  const current = committed && candidate?.problem ? committed : (candidate ?? committed);
  const revision = revisions.find(({ metadata }) => metadata.name === current?.name);
  const warnings = (candidate?.problem ? committed : (candidate ?? committed))?.warnings;
  const verdicts = [
    installed(report, revision),
    ...packageHealth(healthProblem(report), committed),
    ...ready,
    ...notes(warnings, committed?.excluded),
  ];
  const owned = [
    ...OPTIONAL_TYPES,
    ...LEFT_BY_CROSSPLANE,
    'FamilyMember',
    ...(warnings || !committed ? ['Warnings'] : []),
  ];
  const settings = settingsFor(pkg.spec.package, state.imageConfigs);
  const resolved = revisions.some(({ spec }) => spec.image === pkg.spec.package);
  const status = {
    conditions: stamp(verdicts, owned),
    ...(current && { currentRevision: current.name }),
    ...(resolved && { currentIdentifier: pkg.spec.package }),
    resolvedPackage: settings.image,
    appliedImageConfigRefs: settings.applied.filter(({ reason }) => reason !== 'ConfigureRuntime'),
  };
  return statusEdit(pkg, status, { observedGeneration: generation });
}

export function revisionStatusEdit(
  revision: Revision,
  report: Report,
  state: ClusterState,
  now: Date,
): Edit<Revision> | undefined {
  const { name } = revision.metadata;
  const isTaken = isHandedOver(revision);
  const stamp = (verdicts: readonly ConditionUpdate[], owned: readonly string[]) =>
    mergedConditions(revision, verdicts, owned, now, isTaken);
  if (isPaused(revision)) return editOf(revision, { status: { conditions: stamp([], []) } });
  const found = [report.committed, report.candidate].find((one) => one?.name === name);
  if (report.partial || (isDeleting(revision) && !found)) return undefined;

  const waiting =
    found === report.candidate && found?.problem ? { message: 'the revision has not taken over' } : undefined;
  const runtime = hasRuntime(revision)
    ? [
        healthy('RuntimeHealthy', found?.runtimeProblem ?? rolledBackProblem(revision) ?? waiting),
        ...runtimeActivity(found),
      ]
    : [];
  const verdicts = [healthy('RevisionHealthy', found?.problem), ...runtime, ...notes([], found?.excluded)];
  // Crossplane 1 has a single condition for both, which its CRD shows as a column.
  if (state.crossplaneTraits.revisionHealthCondition === 'Healthy')
    verdicts.push(healthy('Healthy', found?.problem ?? found?.runtimeProblem));
  const conditions = stamp(verdicts, ['FamilyMember', ...LEFT_BY_CROSSPLANE]);
  if (!found) return editOf(revision, { status: { conditions } });

  const [settings, recorded] = [settingsFor(revision.spec.image, state.imageConfigs), readRecordedMeta(revision)];
  const tls = hasRuntime(revision) && {
    tlsServerSecretName: revision.spec.tlsServerSecretName,
    tlsClientSecretName: revision.spec.tlsClientSecretName,
  };
  const status = {
    conditions,
    resolvedImage: settings.image,
    appliedImageConfigRefs: settings.applied,
    ...(found.objectRefs && { objectRefs: found.objectRefs }),
    // Crossplane removes a count of zero each time it writes the paused condition, so none is written beside it.
    ...Object.fromEntries(
      Object.entries({ ...found.counts }).map(([key, n]) => [key, isTaken && n === 0 ? undefined : n]),
    ),
  };
  return statusEdit(revision, status, { ...(recorded && { capabilities: recorded.capabilities }), ...tls });
}

/**
 * True if the status write may be delayed because it will probably be outdated soon. The first status for a new
 * generation is never delayed, nor is a final change of the Ready reason.
 */
export function mayDelayStatus(pkg: Package, summary: Problem, tentative: boolean): boolean {
  const ready = conditionOf(pkg, 'Ready');
  if (!ready) return tentative && conditionOf(pkg, 'Healthy') !== undefined;
  if (ready.observedGeneration !== pkg.metadata.generation) return false;
  const progressing = (reason: string) => isReason(reason) && REASONS[reason].stage === 'progressing';
  return tentative || (progressing(ready.reason) && progressing(summary.reason));
}

/** The problem that makes Healthy False. A deletion that waits is none, since the package stays usable. */
function healthProblem({ problem, committed, candidate }: Report): Problem | undefined {
  const own = problem?.reason === 'DeletionWaiting' && committed ? undefined : problem;
  return own ?? candidate?.problem ?? committed?.problem ?? committed?.runtimeProblem;
}

/** The Installed condition, with the reasons that Crossplane uses. */
function installed({ problem, committed }: Report, current: Revision | undefined): ConditionUpdate {
  const type = 'Installed';
  if (problem && (UNPACKING.has(problem.reason) || (!current && !committed))) {
    return { type, status: 'False', reason: 'UnpackingPackage', message: problem.message };
  }
  return current && isActive(current)
    ? { type, status: 'True', reason: 'ActivePackageRevision' }
    : { type, status: 'False', reason: 'InactivePackageRevision', message: 'its current revision is not active' };
}

function healthy(type: string, problem: { readonly message: string } | undefined): ConditionUpdate {
  return problem
    ? { type, status: 'False', reason: 'UnhealthyPackageRevision', message: problem.message }
    : { type, status: 'True', reason: 'HealthyPackageRevision' };
}

/**
 * The Healthy and RuntimeActive conditions of a package. As in Crossplane, the reason of Healthy shows that it is idle.
 */
function packageHealth(problem: Problem | undefined, committed: RevisionReport | undefined): ConditionUpdate[] {
  const [runtimeActive] = runtimeActivity(committed);
  const whyNoPod = !problem &&
    runtimeActive?.status === 'False' && { reason: runtimeActive.reason, message: runtimeActive.message };
  return [{ ...healthy('Healthy', problem), ...whyNoPod }, ...runtimeActivity(committed)];
}

/** The RuntimeActive condition, which is False while the provider needs no pod. */
function runtimeActivity(found: RevisionReport | undefined): ConditionUpdate[] {
  const type = 'RuntimeActive';
  if (found?.activity === undefined) return [];
  if (found.activity === 'running') return [{ type, status: 'True', reason: 'ActiveRuntime' }];
  return [{ type, status: 'False', ...WITHOUT_POD[found.activity] }];
}

/** The conditions that kstatus and Flux read. `Reconciling` and `Stalled` are present only while they hold. */
function readiness({ reason, message }: Problem): ConditionUpdate[] {
  const { stage } = REASONS[reason];
  if (stage === 'ready') return [{ type: 'Ready', status: 'True', reason, message }];
  return [
    { type: 'Ready', status: 'False', reason, message },
    { type: stage === 'stalled' ? 'Stalled' : 'Reconciling', status: 'True', reason, message },
  ];
}

/** The Warnings and FamilyMember conditions, each only if there is something to say. */
function notes(warnings: readonly string[] | undefined, excluded: string | undefined): ConditionUpdate[] {
  const verdicts: ConditionUpdate[] = [];
  if (warnings?.length)
    verdicts.push({ type: 'Warnings', status: 'True', reason: 'Noted', message: warnings.join(' ') });
  if (excluded)
    verdicts.push({ type: 'FamilyMember', status: 'False', reason: 'ExcludedFromFamily', message: excluded });
  return verdicts;
}
