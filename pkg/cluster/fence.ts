// Reads and removes the admission policies that keep Crossplane off xfam's Providers.
import { ADMISSION_POLICIES, ADMISSION_POLICY_BINDINGS } from '../../apis/builtin.ts';
import type { KubeObject } from '../../apis/kubernetes.ts';
import type { Kube } from '../client/kube/api.ts';
import { ifForbidden } from '../client/kube/errors.ts';
import { FENCE, LABEL_FENCE } from '../model/sharing/fence.ts';

/** Undefined if the policy does not exist, or may not be read. `FENCE` exists while xfam has Providers of Crossplane's. */
export function readFence(kube: Kube, name = FENCE): Promise<KubeObject | undefined> {
  return kube.metadata(ADMISSION_POLICIES).get(name).catch(ifForbidden(undefined));
}

/** Deletes each policy after its binding, so that an interrupted removal is noticed and repeated. */
export async function removeFence(kube: Kube, names = [LABEL_FENCE, FENCE]): Promise<void> {
  for (const name of names) {
    if (!(await readFence(kube, name))) continue;
    await kube.metadata(ADMISSION_POLICY_BINDINGS).delete(name);
    await kube.metadata(ADMISSION_POLICIES).delete(name);
  }
}
