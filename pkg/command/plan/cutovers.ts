// Simulates the activation of new revisions on a copy of the state. One activation may unblock another.
import { idOf, type KubeObject, type OwnerReference } from '../../../apis/kubernetes.ts';
import type { Problem } from '../../../apis/reasons.ts';
import type { Revision } from '../../../apis/revision.ts';
import { refusedReleases } from '../../model/lifecycle/capacity.ts';
import { decideCutover, type CutoverFacts, type CutoverVerdict } from '../../model/lifecycle/cutover.ts';
import { outcomeProblem } from '../../model/lifecycle/dependencies.ts';
import { decideWith } from '../../model/lifecycle/facts.ts';
import { withOwners } from '../../model/lifecycle/owners.ts';
import { resolvedEdges, type Outcome, type Resolution } from '../../model/solver/resolution.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { listOf } from '../../util/text.ts';
import { countStoredObjects, type PlanContext } from './context.ts';
import { desiredRevision, type PackagePlan } from './package-plan.ts';

/**
 * Runs the controller's cutover decision on each plan until none makes progress, and returns the plans in the same
 * order
 * with their final `problem`. `gone` has the keys of the packages that are removed.
 */
export async function simulateCutovers(
  requested: readonly PackagePlan[],
  gone: ReadonlySet<string>,
  { outcomes }: Resolution,
  context: PlanContext,
): Promise<PackagePlan[]> {
  const removed = [...gone].flatMap((key) => [key, ...context.state.revisionsOf(key).map(idOf)]);
  const refused = refusedReleases(
    requested.flatMap(({ pending, withheld }) => (pending && !withheld ? pending : [])),
    context.state.with([], removed),
  );
  const plans = requested.map((plan) =>
    refused.has(plan.key) ? { ...plan, problem: refused.get(plan.key), withheld: true } : plan,
  );
  const revisions = plans.flatMap((plan) => (plan.withheld ? [] : (desiredRevision(plan) ?? [])));
  const state = context.state.with([...plans.map(({ pkg }) => pkg), ...revisions.map(withPlaceholderUid)], removed);
  /** The new reference of each package whose cutover has been simulated. Its dependents are checked against that. */
  const moved = new Map<string, string>();
  const outcomeOf = (key: string): Outcome => {
    const outcome = outcomes.get(key) ?? { state: 'unknown' };
    const edges = resolvedEdges(outcome).map((edge) => ({ ...edge, reference: moved.get(edge.key) ?? edge.reference }));
    return outcome.state === 'resolved' ? { ...outcome, edges } : outcome;
  };

  const problems = new Map(plans.map(({ key, problem }) => [key, problem ?? outcomeProblem(outcomeOf(key))]));
  const waiting = new Set(plans.filter(({ action, withheld }) => action === 'switch' && !withheld));
  const installers = new Map<string, string>();
  for (let before = Infinity; waiting.size < before;) {
    before = waiting.size;
    for (const plan of waiting) {
      const { key, pending, facts } = plan;
      if (!pending) continue;
      const { problem } = await decideWith<CutoverFacts, CutoverVerdict>(
        // Waiting is what an ActivationRule is for, so a plan only warns of that.
        {
          findings: () => [],
          refusals: () => [],
          dependencies: () => outcomeOf(key),
          rules: () => [],
          counts: (crds) => countStoredObjects(context, crds),
        },
        (more) => decideCutover(pending, state, { ...facts, ...more }, new Date()),
      );
      const lasting = problem?.reason === 'Installing' ? undefined : problem;
      // Keep the earlier message, which is worded for the package's manager.
      const own = lasting?.reason === 'UpgradeHeld' ? plan.problem : undefined;
      const race = lasting?.reason === 'OwnershipConflict' ? sameCrdsProblem(plan, installers) : undefined;
      problems.set(key, own ?? race ?? lasting);
      if (lasting) continue;
      waiting.delete(plan);
      moved.set(key, plan.pkg.spec.package);
      recordCutover(plan, withPlaceholderUid(pending.revision), state);
      for (const { name } of plan.crds) installers.set(name, key);
    }
  }
  return plans.map((plan) => ({ ...plan, problem: problems.get(plan.key) }));
}

/** A revision that is not stored yet has no UID, and owner references need one. */
function withPlaceholderUid(revision: Revision): Revision {
  return { ...revision, metadata: { uid: idOf(revision), ...revision.metadata } };
}

/** Changes `state` as the cutover would: the revision controls its CRDs, and the previous revision is Inactive. */
function recordCutover({ key, crds }: PackagePlan, revision: Revision, state: ClusterState): void {
  const { index } = state;
  const withReferences = (live: KubeObject, ownerReferences: OwnerReference[]) =>
    index.set({ ...live, metadata: { ...live.metadata, ownerReferences } });
  for (const live of state.ownedObjects(key)) withReferences(live, withOwners(live, { key }, state));
  for (const { apiVersion, kind, name } of crds) {
    const live = state.get(kind, name) ?? { apiVersion, kind, metadata: { name } };
    withReferences(live, withOwners(live, { key, controller: revision }, state));
  }
  const previous = state.committedRevision(key);
  if (previous)
    index.set(Object.assign({}, previous, { spec: { ...previous.spec, desiredState: 'Inactive', revision: 0 } }));
  withReferences(revision, [state.anchor]);
}

/** Reports that another package of the plan installs some of these CRDs. `installers` maps a CRD to that package. */
function sameCrdsProblem({ crds }: PackagePlan, installers: ReadonlyMap<string, string>): Problem | undefined {
  const names = crds.map(({ name }) => name).filter((name) => installers.has(name));
  const others = [...new Set(names.flatMap((name) => installers.get(name) ?? []))];
  const message = `${listOf(others)} would install ${listOf(names, 3)} too, and only the quicker one could. Leave one of them out.`;
  return names.length > 0 ? { reason: 'OwnershipConflict', message } : undefined;
}
