// Turns a forecast's problems, findings and removals into a plan's notices.
import { ON_DELETE } from '../../../apis/metadata.ts';
import { packageKindInfo, packageKeyOf } from '../../../apis/package-kinds.ts';
import { keyOf } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import { describeFindings, droppedFindings, type Finding } from '../../format/crd/findings.ts';
import { skippedWarnings } from '../../model/lifecycle/dependencies.ts';
import { resolvableFindings } from '../../model/lifecycle/release-check.ts';
import { findFamilyExclusions } from '../../model/rbac/membership.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { listOf } from '../../util/text.ts';
import type { PlanContext } from './context.ts';
import { effectiveIdentities, crossplaneActivatesRegardless, pinnedDependencyNotices } from './crossplane.ts';
import { HOW_TO_EXEMPT_FROM_PRUNING } from './edits.ts';
import type { Forecast } from './forecast.ts';
import { Notice, type PlannedCrd, type Totals } from './model.ts';
import { activatesNewRevision, type PackagePlan } from './package-plan.ts';
import { runningRevisionAfter } from './plan-package.ts';
import { describeObjects, type Removal } from './removals.ts';

/** Findings that need no notice, because the summary's Schemas and Rollback lines report them. */
const CODES_SHOWN_IN_SUMMARY: readonly Finding['code'][] = ['SchemaChanged', 'Irreversible', 'ValidationAdded'];

/** An existing problem of a package that the files do not affect is only a warning, so that it blocks no merge. */
export function packageNotices(
  forecast: Forecast,
  crds: readonly PlannedCrd[],
  isAffected: (key: string) => boolean,
  context: PlanContext,
): Notice[] {
  const { plans, removals, resolution } = forecast;
  const { state } = context;
  const notices = [
    ...plans.flatMap((plan) => [...problemNotices(plan, context), ...findingNotices(plan, crds, state)]),
    ...removals.flatMap((removal) => removalNotices(removal, context)),
  ].map((notice): Notice =>
    isAffected(notice.subject ?? '')
      ? notice
      : { ...notice, severity: 'warning', harm: undefined, message: `as before, ${notice.message}` },
  );

  const remarks = plans.filter(activatesNewRevision).flatMap(({ key, pending }) => {
    const isSkipped = state.managerOf(key) === 'xfam' && state.manager !== 'crossplane';
    const functions = isSkipped ? skippedWarnings(resolution.outcomes.get(key) ?? { state: 'unknown' }) : [];
    return [...(pending?.content.warnings ?? []), ...functions].map((message) =>
      Notice.note('PartSkipped', message, key),
    );
  });
  const unneeded = resolution.unneeded.filter((key) => plans.some((plan) => plan.key === key));
  return [
    ...notices,
    ...exclusionNotices(plans, context).filter(({ subject = '' }) => isAffected(subject)),
    ...pinnedDependencyNotices(plans, state),
    ...remarks,
    ...(removals.length > 0 ? unneeded : []).map((subject) =>
      Notice.note('Unneeded', 'it stays, although nothing needs it any more.', subject),
    ),
  ];
}

/** Reports what stops a package's change: as a hold under xfam, and as harm where Crossplane goes on regardless. */
function problemNotices(plan: PackagePlan, context: PlanContext): Notice[] {
  const { key: subject, problem, risk, action, committed } = plan;
  const notice = (severity: Notice['severity'], { reason, message }: Problem, sequel = ''): Notice[] => {
    const harm = severity === 'warning' && action !== 'stage' ? true : undefined;
    const text = message.replace(/\.?$/, '.');
    return [{ severity, code: reason, subject, message: `${text} ${sequel}`.trimEnd(), harm }];
  };
  if (risk && !problem) {
    const sequel = action === 'stage' ? 'This counts once it is activated.' : 'Crossplane goes on regardless.';
    return notice('warning', risk, sequel);
  }
  if (!problem) return [];
  if (!crossplaneActivatesRegardless(plan, context.state)) return notice('hold', problem);
  const stops =
    committed && action === 'switch' && packageKindInfo(subject).hasRuntime ? ' stops the running pod and' : '';
  const sequel = `Crossplane does not hold this: it${stops} leaves a package unhealthy.`;
  return notice('warning', problem, sequel).map((one) => ({ ...one, harm: true }));
}

