// The admission policy that keeps Crossplane off xfam's Providers when their annotations do not, as after a replace.
import {
  ADMISSION_POLICIES,
  ADMISSION_POLICY_BINDINGS,
  type AdmissionPolicy,
  type AdmissionPolicyBinding,
} from '../../../apis/builtin.ts';
import { PKG_GROUP } from '../../../apis/kind.ts';
import { FIELD_MANAGER, apiVersionOf } from '../../../apis/kubernetes.ts';
import { HANDOVER, PACKAGE_LABEL, PAUSED, XFAM_PAUSED } from '../../../apis/metadata.ts';
import { PROVIDERS } from '../../../apis/package.ts';
import { PROVIDER_REVISIONS, type ProviderRevision } from '../../../apis/revision.ts';

import type { CrossplaneInstall } from '../state/managers.ts';

/** The name of the policy and of its binding. */
export const FENCE = 'xfam-providers';

const PROBE = 'xfam-probe';

/** A policy sees one object at a time, and a new revision bears no mark. So it lists the Providers' names. */
export function fencePolicy(
  names: readonly string[] | 'all',
  { namespace, serviceAccount }: CrossplaneInstall,
): AdmissionPolicy {
  const annotation = (object: string, key: string) => `${object}.metadata.?annotations[?'${key}'].orValue('')`;
  const variables = {
    subject: 'object == null ? oldObject : object',
    isRevision: `request.resource.resource == '${PROVIDER_REVISIONS.plural}'`,
    provider: `variables.isRevision ? variables.subject.metadata.?labels[?'${PACKAGE_LABEL}'].orValue('') : variables.subject.metadata.name`,
    isListed: names === 'all' ? 'true' : `variables.provider in ${JSON.stringify(names.toSorted())}`,
    isStatus: "request.?subResource.orValue('') == 'status'",
    byCrossplane: `request.userInfo.username == ${JSON.stringify(`system:serviceaccount:${namespace}:${serviceAccount}`)}`,
    byXfam: `has(request.options) && has(request.options.fieldManager) && request.options.fieldManager == '${FIELD_MANAGER}'`,
    wasPaused: `oldObject != null && ${annotation('oldObject', PAUSED)} == 'true'`,
    wasTaken: `oldObject != null && ${annotation('oldObject', HANDOVER)} != ''`,
    isDeleting: 'oldObject != null && has(oldObject.metadata.deletionTimestamp)',
  };
  const refusals = [
    {
      // Crossplane may still say that it sees the pause, and finish a deletion that was its own.
      when: 'variables.isListed && variables.byCrossplane && !variables.byXfam && !(variables.isStatus && variables.wasPaused) && !(variables.isDeleting && !variables.wasTaken)',
      message: 'xfam manages this Provider, so Crossplane must leave it alone.',
    },
    {
      when: `variables.isRevision && variables.wasTaken && variables.wasPaused && !variables.byXfam && object != null && (${annotation('object', PAUSED)} != 'true' || ${annotation('object', HANDOVER)} == '')`,
      message: `${PAUSED} and ${HANDOVER} keep Crossplane off this revision, which xfam manages. Pause and resume it with ${XFAM_PAUSED}.`,
    },
    {
      when: `variables.isListed && request.?dryRun.orValue(false) && variables.subject.metadata.name == '${PROBE}'`,
      message: 'The policy is in force.',
    },
  ];
  const rule = { apiGroups: [PKG_GROUP], apiVersions: ['*'], scope: '*' };
  const resources = [PROVIDER_REVISIONS.plural, `${PROVIDER_REVISIONS.plural}/status`, `${PROVIDERS.plural}/status`];
  return {
    apiVersion: apiVersionOf(ADMISSION_POLICIES),
    kind: ADMISSION_POLICIES.kind,
    metadata: { name: FENCE },
    // The API server's defaults are spelt out, so that what is stored equals this.
    spec: {
      failurePolicy: 'Fail',
      matchConstraints: {
        matchPolicy: 'Equivalent',
        namespaceSelector: {},
        objectSelector: {},
        resourceRules: [{ ...rule, operations: ['CREATE', 'UPDATE', 'DELETE'], resources }],
      },
      variables: Object.entries(variables).map(([name, expression]) => ({ name, expression })),
      validations: refusals.map(({ when, message }) => ({ expression: `!(${when})`, message })),
    },
  };
}

export function fenceBinding(): AdmissionPolicyBinding {
  return {
    apiVersion: apiVersionOf(ADMISSION_POLICY_BINDINGS),
    kind: ADMISSION_POLICY_BINDINGS.kind,
    metadata: { name: FENCE },
    spec: { policyName: FENCE, validationActions: ['Deny'] },
  };
}

/** A dry run of this is refused once the policy is in force for that Provider. */
export function fenceProbe(provider: string): ProviderRevision {
  return PROVIDER_REVISIONS.parse({
    apiVersion: apiVersionOf(PROVIDER_REVISIONS),
    kind: PROVIDER_REVISIONS.kind,
    metadata: { name: PROBE, labels: { [PACKAGE_LABEL]: provider } },
    spec: { image: `example.com/xfam/${PROBE}:v0`, desiredState: 'Inactive', revision: 0 },
  });
}
