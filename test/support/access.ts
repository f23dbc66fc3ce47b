// Asks the API server what a provider's account may do.
import { splitCrdName } from '../../apis/crd.ts';
import type { Resource } from '../../apis/kubernetes.ts';
import type { Sandbox } from '../../pkg/sandbox/sandbox.ts';

const REVIEWS: Resource = {
  group: 'authorization.k8s.io',
  version: 'v1',
  kind: 'SubjectAccessReview',
  plural: 'subjectaccessreviews',
  namespaced: false,
};

/** `kind` is a CRD's name, or such as `secrets.` for the core group. */
export function accessIn({ kube, namespace }: Pick<Sandbox, 'kube' | 'namespace'>) {
  return async (account: string, verb: string, kind: string): Promise<boolean> => {
    const { plural, group } = splitCrdName(kind);
    const spec = {
      user: `system:serviceaccount:${namespace}:${account}`,
      resourceAttributes: { verb, group, resource: plural },
    };
    const review = await kube
      .objects(REVIEWS)
      .create({ apiVersion: `${REVIEWS.group}/v1`, kind: REVIEWS.kind, metadata: { name: '' }, spec });
    return (review['status'] as { allowed: boolean }).allowed;
  };
}
