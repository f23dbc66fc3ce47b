// The one place that turns what a turn found into the status of a package and its revisions.
import { conditionOf, mergeConditions, type Verdict } from '../../apis/conditions.ts';
import { isDeleting } from '../../apis/kubernetes.ts';
import { isPaused, PAUSED } from '../../apis/marks.ts';
import type { Package } from '../../apis/package.ts';
import { isReason, REASONS, type Problem } from '../../apis/reasons.ts';
import { isActive, recordedMetaOf, type ObjectReference, type Revision } from '../../apis/revision.ts';
import type { ImageSettings } from '../xpkg/image-configs.ts';
import type { DependencyCounts } from './dependencies.ts';
import { editOf, statusEdit } from './edits.ts';
import type { Edit } from './state.ts';

/** What was found of one revision. What is undefined was not looked at, and keeps its present value. */
export interface RevisionReport {
  readonly name: string;
  /** With its objects or its dependencies. */
  readonly problem?: Problem;
  readonly runtimeProblem?: Problem;
  readonly objectRefs?: readonly ObjectReference[];
  readonly counts?: DependencyCounts;
  readonly warnings?: readonly string[];
  /** Why it is left out of its family. */
  readonly excluded?: string;
}

export interface Report {
  /** A problem of the package itself, rather than of one revision. */
  readonly problem?: Problem;
  readonly serving?: RevisionReport;
  /** The revision of spec.package, where that is not the one that serves. */
  readonly candidate?: RevisionReport;
  /** The revisions were not looked at. */
  readonly partial?: boolean;
}

type SettingsOf = (reference: string) => ImageSettings;

const PAUSED_VERDICT = {
  type: 'Synced',
  status: 'False',
  reason: 'ReconcilePaused',
  message: `the annotation ${PAUSED} is set`,
} as const;
const UNPACKING = new Set(['PackageUnavailable', 'VerificationFailed']);
const OPTIONAL_TYPES = ['Synced', 'Stalled', 'Reconciling'];

/** The gravest thing to say of a package. A deletion or an upgrade that is stuck comes before the runtime. */
export function summaryOf({ problem, serving, candidate }: Report): Problem {
  const found = problem ?? candidate?.problem ?? serving?.problem ?? serving?.runtimeProblem;
  if (found) return found;
  return candidate
    ? { reason: 'Staged', message: `revision ${candidate.name} is not active` }
    : { reason: 'Available', message: '' };
}

