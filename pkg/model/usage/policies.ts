// Which kinds stay, and the policies that say so.
import { z } from 'zod';
import {
  ACTIVATION_POLICIES,
  BEFORE_TRIM,
  NO_KINDS,
  REMOVE_INACTIVE,
  TRIM_POLICY,
  type ActivationPolicy,
} from '../../../apis/activation-policy.ts';
import { splitCrdName } from '../../../apis/crd.ts';
import { apiVersionOf, type KubeObject, ownersOf } from '../../../apis/kubernetes.ts';
import { annotationOf, jsonAnnotationOf } from '../../../apis/metadata.ts';
import { isCatchAll, matcherOf } from '../../format/crd/selection.ts';
import { activationOf, familyWithKinds } from '../lifecycle/activation.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { groupBy } from '../../util/collections.ts';
import type { ProviderKinds } from './kinds.ts';
import type { NeededKind } from './needs.ts';

export interface TrimScope {
  /** Those whose unused kinds go. */
  readonly trimmed: readonly ProviderKinds[];
  /** Those that keep every kind which they have now. */
  readonly spared: readonly ProviderKinds[];
}

export interface PolicyChanges {
  /** In the order to write them. Some may be in the cluster as they are. */
  readonly policies: readonly ActivationPolicy[];
  /** By name. */
  readonly deleted: readonly string[];
}

export interface TrimDecision extends PolicyChanges {
  /** Why each kind stays, by the name of its CRD. */
  readonly reasons: ReadonlyMap<string, readonly string[]>;
}

/** The one that Crossplane makes at every start if it is missing. */
const DEFAULT_POLICY = 'default';

export function decideTrim(
  { trimmed, spared }: TrimScope,
  needs: readonly NeededKind[],
  keep: readonly string[],
  state: ClusterState,
): TrimDecision {
  const own = state.get(ACTIVATION_POLICIES, TRIM_POLICY);
  const others = state.list(ACTIVATION_POLICIES).filter((policy) => policy !== own);
  // A policy that a Configuration installed would be put back.
  const chosenBy = (policy: ActivationPolicy) =>
    policy.spec.activate.filter((glob) => ownersOf(policy).length > 0 || !isBlanket(glob, trimmed));
  const lists = [
    ...keep.map((glob) => ({ reason: `--keep ${glob}`, matches: matcherOf([glob]) })),
    ...others.map((policy) => ({ reason: `policy ${policy.metadata.name}`, matches: matcherOf(chosenBy(policy)) })),
  ];
  const needed = groupBy(needs, ({ id }) => id);
  const reasons = new Map(
    trimmed.flatMap(({ key, kinds }) => {
      const family = familyWithKinds(key, state);
      const ofFamily = {
        reason: `ProviderFamily ${family?.metadata.name}`,
        matches: matcherOf(family?.spec.kinds ?? []),
      };
      return kinds.flatMap(({ name }) => {
        const why = [...(needed.get(name) ?? []), ...[...lists, ofFamily].filter(({ matches }) => matches(name))];
        return why.length > 0 ? [[name, [...new Set(why.map(({ reason }) => reason))]] as const] : [];
      });
    }),
  );

  const isKept = matcherOf(keep);
  const sparedNames = spared.flatMap(({ key, kinds }) => {
    const isActivated = activationOf(key, state);
    return kinds
      .map(({ name }) => name)
      .filter((name) => needed.has(name) || state.crd(name) !== undefined || isActivated(name));
  });
  const staying = new Set([...reasons.keys(), ...sparedNames]);
  const leaving = [...trimmed, ...spared]
    .flatMap(({ kinds }) => kinds.map(({ name }) => name))
    .filter((name) => !staying.has(name));
  const activate = [...keep, ...[...reasons.keys()].filter((name) => !isKept(name)), ...asGlobs(sparedNames, leaving)];

  const removes = trimmed.filter(({ key }) => !state.isCrossplanes(key));
  const times = [
    annotationOf(own, REMOVE_INACTIVE),
    ...removes.flatMap(({ kinds }) =>
      kinds.map(({ name }) => (staying.has(name) ? undefined : state.crd(name)?.metadata.creationTimestamp)),
    ),
  ];
  const until = times
    .flatMap((time) => time ?? [])
    .sort()
    .at(-1);
  const policy = written(own ?? named(TRIM_POLICY), [...new Set(activate)].sort(), { [REMOVE_INACTIVE]: until });

  const narrowed = others.flatMap((other) => {
    const chosen = chosenBy(other);
    if (chosen.length < other.spec.activate.length)
      return written(other, chosen, { [BEFORE_TRIM]: JSON.stringify(other.spec.activate) });
    return annotationOf(other, BEFORE_TRIM) === undefined ? [] : written(other, chosen, {});
  });
  const isMadeAgain =
    trimmed.length > 0 && state.manager === 'crossplane' && !state.get(ACTIVATION_POLICIES, DEFAULT_POLICY);
  const standIn = isMadeAgain ? [written(named(DEFAULT_POLICY), [], { [BEFORE_TRIM]: '[]' })] : [];
  return { reasons, policies: [policy, ...narrowed, ...standIn], deleted: [] };
}

