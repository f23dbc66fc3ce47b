// Check, then cut over: everything that is asked of a revision before it is committed to.
import { isDeleting, type KubeObject } from '../../../apis/kubernetes.ts';
import { ADMITTED, annotationOf, isPaused, PAUSED } from '../../../apis/marks.ts';
import type { Package } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import type { Revision } from '../../../apis/revision.ts';
import { describeFindings, droppedFindings, type Finding } from '../../crd/findings.ts';
import { holdsObjects } from '../../crd/ownership.ts';
import {
  blockingFindings,
  contestsOver,
  holdProblem,
  migratable,
  ownershipProblem,
  type Contest,
} from '../../lifecycle/admission.ts';
import {
  edgesOf,
  missingDependencies,
  outcomeProblem,
  startingDependencies,
  waitingFor,
} from '../../lifecycle/dependencies.ts';
import {
  claimEdit,
  isControlledBy,
  objectKey,
  otherBelongings,
  wantedObjects,
  type Wanted,
} from '../../lifecycle/objects.ts';
import { admit, isManual } from '../../lifecycle/revisions.ts';
import type { Outcome } from '../../solver/resolution.ts';
import { messageOf } from '../../util/errors.ts';
import type { PackageContent } from '../../xpkg/content.ts';
import { terminatingProblem } from './establish.ts';
import type { Turn } from './turn.ts';

/** Stored objects are not watched, so what depends on them is looked at again now and then. */
export const RECHECK_MS = 15_000;

export interface Candidate {
  readonly pkg: Package;
  readonly revision: Revision;
  readonly content: PackageContent;
}

/** Commits to the candidate, or says why not yet. Until then, the revision that serves is left alone. */
export async function tryToAdmit(turn: Turn, candidate: Candidate): Promise<Problem | undefined> {
  const { pkg, revision, content } = candidate;
  const findings = await check(turn, candidate);
  const held = holdProblem(pkg, content.digest, blockingFindings(pkg, content.digest, findings));
  if (held) turn.retryAfter(RECHECK_MS);

  // Dependencies are not moved for a release that cannot be installed anyway.
  const outcome = turn.offer(held ? undefined : revision);
  const wanted = wantedObjects(turn.subject, content, turn.ports.view);
  const contests = contestsOver(
    wanted.map(({ live }) => live),
    turn.key,
    turn.ports.view,
  );
  const contested = ownershipProblem(contests, turn.ports.view);
  if (held) return contested ?? held;

  const problem = outcomeProblem(outcome) ?? unresolved(outcome) ?? obstacle(turn, revision);
  if (problem) return problem;
  const waiting = dependenciesProblem(turn, outcome);
  if (contested && !waiting) await succeedRivals(turn, revision, wanted, contests);
  return (
    contested ??
    waiting ??
    reservationProblem(turn, wanted) ??
    (await terminatingProblem(turn, wanted)) ??
    commit(turn, candidate, findings)
  );
}

/** The way back to a revision that has run before. It answers only to what would lose objects or be refused. */
export async function fallBack(turn: Turn, candidate: Candidate): Promise<Problem | undefined> {
  const { pkg, revision, content } = candidate;
  const blocking = (await check(turn, candidate)).filter(({ severity }) => severity !== 'warning');
  if (blocking.length > 0) return holdProblem(pkg, content.digest, blocking);
  const admission = { anchor: turn.ports.view.anchor, now: turn.ports.now(), warnings: undefined, fallback: undefined };
  await turn.edit(admit(turn.fresh(revision), turn.revisions, admission));
  return undefined;
}

export function check(turn: Turn, { revision, content }: Candidate): Promise<Finding[]> {
  const wanted = wantedObjects(turn.subject, content, turn.ports.view);
  const rollback = annotationOf(revision, ADMITTED) !== undefined;
  return turn.ports.inspector.check(content, wanted, { dryRun: turn.serving !== undefined, rollback });
}

function unresolved({ state }: Outcome): Problem | undefined {
  return state === 'resolved' ? undefined : { reason: 'Installing', message: 'resolving its dependencies' };
}

function obstacle({ ports, revisions }: Turn, revision: Revision): Problem | undefined {
  const frozen = revisions.find(
    (one) => isPaused(one) && (one.metadata.name === revision.metadata.name || one.spec.desiredState === 'Active'),
  );
  if (frozen) return { reason: 'Paused', message: `revision ${frozen.metadata.name} has the annotation ${PAUSED}` };
  const rule = ports.rules.hold(revision);
  return rule === undefined ? undefined : { reason: 'WaitingForActivationRule', message: rule };
}

/** Where a revision runs, its successor waits here until its runtime could start at once. */
function dependenciesProblem(turn: Turn, outcome: Outcome): Problem | undefined {
  const missing = waitingFor(missingDependencies(edgesOf(outcome), turn.ports.view));
  return missing ?? (turn.serving && headStartProblem(turn, outcome));
}

