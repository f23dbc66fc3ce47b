// Reads and removes the admission policy that keeps Crossplane off xfam's Providers.
import { ADMISSION_POLICIES, ADMISSION_POLICY_BINDINGS } from '../../apis/builtin.ts';
import type { KubeObject } from '../../apis/kubernetes.ts';
import type { Kube } from '../client/kube/api.ts';
import { ifForbidden } from '../client/kube/errors.ts';
import { FENCE } from '../model/sharing/fence.ts';

/** Undefined also where we may not look. */
export function readFence(kube: Kube): Promise<KubeObject | undefined> {
  return kube.metadata(ADMISSION_POLICIES).get(FENCE).catch(ifForbidden(undefined));
}

/** The policy goes last, as it is what the next attempt looks for. */
export async function removeFence(kube: Kube): Promise<void> {
  await kube.metadata(ADMISSION_POLICY_BINDINGS).delete(FENCE);
  await kube.metadata(ADMISSION_POLICIES).delete(FENCE);
}
