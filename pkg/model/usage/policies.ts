// Decides which kinds a trim keeps, and builds the activation policies for a trim and for its undo.
import { z } from 'zod';
import {
  KEPT_BY_REQUEST,
  ACTIVATION_POLICIES,
  BEFORE_TRIM,
  NO_KINDS,
  REMOVE_INACTIVE,
  TRIM_POLICY,
  type ActivationPolicy,
} from '../../../apis/activation-policy.ts';
import { splitCrdName } from '../../../apis/crd.ts';
import { apiVersionOf, type KubeObject, ownersOf } from '../../../apis/kubernetes.ts';
import { LAST_APPLIED, annotationOf, parseJsonAnnotation } from '../../../apis/metadata.ts';
import { isCatchAll, globMatcher } from '../../format/crd/selection.ts';
import { omitKeys, groupBy } from '../../util/collections.ts';
import { activationMatcher, familyWithKinds } from '../lifecycle/activation.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import type { ProviderKinds } from './kinds.ts';
import type { NeededKind } from './needs.ts';

export interface TrimScope {
  /** The Providers whose unused kinds are removed. */
  readonly trimmed: readonly ProviderKinds[];
  /** The Providers that keep every kind that they have now. */
  readonly spared: readonly ProviderKinds[];
}

export interface PolicyChanges {
  /** The policies to write, in order. Some may already match the cluster. */
  readonly policies: readonly ActivationPolicy[];
  /** The names of the policies to delete. */
  readonly deleted: readonly string[];
}

export interface TrimDecision extends PolicyChanges {
  /** Why each kind stays, by the name of its CRD. */
  readonly reasons: ReadonlyMap<string, readonly string[]>;
}

/** Crossplane creates this policy at every start if it is missing. */
const DEFAULT_POLICY = 'default';

/**
 * Decides which kinds stay: those in `needs`, those that `keep` matches, and those that another policy or a
 * ProviderFamily names. Returns the policy `xfam-trim`, which lists them, and the other policies without their
 * catch-all patterns. `remembered` are the globs that later trims keep too.
 */
export function decideTrim(
  { trimmed, spared }: TrimScope,
  needs: readonly NeededKind[],
  keep: readonly string[],
  state: ClusterState,
  remembered: readonly string[] = keep,
): TrimDecision {
  const own = state.get(ACTIVATION_POLICIES, TRIM_POLICY);
  const others = state.list(ACTIVATION_POLICIES).filter((policy) => policy !== own);
  // A policy with an owner came from a Configuration, which would restore it, so all its patterns stay.
  const specificPatterns = (policy: ActivationPolicy) =>
    policy.spec.activate.filter((glob) => ownersOf(policy).length > 0 || !spansProviders(glob, trimmed));
  const lists = [
    ...keep.map((glob) => ({ reason: `--keep ${glob}`, matches: globMatcher([glob]) })),
    ...others.map((policy) => ({
      reason: `policy ${policy.metadata.name}`,
      matches: globMatcher(specificPatterns(policy)),
    })),
  ];
  const needed = groupBy(needs, ({ id }) => id);
  const reasons = new Map(
    trimmed.flatMap(({ key, kinds }) => {
      const family = familyWithKinds(key, state);
      const ofFamily = {
        reason: `ProviderFamily ${family?.metadata.name}`,
        matches: globMatcher(family?.spec.kinds ?? []),
      };
      return kinds.flatMap(({ name }) => {
        const why = [...(needed.get(name) ?? []), ...[...lists, ofFamily].filter(({ matches }) => matches(name))];
        return why.length > 0 ? [[name, [...new Set(why.map(({ reason }) => reason))]] as const] : [];
      });
    }),
  );

  const isKept = globMatcher(keep);
  const sparedNames = spared.flatMap(({ key, kinds }) => {
    const isActivated = activationMatcher(key, state);
    return kinds
      .map(({ name }) => name)
      .filter((name) => needed.has(name) || state.crd(name) !== undefined || isActivated(name));
  });
  const staying = new Set([...reasons.keys(), ...sparedNames]);
  const leaving = [...trimmed, ...spared]
    .flatMap(({ kinds }) => kinds.map(({ name }) => name))
    .filter((name) => !staying.has(name));
  const activate = [
    ...keep,
    ...[...reasons.keys()].filter((name) => !isKept(name)),
    ...compressToGlobs(sparedNames, leaving),
  ];

  const removes = trimmed.filter(({ key }) => state.managerOf(key) === 'xfam');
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
  const policy = buildPolicy(own ?? { metadata: { name: TRIM_POLICY } }, [...new Set(activate)].sort(), {
    [REMOVE_INACTIVE]: until,
    [KEPT_BY_REQUEST]: JSON.stringify([...new Set(remembered)].sort()),
  });

  const narrowed = others.flatMap((other) => {
    const chosen = specificPatterns(other);
    if (chosen.length < other.spec.activate.length)
      return buildPolicy(other, chosen, { [BEFORE_TRIM]: JSON.stringify(other.spec.activate) });
    return annotationOf(other, BEFORE_TRIM) === undefined ? [] : buildPolicy(other, chosen, {});
  });
  const wouldBeRecreated =
    trimmed.length > 0 && state.manager === 'crossplane' && !state.get(ACTIVATION_POLICIES, DEFAULT_POLICY);
  const emptyDefault = wouldBeRecreated
    ? [buildPolicy({ metadata: { name: DEFAULT_POLICY } }, [], { [BEFORE_TRIM]: '[]' })]
    : [];
  return { reasons, policies: [policy, ...narrowed, ...emptyDefault], deleted: [] };
}

