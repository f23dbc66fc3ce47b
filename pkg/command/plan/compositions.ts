// Checks that the kinds and fields which Compositions and other manifests use still exist after a plan.
import { CRDS } from '../../../apis/builtin.ts';
import { crdNameOf } from '../../../apis/crd.ts';
import { COMPOSITIONS } from '../../../apis/installed.ts';
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { keyOf, packageKey } from '../../../apis/package.ts';
import type { Kube } from '../../client/kube/api.ts';
import { listCompositions, type ListedComposition, mentionsAmong } from '../../cluster/compositions.ts';
import { mayHoldUpgrades, type MentionsOfGroup } from '../../cluster/preflight.ts';
import { breaksBetween, type Breaks } from '../../format/compositions/breaks.ts';
import { mentionsIn, mergeMentions, type Mention, type Mentions } from '../../format/compositions/mentions.ts';
import { optionalCrds } from '../../format/crd/selection.ts';
import { type Document, valueAt } from '../../format/manifests/document.ts';
import { readCrd } from '../../format/xpkg/content.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { inactiveKinds, listProviderKinds, missingKinds, type ProviderKinds } from '../../model/usage/kinds.ts';
import { groupBy } from '../../util/collections.ts';
import { mapParallel } from '../../util/parallel.ts';
import type { PlanContext } from './context.ts';
import { crdsOwnedOnlyByRunningRevision } from './crds.ts';
import type { Forecast } from './forecast.ts';
import type { PlanRequest } from './intent.ts';
import { Notice, type CompositionBreak, type PlannedCrd } from './model.ts';
import { activatesNewRevision } from './package-plan.ts';

/** A CRD whose schema changes, that is removed, or that no provider reconciles any more. */
interface AffectedCrd {
  readonly crd: string;
  readonly package: string;
  /** Loads the schemas, and returns a function that lists what breaks for one mention of the kind. */
  readonly judge: () => Promise<(mention: Mention) => Breaks>;
}

const CONCURRENCY = 3;

/** Returns a function that lists the cluster's Compositions at its first call. */
export function compositionLister(kube: Kube | undefined): PlanContext['listCompositions'] {
  let listed: Promise<ListedComposition[]> | undefined;
  return () => (listed ??= kube ? listCompositions(kube) : Promise.resolve([]));
}

/**
 * Returns a function that reads the Compositions that the manager's upgrade check will see once the files are applied.
 */
export function compositionsWithFiles(
  list: PlanContext['listCompositions'],
  state: ClusterState,
  { files, base }: PlanRequest,
): MentionsOfGroup {
  const given = files.others.map(({ value }) => value).filter((one) => valueAt(one, ['kind']) === COMPOSITIONS.kind);
  const replaced = new Set([...given, ...(base?.others.map(({ value }) => value) ?? [])].map(kindAndName));
  const load = async () => {
    const live = mentionsAmong(await list(), (one) => !replaced.has(kindAndName(one)) && mayHoldUpgrades(one, state));
    const { mentions } = mergeMentions([live, ...given.map((one) => mentionsIn(one, kindAndName(one)))]);
    return groupBy(mentions, ({ group }) => group);
  };
  let byGroup: ReturnType<typeof load> | undefined;
  return async (group) => (await (byGroup ??= load())).get(group) ?? [];
}

/** Finds the Compositions that the plan breaks, by a change to a CRD or by removing a Function that they call. */
export async function checkCompositions(
  forecast: Forecast,
  crds: readonly PlannedCrd[],
  request: PlanRequest,
  context: PlanContext,
): Promise<{ breaks: CompositionBreak[]; notices: Notice[] }> {
  const { kube } = context;
  const affected = kube
    ? [...crdsWithSchemaChanges(forecast, kube), ...crdsRemovedOrUnreconciled(forecast, crds, context)]
    : [];
  const functions = removedFunctionKeys(forecast);
  if (!kube || affected.length + functions.size === 0) return { breaks: [], notices: [] };

  const [{ mentions, unread, calls = [] }, served] = await Promise.all([
    readFutureMentions(forecast, request, context),
    kube.discoverAll(),
  ]);
  const kinds = new Map(served.map((resource) => [crdNameOf(resource), resource]));
  const byGroup = groupBy(mentions, ({ group }) => group);
  const judged = await mapParallel(affected, CONCURRENCY, async ({ judge, ...crd }) => {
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
    return isUncertain ? `${mention.by}: not all that it writes to a ${kind} is literal text` : [];
  });
  const staged = new Set(forecast.plans.filter(({ action }) => action === 'stage').map(({ key }) => key));
  // A step's functionRef is always readable, so unread steps do not matter if only Functions are removed.
  const unchecked = affected.length > 0 || calls.length === 0 ? [...unread, ...uncertain] : [];
  return { breaks, notices: [...breakNotices(breaks, staged), ...unreadNotices(unchecked)] };
}

