// One turn of the package loop. A single loop owns a package's revisions, objects, runtime and status, so their order
// is plain to read here. Every write leaves a state from which the next turn goes on.
import { conditionOf } from '../../../apis/conditions.ts';
import { isDeleting } from '../../../apis/kubernetes.ts';
import { isAnchored, isPaused, PAUSED, PROTECTION_FINALIZER } from '../../../apis/marks.ts';
import type { Package } from '../../../apis/package.ts';
import { REASONS } from '../../../apis/reasons.ts';
import { editOf, withFinalizer } from '../../lifecycle/edits.ts';
import { deactivate, isSwitchedOff, secure } from '../../lifecycle/revisions.ts';
import { mayWait, packageStatus, revisionStatus, summaryOf, type Report } from '../../lifecycle/status.ts';
import { advance, type Progress } from './advance.ts';
import { keepOthers } from './establish.ts';
import type { Ports } from './ports.ts';
import { remove } from './remove.ts';
import { dropHistory, letGo, retireOthers } from './retire.ts';
import { serve } from './serve.ts';
import { Turn } from './turn.ts';

/** How long a passing state may go unreported. */
const SETTLE_MS = 3000;
/** The same for one step of an installation after another. On a busy cluster, each takes seconds. */
const STEP_MS = 10_000;

export async function reconcilePackage(key: string, ports: Ports): Promise<{ retryAfterMs?: number }> {
  const turn = new Turn(key, ports);
  const report = await act(turn);
  if (report) await publish(turn, report);
  if (turn.failure) throw turn.failure.error;
  return { retryAfterMs: turn.retryAfterMs };
}

async function act(turn: Turn): Promise<Report | undefined> {
  const { pkg } = turn;
  if (!pkg && !turn.revisions.some(isAnchored)) {
    // Revisions that xfam never committed to are the garbage collector's, or are being restored ahead of their package.
    for (const revision of turn.revisions) await letGo(turn, revision);
    return undefined;
  }
  await protect(turn);
  if (isPaused(pkg))
    return maintain(turn, { problem: { reason: 'Paused', message: `it has the annotation ${PAUSED}` } });
  if (pkg && !isDeleting(pkg)) {
    return maintain(turn, await advance(turn, pkg).catch((error: unknown) => ({ problem: turn.problemOf(error) })));
  }
  turn.offer();
  const removal = await remove(turn).catch((error: unknown) => ({
    problem: turn.problemOf(error),
    keepsServing: false,
  }));
  if (!removal) return undefined;
  return removal.keepsServing ? maintain(turn, removal) : { problem: removal.problem, partial: true };
}

/** Puts the finalizers and the anchor in place before anything that they guard is written. */
async function protect(turn: Turn): Promise<void> {
  const { pkg, subject, serving, ports } = turn;
  if (pkg && !isDeleting(pkg)) {
    await turn.edit(editOf(pkg, { metadata: { finalizers: withFinalizer(pkg, PROTECTION_FINALIZER) } }));
  }
  for (const revision of subject.revisions) {
    const serves = revision.metadata.name === serving?.metadata.name;
    if (serves && isSwitchedOff(subject, revision)) await turn.edit(deactivate(revision));
    else await turn.edit(secure(subject, revision, serves ? ports.view.anchor : undefined));
  }
}

async function maintain(turn: Turn, { current, problem, replacing, candidate, outcome }: Progress): Promise<Report> {
  if (replacing) return { problem };
  const alone = await retireOthers(turn, current);
  const revision = turn.serving;
  const serving = revision && (await serve(turn, revision, outcome ?? { state: 'unknown' }, alone));
  if (alone) {
    if (!revision) await keepOthers(turn, []);
    await dropHistory(turn, current);
  }
  return { problem, candidate, serving };
}

async function publish(turn: Turn, report: Report): Promise<void> {
  const { view, settingsOf, now, timeIn } = turn.ports;
  const summary = summaryOf(report);
  const pkg = asReported(turn.pkg, view.packageOf(turn.key));
  const isStep = summary.reason === 'Installing' && conditionOf(pkg, 'Ready')?.reason === 'Installing';
  const left = isStep ? STEP_MS - timeIn(summary.message) : SETTLE_MS - timeIn(`${summary.reason}/${turn.tentative}`);
  if (pkg && left > 0 && mayWait(pkg, summary, turn.tentative)) return turn.retryAfter(left);

  // A package that says it is healthy has revisions that say so too.
  await Promise.all(turn.revisions.map((revision) => turn.edit(revisionStatus(revision, report, settingsOf, now()))));
  const latest = asReported(turn.pkg, view.packageOf(turn.key));
  if (!latest) return;
  await turn.edit(packageStatus(latest, turn.revisions, report, settingsOf, now()));
  announce(turn, latest, report);
}

/** The package as it is now, unless its spec has moved on from the one that this turn worked for. */
function asReported(found: Package | undefined, latest: Package | undefined): Package | undefined {
  const same =
    latest?.metadata.uid === found?.metadata.uid && latest?.metadata.generation === found?.metadata.generation;
  return same ? latest : undefined;
}

function announce({ ports }: Turn, before: Package, report: Report): void {
  const { reason, message } = summaryOf(report);
  const { stage, meaning } = REASONS[reason];
  if (conditionOf(before, 'Ready')?.reason === reason || stage === 'progressing') return;
  ports.events[stage === 'ready' ? 'normal' : 'warning'](before, reason, message || meaning);
}