/** Gives the narrowed policies their patterns again, and then takes trim's own away. */
export function decideUndo(state: ClusterState): PolicyChanges {
  const recorded = state.list(ACTIVATION_POLICIES).map((policy) => ({
    policy,
    before: policy.metadata.name === TRIM_POLICY ? [] : jsonAnnotationOf(policy, BEFORE_TRIM, z.array(z.string())),
  }));
  return {
    policies: recorded.flatMap(({ policy, before }) => {
      const since = policy.spec.activate.filter((glob) => glob !== NO_KINDS);
      return before && (before.length > 0 || (since.length > 0 && policy.metadata.name !== TRIM_POLICY))
        ? written(policy, [...new Set([...before, ...since])], { [BEFORE_TRIM]: undefined })
        : [];
    }),
    deleted: recorded
      .filter(
        ({ policy, before }) =>
          before?.length === 0 &&
          (policy.metadata.name === TRIM_POLICY || policy.spec.activate.every((glob) => glob === NO_KINDS)),
      )
      .map(({ policy }) => policy.metadata.name),
  };
}

/** The cluster with these policies, before the package manager has acted on them. */
export function withPolicies(state: ClusterState, { policies, deleted }: PolicyChanges): ClusterState {
  const stored = policies.map((policy) => {
    const { creationTimestamp } = state.get(ACTIVATION_POLICIES, policy.metadata.name)?.metadata ?? {};
    return { ...policy, metadata: { ...policy.metadata, creationTimestamp } };
  });
  return state.with(
    stored,
    deleted.map((name) => `${ACTIVATION_POLICIES.kind}/${name}`),
  );
}

/** A pattern that chooses nothing in particular: `*`, or one such as `*.aws.upbound.io` that spans Providers. */
function isBlanket(glob: string, trimmed: readonly ProviderKinds[]): boolean {
  if (!glob.startsWith('*')) return false;
  const matches = matcherOf([glob]);
  const reached = trimmed.filter(({ kinds }) => kinds.some(({ name }) => matches(name)));
  return reached.length > (isCatchAll(glob) ? 0 : 1);
}

/** A whole group where that brings none of `leaving` along, so that the kinds of a later release are covered too. */
function asGlobs(names: readonly string[], leaving: readonly string[]): string[] {
  return [...groupBy(names, (name) => `*.${splitCrdName(name).group}`)].flatMap(([glob, some]) =>
    leaving.some(matcherOf([glob])) ? some : [glob],
  );
}

function named(name: string): Pick<KubeObject, 'metadata'> {
  return { metadata: { name } };
}

export function asInGit(policy: ActivationPolicy): ActivationPolicy {
  return written(policy, policy.spec.activate, {});
}

/** As it would stand in Git. */
function written(
  { metadata }: Pick<KubeObject, 'metadata'>,
  activate: readonly string[],
  changes: Readonly<Record<string, string | undefined>>,
): ActivationPolicy {
  const kept = Object.entries({ ...metadata.annotations, ...changes }).flatMap(([key, value]) =>
    value === undefined || key.endsWith('/last-applied-configuration') ? [] : [[key, value] as const],
  );
  return {
    apiVersion: apiVersionOf(ACTIVATION_POLICIES),
    kind: 'ManagedResourceActivationPolicy',
    metadata: {
      name: metadata.name,
      ...(metadata.labels && { labels: metadata.labels }),
      ...(kept.length > 0 && { annotations: Object.fromEntries(kept) }),
    },
    spec: { activate: activate.length > 0 ? [...activate] : [NO_KINDS] },
  };
}
