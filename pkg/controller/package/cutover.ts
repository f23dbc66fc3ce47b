// Check, then cut over: gathers the facts for the decision, and commits to a revision that passes.
import { holdsObjects } from '../../../apis/installed.ts';
import { isControlledBy, isDeleting, namesOf, type KubeObject } from '../../../apis/kubernetes.ts';
import { hasRoles, hasRuntime } from '../../../apis/package-kinds.ts';
import { isManual } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import type { Revision } from '../../../apis/revision.ts';
import { describeFindings, droppedFindings, type Finding } from '../../format/crd/findings.ts';
import type { OwnershipConflict } from '../../model/lifecycle/control.ts';
import { decideCutover, type CutoverFacts, type CutoverVerdict } from '../../model/lifecycle/cutover.ts';
import { startingDependencies, waitingFor } from '../../model/lifecycle/dependencies.ts';
import { decideWith } from '../../model/lifecycle/facts.ts';
import { otherOwnedObjects, ownershipEdit, wantedObjects, type WantedObject } from '../../model/lifecycle/objects.ts';
import {
  blockingFindings,
  clearable,
  heldBack,
  holdProblem,
  type PendingRevision,
} from '../../model/lifecycle/release-check.ts';
import { restoreHold } from '../../model/lifecycle/restore.ts';
import { commitRevision } from '../../model/lifecycle/revisions.ts';
import { edgesOf, type Outcome } from '../../model/solver/resolution.ts';
import { messageOf } from '../../util/errors.ts';
import type { PackageContent } from '../../format/xpkg/content.ts';
import type { ReconcileContext } from './context.ts';

/** Stored objects are not watched, so what depends on them is looked at again now and then. */
export const RECHECK_MS = 15_000;

/** Commits to the revision, or says why not yet. Until then, the revision that runs is left alone. */
export async function tryCutover(context: ReconcileContext, pending: PendingRevision): Promise<Problem | undefined> {
  const { state, ports, key } = context;
  const { revision, content } = pending;
  const known: { findings: readonly Finding[]; outcome?: Outcome } = { findings: [] };
  const { problem: decided, conflicts } = await decideWith<CutoverFacts, CutoverVerdict>(
    {
      findings: async () => (known.findings = await findingsOf(context, pending)),
      refusals: () => ports.checks.refusals(pending, state),
      dependencies: () => (known.outcome = context.request(revision)),
      rules: () => [ports.rules.hold(revision) ?? []].flat(),
      counts: (crds) => ports.checks.countObjects(crds),
    },
    (facts) => decideCutover(pending, state, facts),
  );
  const { findings, outcome } = known;
  const problem = decided ?? restoreHold(pending, findings, state, ports.now());
  if (!outcome) context.request();
  if (problem?.reason === 'UpgradeHeld') context.retryAfter(RECHECK_MS);
  const wanted = wantedObjects(key, content, state);
  if (conflicts) await adoptFromDeleting(context, revision, wanted, conflicts);
  if (problem || !outcome) return problem;

  // Where a revision runs, its successor waits here until its runtime could start at once.
  const waiting =
    (context.committed && ((await startProblem(context, revision)) ?? headStartProblem(context, outcome))) ??
    reservationProblem(context, wanted);
  return waiting ?? commit(context, pending, findings);
}

/** Goes back to a revision that has run before. Only what would lose objects or be refused stands in its way. */
export async function fallBack(context: ReconcileContext, pending: PendingRevision): Promise<Problem | undefined> {
  const { pkg, revision, content } = pending;
  const cleared = async () => withWayCleared(context, pending, await findingsOf(context, pending));
  const found = holdProblem(pkg, content.digest, await fallbackObstacles(context, pending)) ?? (await cleared());
  const held = 'reason' in found ? found : undefined;
  const options = { anchor: context.state.anchor, now: context.ports.now(), warnings: undefined, fallback: undefined };
  if (!held) await context.edit(commitRevision(context.fresh(revision), context.revisions, options));
  return held;
}

export async function fallbackObstacles(context: ReconcileContext, pending: PendingRevision): Promise<Finding[]> {
  const findings = await findingsOf(context, pending);
  const cleared = clearable(pending.pkg, context.state, findings);
  return findings.filter((finding) => finding.severity !== 'warning' && !cleared.includes(finding));
}

async function startProblem(context: ReconcileContext, revision: Revision): Promise<Problem | undefined> {
  const verdict = hasRuntime(revision)
    ? await context.ports.runtimes.checkStart(context.runtimeOf(revision))
    : undefined;
  context.retryAfter(verdict?.msLeft);
  return verdict?.problem;
}

/** Where a revision runs, the CRDs are tried on the API server before it is stopped. */
function findingsOf(context: ReconcileContext, pending: PendingRevision): Promise<Finding[]> {
  return context.ports.checks.findings(pending, context.state, context.committed !== undefined);
}

