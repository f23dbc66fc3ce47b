// The fence: two admission policies that refuse Crossplane's writes to the Providers that are xfam's to manage. The
// pause annotation is not enough, as it is set only after the label and `kubectl replace` removes it.
import {
  ADMISSION_POLICIES,
  ADMISSION_POLICY_BINDINGS,
  type AdmissionPolicy,
  type AdmissionPolicyBinding,
} from '../../../apis/builtin.ts';
import { PKG_GROUP } from '../../../apis/kind.ts';
import { apiVersionOf, FIELD_MANAGER } from '../../../apis/kubernetes.ts';
import {
  FAMILY_LABEL,
  HANDOVER,
  HANDOVER_CONDITION,
  MANAGED_LABEL,
  ON_DELETE,
  PACKAGE_LABEL,
  PAUSED,
  PROTECTION_FINALIZER,
  XFAM_PAUSED,
} from '../../../apis/metadata.ts';
import { PROVIDERS } from '../../../apis/package.ts';
import { PROVIDER_REVISIONS, type ProviderRevision } from '../../../apis/revision.ts';
import type { CrossplaneInstall } from '../state/managers.ts';

/** The name of the policy, and of its binding, that lists the Providers that xfam manages. */
export const FENCE = 'xfam-providers';
/** The name of the policy, and of its binding, that covers a Provider from its label until xfam has taken it. */
export const LABEL_FENCE = 'xfam-labelled-providers';

const PROBE = 'xfam-probe';

export interface FencePolicy {
  readonly policy: AdmissionPolicy;
  readonly binding: AdmissionPolicyBinding;
}

/** The names of the Providers that a policy covers, or with `allBut` those that it does not cover. */
export interface FencedProviders {
  readonly names: readonly string[];
  readonly allBut?: boolean;
}

/** A CEL condition under which a request is denied, and the message that its sender gets. */
interface Denial {
  readonly when: string;
  readonly message: string;
}

const annotation = (object: string, key: string) => `${object}.metadata.?annotations[?'${key}'].orValue('')`;
const label = (object: string, key: string) => `${object}.metadata.?labels[?'${key}'].orValue('')`;

/** A policy sees one object at a time, and a revision that Crossplane creates has no mark. So it lists the names. */
export function fencePolicy({ names, allBut }: FencedProviders, crossplane: CrossplaneInstall): FencePolicy {
  const variables = {
    ...sharedVariables(crossplane),
    isListed: `${allBut ? '!' : ''}(variables.provider in ${JSON.stringify(names.toSorted())})`,
    isStatus: "request.?subResource.orValue('') == 'status'",
    wasPaused: `oldObject != null && ${annotation('oldObject', PAUSED)} == 'true'`,
  };
  const removesPause = `object != null && (${annotation('object', PAUSED)} != 'true' || ${annotation('object', HANDOVER)} == '')`;
  return buildPolicy(
    FENCE,
    variables,
    [`${PROVIDER_REVISIONS.plural}/status`, `${PROVIDERS.plural}/status`],
    [
      {
        // Crossplane may still report in the status that it sees the pause.
        when: 'variables.isListed && variables.byCrossplane && !(variables.isStatus && variables.wasPaused) && !variables.isCrossplanesDeletion && !variables.byXfam',
        message: 'xfam manages this Provider, so Crossplane must leave it alone.',
      },
      {
        when: `variables.isRevision && variables.wasTaken && variables.wasPaused && ${removesPause} && !variables.byXfam`,
        message: `${PAUSED} and ${HANDOVER} keep Crossplane off this revision, which xfam manages. Pause and resume it with ${XFAM_PAUSED}.`,
      },
      unprotectedDeletion('variables.isListed'),
      {
        when: `variables.isListed && request.?dryRun.orValue(false) && variables.subject.metadata.name == '${PROBE}'`,
        message: 'The policy is in force.',
      },
    ],
  );
}

/**
 * Takes each Provider that has the label as a parameter, so it applies from the write that sets the label, even while
 * xfam is down. It ends for a Provider when xfam has marked or refused that Provider.
 */
export function labelFencePolicy(crossplane: CrossplaneInstall): FencePolicy {
  const publisher = (reference: string) => `${reference}.find('^[^/]*/[^/]*/')`;
  const variables = {
    ...sharedVariables(crossplane),
    isRefused: `params.?status.?conditions.orValue([]).exists(c, c.type == '${HANDOVER_CONDITION}' && c.reason == 'HandoverRefused')`,
    isAwaited: `${annotation('params', HANDOVER)} == '' && !has(params.metadata.deletionTimestamp) && !variables.isRefused`,
    isLabelled: 'variables.provider == params.metadata.name',
    // A family is handed over whole, but a Provider does not show its family. So this covers all of its publisher's.
    mayBeSibling: `${label('variables.subject', FAMILY_LABEL)} != '' && ${publisher('variables.subject.spec.image')} == ${publisher('params.spec.package')}`,
    changesSpec: 'object == null || oldObject == null || object.spec != oldObject.spec',
  };
  const { policy, binding } = buildPolicy(
    LABEL_FENCE,
    variables,
    [],
    [
      {
        when: 'variables.byCrossplane && variables.isRevision && variables.isAwaited && variables.changesSpec && (variables.isLabelled || variables.mayBeSibling) && !variables.isCrossplanesDeletion && !variables.byXfam',
        message: `This Provider, or one of its family, has the label ${MANAGED_LABEL}=true and waits for xfam. Start xfam, or set the label to false.`,
      },
      unprotectedDeletion('variables.isLabelled && !variables.isRefused'),
    ],
  );
  const paramKind = { apiVersion: apiVersionOf(PROVIDERS), kind: PROVIDERS.kind };
  const paramRef = { selector: { matchLabels: { [MANAGED_LABEL]: 'true' } }, parameterNotFoundAction: 'Allow' };
  return {
    policy: { ...policy, spec: { ...policy.spec, paramKind } },
    binding: { ...binding, spec: { ...binding.spec, paramRef } },
  };
}

