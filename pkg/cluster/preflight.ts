// The upgrade check: compares a package's CRDs with the live CRDs, and tests the differences on the stored objects.
import { CRDS } from '../../apis/builtin.ts';
import { splitCrdName, type CustomResourceDefinition } from '../../apis/crd.ts';
import { type KubeObject, controllerOf, isDeleting, namesOf } from '../../apis/kubernetes.ts';
import { packageKeyOf } from '../../apis/package-kinds.ts';
import { PROVIDERS, keyOf } from '../../apis/package.ts';
import { hasRunBefore } from '../../apis/revision.ts';
import type { Body, Kube } from '../client/kube/api.ts';
import { hasStatus, isRefusal } from '../client/kube/errors.ts';
import { type Breaks, breaksBetween } from '../format/compositions/breaks.ts';
import type { Mention } from '../format/compositions/mentions.ts';
import { isUpToDate } from '../format/crd/applied.ts';
import { compareCrds, type CrdChange } from '../format/crd/changes.ts';
import {
  compositionFinding,
  droppedFindings,
  buildFindings,
  forRollback,
  refusalFinding,
  unreadableFinding,
  type Finding,
} from '../format/crd/findings.ts';
import {
  withTouchedObjects,
  tallyPage,
  versionsToRead,
  type JudgedChange,
  type Tally,
} from '../format/crd/judgement.ts';
import {
  convertsByWebhook,
  sameSpec,
  storageVersionName,
  storedVersionNames,
  findVersion,
} from '../format/crd/spec.ts';
import type { PackageContent, PackagedObject } from '../format/xpkg/content.ts';
import { droppedDefinitions, wantedObjects, type WantedObject } from '../model/lifecycle/objects.ts';
import type { PendingRevision } from '../model/lifecycle/release-check.ts';
import { ResourceTally } from '../model/runtime/resource-health.ts';
import type { ClusterState } from '../model/state/cluster-state.ts';
import { groupBy } from '../util/collections.ts';
import { messageOf } from '../util/errors.ts';
import { ExpiringCache } from '../util/expiring-cache.ts';
import { stringifyJson } from '../util/json.ts';
import { mapParallel } from '../util/parallel.ts';
import { listCompositions, mentionsAmong } from './compositions.ts';
import { findNameClashes } from './name-clashes.ts';
import { countObjects, servedResource } from './objects.ts';
import pLimit from 'p-limit';

/** The places where Compositions name a kind of an API group. */
export type MentionsOfGroup = (group: string) => Promise<readonly Mention[]>;

export interface PreflightOptions {
  /** Also try each changed or added CRD on the API server. Without this, read access is enough. */
  readonly dryRun: boolean;
  /** The revision has run before. Unreadable objects, and managedFields in a dropped version, then only warn. */
  readonly rollback?: boolean;
  /** Reads the Compositions to check the changes against. Called only if a change could break one. */
  readonly compositions?: MentionsOfGroup;
  /** The old pods have stopped, so objects of a CRD with a conversion webhook are read in the storage version only. */
  readonly isWebhookDown?: boolean;
  readonly signal?: AbortSignal;
}

export interface ReleaseCheckOptions extends Omit<PreflightOptions, 'rollback'> {
  /** Whether another package of the same change provides a CRD that this release drops. */
  readonly isProvidedElsewhere?: (crdName: string) => boolean | Promise<boolean>;
}

export interface CheckedCrd {
  readonly name: string;
  readonly change: 'added' | 'changed' | 'unchanged';
  /** Every change but harmless additions, each with the stored objects that it affects. */
  readonly changes: readonly JudgedChange[];
  /** Set if the check has listed the CRD's objects, so that the caller need not list them again. */
  readonly stored?: StoredObjects;
  /** Set if the check has compared the CRD with Compositions, so that the caller need not read the CRD again. */
  readonly breaks?: (mention: Mention) => Breaks;
}

export interface StoredObjects {
  readonly count: number;
  /** How many of them have the condition Synced. */
  readonly synced: number;
}

