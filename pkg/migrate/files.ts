// Finds the services that a set of manifests needs, with no cluster.
import { PROVIDERS } from '../../apis/package.ts';
import { parseTemplate } from '../family/template.ts';
import { valueAt, type Document, type Documents } from '../manifests/document.ts';
import { describePosition, throwProblems } from '../manifests/problems.ts';
import { hasRegistry } from '../oci/reference.ts';
import { reservedGroupProblem } from '../rbac/groups.ts';
import { identities } from '../solver/identity.ts';
import { UserError } from '../util/errors.ts';
import type { PackageSource } from '../xpkg/source.ts';
import { freeName } from './members.ts';
import { mentionsIn, mergeMentions, type Mention } from './mentions.ts';
import { distinctNeeds, kindId, needsOfMentions, type KnownKind, type Need } from './needs.ts';
import type { Request } from './plan.ts';
import { findHeirs, refuseHeirless, type Heir, type Hunt } from './search.ts';
import { serviceRows, type Selection } from './summary.ts';

/** The monolith is an image, or the name of a Provider among the files. Failing both, the family's groups decide. */
export async function selectFromFiles(
  read: Documents,
  request: Omit<Request, 'mode'>,
  source: PackageSource,
): Promise<Selection> {
  throwProblems(read.problems);
  const template = parseTemplate(request.template);
  const { mentions, unread } = mergeMentions(
    read.documents.map((one) => mentionsIn(one.value, describePosition(one.locate()))),
  );
  const hunt = {
    template,
    source,
    pullSecrets: [],
    identities: identities([], []),
    installed: new Map(),
    keep: request.keep,
  };

  const reference = hasRegistry(request.monolith) ? request.monolith : packageNamed(request.monolith, read.documents);
  const content = reference === undefined ? undefined : await source.load(reference);
  const kinds = content?.objects.flatMap(({ crd }) => crd ?? []);
  const needs = kinds ? distinctNeeds(needsOfMentions(kinds, mentions)) : await needsWithoutMonolith(mentions, hunt);
  const found = await findHeirs(needs, { ...hunt, kinds: kinds ?? [] });
  refuseHeirless(found, template);
  const heirs = found.layers.flat();
  if (heirs.length === 0) {
    throw new UserError(
      [`These files use no kind that was found in ${request.template}.`, ...found.failures.slice(0, 3)].join('\n  '),
    );
  }
  const required = new Set(heirs.flatMap(({ requires }) => requires));
  const members = heirs.map((heir) => ({ heir, name: freeName(heir, required.has(heir.key), new Set()) }));
  return { monolith: request.monolith, members: serviceRows(members, needs, request.keep), unread };
}

function packageNamed(name: string, documents: readonly Document[]): string | undefined {
  const objects = documents.flatMap(({ value }): unknown[] => [value, valueAt(value, ['items'])].flat());
  const found = objects.find(
    (one) => valueAt(one, ['kind']) === PROVIDERS.kind && valueAt(one, ['metadata', 'name']) === name,
  );
  const reference = valueAt(found, ['spec', 'package']);
  return typeof reference === 'string' && hasRegistry(reference) ? reference : undefined;
}

/** Looks for a service for every group that is mentioned. A kind under a group of what is found must have an heir. */
async function needsWithoutMonolith(mentions: readonly Mention[], hunt: Omit<Hunt, 'kinds'>): Promise<Need[]> {
  const foreign = mentions.filter(({ group }) => !reservedGroupProblem(group));
  const probes = foreign.map(({ group }) => ({ id: group, group, reason: '', optional: true }));
  const { seen } = await findHeirs(probes, { ...hunt, kinds: [] });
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

function kindsOf({ content }: Heir): KnownKind[] {
  return content.objects.flatMap(({ crd }) => (crd ? [{ ...crd, name: kindId(crd) }] : []));
}