/** A revision whose creation, as a dry run, the API server refuses once `FENCE` covers `provider`. */
export function fenceProbe(provider: string): ProviderRevision {
  return PROVIDER_REVISIONS.parse({
    apiVersion: apiVersionOf(PROVIDER_REVISIONS),
    kind: PROVIDER_REVISIONS.kind,
    metadata: { name: PROBE, labels: { [PACKAGE_LABEL]: provider } },
    spec: { image: `example.com/xfam/${PROBE}:v0`, desiredState: 'Inactive', revision: 0 },
  });
}

function sharedVariables({ namespace, serviceAccount }: CrossplaneInstall): Record<string, string> {
  const { group, plural } = ADMISSION_POLICIES;
  const mayDeleteFence = `authorizer.group('${group}').resource('${plural}').name('${FENCE}').check('delete').allowed()`;
  return {
    subject: 'object == null ? oldObject : object',
    isRevision: `request.resource.resource == '${PROVIDER_REVISIONS.plural}'`,
    provider: `variables.isRevision ? ${label('variables.subject', PACKAGE_LABEL)} : variables.subject.metadata.name`,
    isProviderDeletion: '!variables.isRevision && object == null',
    byCrossplane: `!variables.isProviderDeletion && request.userInfo.username == ${JSON.stringify(`system:serviceaccount:${namespace}:${serviceAccount}`)}`,
    // Any client can choose its field manager. So the sender must also have the right to remove the fence itself, as
    // the manager and the user of `xfam release` do.
    byXfam: `has(request.options) && has(request.options.fieldManager) && request.options.fieldManager == '${FIELD_MANAGER}' && ${mayDeleteFence}`,
    wasTaken: `oldObject != null && ${annotation('oldObject', HANDOVER)} != ''`,
    // A deletion that began before the handover is left for Crossplane to finish.
    isCrossplanesDeletion: 'oldObject != null && has(oldObject.metadata.deletionTimestamp) && !variables.wasTaken',
  };
}

/** Denies the deletion of an installed Provider until xfam has put its finalizer on, which makes a deletion wait. */
function unprotectedDeletion(isCovered: string): Denial {
  const conditions = [
    `variables.isProviderDeletion && ${isCovered}`,
    `!('${PROTECTION_FINALIZER}' in oldObject.metadata.?finalizers.orValue([]))`,
    "oldObject.?status.?currentRevision.orValue('') != '' && !has(oldObject.metadata.deletionTimestamp)",
    `${annotation('oldObject', ON_DELETE)} != 'Delete'`,
  ];
  return {
    when: conditions.join(' && '),
    message: `xfam has not finished taking this Provider over, so deleting it would delete its objects. Try again once it has the finalizer ${PROTECTION_FINALIZER}, which needs xfam to run. To delete it with its objects now, annotate it ${ON_DELETE}=Delete.`,
  };
}

/** Matches deletions of Providers, and all writes to revisions and to `subresources`. */
function buildPolicy(
  name: string,
  variables: Readonly<Record<string, string>>,
  subresources: readonly string[],
  denials: readonly Denial[],
): FencePolicy {
  const rule = { apiGroups: [PKG_GROUP], apiVersions: ['*'], scope: '*' };
  const resourceRules = [
    { ...rule, operations: ['CREATE', 'UPDATE', 'DELETE'], resources: [PROVIDER_REVISIONS.plural, ...subresources] },
    { ...rule, operations: ['DELETE'], resources: [PROVIDERS.plural] },
  ];
  // The API server's defaults are spelt out, so that the stored object equals this one and is not written again.
  const spec = {
    failurePolicy: 'Fail',
    matchConstraints: { matchPolicy: 'Equivalent', namespaceSelector: {}, objectSelector: {}, resourceRules },
    variables: Object.entries(variables).map(([variable, expression]) => ({ name: variable, expression })),
    validations: denials.map(({ when, message }) => ({ expression: `!(${when})`, message })),
  };
  return {
    policy: { apiVersion: apiVersionOf(ADMISSION_POLICIES), kind: ADMISSION_POLICIES.kind, metadata: { name }, spec },
    binding: {
      apiVersion: apiVersionOf(ADMISSION_POLICY_BINDINGS),
      kind: ADMISSION_POLICY_BINDINGS.kind,
      metadata: { name },
      spec: { policyName: name, validationActions: ['Deny'] },
    },
  };
}