/** Reports the findings of an upgrade that goes through: overridden holds, storage migrations and warnings. */
function findingNotices(plan: PackagePlan, crds: readonly PlannedCrd[], state: ClusterState): Notice[] {
  if (!activatesNewRevision(plan)) return [];
  const { key: subject, pkg, check, risk } = plan;
  const isChecked = (name: string) =>
    check?.facts.findings?.some(({ code, crd }) => code === 'CrdDropped' && crd === name);
  const kept = crds.filter((crd) => crd.action === 'keep' && crd.package === subject && !isChecked(crd.name));
  const dropped = droppedFindings(
    new Map(kept.map(({ name, objects = 0 }) => [name, objects === 'unknown' ? { unknown: '' } : objects])),
  );
  const findings = [...(check?.facts.findings ?? []), ...dropped];
  const cleared = resolvableFindings(pkg, state, findings);
  const migrations = cleared.filter(({ touched }) => touched?.count !== 0);
  const warnings = [
    ...findings.filter(({ severity, code }) => severity === 'warning' && !CODES_SHOWN_IN_SUMMARY.includes(code)),
    ...cleared.filter((finding) => !migrations.includes(finding)),
  ];
  const migrated = listOf([...new Set(migrations.map(({ crd }) => crd))], 3);
  const overridden = risk ? [] : findings.filter(({ severity }) => severity === 'hold');
  const say = (code: string, message: string): Notice[] => [
    { severity: 'warning', code, subject, message, harm: ['HoldOverridden', 'CrdDropped'].includes(code) || undefined },
  ];
  return [
    ...(overridden.length > 0
      ? say('HoldOverridden', `its annotation lets this through. ${describeFindings(overridden)}`)
      : []),
    ...(migrated && !risk ? say('StorageMigration', `every object of ${migrated} is rewritten first.`) : []),
    ...[...new Set(warnings.map(({ code }) => code))].flatMap((code) =>
      say(code, describeFindings(warnings.filter((finding) => finding.code === code))),
    ),
  ];
}

/** Reports a removal that is held, that destroys or orphans objects, or after which the package is installed again. */
function removalNotices({ pkg, crds, policy, hold, returns }: Removal, context: PlanContext): Notice[] {
  const subject = keyOf(pkg);
  if (hold) return [{ severity: 'hold', subject, ...hold }];
  const objects = describeObjects(crds);
  const isCrossplanes = context.state.managerOf(subject) === 'crossplane';
  if (returns && (objects === undefined || policy === 'Orphan')) {
    const message = `it is removed and then installed again, as ${returns}. ${HOW_TO_EXEMPT_FROM_PRUNING}`;
    return [Notice.warning('InstalledAgain', message, subject)];
  }
  if (objects === undefined) return [];
  if (policy === 'Orphan') {
    const message = `nothing will reconcile ${objects}.`;
    return [Notice.breaks('ObjectsOrphaned', message, subject)];
  }
  const remedy = returns
    ? `It is installed again, as ${returns}, but only after they are gone. ${HOW_TO_EXEMPT_FROM_PRUNING}`
    : 'If this is a mistake, put its manifest back. To keep the objects without it, first stage the package that is to take over, or run xfam migrate.';
  const cause = isCrossplanes
    ? `Crossplane does not wait for them. ${remedy}`
    : `Its annotation ${ON_DELETE} asks for that.`;
  return [Notice.destruction('ObjectsDestroyed', `removing it deletes ${objects}. ${cause}`, subject)];
}

/** Reports the Providers that end up outside their family's role, because they have another publisher. */
function exclusionNotices(plans: readonly PackagePlan[], context: PlanContext): Notice[] {
  const running = plans.flatMap((plan) => {
    const revision = runningRevisionAfter(plan, context.state);
    if (!revision) return [];
    const active = Object.assign({}, revision, { spec: { ...revision.spec, desiredState: 'Active' } });
    return { key: plan.key, harm: activatesNewRevision(plan) || undefined, revision: active };
  });
  const exclusions = findFamilyExclusions(
    running.map(({ revision }) => revision),
    effectiveIdentities(context.state),
    (revision) => context.state.managerOf(packageKeyOf(revision)) === 'crossplane',
  );
  return running.flatMap(({ key, revision, harm }): Notice[] => {
    const message = exclusions.get(revision.metadata.name);
    return message ? [{ severity: 'warning', code: 'LeftOutOfFamily', subject: key, message, harm }] : [];
  });
}

/** Warns above the CRD budget. With `strict` it refuses, unless the plan adds no CRD, so that a cluster can shrink. */
export function budgetNotices({ before, after, budget }: Totals['crds'], strict: boolean, changed: boolean): Notice[] {
  if (after <= budget || !changed) return [];
  const message =
    `The cluster would have ${after} CRDs, over its budget of ${budget}. ` +
    'Install fewer services, or choose kinds with a ManagedResourceActivationPolicy.';
  return [{ severity: strict && after > before ? 'refusal' : 'warning', code: 'OverBudget', message }];
}
