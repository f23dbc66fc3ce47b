// Expands ProviderFamilies into their member Providers, as the family controller would.
import { FAMILIES, type ProviderFamily } from '../../../apis/family.ts';
import { idOf, isDeleting } from '../../../apis/kubernetes.ts';
import { labelOf, ON_DELETE } from '../../../apis/metadata.ts';
import { isPackage } from '../../../apis/package-kinds.ts';
import { keyOf, nameInKey, PROVIDERS, type Provider } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import { findKeepingFamily, FLUX_LABEL, isLostByPrune } from '../../model/lifecycle/adoption.ts';
import {
  changesVersion,
  decideFamilyGate,
  reasonToKeepMember,
  restoredHold,
  survivesDeletion,
} from '../../model/lifecycle/family.ts';
import { readDeletionPolicy } from '../../model/lifecycle/removal.ts';
import { expandFamily } from '../../model/solver/family.ts';
import { isMemberOf, type Expansion } from '../../model/solver/members.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { messageOf } from '../../util/errors.ts';
import type { PlanContext, PlanTarget } from './context.ts';
import type { DeclaredChange } from './edits.ts';
import { Notice } from './model.ts';
import type { PlanPackage } from './plan-package.ts';
import type { RemovalRequest } from './removals.ts';
import type { Goal } from './wait.ts';

export interface FamilyPlans {
  /** The state with each member Provider as its family would write it. */
  readonly state: ClusterState;
  /** By package key: the reason to show for each member of a declared family. */
  readonly reasons: Map<string, string>;
  /** By package key: why the family does not update this member. One member that fails the upgrade check stops all. */
  readonly withheld: Map<string, Problem>;
  /** The keys of the Providers that leave their family, whether they are deleted or stay as plain Providers. */
  readonly formerMembers: Set<string>;
  readonly removalRequests: RemovalRequest[];
  readonly notices: Notice[];
  readonly goals: Goal[];
}

/**
 * Adds the members of each declared family, and requests the removal of the members that leave or whose family goes.
 */
export async function planFamilies(
  context: PlanContext,
  declared: readonly string[],
  edits: readonly DeclaredChange[],
  planPackage: PlanPackage,
): Promise<FamilyPlans> {
  const found: FamilyPlans = {
    state: context.state.with([]),
    reasons: new Map(),
    withheld: new Map(),
    formerMembers: new Set(),
    removalRequests: [],
    notices: [],
    goals: [],
  };
  const leave = (family: ProviderFamily, leaving: readonly Provider[], isDeleted = false) => {
    const members = leaving.filter((pkg) => reasonToKeepMember(family, pkg) === undefined);
    for (const pkg of leaving) found.formerMembers.add(keyOf(pkg));
    const reason = `left family ${family.metadata.name}`;
    const destroys = isDeleted && readDeletionPolicy(family) === 'Delete';
    for (const pkg of members) {
      // A family that is deleted with the policy Delete passes that annotation on to its members.
      const metadata = { ...pkg.metadata, annotations: { ...pkg.metadata.annotations, [ON_DELETE]: 'Delete' } };
      found.removalRequests.push(
        destroys ? { pkg: { ...pkg, metadata }, reason, by: 'user' } : { pkg, reason, by: 'family' },
      );
    }
    found.notices.push(
      ...members.filter((pkg) => declared.includes(keyOf(pkg))).map((pkg) => declaredMemberNotice(pkg, family)),
    );
  };

  for (const { action, object: family } of edits) {
    if (action !== 'delete' || family.kind !== 'ProviderFamily') continue;
    found.goals.push({ id: idOf(family), state: 'gone' });
    leave(
      family,
      found.state.list(PROVIDERS).filter((pkg) => isMemberOf(pkg, family)),
      true,
    );
  }
  for (const family of context.state.list(FAMILIES).filter((one) => declared.includes(idOf(one)) && !isDeleting(one))) {
    const expansion = await expandFamily(family, found.state, context.source).catch(messageOf);
    const flaw = typeof expansion === 'string' ? expansion : (expansion.conflict ?? restoredHold(family));
    if (typeof expansion === 'string' || flaw !== undefined) {
      found.notices.push(Notice.hold('FamilyUnresolved', flaw ?? '', idOf(family)));
    } else if (await addMembers(family, expansion, found, planPackage)) {
      leave(family, expansion.leaving);
      if (family.spec.revisionActivationPolicy !== 'Manual') found.goals.push({ id: idOf(family), state: 'healthy' });
    }
  }
  return found;
}