export function headStartProblem(turn: Turn, outcome: Outcome): Problem | undefined {
  const { edges, ms } = startingDependencies(edgesOf(outcome), turn.ports.view, turn.ports.now());
  if (edges.length > 0) turn.retryAfter(ms);
  return waitingFor(edges);
}

/**
 * Where every rival is on its way out, becomes the heir of the objects, which lets the rivals' deletion finish. A
 * dependency that xfam installed is on its way out once the user has declared that package.
 */
async function succeedRivals(turn: Turn, revision: Revision, wanted: readonly Wanted[], contests: readonly Contest[]) {
  const { view, dependencies, writer } = turn.ports;
  const yields = (key: string | undefined) => {
    if (key === undefined) return false;
    const [rival, outcome] = [view.packageOf(key), dependencies.outcomeOf(key)];
    return !rival || isDeleting(rival) || (outcome.state === 'replaced' && outcome.by === turn.key);
  };
  const keys = new Set(contests.map(({ packageKey }) => packageKey));
  if (![...keys].every(yields)) return;
  await coOwn(turn, revision, wanted);
  for (const key of keys) {
    const rival = view.packageOf(key ?? '');
    if (rival && !isDeleting(rival) && yields(key)) await writer.delete(rival);
  }
}

/** Adds `revision` as an owner of the objects that exist. It creates nothing, and changes no content. */
export async function coOwn(turn: Turn, revision: Revision, wanted: readonly Wanted[]): Promise<void> {
  const { subject, ports } = turn;
  const lives = wanted.flatMap(({ live }) => (live && !isDeleting(live) ? [live] : []));
  const controllerOf = (live: KubeObject) => subject.revisions.find((own) => isControlledBy(live, own));
  await turn.editAll(
    lives.map((live) => claimEdit(live, subject, { coOwner: revision, controller: controllerOf(live) }, ports.view)),
  );
}

function reservationProblem(turn: Turn, wanted: readonly Wanted[]): Problem | undefined {
  const holder = turn.ports.reserve(wanted.map(({ object, name }) => objectKey(object.kind, name)));
  if (holder === undefined) return undefined;
  turn.retryAfter(1000);
  return { reason: 'Installing', message: `waiting for ${holder}, which is installing some of the same objects` };
}

async function commit(turn: Turn, candidate: Candidate, firstFindings: Finding[]): Promise<Problem | undefined> {
  const { pkg, revision, content } = candidate;
  const { view, now, gates, events, runtimes } = turn.ports;
  const previous = turn.serving;
  const misconfigured =
    previous && revision.kind === 'ProviderRevision' && runtimes.obstacle({ provider: pkg, revision });
  if (misconfigured) return { reason: 'RuntimeMisconfigured', message: misconfigured };

  const findings = await withStorageMigrated(turn, candidate, firstFindings);
  if (!Array.isArray(findings)) return findings;
  const warnings = describeFindings([...findings, ...(await droppedCrds(turn, content))]) || undefined;
  const fallback =
    gates.AutomaticRollback && !isManual(pkg) && revision.kind === 'ProviderRevision' ? previous : undefined;
  await turn.edit(admit(turn.fresh(revision), turn.revisions, { anchor: view.anchor, now: now(), warnings, fallback }));
  if (revision.kind === 'ProviderRevision') turn.ports.grants?.defer(revision);
  events.normal(pkg, 'Activated', `Revision ${revision.metadata.name} of ${revision.spec.image} takes over.`);
  if (warnings) events.warning(pkg, 'UpgradeWarnings', warnings);
  return undefined;
}

/** Comes last, because a migration may change the live CRD, which repair would undo if the upgrade then waited. */
async function withStorageMigrated(
  turn: Turn,
  candidate: Candidate,
  findings: Finding[],
): Promise<Finding[] | Problem> {
  const { pkg, content } = candidate;
  const crds = new Set(migratable(pkg, findings).map(({ crd }) => crd));
  if (crds.size === 0) return findings;
  turn.retryAfter(RECHECK_MS);
  try {
    const objects = content.objects.filter(({ crd, name }) => crd && crds.has(name));
    await turn.writeAll(objects, (object) => turn.ports.inspector.migrateStorage(content, object));
  } catch (error) {
    return { reason: 'UpgradeHeld', message: `${pkg.spec.package} is held back. ${messageOf(error)}` };
  }
  const after = await check(turn, candidate);
  const blocking = [...blockingFindings(pkg, content.digest, after), ...migratable(pkg, after)];
  return holdProblem(pkg, content.digest, blocking) ?? after;
}

async function droppedCrds(turn: Turn, content: PackageContent): Promise<Finding[]> {
  const { subject, serving, ports } = turn;
  const dropped = otherBelongings(subject, wantedObjects(subject, content, ports.view), ports.view).filter(
    (live) => holdsObjects(live) && isControlledBy(live, serving),
  );
  return droppedFindings(await ports.inspector.census(dropped.map(({ metadata }) => metadata.name)));
}
