// Warns when a provider's ServiceAccount gets a new name while a cloud identity trusts the old name.
import { SERVICE_ACCOUNTS } from '../../../apis/builtin.ts';
import { hasRuntime } from '../../../apis/package-kinds.ts';
import { keyOf } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import { accountName, hasNothingToRun, managesAccount, runtimeSettings } from '../../model/runtime/settings.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { withDefaultRuntimeConfig, type PlanContext } from './context.ts';
import type { Forecast } from './forecast.ts';
import type { Notice } from './model.ts';
import { runningRevisionAfter } from './plan-package.ts';

/** For each ServiceAccount annotation, the cloud-side object that trusts the account by name. */
const CLOUD_TRUST_BY_ANNOTATION: Readonly<Record<string, string>> = {
  'eks.amazonaws.com/role-arn': 'the trust policy of the AWS role',
  'iam.gke.io/gcp-service-account': 'the Workload Identity binding of the Google account',
  'azure.workload.identity/client-id': 'the federated credential of the Azure identity',
};
/** A pod with this label uses an Azure identity, even if only a ProviderConfig names that identity. */
const AZURE_LABEL = 'azure.workload.identity/use';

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
  const settings = hasRuntime(revision) && !hasNothingToRun(revision) && runtimeSettings(revision, state);
  if (typeof settings !== 'object') return undefined;
  const name = accountName(settings);
  const annotations = {
    ...state.get(SERVICE_ACCOUNTS, name)?.metadata.annotations,
    ...(managesAccount(settings) && settings.config.spec?.serviceAccountTemplate?.metadata?.annotations),
  };
  const [annotated] = Object.entries(CLOUD_TRUST_BY_ANNOTATION).flatMap(([key, what]) =>
    annotations[key] ? `${what} ${annotations[key]}` : [],
  );
  const isAzure = settings.template.template?.metadata?.labels?.[AZURE_LABEL] === 'true';
  return {
    name,
    trust: annotated ?? (isAzure ? 'the federated credential of its Azure identity' : undefined),
    config: settings.config.metadata.name,
    isNamedByRevision: name === settings.revision.metadata.name,
  };
}
