// Computes the status of a ManagedResourceActivationPolicy: the installed kinds that it matches, and whether all are
// served.
import type { ActivationPolicy } from '../../../apis/activation-policy.ts';
import { conditionOf, mergeConditions, type ConditionUpdate } from '../../../apis/conditions.ts';
import { isDeleting, namesOf } from '../../../apis/kubernetes.ts';
import { labelOf, OWNER_LABEL } from '../../../apis/metadata.ts';
import { isConfigCrd, isValidGlob, globMatcher } from '../../format/crd/selection.ts';
import { sameJson } from '../../util/hash.ts';
import { count, listOf } from '../../util/text.ts';
import { activationMatcher } from '../lifecycle/activation.ts';
import { truncateForStatus } from '../lifecycle/edits.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { listProviderKinds, unmatchedGlobs } from './kinds.ts';

const ESTABLISHED = 'Established';

/**
 * Computes a policy's status. `served` reads the CRD names in API discovery; it is called only when every CRD exists
 * and the policy or its kinds have changed. `undiscovered` are the CRDs that exist but are not served yet. No watch
 * event announces that they are, so the caller must retry.
 */
export async function computePolicyStatus(
  policy: ActivationPolicy,
  state: ClusterState,
  { now, served }: { readonly now: Date; readonly served: () => Promise<ReadonlySet<string>> },
) {
  const { metadata, spec, status } = policy;
  const matches = globMatcher(spec.activate);
  const installed = namesOf(state.crds.filter((crd) => labelOf(crd, OWNER_LABEL) !== undefined));
  const activated = truncateForStatus(installed.filter((name) => !isConfigCrd(name) && matches(name)).sort());

  const providers = listProviderKinds(state);
  // A family's own list can overrule a catch-all.
  const wanted = providers.flatMap(({ key, kinds }) =>
    kinds
      .map(({ name }) => name)
      .filter(matches)
      .filter(activationMatcher(key, state)),
  );
  const unmatched = unmatchedGlobs(spec.activate, state, providers);
  const absent = wanted.filter((name) => {
    const crd = state.crd(name);
    return !crd || isDeleting(crd);
  });
  const before = conditionOf(policy, ESTABLISHED);
  const isKnown =
    before?.status === 'True' &&
    before.observedGeneration === metadata.generation &&
    sameJson(activated, status?.activated ?? []);
  const discovered = isKnown || unmatched.length + absent.length > 0 ? undefined : await served();
  const undiscovered = discovered ? wanted.filter((name) => !discovered.has(name)) : [];

  const verdicts = [healthyCondition(spec.activate), establishedCondition(unmatched, [...absent, ...undiscovered])];
  const conditions = mergeConditions(status?.conditions, verdicts, { now, generation: metadata.generation });
  return { status: { activated, conditions }, undiscovered };
}

/** The Healthy condition: Unknown if a pattern is not a valid glob. */
function healthyCondition(globs: readonly string[]): ConditionUpdate {
  const broken = globs.filter((glob) => !isValidGlob(glob));
  return broken.length === 0
    ? { type: 'Healthy', status: 'True', reason: 'Running' }
    : { type: 'Healthy', status: 'Unknown', reason: 'EncounteredErrors', message: `no valid glob: ${listOf(broken)}` };
}

/**
 * The Established condition. It is False while a pattern matches no kind, because that pattern's Provider may still be
 * installing.
 */
function establishedCondition(unmatched: readonly string[], unserved: readonly string[]): ConditionUpdate {
  const type = ESTABLISHED;
  if (unmatched.length > 0)
    return { type, status: 'False', reason: 'NoMatchingKind', message: `no kind matches ${listOf(unmatched)}` };
  if (unserved.length === 0) return { type, status: 'True', reason: 'KindsServed' };
  const message = `${count(unserved.length, 'kind is', 'kinds are')} not served yet: ${listOf(unserved, 3)}`;
  return { type, status: 'False', reason: 'KindsPending', message };
}
