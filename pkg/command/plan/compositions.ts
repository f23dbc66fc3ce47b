// Checks a forecast against what Compositions write, as they will be: those of the cluster, the files and the packages.
import { CRDS } from '../../../apis/builtin.ts';
import { crdNameOf } from '../../../apis/crd.ts';
import { COMPOSITIONS } from '../../../apis/installed.ts';
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { keyOf, packageKey } from '../../../apis/package.ts';
import { breaksBetween, type Breaks } from '../../format/compositions/breaks.ts';
import { mentionsIn, mergeMentions, type Mention, type Mentions } from '../../format/compositions/mentions.ts';
import { readCompositions } from '../../cluster/compositions.ts';
import type { Kube } from '../../client/kube/api.ts';
import { valueAt } from '../../format/manifests/document.ts';
import { groupBy } from '../../util/collections.ts';
import { mapParallel } from '../../util/parallel.ts';
import { readCrd } from '../../format/xpkg/content.ts';
import type { PlanContext } from './context.ts';
import { droppedBy } from './crds.ts';
import type { Forecast } from './forecast.ts';
import type { PlanRequest } from './intent.ts';
import type { CompositionBreak, Notice, PlannedCrd } from './model.ts';
import { takesOver } from './package-plan.ts';

/** A CRD that changes or is left behind. */
interface Affected {
  readonly crd: string;
  readonly package: string;
  readonly judge: () => Promise<(mention: Mention) => Breaks>;
}

const SIDE_BY_SIDE = 3;

export async function checkCompositions(
  forecast: Forecast,
  crds: readonly PlannedCrd[],
  request: PlanRequest,
  context: PlanContext,
): Promise<{ breaks: CompositionBreak[]; notices: Notice[] }> {
  const { kube } = context;
  const affected = kube ? [...changedIn(forecast, kube), ...leftBehindIn(forecast, crds, context)] : [];
  const functions = functionsGoneIn(forecast);
  if (!kube || affected.length + functions.size === 0) return { breaks: [], notices: [] };

  const [{ mentions, unread, calls = [] }, served] = await Promise.all([
    compositionsAfter(forecast, request, kube, context),
    kube.discoverAll(),
  ]);
  const kinds = new Map(served.map((resource) => [crdNameOf(resource), resource]));
  const byGroup = groupBy(mentions, ({ group }) => group);
  const judged = await mapParallel(affected, SIDE_BY_SIDE, async ({ judge, ...crd }) => {
    const { group = '', kind = '' } = kinds.get(crd.crd) ?? {};
    const own = byGroup.get(group)?.filter((mention) => (mention.kind ?? kind) === kind) ?? [];
    const breaksOf = own.length > 0 ? await judge() : undefined;
    return own.flatMap((mention) => (breaksOf ? [{ ...crd, kind, mention, ...breaksOf(mention) }] : []));
  });

  const found = judged.flat().flatMap(({ mention, kind, clauses, package: key, crd }) =>
    (mention.kind ? clauses : []).map((clause): CompositionBreak => {
      return { subject: mention.by.replace(' ', '/'), package: key, crd, description: `${kind}: ${clause}` };
    }),
  );
  for (const { name, by } of calls) {
    const key = packageKey('Function', name);
    const description = `It calls the Function ${name}, which is removed`;
    if (functions.has(key)) found.push({ subject: by.replace(' ', '/'), package: key, description });
  }
  const breaks = [...new Map(found.map((one) => [`${one.subject} ${one.crd} ${one.description}`, one])).values()];
  const uncertain = judged.flat().flatMap(({ mention, kind, clauses, isUncertain }) => {
    if (!mention.kind)
      return isUncertain || clauses.length > 0 ? `${mention.by}: it computes a kind of ${mention.group}` : [];
    return isUncertain ? `${mention.by}: not all that it writes to a ${kind} is spelt out` : [];
  });
  const staged = new Set(forecast.plans.filter(({ action }) => action === 'stage').map(({ key }) => key));
  // A step's function is always spelt out, so an unread step hides nothing from the removal of one.
  const hiding = affected.length > 0 || calls.length === 0 ? [...unread, ...uncertain] : [];
  return { breaks, notices: [...breakNotices(breaks, staged), ...unreadNotices(hiding)] };
}

