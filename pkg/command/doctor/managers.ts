// Findings about the package managers themselves: stuck handovers, sleeping Providers that were not woken, the deletion
// guard, and an untested version of Crossplane.
import { DEPLOYMENTS } from '../../../apis/builtin.ts';
import { untestedCrossplaneNote } from '../../../apis/crossplane-versions.ts';
import { GUARD_NAME } from '../../../apis/guard.ts';
import { namesOf } from '../../../apis/kubernetes.ts';
import { ASLEEP, annotationOf, MANAGED_LABEL } from '../../../apis/metadata.ts';
import { keyOf, PROVIDERS } from '../../../apis/package.ts';
import { nonEmpty, type ObjectCounts } from '../../format/crd/counts.ts';
import { controlledCrds } from '../../model/lifecycle/sleep.ts';
import type { GuardHealth } from '../../model/report/platform.ts';
import { sharingProblems } from '../../model/sharing/problems.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { hasXfamDeployment } from '../../model/state/managers.ts';
import { listOf } from '../../util/text.ts';
import { AS_ANOTHER_USER, type Diagnosis } from './diagnosis.ts';

/** Reports handovers that are stuck, and notes which Providers Crossplane still manages. */
export function sharingFindings(state: ClusterState): Diagnosis[] {
  const problems = sharingProblems(state).map((it): Diagnosis => ({
    code: 'Handover',
    subject: 'Providers',
    severity: 'problem',
    ...it,
  }));
  const providers = state.list(PROVIDERS);
  const left = namesOf(providers.filter((pkg) => state.managerOf(keyOf(pkg)) === 'crossplane'));
  if (left.length === 0 || left.length === providers.length) return problems;
  return [
    ...problems,
    {
      code: 'SharedProviders',
      subject: 'cluster',
      severity: 'note',
      summary: `xfam manages ${providers.length - left.length} of ${providers.length} Providers, and Crossplane ${listOf(left, 3)}.`,
      cause: "Deleting one of Crossplane's Providers deletes its objects.",
      remedy: `To have xfam manage one, label it ${MANAGED_LABEL}=true.`,
    },
  ];
}

/** Returns a note if Crossplane is newer than any version that xfam was tested with. */
export function untestedCrossplaneFindings({ environment }: ClusterState): Diagnosis[] {
  const cause = untestedCrossplaneNote(environment.crossplane?.version);
  const summary = 'This xfam has not been tested with the Crossplane of this cluster.';
  return cause
    ? [{ code: 'UntestedCrossplane', subject: 'Crossplane', severity: 'note', summary, cause, remedy: 'Upgrade xfam.' }]
    : [];
}

/** Says that the deletion guard works or, where xfam's chart is installed, why that is not known. */
export function guardNotes(guard: GuardHealth, state: ClusterState): Diagnosis[] {
  const note = (summary: string, cause: string, remedy: string): Diagnosis[] => [
    { code: 'DeletionGuard', subject: GUARD_NAME, severity: 'note', summary, cause, remedy },
  ];
  if (guard.state === 'working')
    return note('The deletion guard is working.', 'It answered a test request.', 'None is needed.');
  if (guard.state === 'failing' || !hasXfamDeployment(state.list(DEPLOYMENTS))) return [];
  if (guard.state === 'untested') return note('The deletion guard was not tested.', guard.cause, AS_ANOTHER_USER);
  return note(
    'The deletion guard is not installed, so a CRD or an XRD that is in use can be deleted by accident.',
    `There is no ValidatingWebhookConfiguration ${GUARD_NAME}.`,
    "Upgrade xfam's chart with deletionGuard.enabled=true.",
  );
}

/** A problem for each sleeping Provider whose CRDs have objects, or cannot be counted. */
export function sleeperFindings(state: ClusterState, usage: ObjectCounts, namespace: string): Diagnosis[] {
  return state.packages.flatMap((pkg): Diagnosis[] => {
    const [key, { name }] = [keyOf(pkg), pkg.metadata];
    const deployments = state.deploymentsOf(state.committedRevision(key));
    if (!annotationOf(pkg, ASLEEP) || deployments.some(({ spec }) => spec?.replicas !== 0)) return [];
    const inUse = [...nonEmpty(namesOf(controlledCrds(key, state)), usage).keys()];
    if (inUse.length === 0) return [];
    const scale = `kubectl -n ${namespace} scale deployment ${namesOf(deployments).join(' ')} --replicas=1`;
    return [
      {
        code: 'AsleepWithObjects',
        subject: name,
        severity: 'problem',
        summary: `Provider ${name} is asleep, so nothing reconciles the objects of ${listOf(inUse, 3)}.`,
        cause:
          "xfam's manager wakes a provider at its first object. The manager is down, or cannot write the Provider.",
        remedy: `Start the manager, or read its log. Without the manager: ${scale}`,
      },
    ];
  });
}