export function packageStatus(
  pkg: Package,
  revisions: readonly Revision[],
  report: Report,
  settingsOf: SettingsOf,
  now: Date,
): Edit<Package> | undefined {
  const { generation } = pkg.metadata;
  const stamp = (verdicts: readonly Verdict[], owned: readonly string[]) =>
    mergeConditions(pkg.status?.conditions, verdicts, { now, generation, owned });
  const ready = [...readiness(summaryOf(report)), ...(isPaused(pkg) ? [PAUSED_VERDICT] : [])];
  if (report.partial || isPaused(pkg)) {
    return statusEdit(pkg, { conditions: stamp(ready, OPTIONAL_TYPES) }, { observedGeneration: generation });
  }
  const { serving, candidate } = report;
  // An upgrade that has not taken over is not current. One that the user has to activate is.
  const current = serving && candidate?.problem ? serving : (candidate ?? serving);
  const revision = revisions.find(({ metadata }) => metadata.name === current?.name);
  const warnings = (candidate?.problem ? serving : (candidate ?? serving))?.warnings;
  const verdicts = [
    installed(report, revision),
    healthy('Healthy', healthProblem(report)),
    ...ready,
    ...notes(warnings, serving?.excluded),
  ];
  const owned = [...OPTIONAL_TYPES, 'FamilyMember', ...(warnings || !serving ? ['Warnings'] : [])];
  const settings = settingsOf(pkg.spec.package);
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

export function revisionStatus(
  revision: Revision,
  report: Report,
  settingsOf: SettingsOf,
  now: Date,
): Edit<Revision> | undefined {
  const { name, generation } = revision.metadata;
  const stamp = (verdicts: readonly Verdict[], owned: readonly string[]) =>
    mergeConditions(revision.status?.conditions, verdicts, { now, generation, owned });
  if (isPaused(revision)) return editOf(revision, { status: { conditions: stamp([PAUSED_VERDICT], []) } });
  const found = [report.serving, report.candidate].find((one) => one?.name === name);
  if (report.partial || (isDeleting(revision) && !found)) return undefined;

  const waiting =
    found === report.candidate && found?.problem ? { message: 'the revision has not taken over' } : undefined;
  const runtime =
    revision.kind === 'ProviderRevision' ? [healthy('RuntimeHealthy', found?.runtimeProblem ?? waiting)] : [];
  const verdicts = [healthy('RevisionHealthy', found?.problem), ...runtime, ...notes([], found?.excluded)];
  const conditions = stamp(verdicts, ['Synced', 'FamilyMember']);
  if (!found) return editOf(revision, { status: { conditions } });

  const [settings, recorded] = [settingsOf(revision.spec.image), recordedMetaOf(revision)];
  const tls = revision.kind === 'ProviderRevision' && {
    tlsServerSecretName: revision.spec.tlsServerSecretName,
    tlsClientSecretName: revision.spec.tlsClientSecretName,
  };
  const status = {
    conditions,
    resolvedImage: settings.image,
    appliedImageConfigRefs: settings.applied,
    ...(found.objectRefs && { objectRefs: found.objectRefs }),
    ...found.counts,
  };
  return statusEdit(revision, status, { ...(recorded && { capabilities: recorded.capabilities }), ...tls });
}

/**
 * Whether a status may wait a moment, in case it is soon outdated. A new generation is answered at once, and so is a
 * package that stops being ready; one step of an installation after another need not be.
 */
export function mayWait(pkg: Package, summary: Problem, tentative: boolean): boolean {
  const ready = conditionOf(pkg, 'Ready');
  if (!ready) return tentative && conditionOf(pkg, 'Healthy') !== undefined;
  if (ready.observedGeneration !== pkg.metadata.generation) return false;
  const progressing = (reason: string) => isReason(reason) && REASONS[reason].stage === 'progressing';
  return tentative || (progressing(ready.reason) && progressing(summary.reason));
}

/** A deletion that waits leaves the package usable. */
function healthProblem({ problem, serving, candidate }: Report): Problem | undefined {
  const own = problem?.reason === 'DeletionWaiting' && serving ? undefined : problem;
  return own ?? candidate?.problem ?? serving?.problem ?? serving?.runtimeProblem;
}

function installed({ problem, serving }: Report, current: Revision | undefined): Verdict {
  const type = 'Installed';
  if (problem && (UNPACKING.has(problem.reason) || (!current && !serving))) {
    return { type, status: 'False', reason: 'UnpackingPackage', message: problem.message };
  }
  return current && isActive(current)
    ? { type, status: 'True', reason: 'ActivePackageRevision' }
    : { type, status: 'False', reason: 'InactivePackageRevision', message: 'its current revision is not active' };
}

function healthy(type: string, problem: { readonly message: string } | undefined): Verdict {
  return problem
    ? { type, status: 'False', reason: 'UnhealthyPackageRevision', message: problem.message }
    : { type, status: 'True', reason: 'HealthyPackageRevision' };
}

/** The conditions that kstatus and Flux read. `Reconciling` and `Stalled` are present only while they hold. */
function readiness({ reason, message }: Problem): Verdict[] {
  const { stage } = REASONS[reason];
  if (stage === 'ready') return [{ type: 'Ready', status: 'True', reason, message }];
  return [
    { type: 'Ready', status: 'False', reason, message },
    { type: stage === 'stalled' ? 'Stalled' : 'Reconciling', status: 'True', reason, message },
  ];
}

function notes(warnings: readonly string[] | undefined, excluded: string | undefined): Verdict[] {
  const verdicts: Verdict[] = [];
  if (warnings?.length)
    verdicts.push({ type: 'Warnings', status: 'True', reason: 'Noted', message: warnings.join(' ') });
  if (excluded)
    verdicts.push({ type: 'FamilyMember', status: 'False', reason: 'ExcludedFromFamily', message: excluded });
  return verdicts;
}
