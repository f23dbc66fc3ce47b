// The rollout controller. It orders the upgrades of each family by annotating the members' new revisions, and each
// member's package loop obeys its own annotation. pkg/model/rollout makes the decisions.
import { annotationOf, ROLLOUT } from '../../../apis/metadata.ts';
import { keyOf, PROVIDERS } from '../../../apis/package.ts';
import { PROVIDER_REVISIONS, type Revision } from '../../../apis/revision.ts';
import { patchIfUnchanged } from '../../cluster/patch.ts';
import type { ReadResources } from '../../cluster/resource-health.ts';
import type { Edit } from '../../model/lifecycle/edits.ts';
import { familyOf } from '../../model/rbac/membership.ts';
import { findAbandonedRevisions, findRollouts, rolloutEntryEdit } from '../../model/rollout/members.ts';
import { decideRollout } from '../../model/rollout/rollout.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { ExpiringCache } from '../../util/expiring-cache.ts';
import { mapParallel } from '../../util/parallel.ts';
import type { Context } from '../context.ts';

/** The counts only decide the order, so one reading serves a whole rollout. */
const COUNT_LIFETIME_MS = 600_000;
const COUNTS_AT_ONCE = 4;

export interface RolloutPorts {
  readonly state: ClusterState;
  readonly now: () => Date;
  readonly edit: (edit: Edit) => Promise<unknown>;
  /** How many resources of the `running` revision's CRDs are Synced. `next` is the revision that is to follow it. */
  readonly countSynced: (running: Revision, next: Revision) => Promise<number>;
}

export function startRollouts(context: Context, readResources: ReadResources): void {
  const { cluster } = context;
  const { state } = cluster;
  const now = () => context.now();
  const counts = new ExpiringCache<number>(now);
  const ports: RolloutPorts = {
    state,
    now,
    edit: (edit) => patchIfUnchanged(cluster.cacheOf(edit.object.kind), edit),
    countSynced: (running, next) =>
      counts.getOrLoad(
        `${running.metadata.uid} ${next.metadata.uid}`,
        async () => (await readResources(running)).synced,
        () => COUNT_LIFETIME_MS,
      ),
  };
  const queue = context.queue('rollouts', (family) => reconcileRollouts(family, ports));

  // The delay grows with the family, so that many changes of its members lead to one decision.
  const wake = (revision: Revision | undefined) => {
    const family = revision && familyOf(revision);
    if (family) queue.add(family, 3 * state.countRevisionsInFamily(family));
  };
  cluster.subscribe([PROVIDER_REVISIONS], (after, before) => wake(after ?? before));
  cluster.subscribe([PROVIDERS], (after) => after && wake(state.revisionsOf(keyOf(after))[0]));
  state.list(PROVIDER_REVISIONS).forEach(wake);
}

/** Takes the rollouts of the Providers with this family label one decision further. */
export async function reconcileRollouts(family: string, ports: RolloutPorts): Promise<{ retryAfterMs?: number }> {
  const { state } = ports;
  if (!state.revisionsInFamily(family).some((revision) => annotationOf(revision, ROLLOUT))) return {};
  const synced = new Map<string, number>();
  for (;;) {
    const decisions = findRollouts(family, state).map((rollout) => decideRollout(rollout, state, ports.now(), synced));
    const uncounted = decisions.flatMap((decision) => ('needs' in decision ? decision.members : []));
    // Counting takes time, in which a member may fail, so the decisions are then made again.
    await mapParallel(uncounted, COUNTS_AT_ONCE, async ({ name, pkg, revision }) => {
      synced.set(name, await ports.countSynced(state.committedRevision(keyOf(pkg)) ?? revision, revision));
    });
    if (uncounted.length > 0) continue;

    const made = decisions.filter((decision) => 'edits' in decision);
    const cleanup = findAbandonedRevisions(family, state).flatMap(
      (revision) => rolloutEntryEdit(revision, undefined) ?? [],
    );
    for (const edit of [...made.flatMap(({ edits }) => edits), ...cleanup]) await ports.edit(edit);
    const delays = made.flatMap(({ retryAfterMs }) => retryAfterMs ?? []);
    return delays.length > 0 ? { retryAfterMs: Math.min(...delays) } : {};
  }
}
