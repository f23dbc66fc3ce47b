// The kinds of each Provider that policies decide on, whether they are installed or not. It needs no package.
import { crdNameOf, splitCrdName } from '../../../apis/crd.ts';
import { CRD, MRD } from '../../../apis/installed.ts';
import { namesOf, type Resource } from '../../../apis/kubernetes.ts';
import { hasCapability } from '../../../apis/package-meta.ts';
import { keyOf, PROVIDERS } from '../../../apis/package.ts';
import { ACTIVATION_POLICIES, NO_KINDS } from '../../../apis/activation-policy.ts';
import { FAMILIES } from '../../../apis/family.ts';
import { recordedMetaOf } from '../../../apis/revision.ts';
import type { Mention } from '../../format/compositions/mentions.ts';
import { isConfigCrd, matcherOf } from '../../format/crd/selection.ts';
import { activationOf, type KnownKind, optionalKindsOf } from '../lifecycle/activation.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { groupBy } from '../../util/collections.ts';
import { listOf } from '../../util/text.ts';
import { needsOfMentions } from './needs.ts';

export interface ProviderKinds {
  readonly key: string;
  readonly isSafeStart: boolean;
  /** Less its ProviderConfigs and their usages. */
  readonly kinds: readonly KnownKind[];
}

/** Of the Providers that run. Only xfam records what the kinds are called, so the `kind` of any other is empty. */
export function kindsOfProviders(state: ClusterState): ProviderKinds[] {
  return state.list(PROVIDERS).flatMap((provider) => {
    const key = keyOf(provider);
    const revision = state.committedRevision(key);
    if (!revision) return [];
    const recorded = optionalKindsOf(revision);
    const names = namesOf(state.objectsNaming(key).filter(({ kind }) => kind === CRD || kind === MRD));
    const seen = [...new Set(names)].filter((name) => !isConfigCrd(name)).sort();
    const kinds =
      recorded.length > 0 ? recorded : seen.map((name) => ({ name, group: splitCrdName(name).group, kind: '' }));
    const capabilities = recordedMetaOf(revision)?.capabilities ?? revision.status?.capabilities ?? [];
    return [{ key, isSafeStart: hasCapability(capabilities, 'safe-start'), kinds }];
  });
}

/** Fills in what discovery calls each kind. */
export function withKindNames(providers: readonly ProviderKinds[], served: readonly Resource[]): ProviderKinds[] {
  const kinds = new Map(served.map((resource) => [crdNameOf(resource), resource.kind]));
  return providers.map((one) => ({
    ...one,
    kinds: one.kinds.map((known) => ({ ...known, kind: kinds.get(known.name) ?? known.kind })),
  }));
}

/** The kinds that a Provider has, and that are neither installed nor about to be. */
export function inactiveKinds(state: ClusterState, providers = kindsOfProviders(state)): KnownKind[] {
  return providers.flatMap(({ key, isSafeStart, kinds }) => {
    const isActivated = activationOf(key, state);
    return isSafeStart ? kinds.filter(({ name }) => !state.crd(name) && !isActivated(name)) : [];
  });
}

/** For each manifest that names some of the `inactive` kinds, what to tell its author. */
export function missingKinds(
  mentions: readonly Mention[],
  inactive: readonly KnownKind[],
): { by: string; kinds: string[]; message: string; command: string }[] {
  const needs = needsOfMentions(inactive, mentions).filter(({ optional }) => !optional);
  return [...groupBy(needs, ({ reason }) => reason)].map(([by, some]) => {
    const kinds = [...new Set(some.map(({ id }) => id))].sort();
    const message = `${by} needs ${listOf(kinds)}, which ${kinds.length === 1 ? 'is' : 'are'} not active.`;
    return { by, kinds, message, command: ['xfam trim --no-remove', ...kinds].join(' --keep ') };
  });
}

/** Those of `globs` that match no CRD of the cluster and no kind of a Provider. */
export function unmatchedGlobs(
  globs: readonly string[],
  state: ClusterState,
  providers = kindsOfProviders(state),
): string[] {
  const names = new Set([...namesOf(state.crds), ...providers.flatMap(({ kinds }) => kinds.map(({ name }) => name))]);
  const all = [...names];
  return globs.filter((glob) => glob !== NO_KINDS && !names.has(glob) && !all.some(matcherOf([glob])));
}

/** In words, for each policy and family that has such a pattern. */
export function unmatchedPatterns(state: ClusterState): string[] {
  const providers = kindsOfProviders(state);
  const lists = [
    ...state.list(ACTIVATION_POLICIES).map((policy) => [policy, policy.spec.activate] as const),
    ...state.list(FAMILIES).map((family) => [family, family.spec.kinds ?? []] as const),
  ];
  return lists.flatMap(([{ kind, metadata }, globs]) => {
    const unmatched = unmatchedGlobs(globs, state, providers);
    const hint = 'A pattern is matched against the names of CRDs, such as buckets.s3.aws.upbound.io.';
    return unmatched.length > 0 ? [`${kind} ${metadata.name}: no kind matches ${listOf(unmatched)}. ${hint}`] : [];
  });
}