/** Their keys. A pipeline calls a Function by its name, so one that comes back under another name is gone too. */
function functionsGoneIn({ plans, removals }: Forecast): Set<string> {
  const gone = removals.filter(({ pkg, hold }) => pkg.kind === 'Function' && !hold).map(({ pkg }) => keyOf(pkg));
  return new Set(gone.filter((key) => !plans.some((plan) => plan.key === key)));
}

/** Of held and staged packages too, so that one plan shows all that there is to mend. */
function changedIn({ plans }: Forecast, kube: Kube): Affected[] {
  return plans.flatMap(({ key, check, pending }) =>
    (check?.preflight?.crds ?? []).flatMap(({ name, changes }): Affected[] => {
      const object = changes.length > 0 && pending?.content.objects.find(({ crd }) => crd?.name === name);
      if (!pending || !object) return [];
      const judge = async () => {
        const [live, next] = await Promise.all([kube.objects(CRDS).get(name), readCrd(pending.content, object)]);
        return breaksBetween(live ?? next, next);
      };
      return [{ crd: name, package: key, judge }];
    }),
  );
}

function leftBehindIn({ plans, removals }: Forecast, crds: readonly PlannedCrd[], context: PlanContext): Affected[] {
  const returning = new Set(removals.filter(({ returns }) => returns).map(({ pkg }) => keyOf(pkg)));
  const shipped = new Set(plans.flatMap((plan) => plan.crds.map(({ name }) => name)));
  const waiting = plans.filter((plan) => plan.check && !takesOver(plan)).flatMap((plan) => droppedBy(plan, context));
  const left = [
    ...crds.filter((crd) => ['remove', 'keep'].includes(crd.action) && !returning.has(crd.package)),
    ...waiting.filter(({ name }) => !shipped.has(name)).map((crd) => ({ ...crd, action: 'keep' })),
  ];
  const added = new Set(crds.filter(({ action }) => action === 'add').map(({ name }) => name));
  return left
    .filter(({ name }) => !added.has(name))
    .map(({ name, package: key, action }) => {
      const clause = action === 'remove' ? 'the kind is no longer served' : 'nothing reconciles the kind any more';
      return { crd: name, package: key, judge: async () => () => ({ clauses: [clause], isUncertain: false }) };
    });
}

/** What the files or an arriving package hold takes the place of its namesake in the cluster. */
async function compositionsAfter(
  { plans, removals }: Forecast,
  { files, base }: PlanRequest,
  kube: Kube,
  { before }: PlanContext,
): Promise<Mentions> {
  const contents = plans.flatMap(({ action, pending }) => (action !== 'stay' && pending ? pending.content : []));
  const packaged = await Promise.all(
    contents.flatMap((content) =>
      content.objects.filter(({ kind }) => kind === COMPOSITIONS.kind).map((object) => content.read(object)),
    ),
  );
  const given = [...files.others.map(({ value }) => value), ...packaged];
  const superseded = new Set([...given, ...(base?.others.map(({ value }) => value) ?? [])].map(labelFor));
  const gone = new Set(removals.filter(({ hold }) => !hold).map(({ pkg }) => keyOf(pkg)));
  const stays = (live: KubeObject) =>
    !superseded.has(`${COMPOSITIONS.kind} ${live.metadata.name}`) && !gone.has(before.packageOwning(live) ?? '');
  return mergeMentions([await readCompositions(kube, stays), ...given.map((one) => mentionsIn(one, labelFor(one)))]);
}

function labelFor(manifest: unknown): string {
  return [['kind'], ['metadata', 'name']].map((path) => String(valueAt(manifest, path))).join(' ');
}

function breakNotices(breaks: readonly CompositionBreak[], staged: ReadonlySet<string>): Notice[] {
  return [...groupBy(breaks, ({ subject }) => subject)].map(([subject, own]) => {
    const harm = own.some((one) => !staged.has(one.package));
    const clauses = own.map(({ description }) => description);
    const shown = clauses.length > 3 ? [...clauses.slice(0, 3), `and ${clauses.length - 3} more`] : clauses;
    const sequel = harm ? 'Change it first, or in the same commit.' : 'This counts once the package is activated.';
    const message = `it would break. ${shown.join('; ')}. ${sequel}`;
    return { severity: 'warning', code: 'CompositionBroken', subject, message, harm: harm || undefined };
  });
}

function unreadNotices(unread: readonly string[]): Notice[] {
  return [...new Set(unread)].map((what) => ({
    severity: 'warning',
    code: 'CompositionUnread',
    message: `Could not check ${what.replace(/\.$/, '')}.`,
  }));
}
