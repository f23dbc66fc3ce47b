// Warns when a provider's ServiceAccount gets a new name while a cloud identity trusts the old name.
import { keyOf } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import { describeCloudTrust } from '../../model/runtime/account.ts';
import { accountName, findRuntimeSettings } from '../../model/runtime/settings.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { withDefaultRuntimeConfig, type PlanContext } from './context.ts';
import type { Forecast } from './forecast.ts';
import type { Notice } from './model.ts';
import { runningRevisionAfter } from './plan-package.ts';

/** One warning for each package whose ServiceAccount has a cloud identity and is renamed by the plan. */
export function accountNotices({ plans, removals }: Forecast, context: PlanContext): Notice[] {
  const { state, namespace } = context;
  const earlier = withDefaultRuntimeConfig(context.before);
  const { of: identityOf } = state.identities;
  return plans.flatMap((plan): Notice[] => {
    const replaced = removals.find(
      ({ pkg, hold }) => !hold && identityOf(pkg.spec.package) === identityOf(plan.pkg.spec.package),
    );
    const before = describeAccount(
      plan.committed ?? (replaced && earlier.committedRevision(keyOf(replaced.pkg))),
      earlier,
    );
    const after = describeAccount(runningRevisionAfter(plan, state), state);
    if (!before?.trust || !after || before.name === after.name) return [];
    const remedy = after.isNamedByRevision
      ? `Or give the account a lasting name, in serviceAccountTemplate.metadata.name of DeploymentRuntimeConfig ${after.config}, and trust that.`
      : '';
    const lost = after.trust ? '' : ' The new account also lacks the annotation or label of that identity.';
    const message =
      `its ServiceAccount ${before.name} becomes ${after.name}, which ${before.trust} may not name.${lost} ` +
      `Before you apply this, trust ${namespace}:${after.name} there. ${remedy}`;
    return [{ severity: 'warning', code: 'AccountRenamed', subject: plan.key, message: message.trimEnd() }];
  });
}

/** The name and cloud trust of a revision's ServiceAccount. Undefined if the revision has no usable runtime. */
function describeAccount(revision: Revision | undefined, state: ClusterState) {
  const settings = findRuntimeSettings(revision, state);
  if (!settings) return undefined;
  const name = accountName(settings);
  return {
    name,
    trust: describeCloudTrust(settings, state),
    config: settings.config.metadata.name,
    isNamedByRevision: name === settings.defaultAccount,
  };
}
