// Decides which Providers xfam manages while Crossplane runs in the same cluster. A handover moves a Provider from
// Crossplane to xfam, and a hand-back returns the Provider to Crossplane.
import { FAMILIES } from '../../../apis/family.ts';
import { isDeleting, type KubeObject } from '../../../apis/kubernetes.ts';
import { labelOf, MANAGED_LABEL, MEMBER_LABEL } from '../../../apis/metadata.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import { keyOf, nameInKey, type Provider, PROVIDERS } from '../../../apis/package.ts';
import { PROVIDER_REVISIONS } from '../../../apis/revision.ts';
import { groupBy } from '../../util/collections.ts';
import type { Edit } from '../lifecycle/edits.ts';
import { familyOf } from '../rbac/membership.ts';
import { connectedComponents } from '../solver/graph.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { type DependencyGraph, dependencyGraph, isActiveOrRequested } from '../state/dependents.ts';
import type { ManageProviders } from '../state/managers.ts';
import { isReturning, startHandbackEdit, handoverEdit } from './marks.ts';
import { handbackObstacles } from './obstacles.ts';
import { providerRefusal, versionRefusal } from './refusals.ts';

/** Every set and map is by package key. */
export interface Selection {
  /** The Providers that xfam keeps managing, or is to take over from Crossplane. */
  readonly managed: ReadonlySet<string>;
  /** The Providers that xfam manages now and is to hand back to Crossplane. */
  readonly returning: ReadonlySet<string>;
  /** The Providers in `managed` whose requested hand-back cannot proceed, each with the reason. */
  readonly blocked: ReadonlyMap<string, string>;
  /** The Providers that xfam is asked to take and cannot, each with the reason. */
  readonly refused: ReadonlyMap<string, string>;
}

/** The keys of Providers that must have the same manager. */
type Group = readonly string[];

/** True if the object has the label `xfam.dev/managed=true`. */
export function asksForXfam(object: KubeObject | undefined): boolean {
  return labelOf(object, MANAGED_LABEL) === 'true';
}

/** Returns the label `xfam.dev/managed` of Provider `key`, or else of its ProviderFamily. `true` on either wins. */
export function managedLabel(key: string, state: ClusterState): string | undefined {
  const pkg = state.packageOf(key);
  const family = state.get(FAMILIES, labelOf(pkg, MEMBER_LABEL) ?? '');
  return asksForXfam(family) ? 'true' : (labelOf(pkg, MANAGED_LABEL) ?? labelOf(family, MANAGED_LABEL));
}

/**
 * Decides the manager of each group of Providers. `xfam.dev/managed=true` on one Provider hands its group over, and
 * `false` hands the group back. An unlabelled group keeps its manager, because GitOps tools remove labels and Providers
 * get deleted by accident, but xfam takes over an unlabelled dependency that only xfam's Providers need. Mode `all`
 * selects every group, whatever the labels.
 */