/** Records a family's members in `found`. Returns false if one fails the upgrade check, so that none is updated. */
async function addMembers(
  family: ProviderFamily,
  expansion: Expansion,
  found: FamilyPlans,
  planPackage: PlanPackage,
): Promise<boolean> {
  const verdicts = await Promise.all(
    expansion.members.filter(changesVersion).map(async (member) => {
      const { check, pending, problem } = await planPackage(member.provider);
      return [member, check ?? (pending ? {} : { problem })] as const;
    }),
  );
  const hold = decideFamilyGate(family, expansion, new Map(verdicts), found.state);
  const [culprit = ''] = hold?.culprits.keys() ?? [];
  const message = `its family changes no member until ${nameInKey(culprit)} passes the check.`;
  for (const member of expansion.members) {
    const key = keyOf(member.provider);
    found.reasons.set(key, `family ${family.metadata.name}`);
    if (!hold || changesVersion(member)) found.state.index.set(member.provider);
    if (hold && changesVersion(member))
      found.withheld.set(key, hold.culprits.get(key) ?? { reason: 'WaitingForDependencies', message });
  }
  return hold === undefined;
}

export interface Prunes {
  /** The edits, without the deletions of members that their family would create again. */
  readonly edits: readonly DeclaredChange[];
  readonly removalRequests: readonly RemovalRequest[];
  readonly notices: readonly Notice[];
}

/**
 * Turns the deletions of packages into removal requests. `apply` does not prune a family's member. A GitOps tool does,
 * and the member stays only if xfam takes the deletion back or the deletion guard refuses it.
 */
export function planPrunes(
  edits: readonly DeclaredChange[],
  { state, formerMembers }: FamilyPlans,
  target: PlanTarget,
  byGitOps: boolean,
): Prunes {
  const removalRequests: RemovalRequest[] = [];
  const notices: Notice[] = [];
  const effective = edits.filter((edit) => {
    if (edit.action !== 'delete' || !isPackage(edit.object)) return true;
    const { object: pkg, reason } = edit;
    const member = formerMembers.has(keyOf(pkg)) ? undefined : state.get(PROVIDERS, pkg.metadata.name);
    const family = member && state.list(FAMILIES).find((one) => isMemberOf(member, one));
    const returns =
      family && pkg.kind === 'Provider' ? `ProviderFamily ${family.metadata.name} has it as a member` : undefined;
    const how = byGitOps && pkg.kind === 'Provider' ? describeSurvival(pkg, target) : '';
    if (returns === undefined || how === undefined) {
      removalRequests.push({ pkg, reason, by: 'user', isDeletedByOtherTool: byGitOps, returns });
      return true;
    }
    notices.push(Notice.note('Adopted', `it stays, as ${returns}. ${how}`.trimEnd(), keyOf(pkg)));
    return false;
  });
  return { edits: effective, removalRequests, notices };
}

/** Says how a family's Provider keeps its pods and CRDs when a GitOps tool prunes it. Undefined if it may lose them. */
function describeSurvival(provider: Provider, { before, hasGuard }: PlanTarget): string | undefined {
  // Flux applies before it prunes, and Argo CD prunes first.
  const mayComeEarly = labelOf(provider, FLUX_LABEL) === undefined && !findKeepingFamily(provider, before);
  if (survivesDeletion(provider, before)) {
    const order = mayComeEarly
      ? ' That needs the family applied before the prune: in Argo CD, set PruneLast=true.'
      : '';
    return `xfam takes the prune back, and its pods and CRDs are not touched.${order}`;
  }
  return hasGuard && !mayComeEarly && isLostByPrune(provider)
    ? 'The deletion guard refuses the prune and removes its GitOps tracking labels, so one sync fails and the next passes.'
    : undefined;
}

/** Refuses a plan in which the files declare a Provider that its former family would delete. */
function declaredMemberNotice(pkg: Provider, { metadata }: ProviderFamily): Notice {
  const message = `the files declare it, but ProviderFamily ${metadata.name} would delete it as a former member. Annotate the family xfam.dev/on-delete=Orphan first.`;
  return Notice.refusal('KeptByFamily', message, keyOf(pkg));
}
