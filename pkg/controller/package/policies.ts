// Reports on each ManagedResourceActivationPolicy which installed kinds it matches.
import { ACTIVATION_POLICIES, type ActivationPolicy } from '../../../apis/activation-policy.ts';
import { CRDS } from '../../../apis/builtin.ts';
import { mergeConditions, type Verdict } from '../../../apis/conditions.ts';
import { isDeleting, type KubeObject } from '../../../apis/kubernetes.ts';
import { labelOf, OWNER_LABEL } from '../../../apis/marks.ts';
import { isConfigCrd, isValidGlob, matcherOf } from '../../crd/selection.ts';
import { editOf } from '../../lifecycle/edits.ts';
import { listOf } from '../../util/text.ts';
import type { Context } from '../context.ts';

/** CRDs come by the hundred, and one write at the end says it all. */
const BATCH_MS = 3000;

export async function startPolicyStatus(context: Context): Promise<void> {
  const [policies, crds] = await Promise.all([
    context.caches.objects(ACTIVATION_POLICIES),
    context.caches.metadata(CRDS),
  ]);
  const queue = context.queue('activation-policies', async (name) => {
    const policy = policies.get(name);
    const edit =
      policy && !isDeleting(policy) && editOf(policy, { status: statusOf(policy, crds.list(), context.now()) });
    if (edit) await policies.patch(name, edit.patch, { subresource: 'status' });
  });
  const wakeAll = (delayMs?: number) => policies.list().forEach(({ metadata }) => queue.add(metadata.name, delayMs));
  policies.subscribe((policy) => policy && queue.add(policy.metadata.name));
  crds.subscribe((after, before) => labelOf(after, OWNER_LABEL) !== labelOf(before, OWNER_LABEL) && wakeAll(BATCH_MS));
  wakeAll();
}

function statusOf({ metadata, spec, status }: ActivationPolicy, crds: readonly KubeObject[], now: Date) {
  const matches = matcherOf(spec.activate);
  const installed = crds.filter((crd) => labelOf(crd, OWNER_LABEL) !== undefined).map((crd) => crd.metadata.name);
  const broken = spec.activate.filter((glob) => !isValidGlob(glob));
  const verdict: Verdict =
    broken.length === 0
      ? { type: 'Healthy', status: 'True', reason: 'Running' }
      : {
          type: 'Healthy',
          status: 'Unknown',
          reason: 'EncounteredErrors',
          message: `no valid glob: ${listOf(broken)}`,
        };
  return {
    activated: installed.filter((name) => !isConfigCrd(name) && matches(name)).sort(),
    conditions: mergeConditions(status?.conditions, [verdict], { now, generation: metadata.generation }),
  };
}
