// Runs the pod of a revision's start check, and removes it again.
import { NODES, PODS } from '../../../apis/builtin.ts';
import { remove } from '../../client/kube/converge.ts';
import { hasStatus, isRefusal } from '../../client/kube/errors.ts';
import { usableSettings } from '../../model/runtime/ownership.ts';
import { hasNothingToRun } from '../../model/runtime/settings.ts';
import {
  judgeStart,
  podToTry,
  findRunningDeployment,
  startCheckPod,
  type StartVerdict,
} from '../../model/runtime/start-check.ts';
import type { Context } from '../context.ts';
import type { RuntimeInput } from '../ports.ts';

/** Undefined once the revision is known to start, and where that cannot be tried. */
export async function checkStart(
  context: Context,
  { state, provider, revision }: RuntimeInput,
): Promise<StartVerdict | undefined> {
  const settings = !hasNothingToRun(revision) && usableSettings(state, revision, provider);
  const tried =
    context.gates.StartCheck && provider && typeof settings === 'object' && podToTry(provider, settings, state);
  if (!tried) return undefined;
  const wanted = startCheckPod(tried, findRunningDeployment(revision, state));
  const pods = context.cluster.cacheOf(PODS);
  for (const pod of state.startChecksOf(revision))
    if (pod.metadata.name !== wanted.metadata.name) await remove(pods, pod);

  try {
    const live = state.get(PODS, wanted.metadata.name) ?? ((await hasNode(context)) && (await pods.create(wanted)));
    if (!live) return undefined;
    const verdict = judgeStart(live, revision.spec.image, state, context.now());
    if (verdict.msLeft === 0) await remove(pods, live);
    return { ...verdict, msLeft: verdict.msLeft || undefined };
  } catch (error) {
    if (!isRefusal(error) && !hasStatus(error, 403)) throw error;
    // The real pod has passed its dry run, so this is about a second one: a full quota, or a missing permission.
    context.events.warning(provider, 'StartCheckSkipped', `${revision.spec.image} was not tried: ${error.message}`);
    return undefined;
  }
}

async function hasNode({ kube }: Context): Promise<boolean> {
  for await (const page of kube.metadata(NODES).pages({ pageSize: 1 })) return page.length > 0;
  return false;
}
