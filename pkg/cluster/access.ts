// Asks the API server what a provider's ServiceAccount may do.
import { ACCESS_REVIEWS } from '../../apis/builtin.ts';
import { splitCrdName } from '../../apis/crd.ts';
import { apiVersionOf } from '../../apis/kubernetes.ts';
import type { ClusterClient } from './read.ts';

export interface Access {
  /** The name of a ServiceAccount in the package manager's namespace. */
  readonly account: string;
  readonly verb: string;
  /** `<plural>.<group>`. */
  readonly resource: string;
  readonly subresource?: string;
}

/** Sends a SubjectAccessReview for the access, across all namespaces. */
export async function isAllowed(
  { kube, namespace }: ClusterClient,
  { account, verb, resource, subresource }: Access,
): Promise<boolean> {
  const { plural, group } = splitCrdName(resource);
  const spec = {
    user: `system:serviceaccount:${namespace}:${account}`,
    groups: ['system:serviceaccounts', `system:serviceaccounts:${namespace}`, 'system:authenticated'],
    resourceAttributes: { verb, group, resource: plural, subresource },
  };
  const review = { apiVersion: apiVersionOf(ACCESS_REVIEWS), kind: ACCESS_REVIEWS.kind, metadata: { name: '' }, spec };
  return (await kube.objects(ACCESS_REVIEWS).create(review)).status?.allowed === true;
}
