// Finds the services that a set of manifests needs, with no cluster.
import { IMAGE_CONFIGS, ImageConfig } from '../../../apis/image-config.ts';
import { PROVIDERS } from '../../../apis/package.ts';
import { parseTemplate } from '../../format/family/template.ts';
import type { KnownKind } from '../../model/lifecycle/activation.ts';
import { valueAt, type Document, type Documents } from '../../format/manifests/document.ts';
import { selectManifests, typeOf } from '../../format/manifests/objects.ts';
import { describePosition, throwProblems } from '../../format/manifests/problems.ts';
import { hasRegistry } from '../../client/oci/reference.ts';
import { reservedGroupProblem } from '../../model/rbac/groups.ts';
import { identities } from '../../model/solver/identity.ts';
import { groupBy } from '../../util/collections.ts';
import { UserError } from '../../util/errors.ts';
import type { PackageSource } from '../../format/xpkg/source.ts';
import { freeName } from './members.ts';
import { mentionsIn, mergeMentions, type Mention } from '../../format/compositions/mentions.ts';
import { distinctNeeds, kindId, needsOfMentions, type NeededKind } from '../../model/usage/needs.ts';
import type { MigrationRequest } from './plan.ts';
import { findServices, refuseUnmet, type ServicePackage, type SearchOptions } from './search.ts';
import { serviceRows, type Selection } from './summary.ts';

/** The monolith is an image, or the name of a Provider among the files. Failing both, the family's groups decide. */
export async function selectFromFiles(
  read: Documents,
  request: Omit<MigrationRequest, 'mode'>,
  openSource: (imageConfigs: readonly ImageConfig[]) => Promise<PackageSource>,
): Promise<Selection> {
  const { manifests, problems } = selectManifests({ ...read, documents: read.documents.filter(mayBeImageConfig) }, [
    IMAGE_CONFIGS,
  ]);
  throwProblems(problems);
  const imageConfigs = manifests.map(({ object }) => object);
  const source = await openSource(imageConfigs);
  const template = parseTemplate(request.template);
  const { mentions, unread } = mergeMentions(
    read.documents.map((one) => mentionsIn(one.value, describePosition(one.locate()))),
  );
  const search = {
    template,
    source,
    pullSecrets: [],
    identities: identities([], imageConfigs),
    installed: new Map(),
    keep: request.keep,
  };

  const reference = hasRegistry(request.monolith) ? request.monolith : packageNamed(request.monolith, read.documents);
  const content = reference === undefined ? undefined : await source.load(reference);
  const kinds = content?.objects.flatMap(({ crd }) => crd ?? []);
  const needs = kinds ? distinctNeeds(needsOfMentions(kinds, mentions)) : await needsWithoutMonolith(mentions, search);
  const found = await findServices(needs, { ...search, kinds: kinds ?? [] });
  refuseUnmet(found, template);
  const services = found.layers.flat();
  if (services.length === 0) {
    throw new UserError(
      [`These files use no kind that was found in ${request.template}.`, ...found.failures.slice(0, 3)].join('\n  '),
    );
  }
  const required = new Set(services.flatMap(({ requires }) => requires));
  const members = services.map((servicePackage) => ({
    servicePackage,
    name: freeName(servicePackage, required.has(servicePackage.key), new Set()),
  }));
  const leftOut = kindsLeftOut(mentions, services);
  return { monolith: request.monolith, members: serviceRows(members, needs, request.keep), unread, leftOut };
}

/** Other documents need not be objects at all. */
function mayBeImageConfig(document: Document): boolean {
  return /^(ImageConfig|\w*List)$/.test(typeOf(document).kind);
}

/** Kubernetes' and Crossplane's own kinds aside. A kind that only stood near a group in some text counts by its group. */
function kindsLeftOut(mentions: readonly Mention[], services: readonly ServicePackage[]): string[] {
  const held = services.flatMap(kindsOf);
  const left = mentions.flatMap(({ group, kind, body, by }) => {
    const isHeld = held.some((known) => known.group === group && (!body || known.kind === kind));
    return isHeld || reservedGroupProblem(group) ? [] : [{ id: kindId({ group, kind: kind ?? '*' }), by }];
  });
  return [...groupBy(left, ({ id }) => id)].map(([id, [first]]) => `${id} (${first?.by})`).sort();
}

function packageNamed(name: string, documents: readonly Document[]): string | undefined {
  const objects = documents.flatMap(({ value }): unknown[] => [value, valueAt(value, ['items'])].flat());
  const found = objects.find(
    (one) => valueAt(one, ['kind']) === PROVIDERS.kind && valueAt(one, ['metadata', 'name']) === name,
  );
  const reference = valueAt(found, ['spec', 'package']);
  return typeof reference === 'string' && hasRegistry(reference) ? reference : undefined;
}

/** Looks for a service for every group that is mentioned. A kind under a group of what is found must have a successor. */
async function needsWithoutMonolith(
  mentions: readonly Mention[],
  search: Omit<SearchOptions, 'kinds'>,
): Promise<NeededKind[]> {
  const foreign = mentions.filter(({ group }) => !reservedGroupProblem(group));
  const probes = foreign.map(({ group }) => ({ id: group, group, reason: '', optional: true }));
  const { seen } = await findServices(probes, { ...search, kinds: [] });
  const kinds = seen.flatMap(kindsOf);
  const groups = [...new Set(kinds.map(({ group }) => group))];
  const isOurs = (group: string) => groups.some((known) => group === known || group.endsWith(`.${known}`));
  const named = foreign.flatMap(({ group, kind, guessed }) =>
    kind !== undefined && isOurs(group) && !(guessed && groups.includes(group))
      ? [{ name: kindId({ group, kind }), group, kind }]
      : [],
  );
  return distinctNeeds(needsOfMentions([...kinds, ...named], foreign));
}

function kindsOf({ content }: ServicePackage): KnownKind[] {
  return content.objects.flatMap(({ crd }) => (crd ? [{ ...crd, name: kindId(crd) }] : []));
}
