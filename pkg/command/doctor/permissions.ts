// Asks the API server what each running provider may do.
import { ACCESS_REVIEWS } from '../../../apis/builtin.ts';
import { splitCrdName } from '../../../apis/crd.ts';
import { isControlledBy } from '../../../apis/kubernetes.ts';
import { hasRoles, packageKeyOf } from '../../../apis/package-kinds.ts';
import { isActive, packageNameOf, type Revision } from '../../../apis/revision.ts';
import type { ClusterClient } from '../../cluster/read.ts';
import { isConfigCrd } from '../../format/crd/selection.ts';
import { findFamilyExclusions, familyOf } from '../../model/rbac/membership.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { groupBy } from '../../util/collections.ts';
import { mapParallel } from '../../util/parallel.ts';
import { listOf } from '../../util/text.ts';
import type { Diagnosis } from './diagnosis.ts';

export interface Question {
  readonly revision: Revision;
  readonly account: string;
  readonly verb: string;
  /** `<plural>.<group>`. */
  readonly resource: string;
  readonly subresource?: string;
  /** The kind is a sibling's. */
  readonly shared?: boolean;
}

/** Each kind is asked about once. The other verbs are tried on one kind of each group, as roles grant them by group. */
export function questionsFor(state: ClusterState): Question[] {
  const active = state.revisions.filter(hasRoles).filter(isActive);
  const kindsOf = (revision: Revision) =>
    state.crdsOf(packageKeyOf(revision)).flatMap((crd) => (isControlledBy(crd, revision) ? [crd.metadata.name] : []));
  const configs = new Map(
    [...groupBy(active, familyOf)].map(([family, members]) => [
      family,
      family ? members.flatMap(kindsOf).filter(isConfigCrd) : [],
    ]),
  );
  return active.flatMap((revision) => {
    const deployment = state.deploymentsOf(revision)[0];
    if (!deployment) return [];
    const asker = { revision, account: deployment.spec?.template.spec?.serviceAccountName ?? 'default' };
    const own = kindsOf(revision);
    const samples = [...groupBy(own, (name) => splitCrdName(name).group).values()].flatMap((names) =>
      names.slice(0, 1),
    );
    const shared = configs.get(familyOf(revision))?.filter((name) => !own.includes(name)) ?? [];
    return [
      ...own.map((resource) => ({ ...asker, verb: 'watch', resource })),
      ...samples.flatMap((resource) => [
        { ...asker, verb: 'list', resource },
        { ...asker, verb: 'update', resource },
        { ...asker, verb: 'update', resource, subresource: 'status' },
      ]),
      ...shared.map((resource) => ({
        ...asker,
        verb: resource.includes('usages.') ? 'create' : 'watch',
        resource,
        shared: true,
      })),
      ...(own.length > 0 ? [{ ...asker, verb: 'get', resource: 'secrets' }] : []),
    ];
  });
}

export async function deniedAmong(
  { kube, namespace }: ClusterClient,
  questions: readonly Question[],
): Promise<Question[]> {
  const ask = async (question: Question) => {
    const { account, verb, resource, subresource } = question;
    const { plural, group } = splitCrdName(resource);
    const spec = {
      user: `system:serviceaccount:${namespace}:${account}`,
      groups: ['system:serviceaccounts', `system:serviceaccounts:${namespace}`, 'system:authenticated'],
      resourceAttributes: { verb, group, resource: plural, subresource },
    };
    const review = { apiVersion: 'authorization.k8s.io/v1', kind: ACCESS_REVIEWS.kind, metadata: { name: '' }, spec };
    return (await kube.objects(ACCESS_REVIEWS).create(review)).status?.allowed ? [] : [question];
  };
  return (await mapParallel(questions, 8, ask)).flat();
}

export function permissionFindings(state: ClusterState, denied: readonly Question[]): Diagnosis[] {
  const exclusions = findFamilyExclusions(state.revisions, state.identities);
  return [...groupBy(denied, ({ revision }) => revision)].map(([revision, questions]) => {
    const acts = questions.map(
      ({ verb, resource, subresource }) => `${verb} ${resource}${subresource ? `/${subresource}` : ''}`,
    );
    const excluded = questions.every(({ shared }) => shared) ? exclusions.get(revision.metadata.name) : undefined;
    return {
      code: 'MissingPermissions',
      severity: 'problem',
      summary: `${packageNameOf(revision)}, as ServiceAccount ${questions[0]?.account}, may not ${listOf(acts, 3)}.`,
      cause:
        excluded ?? 'No RBAC manager is running, it lacks permissions itself, or it works from truncated objectRefs.',
      remedy: excluded
        ? 'Take it from the same registry and organisation as its config provider.'
        : 'Check the RBAC manager, or grant the roles by hand: xfam rbac | kubectl apply -f -',
    };
  });
}
