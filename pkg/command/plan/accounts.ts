// Warns of a ServiceAccount that gets a new name while a cloud trusts it by its old one.
import { SERVICE_ACCOUNTS } from '../../../apis/builtin.ts';
import { hasRuntime } from '../../../apis/package-kinds.ts';
import { keyOf } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import { accountName, hasNothingToRun, managesAccount, runtimeSettings } from '../../model/runtime/settings.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { withDefaultConfig, type PlanContext } from './context.ts';
import type { Forecast } from './forecast.ts';
import type { Notice } from './model.ts';
import { committedAfter } from './plan-package.ts';

/** By annotation, what names the account on the cloud's side. */
const TRUSTS: Readonly<Record<string, string>> = {
  'eks.amazonaws.com/role-arn': 'the trust policy of the AWS role',
  'iam.gke.io/gcp-service-account': 'the Workload Identity binding of the Google account',
  'azure.workload.identity/client-id': 'the federated credential of the Azure identity',
};
/** With this on the pod, the Azure identity may be named in a ProviderConfig alone. */
const AZURE_LABEL = 'azure.workload.identity/use';

export function accountNotices({ plans, removals }: Forecast, context: PlanContext): Notice[] {
  const { state, namespace } = context;
  const earlier = withDefaultConfig(context.before);
  const { of: identityOf } = state.identities;
  return plans.flatMap((plan): Notice[] => {
    const replaced = removals.find(
      ({ pkg, hold }) => !hold && identityOf(pkg.spec.package) === identityOf(plan.pkg.spec.package),
    );
    const before = accountOf(plan.committed ?? (replaced && earlier.committedRevision(keyOf(replaced.pkg))), earlier);
    const after = accountOf(committedAfter(plan, state), state);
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

function accountOf(revision: Revision | undefined, state: ClusterState) {
  const settings = hasRuntime(revision) && !hasNothingToRun(revision) && runtimeSettings(revision, state);
  if (typeof settings !== 'object') return undefined;
  const name = accountName(settings);
  const annotations = {
    ...state.get(SERVICE_ACCOUNTS, name)?.metadata.annotations,
    ...(managesAccount(settings) && settings.config.spec?.serviceAccountTemplate?.metadata?.annotations),
  };
  const [annotated] = Object.entries(TRUSTS).flatMap(([key, what]) =>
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
