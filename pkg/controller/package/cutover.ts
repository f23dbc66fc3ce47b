// Gathers the facts that `decideCutover` asks for, and commits to a revision that passes.
import { isControlledBy, isDeleting, type KubeObject } from '../../../apis/kubernetes.ts';
import { hasRoles, hasRuntime } from '../../../apis/package-kinds.ts';
import { isManual, type Package } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import type { Revision } from '../../../apis/revision.ts';
import { describeFindings, type Finding } from '../../format/crd/findings.ts';
import { recordAwaitedObjects } from '../../model/guard/scope.ts';
import type { OwnershipConflict } from '../../model/lifecycle/control.ts';
import { decideCutover, type CutoverFacts, type CutoverVerdict } from '../../model/lifecycle/cutover.ts';
import { startingDependencies, dependencyWaitProblem } from '../../model/lifecycle/dependencies.ts';
import { decideWith } from '../../model/lifecycle/facts.ts';
import { ownershipEdit, wantedObjects, type WantedObject } from '../../model/lifecycle/objects.ts';
import {
  blockingFindings,
  resolvableFindings,
  upgradeHeldProblem,
  holdProblem,
  type PendingRevision,
} from '../../model/lifecycle/release-check.ts';
import { commitRevision } from '../../model/lifecycle/revisions.ts';
import type { ResourceBaseline } from '../../model/runtime/resource-health.ts';
import { defaultAccountName } from '../../model/runtime/settings.ts';
import { recheckAfterRollback, startTrial } from '../../model/runtime/trial.ts';
import { resolvedEdges, type Outcome } from '../../model/solver/resolution.ts';
import { messageOf } from '../../util/errors.ts';
import { type PhaseResult, RECHECK_MS, type ReconcileContext, waitingForDownload } from './context.ts';
import { waitForRolloutStep } from './rollout.ts';

/** Commits to the pending revision, or returns why not yet. Until the commit, the running revision is not touched. */
export async function tryCutover(context: ReconcileContext, pending: PendingRevision): Promise<PhaseResult> {
  const { state, ports, key } = context;
  const { revision, content } = pending;
  const { problem, conflicts, facts } = await decideWith<
    CutoverFacts,
    CutoverVerdict & { facts: Partial<CutoverFacts> }
  >(
    {
      findings: () => checkCrds(context, pending),
      refusals: () => ports.checks.refusals(pending, state),
      dependencies: () => context.requestDependencies(revision).outcome,
      rules: () => [ports.rules.hold(revision) ?? []].flat(),
      counts: (crds) => ports.checks.countObjects(crds),
    },
    (known) => ({ ...decideCutover(pending, state, known, ports.now()), facts: known }),
  );
  const { findings = [], dependencies } = facts;
  if (!dependencies) context.requestDependencies();
  const wanted = wantedObjects(key, content, state);
  await context.edit(recordAwaitedObjects(context.fresh(revision), conflicts));
  if (conflicts) await adoptFromDeletedPackages(context, revision, wanted, conflicts);
  const rollout = await waitForRolloutStep(context, pending, problem);
  if (rollout.problem) return rollout;
  if (problem || !dependencies) {
    const retryAfterMs = problem?.reason === 'UpgradeHeld' ? RECHECK_MS : undefined;
    // A GitOps tool changes a family's Providers one by one, so their versions may conflict for a moment.
    const provisional = dependencies?.state === 'unknown' || problem?.reason === 'DependencyConflict';
    return { problem, retryAfterMs, provisional };
  }

  // An upgrade waits here, with the old pods running, until the new pods could start at once.
  if (context.committed) {
    const start = hasRuntime(revision) ? await ports.runtimes.checkStart(context.runtimeInput(revision)) : {};
    if (start.problem) return start;
    const dependenciesStarting = waitForStartingDependencies(context, dependencies);
    if (dependenciesStarting.problem) return dependenciesStarting;
  }
  const running = context.committed;
  const creates = hasRuntime(running) ? await ports.runtimes.awaitCreates(context.runtimeInput(running)) : {};
  if (creates.problem) return creates;
  const holder = ports.reserve(wanted.map(({ object, name }) => `${object.kind}/${name}`));
  if (holder === undefined) return commit(context, pending, findings, creates.baseline);
  const message = `waiting for ${holder}, which is installing some of the same objects`;
  return { problem: { reason: 'Installing', message }, retryAfterMs: 1000 };
}

/**
 * Commits again to a revision that has run before. It skips the start check and the dependencies, and is blocked only by
 * CRD changes that would harm stored objects or that the API server would refuse.
 */
export async function commitToPrevious(
  context: ReconcileContext,
  pkg: Package,
  revision: Revision,
): Promise<PhaseResult> {
  const fetch = context.fetchRevision(revision);
  if (fetch.state !== 'ready') return waitingForDownload(revision.spec.image, fetch);
  const pending = { pkg, revision, content: fetch.content };
  const problem =
    holdProblem(pkg, fetch.content.digest, await findRollbackBlockers(context, pending)) ??
    (await migrateOrDeleteBlockingCrds(context, pending, await checkCrds(context, pending))).problem;
  const { state, committed } = context;
  const now = context.ports.now();
  const trial = recheckAfterRollback(committed, now);
  const options = { anchor: state.anchor, now, account: committed && defaultAccountName(committed, state), trial };
  if (!problem) await context.edit(commitRevision(context.fresh(revision), context.revisions, options));
  return { problem };
}

