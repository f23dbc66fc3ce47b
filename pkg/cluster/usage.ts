// Finds which kinds are in use: by stored objects, by Compositions and manifests, and by the references of all these.
import { CRDS } from '../../apis/builtin.ts';
import { crdNameOf, type CustomResourceDefinition } from '../../apis/crd.ts';
import type { Resource } from '../../apis/kubernetes.ts';
import type { Kube } from '../client/kube/api.ts';
import { type Mentions, mergeMentions } from '../format/compositions/mentions.ts';
import type { ObjectCounts } from '../format/crd/counts.ts';
import { findVersion } from '../format/crd/spec.ts';
import type { KnownKind } from '../model/lifecycle/activation.ts';
import type { ClusterState } from '../model/state/cluster-state.ts';
import { isKind, type NeededKind, kindsMentioned, kindsWithObjects } from '../model/usage/needs.ts';
import {
  describedTarget,
  mayHaveReferences,
  unresolvedReferences,
  type Reference,
  referencedKinds,
} from '../model/usage/references.ts';
import { groupBy } from '../util/collections.ts';
import { mapParallel } from '../util/parallel.ts';
import { readCompositions } from './compositions.ts';
import { readEachKind } from './objects.ts';

/** Several kinds are listed at once, and a managed resource can take tens of kilobytes. */
const PAGE_SIZE = 250;

export interface Usage {
  readonly needs: readonly NeededKind[];
  /** Descriptions of what could not be read, and so might use further kinds. */
  readonly unread: readonly string[];
  /** One sentence for each reference to a kind that no Provider has. */
  readonly notes?: readonly string[];
  /** The number of objects of each installed kind. */
  readonly counts: ObjectCounts;
}

type Findings = Omit<Usage, 'counts'>;

/** Returns the CRD of a kind that is not installed, if its package is available. */
export type CrdSource = (name: string) => Promise<CustomResourceDefinition | undefined>;

/**
 * Finds which of `kinds` are in use. `manifests` are the mentions in the user's files; a Composition there counts in
 * addition to the cluster's Composition of the same name.
 */
export async function readUsage(
  kube: Kube,
  state: ClusterState,
  kinds: readonly KnownKind[],
  manifests: Mentions,
  uninstalled?: CrdSource,
): Promise<Usage> {
  const installed = kinds.map(({ name }) => name).filter((name) => state.crd(name));
  const [composed, stored] = await Promise.all([
    readCompositions(kube),
    readEachKind(kube, installed, {
      read: (resource) => readStoredObjects(kube, resource),
      empty: { count: 0, references: [] },
    }),
  ]);
  const { mentions, unread } = mergeMentions([composed, manifests]);
  const counts = new Map([...stored].map(([name, one]) => [name, 'unknown' in one ? one : one.count]));
  const direct = [...kindsWithObjects(installed, counts), ...kindsMentioned(kinds, mentions)];
  const used = new Set(direct.map(({ id }) => id));
  const referring = groupBy(
    mentions.filter(({ body }) => mayHaveReferences(body)),
    ({ group }) => group,
  );

  const found = await mapParallel(
    kinds.filter(({ name }) => used.has(name)),
    4,
    async (kind): Promise<Findings> => {
      const objects = stored.get(kind.name) ?? { references: [] };
      if ('unknown' in objects) return { needs: [], unread: [`the objects of ${kind.name}: ${objects.unknown}`] };
      const written = referring.get(kind.group)?.filter((one) => isKind(kind, one.kind ?? '')) ?? [];
      if (written.length === 0) return resolveReferenceTargets(objects.references, kind, kinds);
      const crd = (await kube.objects(CRDS).get(kind.name)) ?? (await uninstalled?.(kind.name));
      if (!crd)
        return { needs: [], unread: [`the references of ${kind.name}, until it is installed: then run this again`] };
      const references = [
        ...objects.references,
        ...written.flatMap(({ body, version, by }) =>
          crd.spec.versions
            .filter(({ name }) => version === undefined || name === version)
            .flatMap(({ schema }) => unresolvedReferences(body, schema?.openAPIV3Schema, false))
            .map((reference) => ({ ...reference, by })),
        ),
      ];
      return resolveReferenceTargets(references, kind, kinds);
    },
  );
  return {
    counts,
    needs: [...direct, ...found.flatMap(({ needs }) => needs)],
    unread: [...new Set([...unread, ...found.flatMap((one) => one.unread)])],
    notes: [...new Set(found.flatMap(({ notes = [] }) => notes))],
  };
}

type ReferenceUse = Reference & { readonly by: string };

/**
 * Lists a kind's objects once, to count them and to find their unresolved references, with one example object for each
 * field. The CRD is read only if an object may have a reference.
 */
async function readStoredObjects(
  kube: Kube,
  resource: Resource,
): Promise<{ count: number; references: ReferenceUse[] }> {
  const found = new Map<string, ReferenceUse>();
  let crd: CustomResourceDefinition | undefined;
  let count = 0;
  for await (const page of kube.objects(resource).pages({ pageSize: PAGE_SIZE })) {
    count += page.length;
    for (const object of page.filter(mayHaveReferences)) {
      crd ??= await kube.objects(CRDS).get(crdNameOf(resource));
      const schema = crd && findVersion(crd, resource.version)?.schema?.openAPIV3Schema;
      for (const reference of unresolvedReferences(object, schema, true)) {
        found.set(`${reference.field} ${reference.description}`, {
          ...reference,
          by: `${resource.kind} ${object.metadata.name}`,
        });
      }
    }
  }
  return { count, references: [...found.values()] };
}

/** Turns the references of one kind into needed kinds. A reference whose target is unknown goes to `unread`. */
function resolveReferenceTargets(
  references: readonly ReferenceUse[],
  { name, group }: KnownKind,
  kinds: readonly KnownKind[],
): Findings {
  const resolved = references.map((reference) => ({ ...reference, targets: referencedKinds(reference, group, kinds) }));
  return {
    needs: resolved.flatMap(({ field, by, targets }) =>
      targets.map((target) => ({ id: target.name, group: target.group, reason: `${field} of ${by}`, optional: false })),
    ),
    unread: resolved
      .filter((one) => one.targets.length === 0 && !describedTarget(one))
      .map(({ field }) => `which kind ${field} of ${name} refers to: its schema does not say`),
    notes: resolved
      .filter((one) => one.targets.length === 0 && describedTarget(one))
      .map((one) => `${one.field} of ${name} refers to ${describedTarget(one)}, which no installed Provider has.`),
  };
}
