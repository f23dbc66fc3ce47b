// Builds a ProviderFamily's status from the health of its members.
import { mergeConditions, type ConditionUpdate } from '../../../apis/conditions.ts';
import type { FamilyStatus, MemberStatus, ProviderFamily } from '../../../apis/family.ts';
import { isControlledBy } from '../../../apis/kubernetes.ts';
import { keyOf, type Provider } from '../../../apis/package.ts';
import { familyOf } from '../../model/rbac/membership.ts';
import { findRollouts } from '../../model/rollout/members.ts';
import { describeRollout, type RolloutProgress } from '../../model/rollout/progress.ts';
import { lastChoice, readMembership } from '../../model/solver/members.ts';
import { versionLabel } from '../../model/solver/requirement.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { packageHealthFromStatus } from '../../model/state/health.ts';
import { listOf } from '../../util/text.ts';

/** The reasons for which a family is not Ready. True if the family stays so until a user changes something. */
const IS_STALLED = {
  Progressing: false,
  CheckingMembers: false,
  RollingOut: false,
  MembersUnhealthy: false,
  RegistryUnavailable: false,
  WriteFailed: false,
  Deleting: false,
  DeletionWaiting: false,
  Paused: false,
  NoMatchingVersion: true,
  MemberConflict: true,
  UpgradeHeld: true,
  RolloutHalted: true,
  RolledBack: true,
} as const;

export interface FamilyProblem {
  readonly reason: keyof typeof IS_STALLED;
  readonly message: string;
}

/** Members' messages are cut to this length in the family's status. Their own conditions have the whole text. */
const LONGEST_MEMBER_MESSAGE = 300;

export function memberStatus(
  provider: Provider,
  state: ClusterState,
  /** Why a former member has not been removed yet. */
  removalNote?: string,
): MemberStatus {
  const committed = state.committedRevision(keyOf(provider));
  const kinds = state.crdsOf(keyOf(provider)).filter((crd) => isControlledBy(crd, committed));
  const health = packageHealthFromStatus(provider, state);
  const problem =
    health.state === 'Available' ? undefined : health.state === 'Pending' ? 'it is being installed' : health.message;
  const message = removalNote ?? problem;
  return {
    name: provider.metadata.name,
    package: provider.spec.package,
    service: readMembership(provider)?.service,
    healthy: problem === undefined,
    crds: kinds.length,
    message:
      message && message.length > LONGEST_MEMBER_MESSAGE ? `${message.slice(0, LONGEST_MEMBER_MESSAGE)}…` : message,
  };
}

export interface FamilyRollout extends RolloutProgress {
  /** The version that every member runs, if they all run the same. */
  readonly runningVersion?: string;
}

/** The progress of the rollout that the family's members are in, if one is under way or has stopped. */
export function findFamilyRollout(providers: readonly Provider[], state: ClusterState): FamilyRollout | undefined {
  const running = providers.flatMap((provider) => state.committedRevision(keyOf(provider)) ?? []);
  const keys = new Set(providers.map(keyOf));
  const [progress] = [...new Set(running.flatMap((revision) => familyOf(revision) ?? []))]
    .flatMap((label) => findRollouts(label, state))
    .filter(({ members }) => members.some(({ pkg }) => keys.has(keyOf(pkg))))
    .flatMap((rollout) => describeRollout(rollout, state) ?? []);
  const [version, other] = new Set(running.map(({ spec }) => versionLabel(spec.image)));
  return progress && { ...progress, runningVersion: other === undefined ? version : undefined };
}

export function familyStatus(
  family: ProviderFamily,
  unsorted: readonly MemberStatus[],
  problem: FamilyProblem | undefined,
  now: Date,
  rollout?: FamilyRollout,
): FamilyStatus {
  const members = unsorted.toSorted((a, b) => Number(!!a.service) - Number(!!b.service) || (a.name < b.name ? -1 : 1));
  const unhealthy = members.filter(({ healthy }) => !healthy);
  const { generation = 0 } = family.metadata;
  const verdicts = familyConditions(
    problem,
    unhealthy.length > 0 || members.length === 0 ? unhealthyMembers(unhealthy) : undefined,
  );
  return {
    observedGeneration: generation,
    conditions: mergeConditions(family.status?.conditions, verdicts, {
      now,
      generation,
      owned: ['Stalled', 'Reconciling'],
    }),
    version: (rollout?.reason === 'RolledBack' && rollout.runningVersion) || lastChoice(family)?.version,
    rollout: rollout?.status,
    choice: lastChoice(family),
    members,
    healthyMembers: `${members.length - unhealthy.length}/${members.length}`,
    crds: members.reduce((sum, { crds }) => sum + crds, 0),
  };
}

/** A problem that quotes the first unhealthy member and names the others. */
function unhealthyMembers([first, ...others]: readonly MemberStatus[]): FamilyProblem {
  const names = others.map(({ name }) => name);
  const rest = names.length > 0 ? ` (also not healthy: ${listOf(names, 3)})` : '';
  return {
    reason: 'MembersUnhealthy',
    message: first ? `${first.name}: ${first.message ?? ''}${rest}` : 'it has no members',
  };
}

/**
 * The family's conditions. As on a package, a waiting deletion leaves `Healthy` True, and `Stalled` and `Reconciling`
 * are present only while they are True.
 */
function familyConditions(own: FamilyProblem | undefined, unhealthy: FamilyProblem | undefined): ConditionUpdate[] {
  const verdict = (type: string, problem: FamilyProblem | undefined): ConditionUpdate =>
    problem ? { type, status: 'False', ...problem } : { type, status: 'True', reason: 'Available' };
  const problem = own ?? unhealthy;
  return [
    verdict('Healthy', own?.reason === 'DeletionWaiting' ? unhealthy : problem),
    verdict('Ready', problem),
    ...(problem
      ? [{ type: IS_STALLED[problem.reason] ? 'Stalled' : 'Reconciling', status: 'True', ...problem } as const]
      : []),
  ];
}
