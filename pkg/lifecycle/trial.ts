// Automatic rollback: a new runtime is on trial until it has stayed available for a while.
import { conditionOf } from '../../apis/conditions.ts';
import { ADMITTED, annotationOf, RUNTIME_DEADLINE } from '../../apis/marks.ts';
import type { Package } from '../../apis/package.ts';
import type { Revision } from '../../apis/revision.ts';
import { parseDuration } from '../util/duration.ts';

const DEFAULT_DEADLINE = '10m';
/** A provider has no readiness probe, so one that crashes at start is available for a moment first. */
const STEADY_MS = 30_000;

export type Trial =
  | { readonly verdict: 'passed' }
  | { readonly verdict: 'failed'; readonly deadline: string }
  | { readonly verdict: 'open'; readonly msLeft: number };

export function judgeTrial(pkg: Package, revision: Revision, available: boolean, now: Date): Trial {
  const asked = annotationOf(pkg, RUNTIME_DEADLINE) ?? '';
  const deadline = parseDuration(asked) === undefined ? DEFAULT_DEADLINE : asked;
  const deadlineMs = parseDuration(deadline) ?? 0;
  const since = (time: string | undefined) => (time === undefined ? 0 : now.getTime() - Date.parse(time));
  const admittedFor = since(annotationOf(revision, ADMITTED));
  if (!available) {
    return admittedFor >= deadlineMs
      ? { verdict: 'failed', deadline }
      : { verdict: 'open', msLeft: deadlineMs - admittedFor };
  }
  const runtime = conditionOf(revision, 'RuntimeHealthy');
  const steadyFor = runtime?.status === 'True' ? Math.min(admittedFor, since(runtime.lastTransitionTime)) : 0;
  const msLeft = Math.min(STEADY_MS, deadlineMs) - steadyFor;
  return msLeft <= 0 ? { verdict: 'passed' } : { verdict: 'open', msLeft };
}

export function deadlineWarnings(pkg: Package | undefined): string[] {
  const asked = annotationOf(pkg, RUNTIME_DEADLINE);
  return asked === undefined || parseDuration(asked) !== undefined
    ? []
    : [
        `${RUNTIME_DEADLINE} is ${JSON.stringify(asked)}, which is no duration such as 5m, so ${DEFAULT_DEADLINE} applies.`,
      ];
}
