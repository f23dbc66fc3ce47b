// Asks the API server what a provider's account may do.
import { ACCESS_REVIEWS } from '../../apis/builtin.ts';
import { splitCrdName } from '../../apis/crd.ts';
import type { Sandbox } from '../../pkg/command/sandbox/sandbox.ts';

/** `kind` is a CRD's name, or such as `secrets.` for the core group. */
export function accessIn({ kube, namespace }: Pick<Sandbox, 'kube' | 'namespace'>) {
  return async (account: string, verb: string, kind: string): Promise<boolean> => {
    const { plural, group } = splitCrdName(kind);
    const spec = {
      user: `system:serviceaccount:${namespace}:${account}`,
      resourceAttributes: { verb, group, resource: plural },
    };
    const review = await kube
      .objects(ACCESS_REVIEWS)
      .create({ apiVersion: `${ACCESS_REVIEWS.group}/v1`, kind: ACCESS_REVIEWS.kind, metadata: { name: '' }, spec });
    return (review.status as { allowed: boolean }).allowed;
  };
}
