// Automatic rollback: a new runtime is on trial until it has stayed available for a while.
import type { Pod } from '../../../apis/builtin.ts';
import { conditionOf } from '../../../apis/conditions.ts';
import { COMMITTED_AT, annotationOf, RUNTIME_DEADLINE } from '../../../apis/metadata.ts';
import type { Package } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import { lastStartOf } from '../runtime/pods.ts';
import { parseDuration } from '../../util/duration.ts';

const DEFAULT_DEADLINE = '10m';
/** A provider has no readiness probe, and waits two minutes for its caches before it crashes. */
const STEADY_MS = 150_000;

export type Trial =
  | { readonly verdict: 'passed' }
  | { readonly verdict: 'failed'; readonly deadline: string }
  | { readonly verdict: 'open'; readonly msLeft: number };

export function judgeTrial(
  pkg: Package,
  revision: Revision,
  available: boolean,
  now: Date,
  pods: readonly Pod[] = [],
): Trial {
  const asked = annotationOf(pkg, RUNTIME_DEADLINE) ?? '';
  const deadline = parseDuration(asked) === undefined ? DEFAULT_DEADLINE : asked;
  const deadlineMs = parseDuration(deadline) ?? 0;
  const since = (time: string | undefined) => (time === undefined ? 0 : now.getTime() - Date.parse(time));
  const committedFor = since(annotationOf(revision, COMMITTED_AT));
  if (!available) {
    return committedFor >= deadlineMs
      ? { verdict: 'failed', deadline }
      : { verdict: 'open', msLeft: deadlineMs - committedFor };
  }
  const runtime = conditionOf(revision, 'RuntimeHealthy');
  const steadyFor = runtime?.status === 'True' ? Math.min(committedFor, since(runtime.lastTransitionTime)) : 0;
  // A container can restart too quickly for its Deployment to show it.
  const msLeft = STEADY_MS - Math.min(steadyFor, now.getTime() - lastStartOf(pods));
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
