// Finds the objects that depend on something that is to be deleted, and so what the deletion would cost.
import { z } from 'zod';
import { MRDS } from '../../apis/activation-policy.ts';
import { ALIASES } from '../../apis/alias.ts';
import { CRDS } from '../../apis/builtin.ts';
import { crdNameOf } from '../../apis/crd.ts';
import { FAMILIES } from '../../apis/family.ts';
import { IMAGE_CONFIGS } from '../../apis/image-config.ts';
import { CompositionPipeline, COMPOSITIONS, XRDS } from '../../apis/installed.ts';
import { isDeleting, type KubeObject, NameReference, type Resource } from '../../apis/kubernetes.ts';
import { LOCKS } from '../../apis/lock.ts';
import { ALL_PACKAGE_RESOURCES, ALL_REVISION_RESOURCES } from '../../apis/package-kinds.ts';
import type { Kube, Objects } from '../client/kube/api.ts';
import { hasStatus } from '../client/kube/errors.ts';
import {
  decideDeletionCost,
  type DeletionCost,
  type DependentObjects,
  type DependentsRequest,
} from '../model/guard/cost.ts';
import type { DeletionScope } from '../model/guard/scope.ts';
import type { ClusterState } from '../model/state/cluster-state.ts';
import { messageOf } from '../util/errors.ts';
import type { AnyResource } from './kinds.ts';
import { readEachKind } from './objects.ts';

/** The kinds that a ClusterState must hold for `judgeDeletion`. */
export const DELETION_STATE: readonly AnyResource[] = [
  ...ALL_PACKAGE_RESOURCES,
  ...ALL_REVISION_RESOURCES,
  CRDS,
  MRDS,
  XRDS,
  COMPOSITIONS,
  FAMILIES,
  LOCKS,
  IMAGE_CONFIGS,
  ALIASES,
];

export interface DeletionOptions {
  readonly signal?: AbortSignal;
  /** Stop counting a kind at this many objects. 500 unless given. */
  readonly atMost?: number;
  /** Look at no further kinds once this many are known to be in use. */
  readonly enoughKinds?: number;
  /** Leaves out objects that will be gone by then, such as those that the same commit prunes. */
  readonly isAlsoDeleted?: (object: KubeObject) => boolean;
  /** True if the request has the propagation policy Orphan. */
  readonly orphansOwnedObjects?: boolean;
}

type Matches = Pick<DependentObjects, 'count' | 'isPartial' | 'examples'>;

const NO_MATCHES: Matches = { count: 0, isPartial: false, examples: [] };
const EXAMPLES = 3;
/** Small enough that a page of whole composites or Compositions takes little time and memory. */
const PAGE_SIZE = 100;
/** The page size when one object settles the question, and a quick answer matters more than a count. */
const SAMPLE_SIZE = 10;

const COMPOSITION_REVISIONS: Resource = {
  ...COMPOSITIONS,
  kind: 'CompositionRevision',
  plural: 'compositionrevisions',
};

const CompositionRefs = z.object({
  compositionRef: NameReference.optional(),
  compositionRevisionRef: NameReference.optional(),
});

/** Crossplane 2 keeps the references under `spec.crossplane`, and legacy composites directly under `spec`. */
const Composite = z.object({ spec: CompositionRefs.extend({ crossplane: CompositionRefs.optional() }) });

/** What deleting the live `object` would cost, with the objects that depend on it listed now. */
export async function judgeDeletion(
  kube: Kube,
  object: KubeObject,
  state: ClusterState,
  options: DeletionOptions = {},
): Promise<DeletionCost> {
  const { orphansOwnedObjects } = options;
  for (let dependents: DependentObjects[] | undefined; ;) {
    const decision = decideDeletionCost(object, state, { dependents, orphansOwnedObjects });
    if (!('needs' in decision)) return decision;
    dependents = await findDependents(kube, decision, options);
  }
}

