// Gathers the facts about a release straight from the API server: for commands, and for the family's gate.
import type { Kube } from '../client/kube/api.ts';
import { decideWith } from '../model/lifecycle/facts.ts';
import {
  decideRelease,
  type PendingRevision,
  type ReleaseFacts,
  type ReleaseVerdict,
} from '../model/lifecycle/release-check.ts';
import type { ClusterState } from '../model/state/cluster-state.ts';
import { dryRunsOf, refusalsOf } from './dry-runs.ts';
import { preflightRelease, type Preflight, type PreflightOptions } from './preflight.ts';

export interface CheckedRelease extends ReleaseVerdict {
  readonly facts: Partial<ReleaseFacts>;
  /** Absent when the CRDs were not looked at. */
  readonly preflight?: Preflight;
}

/** Without a cluster, nothing is found. */
export async function judgeRelease(
  kube: Kube | undefined,
  pending: PendingRevision,
  state: ClusterState,
  options: Omit<PreflightOptions, 'rollback'>,
): Promise<CheckedRelease> {
  const found: { preflight?: Preflight; facts: Partial<ReleaseFacts> } = { facts: {} };
  const verdict = await decideWith<ReleaseFacts, ReleaseVerdict>(
    {
      async findings() {
        found.preflight = kube && (await preflightRelease(kube, pending, state, options));
        return found.preflight?.findings ?? [];
      },
      refusals: () => (kube && options.dryRun ? refusalsOf(kube, dryRunsOf(pending, state)) : []),
    },
    (facts) => decideRelease(pending, state, (found.facts = facts)),
  );
  return { ...verdict, ...found };
}