export interface Preflight {
  readonly findings: Finding[];
  /** Whether the API server would accept the present CRDs again after the upgrade. */
  readonly reversible: boolean;
  readonly crds: CheckedCrd[];
}

type Checked = CheckedCrd & { readonly findings: readonly Finding[] };

/** How many CRDs are checked concurrently. Each check holds two full CRDs and a page of objects in memory. */
const CONCURRENCY = 3;
const PAGE_SIZE = 250;
const CONFLICT_RETRIES = 5;
/** How long a list of the Compositions is used for further checks. */
const COMPOSITIONS_MS = 4000;

/** Packages leave their conversion webhook's address empty, and the API server requires one even in a dry run. */
const PLACEHOLDER = { service: { name: 'placeholder', namespace: 'default' } };

/** Checks the CRDs among `objects`. Writes nothing. */
export async function preflight(
  kube: Kube,
  content: PackageContent,
  objects: readonly PackagedObject[],
  options: PreflightOptions,
): Promise<Preflight> {
  const check = (object: PackagedObject) =>
    content.use(object, (crd) => checkCrd(kube, crd as unknown as CustomResourceDefinition, options));
  const checked = await mapParallel(
    objects.filter(({ crd }) => crd),
    CONCURRENCY,
    check,
  );
  const findings = checked.flatMap((crd) => crd.findings);
  return {
    findings,
    reversible: !findings.some(({ code }) => code === 'Irreversible'),
    crds: checked.map(({ findings: _findings, ...crd }) => crd),
  };
}

/**
 * Checks the pending revision's CRDs that differ from the live ones. For an upgrade, also looks for clashes of names and,
 * unless Crossplane manages the package, for dropped kinds that are in use and for Compositions that would break.
 */
export async function preflightRelease(
  kube: Kube,
  pending: PendingRevision,
  state: ClusterState,
  given: ReleaseCheckOptions,
): Promise<Preflight> {
  const key = keyOf(pending.pkg);
  const isUpgrade = state.committedRevision(key) !== undefined;
  const mayHold = isUpgrade && state.managerOf(key) === 'xfam';
  const { compositions = sharedCompositionReader(kube, state) } = given;
  const options = {
    ...given,
    rollback: hasRunBefore(pending.revision),
    compositions: mayHold ? compositions : undefined,
  };
  const objects = changingCrds(pending, state, options.dryRun).map(({ object }) => object);
  const checked = await preflight(kube, pending.content, objects, options);
  const clashes = isUpgrade ? await findNameClashes(kube, pending, state, options.signal) : [];
  const dropped = mayHold ? await checkDroppedKinds(kube, pending, state, { ...given, compositions }) : [];
  return {
    ...checked,
    findings: [...checked.findings, ...clashes, ...(options.rollback ? dropped.map(forRollback) : dropped)],
  };
}

/** Returns a function that reads the Compositions, and shares the result among concurrent and recent calls. */
export function sharedCompositionReader(kube: Kube, state: ClusterState): MentionsOfGroup {
  const [cache, oneAtATime] = [new ExpiringCache<Map<string, Mention[]>>(() => new Date()), pLimit(1)];
  const load = async () => {
    const { mentions } = mentionsAmong(await listCompositions(kube), (one) => mayHoldUpgrades(one, state));
    return groupBy(mentions, ({ group }) => group);
  };
  return async (group) =>
    (await oneAtATime(() => cache.getOrLoad('all', load, (_, tookMs) => COMPOSITIONS_MS + tookMs))).get(group) ?? [];
}

/**
 * False for a Composition that is being deleted, and for one of a Configuration that is being upgraded or deleted: that
 * upgrade may be waiting for the very provider version that its old Compositions would hold back.
 */
export function mayHoldUpgrades(composition: KubeObject, state: ClusterState): boolean {
  const revision = state.revisionOf(controllerOf(composition)?.uid ?? '');
  const pkg = revision && state.packageOf(packageKeyOf(revision));
  if (pkg && (pkg.spec.package !== revision.spec.image || isDeleting(pkg))) return false;
  return !isDeleting(composition);
}

