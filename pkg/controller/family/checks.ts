// The checks that every member of a ProviderFamily passes before any member's spec.package is changed.
import { PODS } from '../../../apis/builtin.ts';
import type { ProviderFamily } from '../../../apis/family.ts';
import { isOwnedBy } from '../../../apis/kubernetes.ts';
import { START_CHECK_LABEL } from '../../../apis/metadata.ts';
import { keyOf, pullSecretNames } from '../../../apis/package.ts';
import { sharedCompositionReader } from '../../cluster/preflight.ts';
import { judgeRelease } from '../../cluster/release-facts.ts';
import { checkStart } from '../../cluster/start-check.ts';
import type { PackageSource } from '../../format/xpkg/content.ts';
import { refusedReleases } from '../../model/lifecycle/capacity.ts';
import { decideFamilyGate } from '../../model/lifecycle/family.ts';
import { buildPendingRevision } from '../../model/lifecycle/release-check.ts';
import type { Expansion, Member } from '../../model/solver/members.ts';
import { mapParallel } from '../../util/parallel.ts';
import { listOf } from '../../util/text.ts';
import type { Context } from '../context.ts';
import type { FamilyProblem } from './status.ts';

const CHECKS_AT_ONCE = 3;

export interface MemberCheck {
  readonly family: ProviderFamily;
  readonly expansion: Expansion;
  /** The members whose version is to change. */
  readonly changing: readonly Member[];
  /** Whether to run the start check too. Its pods stay until `deleteStartCheckPods` is called. */
  readonly withStartCheck: boolean;
}

/**
 * Returns a problem if a member fails a check, or while a start check is running. The start checks come first, because
 * they are polled and the upgrade check may read many objects.
 */
export async function checkMembers(
  context: Context,
  source: PackageSource,
  { family, expansion, changing, withStartCheck }: MemberCheck,
): Promise<FamilyProblem | undefined> {
  if (expansion.conflict !== undefined) return { reason: 'MemberConflict', message: expansion.conflict };
  const { kube, signal, cluster } = context;
  const { state } = cluster;
  const upgrades = await mapParallel(changing, CHECKS_AT_ONCE, async (member) => {
    const { provider } = member;
    const content = await source.load(provider.spec.package, { pullSecrets: pullSecretNames(provider), signal });
    return { member, pending: buildPendingRevision(provider, content, state) };
  });
  // A new member that does not fit is refused on its own, but an upgrade of only some members would split the family.
  const [noRoom] = refusedReleases(
    upgrades.flatMap(({ member, pending }) => (member.present ? pending : [])),
    state,
  ).values();
  if (noRoom) return { reason: 'UpgradeHeld', message: `No member was changed. ${noRoom.message}` };

  // After a rollback, the version to go back to runs already.
  const unstarted = upgrades.filter(
    ({ pending: { pkg, revision } }) => state.committedRevision(keyOf(pkg))?.metadata.name !== revision.metadata.name,
  );
  const starts = await mapParallel(withStartCheck ? unstarted : [], CHECKS_AT_ONCE, async ({ pending }) => {
    const { problem } = await checkStart(context, { ...pending, owner: family }, state, context.now());
    return { name: pending.pkg.metadata.name, problem };
  });
  const failed = starts.find(({ problem }) => problem?.reason === 'UpgradeHeld');
  if (failed)
    return { reason: 'UpgradeHeld', message: `No member was changed. ${failed.name}: ${failed.problem?.message}` };
  const running = starts.flatMap(({ name, problem }) => (problem ? name : []));
  if (running.length > 0)
    return {
      reason: 'CheckingMembers',
      message: `checking that ${expansion.version} starts for ${listOf(running, 3)}`,
    };

  const provided = new Set(upgrades.flatMap(({ pending }) => pending.content.objects.map(({ name }) => name)));
  const shared = {
    signal,
    compositions: sharedCompositionReader(kube, state),
    isProvidedElsewhere: (crdName: string) => provided.has(crdName),
  };
  const verdicts = await mapParallel(upgrades, CHECKS_AT_ONCE, async ({ member, pending }) => {
    const verdict = await judgeRelease(kube, pending, state, { ...shared, dryRun: member.present !== undefined });
    return [member, verdict] as const;
  });
  const hold = decideFamilyGate(family, expansion, new Map(verdicts), state);
  return hold && { reason: 'UpgradeHeld', message: hold.message };
}

/** Deletes the start check pods that the family owns. */
export async function deleteStartCheckPods({ kube, namespace }: Context, family: ProviderFamily): Promise<void> {
  const pods = await kube.metadata(PODS).list({ namespace, labelSelector: START_CHECK_LABEL });
  for (const { metadata } of pods.filter((pod) => isOwnedBy(pod, family)))
    await kube.metadata(PODS).delete(metadata.name, { namespace });
}