/**
 * Returns the `--keep` globs of earlier trims. xfam 0.1 did not record them, so for its policy this returns every pattern
 * that `needs` does not explain.
 */
export function rememberedKeeps(state: ClusterState, needs: readonly NeededKind[]): string[] {
  const own = state.get(ACTIVATION_POLICIES, TRIM_POLICY);
  const explained = new Set([NO_KINDS, ...needs.map(({ id }) => id)]);
  return (
    parseJsonAnnotation(own, KEPT_BY_REQUEST, z.array(z.string())) ??
    own?.spec.activate.filter((glob) => !explained.has(glob)) ??
    []
  );
}

/** Restores the patterns that a trim removed from other policies, and deletes the policies that the trim created. */
export function decideUndo(state: ClusterState): PolicyChanges {
  const policies: ActivationPolicy[] = [];
  const deleted: string[] = [];
  for (const policy of state.list(ACTIVATION_POLICIES)) {
    const before = parseJsonAnnotation(policy, BEFORE_TRIM, z.array(z.string()));
    const restored = [...new Set([...(before ?? []), ...policy.spec.activate.filter((glob) => glob !== NO_KINDS)])];
    if (policy.metadata.name === TRIM_POLICY || (before && restored.length === 0)) deleted.push(policy.metadata.name);
    else if (before) policies.push(buildPolicy(policy, restored, { [BEFORE_TRIM]: undefined }));
  }
  return { policies, deleted };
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

/**
 * True for a catch-all such as `*`, or a pattern such as `*.aws.upbound.io` that matches kinds of several Providers.
 */
function spansProviders(glob: string, trimmed: readonly ProviderKinds[]): boolean {
  if (!glob.startsWith('*')) return false;
  const matches = globMatcher([glob]);
  const reached = trimmed.filter(({ kinds }) => kinds.some(({ name }) => matches(name)));
  return reached.length > (isCatchAll(glob) ? 0 : 1);
}

/**
 * Replaces CRD names by `*.<group>` where that matches nothing in `leaving`, so that kinds which a later release adds
 * to the group are activated too.
 */
function compressToGlobs(names: readonly string[], leaving: readonly string[]): string[] {
  return [...groupBy(names, (name) => `*.${splitCrdName(name).group}`)].flatMap(([glob, some]) =>
    leaving.some(globMatcher([glob])) ? some : [glob],
  );
}

/** Returns a live policy as a user would write it, without server-set fields. */
export function policyManifest(policy: ActivationPolicy): ActivationPolicy {
  return buildPolicy(policy, policy.spec.activate, {});
}

/** Builds a policy manifest without server-set fields. `changes` sets annotations, or removes those that are undefined. */
function buildPolicy(
  { metadata }: Pick<KubeObject, 'metadata'>,
  activate: readonly string[],
  changes: Readonly<Record<string, string | undefined>>,
): ActivationPolicy {
  const annotations = omitKeys({ ...metadata.annotations, ...changes }, (key) => key === LAST_APPLIED);
  return {
    apiVersion: apiVersionOf(ACTIVATION_POLICIES),
    kind: 'ManagedResourceActivationPolicy',
    metadata: {
      name: metadata.name,
      ...(metadata.labels && { labels: metadata.labels }),
      ...(annotations && { annotations }),
    },
    spec: { activate: activate.length > 0 ? [...activate] : [NO_KINDS] },
  };
}