export function headStartProblem(context: ReconcileContext, outcome: Outcome): Problem | undefined {
  const { edges, ms } = startingDependencies(edgesOf(outcome), context.state, context.ports.now());
  if (edges.length > 0) context.retryAfter(ms);
  return waitingFor(edges);
}

/**
 * Where every other controller is on its way out, becomes an owner of the objects, which lets their deletion finish. A
 * dependency that xfam installed is on its way out once the user has declared that package.
 */
async function adoptFromDeleting(
  context: ReconcileContext,
  revision: Revision,
  wanted: readonly WantedObject[],
  conflicts: readonly OwnershipConflict[],
) {
  const { state, dependencies, writer } = context.ports;
  const yields = (key: string | undefined) => {
    if (key === undefined) return false;
    const [other, outcome] = [state.packageOf(key), dependencies.outcomeOf(key)];
    return !other || isDeleting(other) || (outcome.state === 'replaced' && outcome.by === context.key);
  };
  const keys = new Set(conflicts.map(({ packageKey }) => packageKey));
  if (![...keys].every(yields)) return;
  await coOwn(context, revision, wanted);
  for (const key of keys) {
    const other = state.packageOf(key ?? '');
    if (other && !isDeleting(other) && yields(key)) await writer.delete(other);
  }
}

/** Adds `revision` as an owner of the objects that exist. It creates nothing, and changes no content. */
export async function coOwn(
  context: ReconcileContext,
  revision: Revision,
  wanted: readonly WantedObject[],
): Promise<void> {
  const { key, revisions, state } = context;
  const lives = wanted.flatMap(({ live }) => (live && !isDeleting(live) ? [live] : []));
  const controllerOf = (live: KubeObject) => revisions.find((own) => isControlledBy(live, own));
  await context.editAll(
    lives.map((live) => ownershipEdit(live, { key, coOwner: revision, controller: controllerOf(live) }, state)),
  );
}

function reservationProblem(context: ReconcileContext, wanted: readonly WantedObject[]): Problem | undefined {
  const holder = context.ports.reserve(wanted.map(({ object, name }) => `${object.kind}/${name}`));
  if (holder === undefined) return undefined;
  context.retryAfter(1000);
  return { reason: 'Installing', message: `waiting for ${holder}, which is installing some of the same objects` };
}

async function commit(
  context: ReconcileContext,
  pending: PendingRevision,
  firstFindings: readonly Finding[],
): Promise<Problem | undefined> {
  const { pkg, revision, content } = pending;
  const { state, now, gates, events, roles } = context.ports;
  const findings = await withWayCleared(context, pending, firstFindings);
  if ('reason' in findings) return findings;

  const warnings = describeFindings([...findings, ...(await droppedCrds(context, content))]) || undefined;
  const fallback = gates.AutomaticRollback && !isManual(pkg) && hasRuntime(revision) ? context.committed : undefined;
  await context.edit(
    commitRevision(context.fresh(revision), context.revisions, {
      anchor: state.anchor,
      now: now(),
      warnings,
      fallback,
    }),
  );
  if (hasRoles(revision)) roles?.defer(revision);
  events.normal(pkg, 'Activated', `Revision ${revision.metadata.name} of ${revision.spec.image} takes over.`);
  if (warnings) events.warning(pkg, 'UpgradeWarnings', warnings);
  return undefined;
}

/** Comes last, because it changes or deletes live CRDs, which repair would undo if the upgrade then waited. */
async function withWayCleared(
  context: ReconcileContext,
  pending: PendingRevision,
  findings: readonly Finding[],
): Promise<readonly Finding[] | Problem> {
  const { pkg, content } = pending;
  const { state } = context;
  const { checks } = context.ports;
  const crds = new Set(clearable(pkg, state, findings).map(({ crd }) => crd));
  if (crds.size === 0) return findings;
  context.retryAfter(RECHECK_MS);
  try {
    await context.writeAll([...crds], async (name) => {
      const [object, live] = [content.objects.find((one) => one.crd && one.name === name), state.crd(name)];
      // One that the release lacks has names that the release needs.
      await (object ? checks.migrateStorage(content, object) : live && checks.deleteIfEmpty(live));
    });
  } catch (error) {
    return heldBack(pkg, messageOf(error));
  }
  const after = await findingsOf(context, pending);
  return (
    holdProblem(pkg, content.digest, [...blockingFindings(pending, state, after), ...clearable(pkg, state, after)]) ??
    after
  );
}

async function droppedCrds(
  { key, committed, state, ports }: ReconcileContext,
  content: PackageContent,
): Promise<Finding[]> {
  const dropped = otherOwnedObjects(key, wantedObjects(key, content, state), state).filter(
    (live) => holdsObjects(live) && isControlledBy(live, committed),
  );
  return droppedFindings(await ports.checks.countObjects(namesOf(dropped)));
}
