// Lists the kinds of each Provider that activation policies can switch on or off, installed or not. Reads only the
// cluster state, not the packages.
import { ACTIVATION_POLICIES, NO_KINDS } from '../../../apis/activation-policy.ts';
import { crdNameOf, splitCrdName } from '../../../apis/crd.ts';
import { FAMILIES } from '../../../apis/family.ts';
import { CRD, MRD } from '../../../apis/installed.ts';
import { namesOf, type Resource } from '../../../apis/kubernetes.ts';
import { hasCapability } from '../../../apis/package-meta.ts';
import { keyOf, PROVIDERS } from '../../../apis/package.ts';
import { readRecordedMeta } from '../../../apis/revision.ts';
import type { Mention } from '../../format/compositions/mentions.ts';
import { isConfigCrd, globMatcher } from '../../format/crd/selection.ts';
import { groupBy } from '../../util/collections.ts';
import { listOf } from '../../util/text.ts';
import { activationMatcher, type KnownKind, recordedOptionalKinds } from '../lifecycle/activation.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { kindsMentioned } from './needs.ts';

export interface ProviderKinds {
  readonly key: string;
  readonly isSafeStart: boolean;
  /** The Provider's kinds, without ProviderConfigs and their usages. */
  readonly kinds: readonly KnownKind[];
}

/**
 * Lists the kinds of every Provider that has a committed revision. Only xfam records kind names on a revision, so for a
 * Provider of Crossplane's `kind` is empty until `withKindNames` fills it in.
 */
export function listProviderKinds(state: ClusterState): ProviderKinds[] {
  return state.list(PROVIDERS).flatMap((provider) => {
    const key = keyOf(provider);
    const revision = state.committedRevision(key);
    if (!revision) return [];
    const recorded = recordedOptionalKinds(revision);
    const names = namesOf(state.objectsNaming(key).filter(({ kind }) => kind === CRD || kind === MRD));
    const seen = [...new Set(names)].filter((name) => !isConfigCrd(name)).sort();
    const kinds =
      recorded.length > 0 ? recorded : seen.map((name) => ({ name, group: splitCrdName(name).group, kind: '' }));
    const capabilities = readRecordedMeta(revision)?.capabilities ?? revision.status?.capabilities ?? [];
    return [{ key, isSafeStart: hasCapability(capabilities, 'safe-start'), kinds }];
  });
}

/** Fills in each `kind` from API discovery. */
export function withKindNames(providers: readonly ProviderKinds[], served: readonly Resource[]): ProviderKinds[] {
  const kinds = new Map(served.map((resource) => [crdNameOf(resource), resource.kind]));
  return providers.map((one) => ({
    ...one,
    kinds: one.kinds.map((known) => ({ ...known, kind: kinds.get(known.name) ?? known.kind })),
  }));
}

/** Lists the kinds of safe-start Providers that have no CRD and that no policy activates. */
export function inactiveKinds(state: ClusterState, providers = listProviderKinds(state)): KnownKind[] {
  return providers.flatMap(({ key, isSafeStart, kinds }) => {
    const isActivated = activationMatcher(key, state);
    return isSafeStart ? kinds.filter(({ name }) => !state.crd(name) && !isActivated(name)) : [];
  });
}

/** For each manifest that uses some of the `inactive` kinds, returns a message and the command that activates them. */
export function missingKinds(
  mentions: readonly Mention[],
  inactive: readonly KnownKind[],
): { by: string; kinds: string[]; message: string; command: string }[] {
  const needs = kindsMentioned(inactive, mentions).filter(({ optional }) => !optional);
  return [...groupBy(needs, ({ reason }) => reason)].map(([by, some]) => {
    const kinds = [...new Set(some.map(({ id }) => id))].sort();
    const message = `${by} needs ${listOf(kinds)}, which ${kinds.length === 1 ? 'is' : 'are'} not active.`;
    return { by, kinds, message, command: ['xfam trim --no-remove', ...kinds].join(' --keep ') };
  });
}

/** Returns the globs that match neither a CRD in the cluster nor a kind of a Provider. */
export function unmatchedGlobs(
  globs: readonly string[],
  state: ClusterState,
  providers = listProviderKinds(state),
): string[] {
  const names = new Set([...namesOf(state.crds), ...providers.flatMap(({ kinds }) => kinds.map(({ name }) => name))]);
  const all = [...names];
  return globs.filter((glob) => glob !== NO_KINDS && !names.has(glob) && !all.some(globMatcher([glob])));
}

/** Returns a warning for each activation policy or ProviderFamily with a pattern that matches no kind. */
export function unmatchedPatterns(state: ClusterState): string[] {
  const providers = listProviderKinds(state);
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