/** The findings that forbid going back to the pending revision, and that xfam cannot resolve by itself. */
export async function findRollbackBlockers(context: ReconcileContext, pending: PendingRevision): Promise<Finding[]> {
  const findings = await checkCrds(context, pending);
  const resolvable = resolvableFindings(pending.pkg, context.state, findings);
  return findings.filter((finding) => finding.severity !== 'warning' && !resolvable.includes(finding));
}

/** Compares the pending revision's CRDs with the live ones. For an upgrade, also sends them as a dry run. */
function checkCrds(context: ReconcileContext, pending: PendingRevision): Promise<Finding[]> {
  return context.ports.checks.findings(pending, context.state, context.committed !== undefined);
}

/** Returns a problem while a dependency is still starting, for a limited time, so that dependencies start first. */
export function waitForStartingDependencies(context: ReconcileContext, outcome: Outcome): PhaseResult {
  const { edges, ms } = startingDependencies(resolvedEdges(outcome), context.state, context.ports.now());
  return edges.length > 0 ? { problem: dependencyWaitProblem(edges), retryAfterMs: ms } : {};
}

/**
 * If every package that controls one of the wanted objects is being deleted, adds `revision` as an owner of the objects,
 * which lets those deletions finish. A dependency that this package replaces counts as deleted, and is deleted here.
 */
async function adoptFromDeletedPackages(
  context: ReconcileContext,
  revision: Revision,
  wanted: readonly WantedObject[],
  conflicts: readonly OwnershipConflict[],
) {
  const { state, dependencies, writer } = context.ports;
  const isLeaving = (key: string | undefined) => {
    if (key === undefined) return false;
    const [other, outcome] = [state.packageOf(key), dependencies.outcomeOf(key)];
    return !other || isDeleting(other) || (outcome.state === 'replaced' && outcome.by === context.key);
  };
  const keys = new Set(conflicts.map(({ packageKey }) => packageKey));
  if (![...keys].every(isLeaving)) return;
  await addAsOwner(context, revision, wanted);
  for (const key of keys) {
    const other = state.packageOf(key ?? '');
    if (other && !isDeleting(other) && isLeaving(key)) await writer.delete(other);
  }
}

/** Adds `revision` to the ownerReferences of the wanted objects that exist, without making it their controller. */
export async function addAsOwner(
  context: ReconcileContext,
  revision: Revision,
  wanted: readonly WantedObject[],
): Promise<void> {
  const { key, revisions, state } = context;
  const existing = wanted.flatMap(({ live }) => (live && !isDeleting(live) ? [live] : []));
  const ownController = (live: KubeObject) => revisions.find((own) => isControlledBy(live, own));
  await context.editAll(
    existing.map((live) => ownershipEdit(live, { key, coOwner: revision, controller: ownController(live) }, state)),
  );
}

/** Resolves the findings that xfam can resolve, and then makes the write that commits to the pending revision. */
async function commit(
  context: ReconcileContext,
  pending: PendingRevision,
  firstFindings: readonly Finding[],
  baseline: ResourceBaseline | undefined,
): Promise<PhaseResult> {
  const { pkg, revision } = pending;
  const { state, now, gates, events, roles } = context.ports;
  const { problem, findings } = await migrateOrDeleteBlockingCrds(context, pending, firstFindings);
  if (problem) return { problem, retryAfterMs: RECHECK_MS };

  const warnings = describeFindings(findings) || undefined;
  const isOnTrial = baseline && gates.AutomaticRollback && !isManual(pkg);
  const account = defaultAccountName(revision, state);
  const options = {
    anchor: state.anchor,
    now: now(),
    warnings,
    account,
    ...(isOnTrial && startTrial(revision, baseline, state)),
  };
  await context.edit(commitRevision(context.fresh(revision), context.revisions, options));
  if (hasRoles(revision)) roles?.defer(revision);
  events.normal(pkg, 'Activated', `Revision ${revision.metadata.name} of ${revision.spec.image} takes over.`);
  if (warnings) events.warning(pkg, 'UpgradeWarnings', warnings);
  return {};
}

/**
 * Migrates stored objects out of API versions that the release drops, and deletes empty CRDs that cannot be updated in
 * place. Returns the findings of a new check. It runs just before the commit, because the running revision's next
 * reconcile would undo these changes.
 */
async function migrateOrDeleteBlockingCrds(
  context: ReconcileContext,
  pending: PendingRevision,
  findings: readonly Finding[],
): Promise<{ problem?: Problem; findings: readonly Finding[] }> {
  const { pkg, content } = pending;
  const { state, checks } = context.ports;
  const crds = new Set(resolvableFindings(pkg, state, findings).map(({ crd }) => crd));
  if (crds.size === 0) return { findings };
  try {
    await checks.migrateStorage(
      content,
      content.objects.filter(({ crd, name }) => crd && crds.has(name)),
    );
    // A CRD that is not in the release blocks it by holding a kind or short name that the release needs.
    const dropped = [...crds].filter((name) => !content.objects.some((one) => one.name === name));
    await checks.deleteIfEmpty(
      dropped.flatMap((name) => state.crd(name) ?? []),
      false,
    );
  } catch (error) {
    return { problem: upgradeHeldProblem(pkg, messageOf(error)), findings };
  }
  const after = await checkCrds(context, pending);
  const blocking = [...blockingFindings(pending, state, after), ...resolvableFindings(pkg, state, after)];
  return { problem: holdProblem(pkg, content.digest, blocking), findings: after };
}
