// Keeps the serving revision usable: its objects, then its permissions, then its runtime.
import { isDeleting } from '../../../apis/kubernetes.ts';
import { annotationOf, isPaused, PAUSED, WARNINGS } from '../../../apis/marks.ts';
import type { Problem } from '../../../apis/reasons.ts';
import type { ProviderRevision, Revision } from '../../../apis/revision.ts';
import { outcomeProblem, skippedWarnings } from '../../lifecycle/dependencies.ts';
import { isIntact, referencesTo, skippedKinds, wantedObjects } from '../../lifecycle/objects.ts';
import type { RevisionReport } from '../../lifecycle/status.ts';
import { deadlineWarnings } from '../../lifecycle/trial.ts';
import type { Outcome } from '../../solver/resolution.ts';
import type { PackageContent } from '../../xpkg/content.ts';
import { headStartProblem } from './admit.ts';
import { countsOf } from './advance.ts';
import { establish, keepOthers, removeMrds } from './establish.ts';
import type { Fetch } from './ports.ts';
import { watchTrial } from './rollback.ts';
import { fetchProblem, type Turn } from './turn.ts';

type Found = Partial<RevisionReport>;

/** A CRD that is not served after this long is worth reading whole. */
const SUSPICIOUS_MS = 2000;

/** `alone` says that the pods of every other revision are gone. */
export async function serve(turn: Turn, revision: Revision, outcome: Outcome, alone: boolean): Promise<RevisionReport> {
  const { name } = revision.metadata;
  const frozen = frozenProblem(revision);
  if (frozen) return { name, problem: frozen };

  const fetch = turn.contentOf(revision);
  const objects = await (
    fetch.state === 'ready' ? withContent(turn, revision, fetch.content, alone) : withoutContent(turn, revision, fetch)
  ).catch((error: unknown): Found => ({ problem: turn.problemOf(error) }));
  const runtime =
    revision.kind === 'ProviderRevision'
      ? await keepRunning(turn, revision, { outcome, alone, obstacle: objects.problem }).catch(
          (error: unknown): Found => ({
            runtimeProblem: turn.problemOf(error),
          }),
        )
      : {};
  const noted = annotationOf(revision, WARNINGS);
  const warnings = objects.warnings && [
    ...(noted ? [noted] : []),
    ...objects.warnings,
    ...(runtime.warnings ?? []),
    ...skippedWarnings(outcome),
    ...deadlineWarnings(turn.pkg),
  ];
  const problem = objects.problem ?? outcomeProblem(outcome);
  return { name, ...objects, ...runtime, problem, warnings, counts: countsOf(turn, revision, outcome) };
}

function frozenProblem(revision: Revision): Problem | undefined {
  const { name, finalizers = [] } = revision.metadata;
  if (isPaused(revision)) return { reason: 'Paused', message: `revision ${name} has the annotation ${PAUSED}` };
  // While the garbage collector takes references to it off, putting them back would never end.
  const collected = isDeleting(revision) && finalizers.some((one) => one === 'foregroundDeletion' || one === 'orphan');
  return collected ? { reason: 'Installing', message: `revision ${name} is being deleted` } : undefined;
}

async function withContent(turn: Turn, revision: Revision, content: PackageContent, alone: boolean): Promise<Found> {
  const { view, inspector } = turn.ports;
  const problem = await establish(turn, revision, content);
  const wanted = wantedObjects(turn.subject, content, view);
  if (alone) await keepOthers(turn, wanted);
  if (problem) return { problem };
  if (alone) await removeMrds(turn);

  const found = { objectRefs: referencesTo(wanted), warnings: [...content.warnings, ...skippedKinds(content, view)] };
  const last = (await inspector.unserved(wanted)).at(-1);
  return last === undefined ? found : { ...found, problem: await unservedProblem(turn, last) };
}

/**
 * Discovery cannot be watched. It lists a CRD moments after the API server has marked it established, and the server
 * takes them in the order of writing. So ask again after each change to the last one, and then less and less often.
 */
async function unservedProblem(turn: Turn, crdName: string): Promise<Problem> {
  const { inspector, timeIn, resourceVersionOf } = turn.ports;
  const unchangedMs = timeIn(`unserved ${crdName} ${resourceVersionOf(crdName)}`);
  const clash = unchangedMs > SUSPICIOUS_MS ? await inspector.nameClash(crdName) : undefined;
  if (clash !== undefined) {
    const message = `${crdName} is not served: ${clash} by another CRD of its group. Delete that one if it is unused.`;
    return { reason: 'OwnershipConflict', message };
  }
  turn.retryAfter(Math.min(30_000, 150 + unchangedMs));
  return { reason: 'Installing', message: `waiting for the API server to serve ${crdName}` };
}

/** Neither the cache nor the registry has the package. What is installed stays healthy for as long as it is intact. */
async function withoutContent(
  turn: Turn,
  revision: Revision,
  fetch: Exclude<Fetch, { state: 'ready' }>,
): Promise<Found> {
  const { view, settingsOf } = turn.ports;
  const { image } = revision.spec;
  if (!turn.tentative) await keepOthers(turn, [], revision);
  const unverified = fetch.state === 'failed' ? fetch.unverified : settingsOf(image).verification !== undefined;
  return !unverified && isIntact(revision, view) ? {} : { problem: fetchProblem(image, fetch) };
}

interface Readiness {
  readonly outcome: Outcome;
  readonly alone: boolean;
  /** What is wrong with the revision's objects. */
  readonly obstacle: Problem | undefined;
}

async function keepRunning(
  turn: Turn,
  revision: ProviderRevision,
  { outcome, alone, obstacle }: Readiness,
): Promise<Found> {
  const { runtimes, grants, rules } = turn.ports;
  const subject = { provider: turn.pkg, revision };
  const granted = await grants?.ensure(revision);
  turn.retryAfter(granted?.retryAfterMs);
  const ungranted: Problem | undefined =
    granted?.ready === false
      ? { reason: 'PermissionsMissing', message: granted.message ?? 'its roles are not in place' }
      : undefined;
  const excluded = granted ? granted.excluded : turn.ports.exclusionOf(revision);
  const started = runtimes.hasDeployment(revision);

  const waiting: Problem | undefined =
    obstacle ??
    (alone ? undefined : { reason: 'Installing', message: "waiting for the previous revision's pods to stop" }) ??
    (started ? undefined : (ungranted ?? headStartProblem(turn, outcome)));
  if (waiting) return { runtimeProblem: waiting, excluded };

  const suspended = rules.suspension(revision);
  const { ready, halted, message, retryAfterMs } = await runtimes.run(subject, suspended);
  turn.retryAfter(retryAfterMs);
  const remark = await watchTrial(turn, revision, { ready, halted: halted ?? suspended !== undefined });
  if (ready) return { runtimeProblem: ungranted, excluded, warnings: message ? [message] : [] };
  const reason = suspended
    ? 'WaitingForActivationRule'
    : halted
      ? 'Stopped'
      : runtimes.obstacle(subject)
        ? 'RuntimeMisconfigured'
        : 'RuntimeUnavailable';
  const text = [message ?? suspended ?? 'its deployment is not available', ...(remark ? [remark] : [])].join(' ');
  return { runtimeProblem: { reason, message: text }, excluded };
}
