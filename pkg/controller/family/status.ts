// What a family says of itself. Pure.
import { mergeConditions, type ConditionUpdate } from '../../../apis/conditions.ts';
import type { FamilyStatus, MemberStatus, ProviderFamily } from '../../../apis/family.ts';
import { isControlledBy } from '../../../apis/kubernetes.ts';
import { keyOf, type Provider } from '../../../apis/package.ts';
import { lastChoice, readMembership } from '../../model/solver/members.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { healthOf } from '../../model/state/health.ts';
import { listOf } from '../../util/text.ts';

/** Each reason for which a family is not ready, and whether someone has to change something. */
const IS_STALLED = {
  Progressing: false,
  MembersUnhealthy: false,
  RegistryUnavailable: false,
  WriteFailed: false,
  DeletionWaiting: false,
  Paused: false,
  NoMatchingVersion: true,
  MemberConflict: true,
  UpgradeHeld: true,
} as const;

export interface FamilyProblem {
  readonly reason: keyof typeof IS_STALLED;
  readonly message: string;
}

/** A family's status holds one for every member, and their own conditions have the whole text. */
const LONGEST_MEMBER_MESSAGE = 300;

export function memberStatus(
  provider: Provider,
  state: ClusterState,
  /** Why it has not left yet, if it is to. */
  staying?: string,
): MemberStatus {
  const committed = state.committedRevision(keyOf(provider));
  const kinds = state.crdsOf(keyOf(provider)).filter((crd) => isControlledBy(crd, committed));
  const health = healthOf(provider, state);
  const problem =
    health.state === 'Available' ? undefined : health.state === 'Pending' ? 'it is being installed' : health.message;
  const message = staying ?? problem;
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

export function familyStatus(
  family: ProviderFamily,
  unsorted: readonly MemberStatus[],
  problem: FamilyProblem | undefined,
  now: Date,
): Required<Omit<FamilyStatus, 'version' | 'choice'>> & FamilyStatus {
  const members = unsorted.toSorted((a, b) => Number(!!a.service) - Number(!!b.service) || (a.name < b.name ? -1 : 1));
  const unhealthy = members.filter(({ healthy }) => !healthy);
  const { generation = 0 } = family.metadata;
  const verdicts = conditionsFor(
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
    version: lastChoice(family)?.version,
    choice: lastChoice(family),
    members,
    healthyMembers: `${members.length - unhealthy.length}/${members.length}`,
    crds: members.reduce((sum, { crds }) => sum + crds, 0),
  };
}

function unhealthyMembers([first, ...others]: readonly MemberStatus[]): FamilyProblem {
  const rest =
    others.length > 0
      ? ` (also not healthy: ${listOf(
          others.map(({ name }) => name),
          3,
        )})`
      : '';
  return {
    reason: 'MembersUnhealthy',
    message: first ? `${first.name}: ${first.message ?? ''}${rest}` : 'it has no members',
  };
}

/** As on a package: a removal that waits leaves it healthy, and `Stalled` and `Reconciling` are there only while true. */
function conditionsFor(own: FamilyProblem | undefined, unhealthy: FamilyProblem | undefined): ConditionUpdate[] {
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
