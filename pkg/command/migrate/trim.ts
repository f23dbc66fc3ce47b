// `migrate --trim`: the activation policies with which members get only the kinds in use.
import { ACTIVATION_POLICIES, TRIM_POLICY } from '../../../apis/activation-policy.ts';
import { namesOf } from '../../../apis/kubernetes.ts';
import { MANAGED_LABEL } from '../../../apis/metadata.ts';
import type { MigrationTrim } from '../../../apis/migration.ts';
import { hasCapability } from '../../../apis/package-meta.ts';
import { keyOf } from '../../../apis/package.ts';
import { isConfigCrd, optionalCrds } from '../../format/crd/selection.ts';
import type { Kube } from '../../client/kube/api.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { healedPolicies, writePolicies } from '../../cluster/activation-policies.ts';
import { kindsOfProviders, type ProviderKinds, withKindNames } from '../../model/usage/kinds.ts';
import { asInGit, decideTrim, withPolicies } from '../../model/usage/policies.ts';
import { readUsage } from '../../cluster/usage.ts';
import { UserError } from '../../util/errors.ts';
import { listOf } from '../../util/text.ts';
import { readCrd } from '../../format/xpkg/content.ts';
import { memberName } from '../../cluster/migration-journal.ts';
import type { PlannedMember } from './members.ts';
import { providerOf } from './preflight.ts';
import type { MonolithState } from './survey.ts';

export interface PlannedTrim {
  /** Undefined when no member can be trimmed. */
  readonly trim?: MigrationTrim;
  /** The cluster with the policies. */
  readonly state: ClusterState;
  readonly unread: readonly string[];
  readonly notes: readonly string[];
  /** The policies that Argo CD or Flux would put back, in words. */
  readonly healed: readonly string[];
}

/** The services in `keep` stay whole, as nothing says which of their kinds are wanted. So do all other Providers. */
export async function planMemberTrim(
  kube: Kube,
  { state, monolith }: MonolithState,
  planned: readonly PlannedMember[],
  { keep, earlier }: { readonly keep: readonly string[]; readonly earlier: MigrationTrim | undefined },
): Promise<PlannedTrim> {
  if (state.isCrossplanes(keyOf(monolith))) {
    const { name } = monolith.metadata;
    throw new UserError(
      `Crossplane manages ${name}, and removes no CRD. Label ${name} ${MANAGED_LABEL}=true first, or leave out --trim.`,
    );
  }
  const members = planned.map((one) => ({ ...kindsOfMember(one), ...one }));
  const lacking = members.filter(({ isSafeStart, kinds }) => !isSafeStart && kinds.length > 0);
  const names = lacking.map(({ member }) => memberName(member));
  const notes =
    names.length > 0 ? [`For lack of the capability safe-start, --trim leaves every kind to ${listOf(names)}.`] : [];
  const trimmed = members.filter(({ isSafeStart, kinds }) => isSafeStart && kinds.length > 0);
  if (trimmed.length === 0) return { state, unread: [], notes, healed: [] };

  const keys = members.map(({ key }) => key);
  const others = kindsOfProviders(state).filter(({ key }) => key !== keyOf(monolith) && !keys.includes(key));
  const spared = [...lacking, ...withKindNames(others, await kube.discoverAll())];
  const kinds = [...trimmed, ...spared].flatMap((one) => one.kinds);
  const { needs, unread } = await readUsage(kube, state, kinds, { mentions: [], unread: [] }, (name) =>
    packagedCrd(planned, name),
  );
  const whole = trimmed.filter(({ member }) => keep.includes(member.service ?? '')).flatMap((one) => one.kinds);
  const globs = [
    ...new Set(whole.map(({ group }) => `*.${group}`)),
    ...((earlier && state.get(ACTIVATION_POLICIES, TRIM_POLICY)?.spec.activate) ?? []),
  ];
  const { reasons, ...changes } = decideTrim({ trimmed, spared }, needs, globs, state.afterHandover(keys));

  const recorded = namesOf(earlier?.policies ?? []);
  const replaced = namesOf(changes.policies)
    .filter((name) => !recorded.includes(name))
    .flatMap((name) => state.get(ACTIVATION_POLICIES, name) ?? [])
    .map(asInGit);
  const removed = trimmed
    .flatMap((one) => one.kinds.map(({ name }) => name))
    .filter((name) => state.crd(name) && !reasons.has(name));
  return {
    trim: { policies: [...changes.policies], replaced: [...(earlier?.replaced ?? []), ...replaced], removed },
    state: withPolicies(state, changes),
    unread,
    notes,
    healed: await healedPolicies(kube, state, changes),
  };
}

/** Puts back the policies that there were, and deletes the others. */
export function restorePolicies(kube: Kube, state: ClusterState, { policies, replaced }: MigrationTrim): Promise<void> {
  const deleted = namesOf(policies).filter((name) => !namesOf(replaced).includes(name));
  return writePolicies(kube, state, { policies: replaced, deleted });
}

function kindsOfMember(planned: PlannedMember): ProviderKinds {
  const { content } = planned.servicePackage;
  const isSafeStart = hasCapability(content.meta.capabilities, 'safe-start');
  const all = content.objects.flatMap(({ crd }) => (crd && !isConfigCrd(crd.name) ? [crd] : []));
  return { key: keyOf(providerOf(planned)), isSafeStart, kinds: isSafeStart ? optionalCrds(content) : all };
}

async function packagedCrd(planned: readonly PlannedMember[], name: string) {
  for (const { content } of planned.map(({ servicePackage }) => servicePackage)) {
    const object = content.objects.find(({ crd }) => crd?.name === name);
    if (object) return readCrd(content, object);
  }
  return undefined;
}
