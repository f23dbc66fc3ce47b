// The check before cutover: a package's CRDs against the live ones and the objects stored under them.
import pLimit from 'p-limit';
import { CRDS } from '../../apis/builtin.ts';
import type { CustomResourceDefinition } from '../../apis/crd.ts';
import { compareCrds, type CrdChange } from '../crd/changes.ts';
import { findingsOf, forRollback, refusalFinding, unreadableFinding, type Finding } from '../crd/findings.ts';
import { judged, tally, versionsToRead, type JudgedChange, type Tally } from '../crd/judgement.ts';
import { convertsByWebhook, sameSpec, storageVersionOf } from '../crd/spec.ts';
import type { Body, Kube } from '../kube/api.ts';
import { hasStatus } from '../kube/errors.ts';
import { messageOf } from '../util/errors.ts';
import { stringifyJson } from '../util/json.ts';
import type { PackageContent, PackagedObject } from '../xpkg/content.ts';
import { servedResource } from './objects.ts';

export interface PreflightOptions {
  /** Also try each changed or added CRD on the API server. Without this, read access is enough. */
  readonly dryRun: boolean;
  /** Objects that cannot be read, or that were written in a version that goes, only warn. */
  readonly rollback?: boolean;
  readonly signal?: AbortSignal;
}

export interface CheckedCrd {
  readonly name: string;
  readonly change: 'added' | 'changed' | 'unchanged';
  /** By field, additions aside, with the stored objects that each touches. */
  readonly changes: readonly JudgedChange[];
}

export interface Preflight {
  readonly findings: Finding[];
  /** Whether the API server would take the present CRDs back afterwards. */
  readonly reversible: boolean;
  readonly crds: CheckedCrd[];
}

type Checked = CheckedCrd & { readonly findings: readonly Finding[] };

/** Each holds two whole CRDs and a page of objects in memory. */
const SIDE_BY_SIDE = 3;
const PAGE_SIZE = 250;
const CONFLICT_RETRIES = 5;

/** Packages leave the address of their conversion webhook to the manager, and the API server insists on one. */
const PLACEHOLDER = { service: { name: 'placeholder', namespace: 'default' } };

/** Checks the CRDs among `objects`. Writes nothing. */
export async function preflight(
  kube: Kube,
  content: PackageContent,
  objects: readonly PackagedObject[],
  options: PreflightOptions,
): Promise<Preflight> {
  const limit = pLimit(SIDE_BY_SIDE);
  const check = async (object: PackagedObject) => checkCrd(kube, await readCrd(content, object), options);
  const checked = await Promise.all(objects.filter(({ crd }) => crd).map((object) => limit(check, object))).finally(
    () => limit.clearQueue(),
  );
  const findings = checked.flatMap((crd) => crd.findings);
  return {
    findings,
    reversible: !findings.some(({ code }) => code === 'Irreversible'),
    crds: checked.map(({ name, change, changes }) => ({ name, change, changes })),
  };
}

/** `object` must be one with a `crd` summary, whose shape was checked when the package was read. */
export async function readCrd(content: PackageContent, object: PackagedObject): Promise<CustomResourceDefinition> {
  return (await content.read(object)) as unknown as CustomResourceDefinition;
}

/** Reads the objects once for each version that a change needs. `unreadable` is why some could not be read. */
export async function judgeStored(
  kube: Kube,
  live: CustomResourceDefinition,
  changes: readonly CrdChange[],
  signal?: AbortSignal,
): Promise<{ changes: JudgedChange[]; unreadable?: string }> {
  // The storage version goes first: it needs no webhook, and if it shows no object, no other version will.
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

async function checkCrd(kube: Kube, next: CustomResourceDefinition, options: PreflightOptions): Promise<Checked> {
  const { name } = next.metadata;
  const { signal, dryRun, rollback } = options;
  const live = await kube.objects(CRDS).get(name, { signal });
  if (!live)
    return { name, change: 'added', changes: [], findings: dryRun ? await tryOut(kube, live, next, signal) : [] };
  if (sameSpec(live, next)) return { name, change: 'unchanged', changes: [], findings: [] };

  const risks = compareCrds(live, next).filter(({ impact }) => impact !== 'harmless');
  const { changes, unreadable } = await judgeStored(kube, live, risks, signal);
  const findings = findingsOf(live, next, changes);
  if (unreadable !== undefined && risks.some(({ impact }) => impact === 'breaking')) {
    findings.push(unreadableFinding(name, unreadable));
  }
  if (dryRun && !findings.some(({ severity }) => severity === 'refused')) {
    findings.push(...(await tryOut(kube, live, next, signal)));
  }
  return { name, change: 'changed', changes, findings: rollback ? findings.map(forRollback) : findings };
}

/** Sends `next` as a dry run. */
async function tryOut(
  kube: Kube,
  live: CustomResourceDefinition | undefined,
  next: CustomResourceDefinition,
  signal: AbortSignal | undefined,
  retries = CONFLICT_RETRIES,
): Promise<Finding[]> {
  const { name } = next.metadata;
  try {
    await kube.metadata(CRDS)[live ? 'update' : 'create'](candidate(live, next), { dryRun: true, signal });
    return [];
  } catch (error) {
    if (hasStatus(error, 404, 409) && retries > 0) {
      return tryOut(kube, await kube.objects(CRDS).get(name, { signal }), next, signal, retries - 1);
    }
    // A 403 is a refusal of the CRD when admission gives it, and xfam's own trouble when authorization does.
    const refused =
      hasStatus(error, 400, 413, 422) || (hasStatus(error, 403) && /denied (the )?request/.test(error.message));
    if (refused) return [refusalFinding(name, messageOf(error))];
    throw error;
  }
}

function candidate(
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
