// Keeps the status of each ManagedResourceActivationPolicy, unless Crossplane does.
import { ACTIVATION_POLICIES } from '../../../apis/activation-policy.ts';
import { crdNameOf } from '../../../apis/crd.ts';
import { FAMILIES } from '../../../apis/family.ts';
import { CRD } from '../../../apis/installed.ts';
import { isDeleting } from '../../../apis/kubernetes.ts';
import { labelOf, OWNER_LABEL } from '../../../apis/metadata.ts';
import { PROVIDER_REVISIONS } from '../../../apis/revision.ts';
import { PACKAGE_STATE } from '../../cluster/kinds.ts';
import { patchIfUnchanged } from '../../cluster/patch.ts';
import { editOf } from '../../model/lifecycle/edits.ts';
import { computePolicyStatus } from '../../model/usage/policy-status.ts';
import type { Context } from '../context.ts';

/** Changes are gathered for this long, so that installing hundreds of CRDs causes one status write. */
const BATCH_MS = 3000;

export async function startPolicyStatus(context: Context): Promise<void> {
  const { cluster, kube } = context;
  await cluster.watch([...PACKAGE_STATE, ACTIVATION_POLICIES, FAMILIES]);
  if (cluster.state.mode === 'beside') return;
  const [policies, crds] = [cluster.cacheOf(ACTIVATION_POLICIES), cluster.cacheOf(CRD)];
  const served = async () => new Set((await kube.discoverAll()).map(crdNameOf));
  const queue = context.queue('activation-policies', async (name) => {
    const policy = policies.get(name);
    if (!policy || isDeleting(policy)) return undefined;
    const now = context.now();
    const { status, undiscovered } = await computePolicyStatus(policy, cluster.state, { now, served });
    const edit = editOf(policy, { status });
    if (edit) await patchIfUnchanged(policies, edit);
    // The retry delay grows with the CRD's age, because a CRD whose names clash is never served.
    const ages = undiscovered.map(
      (crd) => now.getTime() - Date.parse(crds.get(crd)?.metadata.creationTimestamp ?? '') || 0,
    );
    return ages.length > 0 ? { retryAfterMs: Math.max(BATCH_MS, Math.min(...ages) / 2) } : undefined;
  });
  const wakeAll = (delayMs?: number) => policies.list().forEach(({ metadata }) => queue.add(metadata.name, delayMs));
  policies.subscribe((policy) => policy && queue.add(policy.metadata.name));
  crds.subscribe((after, before) => labelOf(after, OWNER_LABEL) !== labelOf(before, OWNER_LABEL) && wakeAll(BATCH_MS));
  cluster.cacheOf(PROVIDER_REVISIONS).subscribe(() => wakeAll(BATCH_MS));
  cluster.cacheOf(FAMILIES).subscribe(() => wakeAll(BATCH_MS));
  wakeAll();
}
