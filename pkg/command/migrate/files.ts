// Finds the services that a set of manifests needs, with no cluster.
import { ImageConfig } from '../../../apis/image-config.ts';
import { hasRegistry } from '../../client/oci/reference.ts';
import { readMentionsInFiles } from '../../cluster/file-mentions.ts';
import type { Mention } from '../../format/compositions/mentions.ts';
import { parseTemplate } from '../../format/family/template.ts';
import { declaredImageConfigs, type Files } from '../../format/manifests/files.ts';
import type { PackageSource } from '../../format/xpkg/content.ts';
import type { KnownKind } from '../../model/lifecycle/activation.ts';
import { reservedGroupProblem } from '../../model/rbac/rules.ts';
import { identities } from '../../model/solver/identity.ts';
import { distinctNeeds, kindId, kindsMentioned, type NeededKind } from '../../model/usage/needs.ts';
import { groupBy } from '../../util/collections.ts';
import { UserError } from '../../util/errors.ts';
import { chooseProviderName } from './members.ts';
import type { MigrationRequest } from './plan.ts';
import { findServices, assertAllKindsProvided, type ServicePackage, type SearchOptions } from './search.ts';
import { serviceRows, type Selection } from './summary.ts';

/**
 * Chooses the family members that provide the kinds in the given manifests. `request.monolith` is an image reference or
 * the name of a Provider in the manifests. If it is neither, the family's API groups decide which kinds count.
 */
export async function selectFromFiles(
  files: Files,
  request: Omit<MigrationRequest, 'mode'>,
  openSource: (imageConfigs: readonly ImageConfig[]) => Promise<PackageSource>,
): Promise<Selection> {
  const imageConfigs = declaredImageConfigs(files);
  const source = await openSource(imageConfigs);
  const template = parseTemplate(request.template);
  const { mentions, unread } = await readMentionsInFiles(files, source);
  const search = {
    template,
    source,
    pullSecrets: [],
    identities: identities([], imageConfigs),
    installed: new Map(),
    keep: request.keep,
  };

  const reference = hasRegistry(request.monolith) ? request.monolith : findProviderPackage(request.monolith, files);
  const content = reference === undefined ? undefined : await source.load(reference);
  const kinds = content?.objects.flatMap(({ crd }) => crd ?? []);
  const needs = kinds ? distinctNeeds(kindsMentioned(kinds, mentions)) : await inferNeedsFromGroups(mentions, search);
  const found = await findServices(needs, { ...search, kinds: kinds ?? [] });
  assertAllKindsProvided(found, template);
  const services = found.layers.flat();
  if (services.length === 0) {
    throw new UserError(
      [`These files use no kind that was found in ${request.template}.`, ...found.failures.slice(0, 3)].join('\n  '),
    );
  }
  const required = new Set(services.flatMap(({ requires }) => requires));
  const members = services.map((servicePackage) => ({
    servicePackage,
    name: chooseProviderName(servicePackage, required.has(servicePackage.key), new Set()),
  }));
  const leftOut = listUnprovidedKinds(mentions, services);
  return { monolith: request.monolith, members: serviceRows(members, needs, request.keep), unread, leftOut };
}

/**
 * Lists the kinds that the manifests mention and no chosen package provides, except those of Kubernetes and Crossplane.
 * A kind that was only guessed from template text counts as provided if its API group is.
 */
function listUnprovidedKinds(mentions: readonly Mention[], services: readonly ServicePackage[]): string[] {
  const held = services.flatMap(packagedKinds);
  const left = mentions.flatMap(({ group, kind, body, by }) => {
    const isHeld = held.some((known) => known.group === group && (!body || known.kind === kind));
    return isHeld || reservedGroupProblem(group) ? [] : [{ id: kindId({ group, kind: kind ?? '*' }), by }];
  });
  return [...groupBy(left, ({ id }) => id)].map(([id, [first]]) => `${id} (${first?.by})`).sort();
}

/** Returns `spec.package` of the Provider called `name` in the manifests, if that includes a registry. */
function findProviderPackage(name: string, { manifests }: Files): string | undefined {
  const providers = manifests.map(({ object }) => object).filter((object) => object.kind === 'Provider');
  const reference = providers.find(({ metadata }) => metadata.name === name)?.spec.package;
  return reference !== undefined && hasRegistry(reference) ? reference : undefined;
}

/**
 * Works out the needed kinds when the monolith's package is unknown. Looks for a service for each mentioned API group;
 * every mentioned kind in or under a group of those services is then needed.
 */
async function inferNeedsFromGroups(
  mentions: readonly Mention[],
  search: Omit<SearchOptions, 'kinds'>,
): Promise<NeededKind[]> {
  const foreign = mentions.filter(({ group }) => !reservedGroupProblem(group));
  const probes = foreign.map(({ group }) => ({ id: group, group, reason: '', optional: true }));
  const { seen } = await findServices(probes, { ...search, kinds: [] });
  const kinds = seen.flatMap(packagedKinds);
  const groups = [...new Set(kinds.map(({ group }) => group))];
  const isFamilyGroup = (group: string) => groups.some((known) => group === known || group.endsWith(`.${known}`));
  const named = foreign.flatMap(({ group, kind, guessed }) =>
    kind !== undefined && isFamilyGroup(group) && !(guessed && groups.includes(group))
      ? [{ name: kindId({ group, kind }), group, kind }]
      : [],
  );
  return distinctNeeds(kindsMentioned([...kinds, ...named], foreign));
}

/** The kinds in a package, each named `Kind.group`. */
function packagedKinds({ content }: ServicePackage): KnownKind[] {
  return content.objects.flatMap(({ crd }) => (crd ? [{ ...crd, name: kindId(crd) }] : []));
}
