// What a family says of itself. Pure.
import { conditionOf, holds, mergeConditions, type Verdict } from '../../../apis/conditions.ts';
import type { FamilyStatus, MemberStatus, ProviderFamily } from '../../../apis/family.ts';
import { isDeleting } from '../../../apis/kubernetes.ts';
import type { Provider } from '../../../apis/package.ts';
import { isActive, type Revision } from '../../../apis/revision.ts';
import { lastChoiceOf, membershipOf } from '../../solver/members.ts';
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

export interface Trouble {
  readonly reason: keyof typeof IS_STALLED;
  readonly message: string;
}

/** A family's status holds one for every member, and their own conditions have the whole text. */
const LONGEST_MEMBER_MESSAGE = 300;

export function memberStatus(
  provider: Provider,
  revisions: readonly Revision[],
  crdExists: (name: string) => boolean,
  /** Why it has not left yet, if it is to. */
  staying?: string,
): MemberStatus {
  const active = revisions.find(isActive);
  const kinds = active?.status?.objectRefs?.filter(({ kind, name }) => kind.endsWith('Definition') && crdExists(name));
  const problem = healthProblem(provider, active);
  const message = staying ?? problem;
  return {
    name: provider.metadata.name,
    package: provider.spec.package,
    service: membershipOf(provider)?.service,
    healthy: problem === undefined,
    crds: kinds?.length ?? 0,
    message:
      message && message.length > LONGEST_MEMBER_MESSAGE ? `${message.slice(0, LONGEST_MEMBER_MESSAGE)}…` : message,
  };
}

/** Conditions alone do not do: just after a change, they still speak of the previous revision. */
function healthProblem(provider: Provider, active: Revision | undefined): string | undefined {
  if (isDeleting(provider)) return conditionOf(provider, 'Ready')?.message ?? 'it is being deleted';
  const conditions = ['Healthy', 'Installed'].map((type) => conditionOf(provider, type));
  const generation = provider.metadata.generation;
  if (conditions.some((it) => !it || (it.observedGeneration ?? generation) !== generation))
    return 'it is being installed';
  const failing = conditions.find((condition) => condition?.status !== 'True');
  if (failing) return failing.message ?? failing.reason;
  const isCurrent =
    active?.spec.image === provider.spec.package && provider.status?.currentRevision === active.metadata.name;
  return isCurrent && (holds(active, 'RevisionHealthy') || holds(active, 'Healthy'))
    ? undefined
    : 'it is being installed';
}

export function familyStatus(
  family: ProviderFamily,
  unsorted: readonly MemberStatus[],
  trouble: Trouble | undefined,
  now: Date,
): Required<Omit<FamilyStatus, 'version'>> & FamilyStatus {
  const members = unsorted.toSorted((a, b) => Number(!!a.service) - Number(!!b.service) || (a.name < b.name ? -1 : 1));
  const unhealthy = members.filter(({ healthy }) => !healthy);
  const { generation = 0 } = family.metadata;
  const verdicts = verdictsOn(trouble, unhealthy.length > 0 || members.length === 0 ? sickness(unhealthy) : undefined);
  return {
    observedGeneration: generation,
    conditions: mergeConditions(family.status?.conditions, verdicts, {
      now,
      generation,
      owned: ['Stalled', 'Reconciling'],
    }),
    version: lastChoiceOf(family)?.version,
    members,
    healthyMembers: `${members.length - unhealthy.length}/${members.length}`,
    crds: members.reduce((sum, { crds }) => sum + crds, 0),
  };
}

function sickness([first, ...others]: readonly MemberStatus[]): Trouble {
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
function verdictsOn(trouble: Trouble | undefined, sick: Trouble | undefined): Verdict[] {
  const verdict = (type: string, problem: Trouble | undefined): Verdict =>
    problem ? { type, status: 'False', ...problem } : { type, status: 'True', reason: 'Available' };
  const problem = trouble ?? sick;
  return [
    verdict('Healthy', trouble?.reason === 'DeletionWaiting' ? sick : problem),
    verdict('Ready', problem),
    ...(problem
      ? [{ type: IS_STALLED[problem.reason] ? 'Stalled' : 'Reconciling', status: 'True', ...problem } as const]
      : []),
  ];
}
