// `migrate --trim`: plans the activation policies that give the members only the kinds in use.
import { ACTIVATION_POLICIES, TRIM_POLICY } from '../../../apis/activation-policy.ts';
import { namesOf } from '../../../apis/kubernetes.ts';
import { MANAGED_LABEL } from '../../../apis/metadata.ts';
import type { MigrationTrim } from '../../../apis/migration.ts';
import { hasCapability } from '../../../apis/package-meta.ts';
import { keyOf } from '../../../apis/package.ts';
import type { Kube } from '../../client/kube/api.ts';
import { findRevertedPolicies, writePolicies } from '../../cluster/activation-policies.ts';
import { memberName } from '../../cluster/migration-journal.ts';
import { readUsage } from '../../cluster/usage.ts';
import { isConfigCrd, optionalCrds } from '../../format/crd/selection.ts';
import { readCrd } from '../../format/xpkg/content.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { listProviderKinds, type ProviderKinds, withKindNames } from '../../model/usage/kinds.ts';
import { rememberedKeeps, policyManifest, decideTrim, withPolicies } from '../../model/usage/policies.ts';
import { UserError } from '../../util/errors.ts';
import { listOf } from '../../util/text.ts';
import type { PlannedMember } from './members.ts';
import type { MonolithState } from './survey.ts';

export interface PlannedTrim {
  /** Undefined when no member can be trimmed. */
  readonly trim?: MigrationTrim;
  /** The cluster state as it will be once the policies are written. */
  readonly state: ClusterState;
  readonly unread: readonly string[];
  readonly notes: readonly string[];
  /** One sentence for each policy change that Argo CD or Flux would revert. */
  readonly healed: readonly string[];
}

/**
 * Plans the policies for the members that have safe-start. Services in `keep` get all their kinds, since nothing shows
 * which are wanted. Providers outside the family keep all theirs.
 */
export async function planMemberTrim(
  kube: Kube,
  { state, monolith }: MonolithState,
  planned: readonly PlannedMember[],
  { keep, earlier }: { readonly keep: readonly string[]; readonly earlier: MigrationTrim | undefined },
): Promise<PlannedTrim> {
  if (state.managerOf(keyOf(monolith)) === 'crossplane') {
    const { name } = monolith.metadata;
    throw new UserError(
      `Crossplane manages ${name}, and removes no CRD. Label ${name} ${MANAGED_LABEL}=true first, or leave out --trim.`,
    );
  }
  const members = planned.map((one) => ({ ...listMemberKinds(one), ...one }));
  const lacking = members.filter(({ isSafeStart, kinds }) => !isSafeStart && kinds.length > 0);
  const names = lacking.map(({ member }) => memberName(member));
  const notes =
    names.length > 0 ? [`For lack of the capability safe-start, --trim leaves every kind to ${listOf(names)}.`] : [];
  const trimmed = members.filter(({ isSafeStart, kinds }) => isSafeStart && kinds.length > 0);
  if (trimmed.length === 0) return { state, unread: [], notes, healed: [] };

  const keys = members.map(({ key }) => key);
  const others = listProviderKinds(state).filter(({ key }) => key !== keyOf(monolith) && !keys.includes(key));
  const spared = [...lacking, ...withKindNames(others, await kube.discoverAll())];
  const kinds = [...trimmed, ...spared].flatMap((one) => one.kinds);
  const { needs, unread } = await readUsage(kube, state, kinds, { mentions: [], unread: [] }, (name) =>
    readPackagedCrd(planned, name),
  );
  const whole = trimmed.filter(({ member }) => keep.includes(member.service ?? '')).flatMap((one) => one.kinds);
  const remembered = [...new Set([...rememberedKeeps(state, needs), ...whole.map(({ group }) => `*.${group}`)])];
  const globs = [...remembered, ...((earlier && state.get(ACTIVATION_POLICIES, TRIM_POLICY)?.spec.activate) ?? [])];
  const { reasons, ...changes } = decideTrim({ trimmed, spared }, needs, globs, state.afterHandover(keys), remembered);

  const recorded = namesOf(earlier?.policies ?? []);
  const replaced = namesOf(changes.policies)
    .filter((name) => !recorded.includes(name))
    .flatMap((name) => state.get(ACTIVATION_POLICIES, name) ?? [])
    .map(policyManifest);
  const removed = trimmed
    .flatMap((one) => one.kinds.map(({ name }) => name))
    .filter((name) => state.crd(name) && !reasons.has(name));
  return {
    trim: { policies: [...changes.policies], replaced: [...(earlier?.replaced ?? []), ...replaced], removed },
    state: withPolicies(state, changes),
    unread,
    notes,
    healed: await findRevertedPolicies(kube, state, changes),
  };
}

/** For a rollback: restores the policies that the migration changed, and deletes those that it created. */
export function restorePolicies(kube: Kube, state: ClusterState, { policies, replaced }: MigrationTrim): Promise<void> {
  const deleted = namesOf(policies).filter((name) => !namesOf(replaced).includes(name));
  return writePolicies(kube, state, { policies: replaced, deleted });
}

/** Lists the kinds in a member's package, apart from ProviderConfigs and their usages. */
function listMemberKinds(planned: PlannedMember): ProviderKinds {
  const { content } = planned.servicePackage;
  const isSafeStart = hasCapability(content.meta.capabilities, 'safe-start');
  const all = content.objects.flatMap(({ crd }) => (crd && !isConfigCrd(crd.name) ? [crd] : []));
  return { key: keyOf(planned.provider), isSafeStart, kinds: isSafeStart ? optionalCrds(content) : all };
}

/** Reads the CRD called `name` from whichever member's package contains it. */
async function readPackagedCrd(planned: readonly PlannedMember[], name: string) {
  for (const { content } of planned.map(({ servicePackage }) => servicePackage)) {
    const object = content.objects.find(({ crd }) => crd?.name === name);
    if (object) return readCrd(content, object);
  }
  return undefined;
}
