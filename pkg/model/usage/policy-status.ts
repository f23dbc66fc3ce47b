// The status of a ManagedResourceActivationPolicy: the installed kinds that it matches, and whether all are served.
import type { ActivationPolicy } from '../../../apis/activation-policy.ts';
import { conditionOf, mergeConditions, type ConditionUpdate } from '../../../apis/conditions.ts';
import { isDeleting, namesOf } from '../../../apis/kubernetes.ts';
import { labelOf, OWNER_LABEL } from '../../../apis/metadata.ts';
import { isConfigCrd, isValidGlob, matcherOf } from '../../format/crd/selection.ts';
import { activationOf } from '../lifecycle/activation.ts';
import { fittingStatus } from '../lifecycle/edits.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { sameJson } from '../../util/hash.ts';
import { count, listOf } from '../../util/text.ts';
import { kindsOfProviders, unmatchedGlobs } from './kinds.ts';

const ESTABLISHED = 'Established';

/**
 * `served` gives the names of the CRDs that discovery lists. It is asked only once every CRD is there, and not again
 * while the policy and its kinds stay as they are. `undiscovered` are the CRDs that no watch will tell of.
 */
export async function policyStatusOf(
  policy: ActivationPolicy,
  state: ClusterState,
  { now, served }: { readonly now: Date; readonly served: () => Promise<ReadonlySet<string>> },
) {
  const { metadata, spec, status } = policy;
  const matches = matcherOf(spec.activate);
  const installed = namesOf(state.crds.filter((crd) => labelOf(crd, OWNER_LABEL) !== undefined));
  const activated = fittingStatus(installed.filter((name) => !isConfigCrd(name) && matches(name)).sort());

  const providers = kindsOfProviders(state);
  // A family's own list can overrule a catch-all.
  const wanted = providers.flatMap(({ key, kinds }) =>
    kinds
      .map(({ name }) => name)
      .filter(matches)
      .filter(activationOf(key, state)),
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

  const verdicts = [health(spec.activate), establishment(unmatched, [...absent, ...undiscovered])];
  const conditions = mergeConditions(status?.conditions, verdicts, { now, generation: metadata.generation });
  return { status: { activated, conditions }, undiscovered };
}

function health(globs: readonly string[]): ConditionUpdate {
  const broken = globs.filter((glob) => !isValidGlob(glob));
  return broken.length === 0
    ? { type: 'Healthy', status: 'True', reason: 'Running' }
    : { type: 'Healthy', status: 'Unknown', reason: 'EncounteredErrors', message: `no valid glob: ${listOf(broken)}` };
}

/** A pattern that matches nothing may be for a Provider that is still on its way, so a wait has to go on. */
function establishment(unmatched: readonly string[], unserved: readonly string[]): ConditionUpdate {
  const type = ESTABLISHED;
  if (unmatched.length > 0)
    return { type, status: 'False', reason: 'NoMatchingKind', message: `no kind matches ${listOf(unmatched)}` };
  if (unserved.length === 0) return { type, status: 'True', reason: 'KindsServed' };
  const message = `${count(unserved.length, 'kind is', 'kinds are')} not served yet: ${listOf(unserved, 3)}`;
  return { type, status: 'False', reason: 'KindsPending', message };
}