/** A pipeline calls a Function by name, so a Function that is installed again under another name counts as removed. */
function removedFunctionKeys({ plans, removals }: Forecast): Set<string> {
  const gone = removals.filter(({ pkg, hold }) => pkg.kind === 'Function' && !hold).map(({ pkg }) => keyOf(pkg));
  return new Set(gone.filter((key) => !plans.some((plan) => plan.key === key)));
}

/** Includes the CRDs of held and staged packages, so that one plan shows everything that has to be fixed. */
function crdsWithSchemaChanges({ plans }: Forecast, kube: Kube): AffectedCrd[] {
  return plans.flatMap(({ key, check, pending }) =>
    (check?.preflight?.crds ?? []).flatMap(({ name, changes, breaks }): AffectedCrd[] => {
      const object = changes.length > 0 && pending?.content.objects.find(({ crd }) => crd?.name === name);
      if (!pending || !object) return [];
      const judge = async () => {
        if (breaks) return breaks;
        const [live, next] = await Promise.all([kube.objects(CRDS).get(name), readCrd(pending.content, object)]);
        return breaksBetween(live ?? next, next);
      };
      return [{ crd: name, package: key, judge }];
    }),
  );
}

/** The CRDs that the plan deletes, and those that stay although no package ships them any more. */
function crdsRemovedOrUnreconciled(
  { plans, removals }: Forecast,
  crds: readonly PlannedCrd[],
  context: PlanContext,
): AffectedCrd[] {
  const returning = new Set(removals.filter(({ returns }) => returns).map(({ pkg }) => keyOf(pkg)));
  const shipped = new Set(plans.flatMap((plan) => plan.crds.map(({ name }) => name)));
  const waiting = plans
    .filter((plan) => plan.check && !activatesNewRevision(plan))
    .flatMap((plan) => crdsOwnedOnlyByRunningRevision(plan, context));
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

/**
 * The kinds that Compositions and other manifests mention once the plan is applied. A Composition in the files or in a
 * new Configuration replaces the cluster's Composition of the same name.
 */
async function readFutureMentions(
  { plans, removals }: Forecast,
  { files, base }: PlanRequest,
  context: PlanContext,
): Promise<Mentions> {
  const contents = plans.flatMap(({ action, pending }) => (action !== 'stay' && pending ? pending.content : []));
  const packaged = await Promise.all(
    contents.flatMap((content) =>
      content.objects.filter(({ kind }) => kind === COMPOSITIONS.kind).map((object) => content.read(object)),
    ),
  );
  const given = [...files.others.map(({ value }) => value), ...packaged];
  const superseded = new Set([...given, ...(base?.others.map(({ value }) => value) ?? [])].map(kindAndName));
  const gone = new Set(removals.filter(({ hold }) => !hold).map(({ pkg }) => keyOf(pkg)));
  const isKept = (live: KubeObject) =>
    !superseded.has(`${COMPOSITIONS.kind} ${live.metadata.name}`) &&
    !gone.has(context.before.packageOwning(live) ?? '');
  return mergeMentions([
    mentionsAmong(await context.listCompositions(), isKept),
    ...given.map((one) => mentionsIn(one, kindAndName(one))),
  ]);
}

function kindAndName(manifest: unknown): string {
  return [['kind'], ['metadata', 'name']].map((path) => String(valueAt(manifest, path))).join(' ');
}

/** One notice for each broken Composition. It is harm unless every package that causes the break is only staged. */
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
  return [...new Set(unread)].map((what) =>
    Notice.warning('CompositionUnread', `Could not check ${what.replace(/\.$/, '')}.`),
  );
}

/**
 * Reports the manifests that use a kind which no activation policy will activate. That is harm unless the base had the
 * same problem, so that an older mistake stops no unrelated merge.
 */
export function missingKindNotices({ plans }: Forecast, { files, base }: PlanRequest, state: ClusterState): Notice[] {
  const arriving = plans
    .filter(activatesNewRevision)
    .flatMap(({ key, pending }): ProviderKinds[] =>
      pending ? [{ key, isSafeStart: true, kinds: optionalCrds(pending.content) }] : [],
    );
  const staying = listProviderKinds(state).filter(({ key }) => !arriving.some((one) => one.key === key));
  const inactive = inactiveKinds(state, [...arriving, ...staying]);
  const missingIn = (documents: readonly Document[]) =>
    missingKinds(
      documents.flatMap(({ value }) => mentionsIn(value, kindAndName(value)).mentions),
      inactive,
    );
  if (inactive.length === 0) return [];
  const known = new Set(missingIn(base?.others ?? []).map(({ message }) => message));
  return missingIn(files.others).map(({ message, command }) => ({
    severity: 'warning',
    code: 'MissingKind',
    message: `${message} Add to an activation policy among the files, or run: ${command}`,
    harm: !known.has(message) || undefined,
  }));
}
