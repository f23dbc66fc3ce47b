// The order in which the members of a family move to a new version: the shared members, then one service that has
// resources (the canary), then the other services in waves that double. The manager and `plan` share this order.
import { annotationOf, CANARY } from '../../../apis/metadata.ts';
import type { Package } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import { isConfigProvider } from '../rbac/membership.ts';
import type { ClusterState } from '../state/cluster-state.ts';

/** A Provider, and the revision that it is to move to. */
export interface Upgrade {
  readonly pkg: Package;
  readonly revision: Revision;
}

export interface StepMember {
  readonly name: string;
  /** The names of the other members that it depends on. */
  readonly needs: readonly string[];
  /** True for the config provider, and for any member that another member depends on. */
  readonly isShared: boolean;
  /** True if a user has named it as the canary. */
  readonly isCanary: boolean;
  /** How many of its resources are Synced. */
  readonly synced: number;
}

export interface RolloutStep {
  readonly kind: 'shared' | 'canary' | 'wave';
  /** The names of the Providers that move at once. */
  readonly members: readonly string[];
}

/** Describes upgrades for `nextStep`. `synced` has the number of Synced resources by Provider name. */
export function toStepMembers(
  upgrades: readonly Upgrade[],
  synced: ReadonlyMap<string, number>,
  state: ClusterState,
): StepMember[] {
  const { of: identityOf } = state.identities;
  const namesByIdentity = new Map(upgrades.map(({ pkg }) => [identityOf(pkg.spec.package), pkg.metadata.name]));
  const neededNames = (revision: Revision) =>
    state.dependenciesOf(revision).flatMap((dependency) => namesByIdentity.get(identityOf(dependency.package)) ?? []);
  const needed = new Set(upgrades.flatMap(({ revision }) => neededNames(revision)));
  return upgrades.map(({ pkg, revision }) => ({
    name: pkg.metadata.name,
    needs: neededNames(revision),
    isShared: needed.has(pkg.metadata.name) || isConfigProvider(revision),
    isCanary: annotationOf(pkg, CANARY) === 'true',
    synced: synced.get(pkg.metadata.name) ?? 0,
  }));
}

/**
 * Picks the members that move next. `proven` counts the members that have moved and kept Synced resources healthy. A
 * step has at most `proven + 1` members with resources, those with the fewest first. Members without resources have
 * nothing to break, so any number of them can join a step other than the canary's.
 */
export function nextStep(waiting: readonly StepMember[], proven: number): RolloutStep {
  const waitingNames = new Set(waiting.map(({ name }) => name));
  const independent = waiting.filter(({ needs }) => !needs.some((name) => waitingNames.has(name)));
  const shared = independent.filter(({ isShared }) => isShared);
  const candidates = ([shared, independent].find((some) => some.length > 0) ?? waiting).toSorted(
    (a, b) => a.synced - b.synced || (a.name < b.name ? -1 : 1),
  );
  const withResources = candidates.filter(({ synced }) => synced > 0);

  const canary = candidates.find(({ isCanary }) => isCanary) ?? (proven === 0 ? withResources[0] : undefined);
  if (canary && shared.length === 0) return { kind: 'canary', members: [canary.name] };
  const members = [...candidates.filter(({ synced }) => synced === 0), ...withResources.slice(0, proven + 1)];
  return { kind: shared.length > 0 ? 'shared' : 'wave', members: members.map(({ name }) => name).sort() };
}

/** Every step of a rollout in which all members pass. */
export function orderSteps(members: readonly StepMember[]): RolloutStep[] {
  const steps: RolloutStep[] = [];
  for (let waiting = members, proven = 0; waiting.length > 0;) {
    const step = nextStep(waiting, proven);
    steps.push(step);
    proven += waiting.filter(({ name, synced }) => synced > 0 && step.members.includes(name)).length;
    waiting = waiting.filter(({ name }) => !step.members.includes(name));
  }
  return steps;
}
