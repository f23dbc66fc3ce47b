// Emergency stops, which hold providers at zero replicas. They are stored in a ConfigMap that no manifest names, so
// that a GitOps sync cannot undo them.
import { z } from 'zod';
import type { ConfigMap } from '../../../apis/builtin.ts';
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { FAMILY_LABEL, labelOf, MEMBER_LABEL, STATE_PREFIX } from '../../../apis/metadata.ts';
import { hasRuntime, packageKeyOf } from '../../../apis/package-kinds.ts';
import { packageNameOf, type Revision } from '../../../apis/revision.ts';
import type { ClusterState } from '../state/cluster-state.ts';

/** The ConfigMap's name, in the manager's namespace. */
export const STOPS = 'xfam-stops';

/**
 * Annotation on a Deployment that has zero replicas for a reason other than a stop. `xfam resume` leaves it at zero.
 */
export const SUSPENDED = `${STATE_PREFIX}suspended`;

export interface StopTarget {
  readonly scope: 'package' | 'family';
  readonly name: string;
}

const Details = z.object({ since: z.string().optional(), reason: z.string().optional() });

export type Stop = StopTarget & z.infer<typeof Details>;

/** The stop's key in the ConfigMap, such as `package.s3`. */
export function stopKey({ scope, name }: StopTarget): string {
  return `${scope}.${name}`;
}

/** Parses the stops in the ConfigMap. Any value counts as a stop, so that one can be written by hand. */
export function parseStops(record: ConfigMap | undefined): Stop[] {
  return Object.entries(record?.data ?? {}).flatMap(([key, value]) => {
    const scope = (['package', 'family'] as const).find((candidate) => key.startsWith(`${candidate}.`));
    return scope ? [{ scope, name: key.slice(scope.length + 1), ...parseStopDetails(value) }] : [];
  });
}

function parseStopDetails(value: string): z.infer<typeof Details> {
  try {
    return Details.parse(JSON.parse(value));
  } catch {
    return value === '' ? {} : { reason: value };
  }
}

/** Whether a stop applies to a revision. A family's name is its provider-family label or its ProviderFamily's name. */
export function stopApplies({ scope, name }: StopTarget, revision: Revision, provider?: KubeObject): boolean {
  if (!hasRuntime(revision)) return false;
  if (scope === 'package') return name === packageNameOf(revision);
  return name === labelOf(revision, FAMILY_LABEL) || name === labelOf(provider, MEMBER_LABEL);
}

/** The first of `stops` that applies to the revision. */
export function findStop(stops: readonly Stop[], revision: Revision, state: ClusterState): Stop | undefined {
  return stops.find((stop) => stopApplies(stop, revision, state.packageOf(packageKeyOf(revision))));
}

/** Such as `Stopped since 2026-01-01T10:00:00Z (bad release). To start it again: xfam resume s3`. */
export function describeStop({ scope, name, since, reason }: Stop): string {
  const what = scope === 'family' ? `Stopped with the family ${name}` : 'Stopped';
  const details = `${since ? ` since ${since}` : ''}${reason ? ` (${reason})` : ''}`;
  return `${what}${details}. To start it again: xfam resume ${scope === 'family' ? '--family ' : ''}${name}`;
}
