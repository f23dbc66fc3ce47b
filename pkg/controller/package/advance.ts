// Moves a package towards its spec: finds the revision that it asks for, and stages or admits that.
import { annotationOf, FALLBACK, isPaused, ROLLED_BACK } from '../../../apis/marks.ts';
import type { Package } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import { isActive, recordedMetaOf, servingRevision, type Revision } from '../../../apis/revision.ts';
import { versionProblem } from '../../lifecycle/admission.ts';
import { dependencyCounts, outcomeProblem } from '../../lifecycle/dependencies.ts';
import { referencesTo, wantedObjects } from '../../lifecycle/objects.ts';
import { isManual } from '../../lifecycle/revisions.ts';
import type { RevisionReport } from '../../lifecycle/status.ts';
import type { Outcome } from '../../solver/resolution.ts';
import { coOwn, fallBack, RECHECK_MS, tryToAdmit, type Candidate } from './admit.ts';
import { resolveTarget } from './target.ts';
import { fetchProblem, type Turn } from './turn.ts';

export interface Progress {
  /** The revision of spec.package, if that is known. */
  readonly current?: Revision;
  readonly problem?: Problem;
  /** The current revision was deleted and is on its way out, so nothing is to be started for it. */
  readonly replacing?: boolean;
  /** Set while `current` does not serve. */
  readonly candidate?: RevisionReport;
  /** The solver's word on the revision that serves, if that is the one that the package wants. */
  readonly outcome?: Outcome;
}

export async function advance(turn: Turn, pkg: Package): Promise<Progress> {
  const target = await resolveTarget(turn, pkg);
  if ('problem' in target) {
    turn.offer();
    return target;
  }
  const current = target.revision;
  const { name } = current.metadata;
  if (annotationOf(current, ROLLED_BACK) !== undefined) return stayRolledBack(turn, pkg, current);

  const found = turn.serving?.metadata.name === name ? {} : await prepare(turn, pkg, current);
  if (turn.serving?.metadata.name === name) {
    const outcome = turn.offer(turn.fresh(current));
    await giveWay(turn, pkg, outcome);
    return { current, outcome };
  }
  const outcome = turn.ports.dependencies.outcomeOf(turn.key);
  await giveWay(turn, pkg, outcome);
  return { current, candidate: { name, counts: countsOf(turn, current, outcome), ...found } };
}

export function countsOf({ ports }: Turn, revision: Revision, outcome: Outcome) {
  const direct = recordedMetaOf(revision)?.dependencies.length ?? 0;
  return dependencyCounts(outcome, direct, (key) => ports.dependencies.outcomeOf(key), ports.view);
}

/** Admits a revision that is to be active, and stages one that is not. */
async function prepare(turn: Turn, pkg: Package, revision: Revision): Promise<Partial<RevisionReport>> {
  const stop = (problem?: Problem) => {
    turn.offer();
    return { problem };
  };
  const staged = isManual(pkg) && !isActive(revision);
  const retired = revision.spec.desiredState === 'Inactive' && revision.status?.objectRefs !== undefined;
  if (staged && (retired || isPaused(revision))) return stop();

  const fetch = turn.contentOf(revision);
  if (fetch.state !== 'ready') return stop(fetchProblem(revision.spec.image, fetch));
  const incompatible = versionProblem(fetch.content.meta.crossplaneConstraint, pkg.spec.ignoreCrossplaneConstraints);
  if (incompatible) return stop(incompatible);
  const candidate = { pkg, revision, content: fetch.content };
  return staged ? stage(turn, candidate) : { problem: await tryToAdmit(turn, candidate) };
}

async function stage(turn: Turn, { revision, content }: Candidate): Promise<Partial<RevisionReport>> {
  const outcome = turn.offer(revision.spec.desiredState === 'Inactive' ? undefined : revision);
  const wanted = () => wantedObjects(turn.subject, content, turn.ports.view);
  await coOwn(turn, revision, wanted());
  return { problem: outcomeProblem(outcome), objectRefs: referencesTo(wanted()), warnings: content.warnings };
}

/** A dependency that xfam installed goes once the user has declared that package, unless it still has to serve. */
async function giveWay(turn: Turn, pkg: Package, outcome: Outcome): Promise<void> {
  if (outcome.state !== 'replaced') return;
  const { view, writer } = turn.ports;
  if (!turn.serving || servingRevision(view.revisionsOf(outcome.by))) await writer.delete(pkg);
}

/** The digest stays held. If its revision still serves, the one before it takes over now. */
async function stayRolledBack(turn: Turn, pkg: Package, failed: Revision): Promise<Progress> {
  turn.offer();
  const { name } = failed.metadata;
  const message = `${annotationOf(failed, ROLLED_BACK) ?? ''} Choose another version, or delete revision ${name} to try it again.`;
  let problem: Problem = { reason: 'RolledBack', message };
  const revision = turn.revisions.find(({ metadata }) => metadata.name === annotationOf(failed, FALLBACK));
  if (revision && turn.serving?.metadata.name === name) {
    const fetch = turn.contentOf(revision);
    const obstacle =
      fetch.state === 'ready'
        ? await fallBack(turn, { pkg, revision, content: fetch.content })
        : fetchProblem(revision.spec.image, fetch);
    if (obstacle) turn.retryAfter(RECHECK_MS);
    problem = obstacle ?? problem;
  }
  return turn.serving?.metadata.name === name
    ? { current: failed, problem }
    : { current: failed, candidate: { name, problem } };
}
