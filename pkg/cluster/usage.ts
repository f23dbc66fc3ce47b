// Finds which kinds are in use: by stored objects, by Compositions and manifests, and by the references of all these.
import { CRDS } from '../../apis/builtin.ts';
import type { CustomResourceDefinition } from '../../apis/crd.ts';
import type { Kube } from '../client/kube/api.ts';
import { type Mentions, mergeMentions } from '../format/compositions/mentions.ts';
import { valueAt } from '../format/manifests/document.ts';
import type { KnownKind } from '../model/lifecycle/activation.ts';
import type { ClusterState } from '../model/state/cluster-state.ts';
import { isKind, type NeededKind, kindsMentioned, kindsWithObjects } from '../model/usage/needs.ts';
import { describedTarget, unresolvedReferences, type Reference, referencedKinds } from '../model/usage/references.ts';
import { mapParallel } from '../util/parallel.ts';
import { readCompositions } from './compositions.ts';
import { countObjects, servedResource } from './objects.ts';

export interface Usage {
  readonly needs: readonly NeededKind[];
  /** Descriptions of what could not be read, and so might use further kinds. */
  readonly unread: readonly string[];
  /** One sentence for each reference to a kind that no Provider has. */
  readonly notes?: readonly string[];
}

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
  const { mentions, unread } = mergeMentions([await readCompositions(kube), manifests]);
  const counts = await countObjects(kube, installed);
  const direct = [...kindsWithObjects(installed, counts), ...kindsMentioned(kinds, mentions)];
  const used = new Set(direct.map(({ id }) => id));

  const found = await mapParallel(
    kinds.filter(({ name }) => used.has(name)),
    4,
    async (kind): Promise<Usage> => {
      const written = mentions.filter((one) => one.group === kind.group && one.body && isKind(kind, one.kind ?? ''));
      const amount = counts.get(kind.name) ?? 0;
      const crd = (await kube.objects(CRDS).get(kind.name)) ?? (await uninstalled?.(kind.name));
      if (!crd) {
        const refers = written.some(({ body }) =>
          /(Refs?|Selector)"/.test(JSON.stringify(valueAt(body, ['spec', 'forProvider']) ?? '')),
        );
        return {
          needs: [],
          unread: refers ? [`the references of ${kind.name}, until it is installed: then run this again`] : [],
        };
      }
      if (typeof amount !== 'number') return { needs: [], unread: [`the objects of ${kind.name}: ${amount.unknown}`] };
      const references = [
        ...(amount > 0 ? await readStoredReferences(kube, crd) : []),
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
    needs: [...direct, ...found.flatMap(({ needs }) => needs)],
    unread: [...new Set([...unread, ...found.flatMap((one) => one.unread)])],
    notes: [...new Set(found.flatMap(({ notes = [] }) => notes))],
  };
}

type ReferenceUse = Reference & { readonly by: string };

/** Lists the unresolved references in the stored objects of a CRD, with one example object for each field. */
async function readStoredReferences(kube: Kube, crd: CustomResourceDefinition): Promise<ReferenceUse[]> {
  const resource = servedResource(crd);
  const schema = crd.spec.versions.find(({ name }) => name === resource.version)?.schema?.openAPIV3Schema;
  const found = new Map<string, ReferenceUse>();
  for await (const page of kube.objects(resource).pages()) {
    for (const object of page) {
      for (const reference of unresolvedReferences(object, schema, true)) {
        found.set(`${reference.field} ${reference.description}`, {
          ...reference,
          by: `${resource.kind} ${object.metadata.name}`,
        });
      }
    }
  }
  return [...found.values()];
}

/** Turns the references of one kind into needed kinds. A reference whose target is unknown goes to `unread`. */
function resolveReferenceTargets(
  references: readonly ReferenceUse[],
  { name, group }: KnownKind,
  kinds: readonly KnownKind[],
): Usage {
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
