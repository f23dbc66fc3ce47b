// Moves a package towards its spec: finds the revision that it asks for, and stages or commits to that.
import { annotationOf, FALLBACK, isPaused } from '../../../apis/metadata.ts';
import { isManual, type Package } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import { isActive, recordedMetaOf, type Revision } from '../../../apis/revision.ts';
import { dependencyCounts, outcomeProblem } from '../../model/lifecycle/dependencies.ts';
import { referencesTo, wantedObjects } from '../../model/lifecycle/objects.ts';
import { rolledBackProblem, versionProblem, type PendingRevision } from '../../model/lifecycle/release-check.ts';
import type { RevisionReport } from '../../model/lifecycle/status.ts';
import type { Outcome } from '../../model/solver/resolution.ts';
import { fetchProblem, type ReconcileContext } from './context.ts';
import { coOwn, fallBack, RECHECK_MS, tryCutover } from './cutover.ts';
import { resolveTarget } from './target.ts';

export interface Progress {
  /** The revision of spec.package, if that is known. */
  readonly current?: Revision;
  readonly problem?: Problem;
  /** The current revision was deleted and is on its way out, so nothing is to be started for it. */
  readonly replacing?: boolean;
  /** Set while `current` does not run. */
  readonly candidate?: RevisionReport;
  /** The solver's word on the revision that runs, if that is the one that the package wants. */
  readonly outcome?: Outcome;
}

export async function advance(context: ReconcileContext, pkg: Package): Promise<Progress> {
  const target = await resolveTarget(context, pkg);
  if ('problem' in target) {
    context.request();
    return target;
  }
  const current = target.revision;
  const { name } = current.metadata;
  const rolledBack = rolledBackProblem(current);
  if (rolledBack) return stayRolledBack(context, pkg, current, rolledBack);

  const found = context.committed?.metadata.name === name ? {} : await prepare(context, pkg, current);
  if (context.committed?.metadata.name === name) {
    const outcome = context.request(context.fresh(current));
    await deleteIfReplaced(context, pkg, outcome);
    return { current, outcome };
  }
  const outcome = context.ports.dependencies.outcomeOf(context.key);
  await deleteIfReplaced(context, pkg, outcome);
  return { current, candidate: { name, counts: countsOf(context, current, outcome), ...found } };
}

export function countsOf({ ports }: ReconcileContext, revision: Revision, outcome: Outcome) {
  const direct = recordedMetaOf(revision)?.dependencies.length ?? 0;
  return dependencyCounts(outcome, direct, (key) => ports.dependencies.outcomeOf(key), ports.state);
}

/** Commits to a revision that is to be active, and stages one that is not. */
async function prepare(context: ReconcileContext, pkg: Package, revision: Revision): Promise<Partial<RevisionReport>> {
  const stop = (problem?: Problem) => {
    context.request();
    return { problem };
  };
  const staged = isManual(pkg) && !isActive(revision);
  const retired = revision.spec.desiredState === 'Inactive' && revision.status?.objectRefs !== undefined;
  if (staged && (retired || isPaused(revision))) return stop();

  const fetch = context.contentOf(revision);
  if (fetch.state !== 'ready') return stop(fetchProblem(revision.spec.image, fetch));
  const pending = { pkg, revision, content: fetch.content };
  if (!staged) return { problem: await tryCutover(context, pending) };
  const incompatible = versionProblem(pending, context.state);
  return incompatible ? stop(incompatible) : stage(context, pending);
}

async function stage(
  context: ReconcileContext,
  { revision, content }: PendingRevision,
): Promise<Partial<RevisionReport>> {
  const outcome = context.request(revision.spec.desiredState === 'Inactive' ? undefined : revision);
  const wanted = () => wantedObjects(context.key, content, context.ports.state);
  await coOwn(context, revision, wanted());
  return { problem: outcomeProblem(outcome), objectRefs: referencesTo(wanted()), warnings: content.warnings };
}

/** A dependency that xfam installed goes once the user has declared that package, unless it still has to serve. */
async function deleteIfReplaced(context: ReconcileContext, pkg: Package, outcome: Outcome): Promise<void> {
  if (outcome.state !== 'replaced') return;
  const { state, writer } = context.ports;
  if (!context.committed || state.committedRevision(outcome.by)) await writer.delete(pkg);
}

/** The digest stays held. If its revision still serves, the one before it takes over now. */
async function stayRolledBack(
  context: ReconcileContext,
  pkg: Package,
  failed: Revision,
  held: Problem,
): Promise<Progress> {
  context.request();
  const { name } = failed.metadata;
  let problem = held;
  const revision = context.revisions.find(({ metadata }) => metadata.name === annotationOf(failed, FALLBACK));
  if (revision && context.committed?.metadata.name === name) {
    const fetch = context.contentOf(revision);
    const obstacle =
      fetch.state === 'ready'
        ? await fallBack(context, { pkg, revision, content: fetch.content })
        : fetchProblem(revision.spec.image, fetch);
    if (obstacle) context.retryAfter(RECHECK_MS);
    problem = obstacle ?? problem;
  }
  return context.committed?.metadata.name === name
    ? { current: failed, problem }
    : { current: failed, candidate: { name, problem } };
}