/** Holds for the CRDs that the release drops while objects or Compositions use them. A dropped XRD only warns. */
async function checkDroppedKinds(
  kube: Kube,
  { pkg, content }: PendingRevision,
  state: ClusterState,
  { compositions, isProvidedElsewhere, signal }: ReleaseCheckOptions,
): Promise<Finding[]> {
  const dropped: string[] = [];
  for (const name of namesOf(droppedDefinitions(keyOf(pkg), content, state)))
    if (!(await isProvidedElsewhere?.(name))) dropped.push(name);
  if (dropped.length === 0) return [];
  // Crossplane goes on reconciling the composites of an XRD that a Configuration has dropped.
  const isProvider = pkg.kind === PROVIDERS.kind;
  const findings = droppedFindings(await countObjects(kube, dropped, { signal }), isProvider ? 'hold' : 'warning');
  for (const name of isProvider ? dropped : []) {
    const used = (await compositions?.(splitCrdName(name).group)) ?? [];
    const live = used.length > 0 && (await kube.objects(CRDS).get(name, { signal }));
    const mentions = live ? mentionsOfKind(used, live) : [];
    findings.push(...brokenCompositions(name, mentions, () => ['the release no longer has this kind']));
  }
  return findings;
}

/** The pending revision's CRDs that differ from the live ones. With `added`, also those that do not exist yet. */
export function changingCrds({ pkg, content }: PendingRevision, state: ClusterState, added: boolean): WantedObject[] {
  return wantedObjects(keyOf(pkg), content, state).filter(
    ({ object, live }) => object.crd && (live ? !isUpToDate(live, object) : added),
  );
}

/**
 * Finds the stored objects that each change affects, listing them once for each API version needed. `unreadable` is the
 * error if a list failed.
 */
export async function findTouchedObjects(
  kube: Kube,
  live: CustomResourceDefinition,
  changes: readonly CrdChange[],
  signal?: AbortSignal,
  onlyVersion?: string,
): Promise<{ changes: JudgedChange[]; unreadable?: string; stored?: StoredObjects }> {
  // The storage version is listed first, because it needs no webhook, and if it has no objects the other lists are
  // needless.
  const isStorage = (version: string) => Number(version === storageVersionName(live));
  const tallies: Tally[] = [];
  let stored: StoredObjects | undefined;
  try {
    const versions = versionsToRead(changes).filter((version) => version === (onlyVersion ?? version));
    for (const version of versions.sort((a, b) => isStorage(b) - isStorage(a))) {
      let found = tallyPage(changes, version, []);
      let seen = 0;
      const health = new ResourceTally({ now: new Date() });
      const pages =
        stored?.count === 0 ? [] : kube.objects(servedResource(live, version)).pages({ signal, pageSize: PAGE_SIZE });
      for await (const page of pages) {
        found = tallyPage(changes, version, page, found);
        seen += page.length;
        if (!stored) for (const object of page) health.add(live.metadata.name, object);
      }
      stored ??= { count: seen, synced: health.result().synced };
      tallies.push(found);
    }
  } catch (error) {
    signal?.throwIfAborted();
    return { changes: withTouchedObjects(changes, tallies), unreadable: messageOf(error) };
  }
  return { changes: withTouchedObjects(changes, tallies), stored };
}

