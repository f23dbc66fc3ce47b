// Says how far a rollout is, for a ProviderFamily's status and for `xfam status`.
import type { RolloutStatus } from '../../../apis/family.ts';
import { annotationOf, ROLLED_BACK } from '../../../apis/metadata.ts';
import { listOf } from '../../util/text.ts';
import { versionLabel } from '../solver/requirement.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { packageHealthFromStatus } from '../state/health.ts';
import type { Rollout, RolloutMember } from './members.ts';
import { currentStep, findFailedMember } from './rollout.ts';
import type { RolloutStep } from './steps.ts';

const STEP_NAMES = { shared: 'the shared members', canary: 'the canary', wave: 'a wave' };

export interface RolloutProgress {
  readonly status: RolloutStatus;
  readonly reason: 'RollingOut' | 'RolloutHalted' | 'RolledBack';
  readonly message: string;
}

/** Undefined if no member is moving or waiting for its step, although the last trials may still be watched. */
export function describeRollout(rollout: Rollout, state: ClusterState): RolloutProgress | undefined {
  const { members } = rollout;
  const version = versionLabel(members[0]?.pkg.spec.package ?? '');
  const [step, failed] = [currentStep(rollout), findFailedMember(rollout)];
  const waiting = members.filter(({ entry, hasMoved }) => !entry.step && !hasMoved).length;
  const status = {
    version,
    step: step?.number ?? 0,
    kind: step?.kind ?? ('checks' as const),
    members: [...(step?.members ?? [])],
    waiting,
  };

  if (failed) {
    const { name, revision, pkg } = failed;
    const rollback = annotationOf(revision, ROLLED_BACK);
    const ahead = members.filter(({ hasMoved }) => hasMoved).map((member) => member.name);
    const where =
      ahead.length > 0 ? `${version} still runs on ${listOf(ahead, 3)}.` : 'Every member runs its previous version.';
    const retry = rollback
      ? ` Revert the change, or delete ProviderRevision ${revision.metadata.name} to try again.`
      : '';
    const message = `The rollout of ${version} stopped at ${name}: ${rollback ?? packageHealthFromStatus(pkg, state).message ?? ''} ${where}${retry}`;
    return { status, reason: rollback ? 'RolledBack' : 'RolloutHalted', message };
  }
  const isUnderWay = ({ pkg, entry, hasMoved }: RolloutMember) => {
    const { stage, state: reason } = packageHealthFromStatus(pkg, state);
    return entry.step || hasMoved ? stage === 'progressing' : reason === 'WaitingForRollout';
  };
  if (!members.some(isUnderWay)) return undefined;
  const doing = step ? `step ${step.number}, ${describeStep(step)}` : 'checking that its members start';
  return { status, reason: 'RollingOut', message: `rolling out ${version}: ${doing}; ${waiting} more to go` };
}

/** Such as `the canary (aws-s3)`. */
export function describeStep({ kind, members }: RolloutStep, most = 5): string {
  return `${STEP_NAMES[kind]} (${listOf(members, most)})`;
}