export function selectProviders(state: ClusterState, mode: ManageProviders): Selection {
  const providers = state.list(PROVIDERS);
  const isTaken = (key: string) => state.isHandedOver(key);
  const taken = [...providers.map(keyOf), ...state.list(PROVIDER_REVISIONS).map(packageKeyOf)].filter(isTaken);
  // A deletion that began under Crossplane is left for Crossplane to finish.
  const keys = [...new Set([...taken, ...providers.filter((provider) => !isDeleting(provider)).map(keyOf)])];
  const [managed, returning] = [new Set<string>(), new Set<string>()];
  const [blocked, refused] = [new Map<string, string>(), new Map<string, string>()];

  const take = (group: Group) => {
    const isNew = !group.some(isTaken);
    const refusal = (key: string) => (isTaken(key) ? undefined : findRefusal(key, state));
    const groupRefusal = isNew ? group.map(refusal).find(Boolean) : undefined;
    for (const key of group) {
      const reason = groupRefusal ?? refusal(key);
      if (reason === undefined) managed.add(key);
      else refused.set(key, reason);
    }
  };

  let unlabelled: Group[] = [];
  for (const group of groupProviders(keys, state)) {
    const memberLabelled = (value: string) => group.find((key) => managedLabel(key, state) === value);
    const [wanted, unwanted] = [memberLabelled('true'), memberLabelled('false')];
    const isLeaving = unwanted !== undefined || (!wanted && group.some((key) => isReturning(state.packageOf(key))));
    if (mode === 'all' || (!isLeaving && (wanted || group.some(isTaken)))) take(group);
    else if (!isLeaving) unlabelled.push(group);
    else {
      const obstacle = wanted
        ? `A family changes hands whole, and ${nameInKey(wanted)} still has the label ${MANAGED_LABEL}=true, itself or through its ProviderFamily. Set that label to false too.`
        : group.filter(isTaken).flatMap((key) => handbackObstacles(key, state))[0];
      if (obstacle === undefined) for (const key of group.filter(isTaken)) returning.add(key);
      else take(group);
      for (const key of group) if (obstacle !== undefined && managed.has(key)) blocked.set(key, obstacle);
    }
  }

  // A dependency that only xfam's Providers need is handed over with them, and so are its own dependencies.
  const graph = dependencyGraph(state, isActiveOrRequested);
  const isNeededOnlyByManaged = (group: Group) => {
    const dependents = group.map((key) => dependentKeys(graph, key, state));
    const outside = dependents.flat().filter((key) => !group.includes(key));
    return (
      dependents.every((some) => some.length > 0) && outside.length > 0 && outside.every((key) => managed.has(key))
    );
  };
  for (let group; (group = unlabelled.find(isNeededOnlyByManaged));) {
    take(group);
    unlabelled = unlabelled.toSpliced(unlabelled.indexOf(group), 1);
  }
  return { managed, returning, blocked, refused };
}

/**
 * Returns the patch of a Provider's `state.xfam.dev/handover` and pause annotations. For a Provider in `returning`, the
 * patch starts the hand-back. For a Provider in `managed`, the patch starts the handover, or cancels a started
 * hand-back that is now `blocked`. Undefined if the Provider is in neither set, already has the annotations, or has a
 * started hand-back that is not blocked and so finishes first.
 */
export function changeManagerEdit(provider: Provider, { managed, returning, blocked }: Selection): Edit | undefined {
  const key = keyOf(provider);
  if (returning.has(key)) return startHandbackEdit(provider);
  // A hand-back that has begun is finished first, unless an obstacle has come up since.
  return managed.has(key) && (!isReturning(provider) || blocked.has(key)) ? handoverEdit(provider) : undefined;
}

/** Returns why xfam cannot take Provider `key` over from Crossplane, or undefined if xfam can. */
function findRefusal(key: string, state: ClusterState): string | undefined {
  const provider = state.get(PROVIDERS, nameInKey(key));
  return versionRefusal(state) ?? (provider && providerRefusal(provider, state));
}

/** Returns the keys of the packages that depend on package `key`. */
function dependentKeys(graph: DependencyGraph, key: string, state: ClusterState): string[] {
  const pkg = state.packageOf(key);
  return pkg ? graph.dependentsOf(pkg).map(({ dependentKey }) => dependentKey) : [];
}

/**
 * Splits `keys` into groups that must have one manager: the members of a family, which share one role, and Providers of
 * the same package, which share the package's CRDs.
 */
function groupProviders(keys: readonly string[], state: ClusterState): Group[] {
  const { of: identityOf, publisherOf } = state.identities;
  const sharedThings = (key: string) => {
    const [pkg, revision] = [state.packageOf(key), state.currentRevision(key) ?? state.revisionsOf(key)[0]];
    const providerFamily = labelOf(pkg, MEMBER_LABEL);
    return [
      ...(revision && familyOf(revision) ? [`family ${familyOf(revision)} ${publisherOf(revision.spec.image)}`] : []),
      ...(pkg ? [`package ${identityOf(pkg.spec.package)}`] : []),
      ...(providerFamily === undefined ? [] : [`ProviderFamily ${providerFamily}`]),
    ];
  };
  // The graph has a node for each Provider and for each thing that Providers share.
  const thingsByKey = new Map(keys.map((key) => [key, sharedThings(key)]));
  const edges = [...thingsByKey].flatMap(([key, things]) => things.map((thing) => ({ key, thing })));
  const edgesByThing = groupBy(edges, ({ thing }) => thing);
  const neighbours = (node: string) => thingsByKey.get(node) ?? edgesByThing.get(node)?.map(({ key }) => key) ?? [];
  return connectedComponents(keys, neighbours).map((nodes) => nodes.filter((node) => thingsByKey.has(node)));
}