async function findDependents(
  kube: Kube,
  { scope, dependentCrds }: DependentsRequest,
  options: DeletionOptions,
): Promise<DependentObjects[]> {
  const { signal, enoughKinds = Infinity, isAlsoDeleted } = options;
  const remains = (object: KubeObject) =>
    !isAlsoDeleted?.(object) && !(scope.finishesTerminating && isDeleting(object));
  let kindsInUse = 0;
  const read = async (resource: Resource) => {
    const matches = await findMatches(
      kube.metadata(resource),
      options.atMost === 1 ? SAMPLE_SIZE : PAGE_SIZE,
      remains,
      options,
    );
    if (matches.count !== 0) kindsInUse++;
    return matches;
  };
  const isDone = () => kindsInUse >= enoughKinds;
  const readKinds = async (crds: readonly string[], relation: DependentObjects['relation']) => {
    const kinds = await readEachKind(kube, crds, { read, empty: NO_MATCHES, isDone, signal });
    return [...kinds].map(([crd, matches]): DependentObjects => {
      return { crd, relation, ...('unknown' in matches ? { ...NO_MATCHES, count: matches } : matches) };
    });
  };
  const found = await readKinds(scope.crds, 'stored');
  if (!isDone() && scope.compositions.length + scope.functions.length > 0) {
    const composed = await findComposites(kube, scope, options).catch((error: unknown): DependentObjects[] => {
      signal?.throwIfAborted();
      return [{ ...NO_MATCHES, crd: 'composites', relation: 'composed', count: { unknown: messageOf(error) } }];
    });
    found.push(...composed);
  }
  // Other packages can have many kinds, so those are listed only if nothing else is in use.
  if (dependentCrds.length > 0 && found.every(({ count }) => count === 0))
    found.push(...(await readKinds(dependentCrds, 'dependent')));
  return found.filter(({ count }) => count !== 0);
}

/**
 * The composites that use a Composition or a Function of the scope. A composite uses a Function if its Composition
 * calls it, or the CompositionRevision that it is pinned to. Kinds whose CRD is in the scope were counted already.
 */
async function findComposites(kube: Kube, scope: DeletionScope, options: DeletionOptions): Promise<DependentObjects[]> {
  const { signal, isAlsoDeleted } = options;
  const [compositions, revisions] = await Promise.all([
    findCompositions(kube, COMPOSITIONS, scope, signal),
    findCompositions(kube, COMPOSITION_REVISIONS, { compositions: [], functions: scope.functions }, signal),
  ]);
  const usesScope = (composite: KubeObject) => {
    const spec = Composite.safeParse(composite).data?.spec;
    const { compositionRef, compositionRevisionRef } = spec?.crossplane ?? spec ?? {};
    const isUser = compositions.has(compositionRef?.name ?? '') || revisions.has(compositionRevisionRef?.name ?? '');
    return isUser && !isDeleting(composite) && !isAlsoDeleted?.(composite);
  };
  const found = new Map<string, DependentObjects>();
  const types = new Map([...compositions.values(), ...revisions.values()].map((type) => [JSON.stringify(type), type]));
  for (const { apiVersion, kind } of types.values()) {
    const resource = (await kube.discover(apiVersion, { signal })).find((served) => served.kind === kind);
    if (!resource || scope.crds.includes(crdNameOf(resource))) continue;
    const matches = await findMatches(kube.objects(resource), PAGE_SIZE, usesScope, options);
    if (matches.count !== 0)
      found.set(crdNameOf(resource), { crd: crdNameOf(resource), relation: 'composed', ...matches });
    if (found.size >= (options.enoughKinds ?? Infinity)) break;
  }
  return [...found.values()];
}

/** The composite type of each Composition or CompositionRevision that is in the scope or calls one of its Functions. */
async function findCompositions(
  kube: Kube,
  resource: Resource,
  { compositions, functions }: Pick<DeletionScope, 'compositions' | 'functions'>,
  signal: AbortSignal | undefined,
): Promise<Map<string, { apiVersion: string; kind: string }>> {
  const types = new Map<string, { apiVersion: string; kind: string }>();
  if (compositions.length + functions.length === 0) return types;
  const fieldSelector = compositions.length === 1 && functions.length === 0 ? `metadata.name=${compositions[0]}` : '';
  try {
    for await (const page of kube.objects(resource).pages({ signal, fieldSelector, pageSize: PAGE_SIZE })) {
      for (const composition of page) {
        const { name } = composition.metadata;
        const spec = CompositionPipeline.safeParse(composition).data?.spec;
        const callsFunction = spec?.pipeline.some(({ functionRef }) => functions.includes(functionRef.name));
        if (spec && (compositions.includes(name) || callsFunction)) types.set(name, spec.compositeTypeRef);
      }
    }
  } catch (error) {
    if (!hasStatus(error, 404)) throw error;
  }
  return types;
}

/** Counts the matching objects page by page, and stops after the page on which `atMost` is reached. */
async function findMatches(
  objects: Pick<Objects<KubeObject>, 'pages'>,
  pageSize: number,
  matches: (object: KubeObject) => boolean,
  { atMost = 500, signal }: DeletionOptions,
): Promise<Matches> {
  let count = 0;
  const examples: string[] = [];
  for await (const page of objects.pages({ signal, pageSize })) {
    for (const { metadata } of page.filter(matches)) {
      if (count++ < EXAMPLES) examples.push([metadata.namespace, metadata.name].filter(Boolean).join('/'));
    }
    if (count >= atMost && page.length >= pageSize) return { count, isPartial: true, examples };
  }
  return { count, isPartial: false, examples };
}
