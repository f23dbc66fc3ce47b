// Who manages which Provider, where xfam runs inside Crossplane.
import { namesOf } from '../../../apis/kubernetes.ts';
import { MANAGED_LABEL } from '../../../apis/metadata.ts';
import { keyOf, PROVIDERS } from '../../../apis/package.ts';
import { sharingProblems } from '../../model/sharing/problems.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { listOf } from '../../util/text.ts';
import type { Diagnosis } from './diagnosis.ts';

/** Reports handovers that are stuck, and notes which Providers Crossplane still manages. */
export function sharingFindings(state: ClusterState): Diagnosis[] {
  const problems = sharingProblems(state).map((it): Diagnosis => ({
    code: 'Handover',
    subject: 'Providers',
    severity: 'problem',
    ...it,
  }));
  const providers = state.list(PROVIDERS);
  const left = namesOf(providers.filter((pkg) => state.isCrossplanes(keyOf(pkg))));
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