/** Compares `next` with the live CRD of its name and with the stored objects, and optionally sends it as a dry run. */
async function checkCrd(kube: Kube, next: CustomResourceDefinition, options: PreflightOptions): Promise<Checked> {
  const { name } = next.metadata;
  const { signal, dryRun, rollback, compositions } = options;
  const live = await kube.objects(CRDS).get(name, { signal });
  if (!live)
    return { name, change: 'added', changes: [], findings: dryRun ? await dryRunCrd(kube, live, next, signal) : [] };
  if (sameSpec(live, next)) return { name, change: 'unchanged', changes: [], findings: [] };

  const risks = compareCrds(live, next).filter(({ impact }) => impact !== 'harmless');
  const onlyVersion = options.isWebhookDown && convertsByWebhook(live) ? storageVersionName(live) : undefined;
  const { changes, unreadable, stored } = await findTouchedObjects(kube, live, risks, signal, onlyVersion);
  const findings = buildFindings(live, next, changes);
  const couldHold = risks.some(
    ({ impact, code, probes }) => impact === 'breaking' || (code === 'DefaultChanged' && probes.size > 0),
  );
  if (unreadable !== undefined && couldHold) findings.push(unreadableFinding(name, unreadable));
  const mayBreak = risks.some(({ impact, code }) => impact !== 'notable' || code === 'ServedVersionRemoved');
  const mentions = compositions && mayBreak ? mentionsOfKind(await compositions(live.spec.group), live) : [];
  const breaks = mentions.length > 0 ? breaksBetween(live, next) : undefined;
  if (breaks) findings.push(...brokenCompositions(name, mentions, (mention) => breaks(mention).clauses));
  if (dryRun && !findings.some(({ severity, code }) => severity === 'refused' && code !== 'StoredVersionDropped')) {
    // Keep the dropped stored versions, so that the dry run shows what would be refused after a storage migration.
    const kept = live.spec.versions
      .filter((version) => storedVersionNames(live).includes(version.name) && !findVersion(next, version.name))
      .map((version) => ({ ...version, storage: false }));
    const versions = [...next.spec.versions, ...kept];
    findings.push(...(await dryRunCrd(kube, live, { ...next, spec: { ...next.spec, versions } }, signal)));
  }
  return {
    name,
    change: 'changed',
    changes,
    stored,
    breaks,
    findings: rollback ? findings.map(forRollback) : findings,
  };
}

/** Those of its group's `mentions` that name the CRD's kind. */
function mentionsOfKind(mentions: readonly Mention[], { spec }: CustomResourceDefinition): Mention[] {
  return mentions.filter(({ kind }) => kind === spec.names.kind);
}

/** One finding for each Composition among `mentions` for which `whatBreaks` returns a clause. */
function brokenCompositions(
  crd: string,
  mentions: readonly Mention[],
  whatBreaks: (one: Mention) => readonly string[],
) {
  return [...groupBy(mentions, ({ by }) => by)].flatMap(([by, own]) => {
    const clauses = [...new Set(own.flatMap(whatBreaks))];
    return clauses.length > 0 ? compositionFinding(crd, by, clauses) : [];
  });
}

/** Sends `next` as a dry-run create or update. Returns a finding if the API server refuses it. */
async function dryRunCrd(
  kube: Kube,
  live: CustomResourceDefinition | undefined,
  next: CustomResourceDefinition,
  signal: AbortSignal | undefined,
  retries = CONFLICT_RETRIES,
): Promise<Finding[]> {
  const { name } = next.metadata;
  try {
    await kube.metadata(CRDS)[live ? 'update' : 'create'](dryRunBody(live, next), { dryRun: true, signal });
    return [];
  } catch (error) {
    if (hasStatus(error, 404, 409) && retries > 0) {
      return dryRunCrd(kube, await kube.objects(CRDS).get(name, { signal }), next, signal, retries - 1);
    }
    if (isRefusal(error)) return [refusalFinding(name, messageOf(error))];
    throw error;
  }
}

/** `next` with the live CRD's metadata and webhook address, as the manager would write it. */
function dryRunBody(
  live: CustomResourceDefinition | undefined,
  next: CustomResourceDefinition,
): Body<CustomResourceDefinition> {
  const clientConfig = live?.spec.conversion?.webhook?.clientConfig ?? PLACEHOLDER;
  const conversion = convertsByWebhook(next)
    ? { strategy: 'Webhook', webhook: { ...next.spec.conversion?.webhook, clientConfig } }
    : next.spec.conversion;
  const metadata = {
    ...live?.metadata,
    name: next.metadata.name,
    labels: { ...live?.metadata.labels, ...next.metadata.labels },
    annotations: { ...live?.metadata.annotations, ...next.metadata.annotations },
  };
  return { metadata, json: stringifyJson({ ...next, metadata, spec: { ...next.spec, conversion } }) };
}
