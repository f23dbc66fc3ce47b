// The upgrade check: compares a package's CRDs with the live CRDs, and tests the differences on the stored objects.
import { CRDS } from '../../apis/builtin.ts';
import type { CustomResourceDefinition } from '../../apis/crd.ts';
import { keyOf } from '../../apis/package.ts';
import { hasRun } from '../../apis/revision.ts';
import type { Body, Kube } from '../client/kube/api.ts';
import { hasStatus, isRefusal } from '../client/kube/errors.ts';
import { isUpToDate } from '../format/crd/applied.ts';
import { compareCrds, type CrdChange } from '../format/crd/changes.ts';
import { findingsOf, forRollback, refusalFinding, unreadableFinding, type Finding } from '../format/crd/findings.ts';
import { judged, tally, versionsToRead, type JudgedChange, type Tally } from '../format/crd/judgement.ts';
import { convertsByWebhook, sameSpec, storageVersionOf, storedVersionsOf, versionOf } from '../format/crd/spec.ts';
import type { PackageContent, PackagedObject } from '../format/xpkg/content.ts';
import { wantedObjects, type WantedObject } from '../model/lifecycle/objects.ts';
import type { PendingRevision } from '../model/lifecycle/release-check.ts';
import type { ClusterState } from '../model/state/cluster-state.ts';
import { messageOf } from '../util/errors.ts';
import { stringifyJson } from '../util/json.ts';
import { mapParallel } from '../util/parallel.ts';
import { findNameClashes } from './name-clashes.ts';
import { servedResource } from './objects.ts';

export interface PreflightOptions {
  /** Also try each changed or added CRD on the API server. Without this, read access is enough. */
  readonly dryRun: boolean;
  /** The revision has run before. Unreadable objects, and managedFields in a dropped version, then only warn. */
  readonly rollback?: boolean;
  readonly signal?: AbortSignal;
}

export interface CheckedCrd {
  readonly name: string;
  readonly change: 'added' | 'changed' | 'unchanged';
  /** Every change but harmless additions, each with the stored objects that it affects. */
  readonly changes: readonly JudgedChange[];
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
    crds: checked.map(({ name, change, changes }) => ({ name, change, changes })),
  };
}

/**
 * Checks the pending revision's CRDs that differ from the live ones. For an upgrade, also looks for clashes of names.
 */
export async function preflightRelease(
  kube: Kube,
  pending: PendingRevision,
  state: ClusterState,
  options: Omit<PreflightOptions, 'rollback'>,
): Promise<Preflight> {
  const objects = changingCrds(pending, state, options.dryRun).map(({ object }) => object);
  const checked = await preflight(kube, pending.content, objects, { ...options, rollback: hasRun(pending.revision) });
  const isUpgrade = state.committedRevision(keyOf(pending.pkg)) !== undefined;
  const clashes = isUpgrade ? await findNameClashes(kube, pending, state, options.signal) : [];
  return { ...checked, findings: [...checked.findings, ...clashes] };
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
export async function judgeStored(
  kube: Kube,
  live: CustomResourceDefinition,
  changes: readonly CrdChange[],
  signal?: AbortSignal,
): Promise<{ changes: JudgedChange[]; unreadable?: string }> {
  // The storage version is listed first, because it needs no webhook, and if it has no objects the other lists are
  // needless.
  const isStorage = (version: string) => Number(version === storageVersionOf(live));
  const tallies: Tally[] = [];
  let empty = false;
  try {
    for (const version of versionsToRead(changes).sort((a, b) => isStorage(b) - isStorage(a))) {
      let found = tally(changes, version, []);
      let seen = 0;
      const pages = empty ? [] : kube.objects(servedResource(live, version)).pages({ signal, pageSize: PAGE_SIZE });
      for await (const page of pages) {
        found = tally(changes, version, page, found);
        seen += page.length;
      }
      empty = seen === 0;
      tallies.push(found);
    }
  } catch (error) {
    signal?.throwIfAborted();
    return { changes: judged(changes, tallies), unreadable: messageOf(error) };
  }
  return { changes: judged(changes, tallies) };
}

/** Compares `next` with the live CRD of its name and with the stored objects, and optionally sends it as a dry run. */
async function checkCrd(kube: Kube, next: CustomResourceDefinition, options: PreflightOptions): Promise<Checked> {
  const { name } = next.metadata;
  const { signal, dryRun, rollback } = options;
  const live = await kube.objects(CRDS).get(name, { signal });
  if (!live)
    return { name, change: 'added', changes: [], findings: dryRun ? await dryRunCrd(kube, live, next, signal) : [] };
  if (sameSpec(live, next)) return { name, change: 'unchanged', changes: [], findings: [] };

  const risks = compareCrds(live, next).filter(({ impact }) => impact !== 'harmless');
  const { changes, unreadable } = await judgeStored(kube, live, risks, signal);
  const findings = findingsOf(live, next, changes);
  if (unreadable !== undefined && risks.some(({ impact }) => impact === 'breaking')) {
    findings.push(unreadableFinding(name, unreadable));
  }
  if (dryRun && !findings.some(({ severity, code }) => severity === 'refused' && code !== 'StoredVersionDropped')) {
    // Keep the dropped stored versions, so that the dry run shows what would be refused after a storage migration.
    const kept = live.spec.versions
      .filter((version) => storedVersionsOf(live).includes(version.name) && !versionOf(next, version.name))
      .map((version) => ({ ...version, storage: false }));
    const versions = [...next.spec.versions, ...kept];
    findings.push(...(await dryRunCrd(kube, live, { ...next, spec: { ...next.spec, versions } }, signal)));
  }
  return { name, change: 'changed', changes, findings: rollback ? findings.map(forRollback) : findings };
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
