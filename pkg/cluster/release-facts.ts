// Runs `decideRelease` with facts fetched from the API server, for commands and for a family's upgrade check.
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
  /** Absent if the decision was made before the CRDs were compared. */
  readonly preflight?: Preflight;
}

/** Decides whether the pending release can be installed. Without `kube`, it assumes that there are no findings. */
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
