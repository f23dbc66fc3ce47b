// Which Providers xfam manages beside a running Crossplane.
import { FAMILIES } from '../../../apis/family.ts';
import { isDeleting, type KubeObject } from '../../../apis/kubernetes.ts';
import { labelOf, MANAGED_LABEL, MEMBER_LABEL } from '../../../apis/metadata.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import { keyOf, Provider, PROVIDERS } from '../../../apis/package.ts';
import { PROVIDER_REVISIONS } from '../../../apis/revision.ts';
import { groupBy } from '../../util/collections.ts';
import type { Edit } from '../lifecycle/edits.ts';
import { familyOf } from '../rbac/membership.ts';
import { componentsOf } from '../solver/graph.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { dependencyGraph, isActiveOrRequested, isAutomatic } from '../state/dependents.ts';
import type { ManageProviders } from '../state/managers.ts';
import { isReturning, returnEdit, takeEdit } from './marks.ts';
import { obstaclesOf } from './obstacles.ts';

/** All by package key. */
export interface Selection {
  /** What xfam is to manage. */
  readonly managed: ReadonlySet<string>;
  /** What it has and is to hand back. */
  readonly returning: ReadonlySet<string>;
  /** Those of `managed` that are no longer asked for, with what stands in the way of handing them back. */
  readonly blocked: ReadonlyMap<string, string>;
}

type Group = readonly string[];

export function asksForXfam(object: KubeObject | undefined): boolean {
  return labelOf(object, MANAGED_LABEL) === 'true';
}

export function selectProviders(state: ClusterState, mode: ManageProviders): Selection {
  const providers = state.list(PROVIDERS);
  const taken = [...new Set([...providers.map(keyOf), ...state.list(PROVIDER_REVISIONS).map(packageKeyOf)])].filter(
    (key) => state.isHandedOver(key),
  );
  // A deletion that began under Crossplane is Crossplane's to finish.
  const keys = [...new Set([...taken, ...providers.filter((it) => !isDeleting(it)).map(keyOf)])];
  if (mode === 'all') return { managed: new Set(keys), returning: new Set(), blocked: new Map() };

  const [groups, graph] = [groupsOf(keys, state), dependencyGraph(state, isActiveOrRequested)];
  const dependents = (key: string) => {
    const pkg = state.packageOf(key);
    return pkg ? graph.dependentsOf(pkg).map(({ dependentKey }) => dependentKey) : [];
  };
  const isLabelled = (key: string) => {
    const pkg = state.packageOf(key);
    return asksForXfam(pkg) || asksForXfam(state.get(FAMILIES, labelOf(pkg, MEMBER_LABEL) ?? ''));
  };
  const managed = new Set(groups.filter((group) => group.some(isLabelled)).flat());
  const isOnlyDependency = (group: Group) => {
    const outside = group.flatMap(dependents).filter((key) => !group.includes(key));
    if (group.some((key) => state.isHandedOver(key))) {
      // xfam installs a dependency before its dependent has a revision that would name it.
      const isAhead = (key: string) => dependents(key).length === 0 && isOwnDependency(key, state);
      return outside.some((key) => managed.has(key)) || (managed.size > 0 && group.every(isAhead));
    }
    const isNeeded = group.every((key) => dependents(key).length > 0);
    return isNeeded && outside.length > 0 && outside.every((key) => managed.has(key));
  };
  const left = () => groups.filter((group) => !group.some((key) => managed.has(key)));
  const addDependencies = () => {
    for (let more; (more = left().filter(isOnlyDependency).flat()).length > 0;)
      for (const key of more) managed.add(key);
  };

  addDependencies();
  const blocked = new Map<string, string>();
  for (const group of left()) {
    const [obstacle] = group.filter((key) => state.isHandedOver(key)).flatMap((key) => obstaclesOf(key, state));
    for (const key of group) if (obstacle !== undefined) blocked.set(key, obstacle);
  }
  for (const key of blocked.keys()) managed.add(key);
  addDependencies();
  return { managed, returning: new Set(taken.filter((key) => !managed.has(key))), blocked };
}

/** The write that starts a Provider on its way to xfam or back, or calls a handback off. */
export function markEdit(provider: Provider, { managed, returning, blocked }: Selection): Edit | undefined {
  const key = keyOf(provider);
  if (returning.has(key)) return returnEdit(provider);
  // A handback that has begun is finished, unless something has come to stand in its way.
  return managed.has(key) && (!isReturning(provider) || blocked.has(key)) ? takeEdit(provider) : undefined;
}

function isOwnDependency(key: string, state: ClusterState): boolean {
  const pkg = state.packageOf(key);
  return pkg !== undefined && isAutomatic(pkg);
}

/** Those that change hands together: a family shares one role, and two Providers of one package share its CRDs. */
function groupsOf(keys: readonly string[], state: ClusterState): Group[] {
  const { of: identityOf, publisherOf } = state.identities;
  const tiesOf = (key: string) => {
    const pkg = state.packageOf(key);
    const revisions = [state.currentRevision(key) ?? state.revisionsOf(key)[0]].filter((it) => it !== undefined);
    const family = labelOf(pkg, MEMBER_LABEL);
    return [
      ...revisions.filter(familyOf).map((it) => `family ${familyOf(it)} ${publisherOf(it.spec.image)}`),
      ...(pkg ? [`package ${identityOf(pkg.spec.package)}`] : []),
      ...(family === undefined ? [] : [`kept by ${family}`]),
    ];
  };
  const ties = new Map(keys.map((key) => [key, tiesOf(key)]));
  const pairs = [...ties].flatMap(([key, own]) => own.map((tie) => ({ key, tie })));
  const members = groupBy(pairs, ({ tie }) => tie);
  const neighbours = (node: string) => ties.get(node) ?? members.get(node)?.map(({ key }) => key) ?? [];
  return componentsOf(keys, neighbours).map((nodes) => nodes.filter((node) => ties.has(node)));
}
