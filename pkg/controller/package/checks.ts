// Asks the API server what one package's reconciles need to know, and remembers the answers for as long as they hold.
import { CRDS } from '../../../apis/builtin.ts';
import { resourceOf } from '../../../apis/crd.ts';
import { CRD } from '../../../apis/installed.ts';
import { apiVersionOf, type KubeObject } from '../../../apis/kubernetes.ts';
import { hasRun } from '../../../apis/revision.ts';
import { type ConfirmRemoval, removeEmptyCrds, type SpareCrd } from '../../cluster/crd-removal.ts';
import { dryRunsOf, refusalsOf } from '../../cluster/dry-runs.ts';
import { resourceOfObject } from '../../cluster/kinds.ts';
import { countObjects, deleteIfEmpty } from '../../cluster/objects.ts';
import { poll } from '../../cluster/poll.ts';
import { changingCrds, preflightRelease } from '../../cluster/preflight.ts';
import { migrateStorage } from '../../cluster/storage.ts';
import type { ObjectCounts } from '../../format/crd/counts.ts';
import type { Finding } from '../../format/crd/findings.ts';
import { ApiError } from '../../client/kube/errors.ts';
import type { WantedObject } from '../../model/lifecycle/objects.ts';
import type { PendingRevision } from '../../model/lifecycle/release-check.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { groupBy } from '../../util/collections.ts';
import { hashOf } from '../../util/hash.ts';
import { type PackageContent, type PackagedObject, readCrd } from '../../format/xpkg/content.ts';
import type { Context } from '../context.ts';
import type { LiveChecks } from './ports.ts';

/** How long an answer that rests on stored objects is believed. */
const FRESH_MS = 4000;
/** The same for a dry run that was accepted. Admission policies are not watched. */
const ACCEPTED_MS = 30_000;
/** How long CRDs that could not be removed are left alone. */
const REMOVE_AGAIN_MS = 60_000;
const TERMINATION_MS = 120_000;

export class CachedChecks implements LiveChecks {
  readonly #context: Context;

  #checked: { question: string; findings: Finding[]; until: number } | undefined;
  #tried: { question: string; refusals: string[]; until: number } | undefined;
  #counted: { counts: ObjectCounts; until: number } | undefined;
  #unremoved: { names: ReadonlySet<string>; until: number } | undefined;
  #served = new Set<string>();

  constructor(context: Context) {
    this.#context = context;
  }

  async findings(pending: PendingRevision, state: ClusterState, dryRun: boolean): Promise<Finding[]> {
    const { kube, signal } = this.#context;
    const changing = changingCrds(pending, state, dryRun);
    if (changing.length === 0) return [];
    const question = hashOf([pending.content.digest, dryRun, hasRun(pending.revision), changing.map(versionKeyOf)]);
    const earlier = this.#checked;
    // An answer without findings does not depend on stored objects, so it does not age.
    if (earlier?.question === question && (earlier.findings.length === 0 || this.#now() < earlier.until))
      return earlier.findings;
    const began = this.#now();
    const { findings } = await preflightRelease(kube, pending, state, { dryRun, signal });
    this.#checked = {
      question,
      findings,
      until: this.#freshUntil(
        began,
        findings.some(({ severity }) => severity !== 'warning'),
      ),
    };
    return findings;
  }

  async refusals(pending: PendingRevision, state: ClusterState): Promise<string[]> {
    const dryRuns = dryRunsOf(pending, state);
    const question = hashOf(dryRuns.map(({ input }) => input));
    if (this.#tried?.question === question && this.#now() < this.#tried.until) return this.#tried.refusals;
    const refusals = await refusalsOf(this.#context.kube, dryRuns);
    this.#tried = { question, refusals, until: this.#now() + (refusals.length > 0 ? FRESH_MS : ACCEPTED_MS) };
    return refusals;
  }

  async migrateStorage(content: PackageContent, object: PackagedObject): Promise<void> {
    this.#checked = undefined;
    await migrateStorage(this.#context.kube, await readCrd(content, object), { signal: this.#context.signal });
    await this.#context.cluster.cacheOf(CRD).refresh(object.name);
  }

  countObjects(crdNames: readonly string[]): Promise<ObjectCounts> {
    return countObjects(this.#context.kube, crdNames, { signal: this.#context.signal });
  }

  async recount(crdNames: readonly string[]): Promise<ObjectCounts> {
    const earlier = this.#counted;
    const holding = crdNames.filter((name) => earlier?.counts.get(name) !== 0);
    const complete = earlier && crdNames.every((name) => earlier.counts.has(name));
    if (complete && holding.length > 0 && this.#now() < earlier.until) return earlier.counts;

    const began = this.#now();
    const again = await this.countObjects(holding);
    const waiting = [...again.values()].some((amount) => amount !== 0);
    const others = crdNames.filter((name) => !again.has(name));
    const rest = waiting ? others.map((name) => [name, 0] as const) : await this.countObjects(others);
    this.#counted = { counts: new Map([...again, ...rest]), until: this.#freshUntil(began, waiting) };
    return this.#counted.counts;
  }

  async deleteIfEmpty(live: KubeObject): Promise<boolean> {
    this.#checked = undefined;
    const { name, uid } = live.metadata;
    const cache = this.#context.cluster.cacheOf(live.kind);
    if (live.kind === CRD) {
      const deleted = await deleteIfEmpty(this.#context.kube, live);
      await cache.refresh(name);
      return deleted;
    }
    // An XRD's composites are stored under the CRD of its name.
    if ((await this.countObjects([name])).get(name) !== 0) return false;
    await cache.delete(name, { preconditions: { uid } });
    return true;
  }

  async removeEmptyCrds(spare: readonly SpareCrd[], confirm: ConfirmRemoval) {
    const { cluster, signal } = this.#context;
    const names = spare.map(({ crd }) => crd.name);
    const earlier = this.#unremoved;
    if (earlier && this.#now() < earlier.until && names.every((name) => earlier.names.has(name)))
      return { removed: [], failures: [], retryAfterMs: earlier.until - this.#now() };

    const { removed, failures } = await removeEmptyCrds(this.#context, spare, confirm, signal);
    await poll(TERMINATION_MS, async () => signal.aborted || removed.every((name) => !cluster.state.crd(name)));
    const left = new Set(names.filter((name) => !removed.includes(name)));
    this.#unremoved = { names: left, until: this.#now() + REMOVE_AGAIN_MS };
    return { removed, failures, retryAfterMs: left.size > 0 ? REMOVE_AGAIN_MS : undefined };
  }

  async wholeMetadata(live: KubeObject): Promise<KubeObject> {
    const { kube, cluster, signal } = this.#context;
    const { name, resourceVersion } = live.metadata;
    const whole = await kube.metadata(resourceOfObject(live)).get(name, { signal });
    if (whole && whole.metadata.resourceVersion === resourceVersion) {
      return { ...whole, metadata: { ...whole.metadata, managedFields: undefined } };
    }
    await cluster.cacheOf(live.kind).refresh(name);
    throw new ApiError(409, 'Conflict', `${live.kind} ${name} has changed`);
  }

  async unserved(wanted: readonly WantedObject[]): Promise<string[]> {
    const { kube, signal } = this.#context;
    const served = new Set(wanted.map(versionKeyOf).filter((state) => this.#served.has(state)));
    const open = wanted.flatMap((one) => {
      const resource = one.object.crd && !served.has(versionKeyOf(one)) && resourceOf(one.object.crd);
      return resource ? [{ one, resource }] : [];
    });
    const ask = async ([apiVersion, group]: [string, typeof open]) => {
      const plurals = new Set((await kube.discover(apiVersion, { signal })).map(({ plural }) => plural));
      for (const { one, resource } of group) if (plurals.has(resource.plural)) served.add(versionKeyOf(one));
    };
    // The API server serves CRDs in the order of writing, so the others are asked about only once the last is served.
    const groups = [...groupBy(open.toReversed(), ({ resource }) => apiVersionOf(resource))];
    await Promise.all(groups.slice(0, 1).map(ask));
    if (open.slice(-1).every(({ one }) => served.has(versionKeyOf(one)))) await Promise.all(groups.slice(1).map(ask));
    this.#served = served;
    return open.filter(({ one }) => !served.has(versionKeyOf(one))).map(({ one }) => one.name);
  }

  async nameClash(crdName: string): Promise<string | undefined> {
    const crd = await this.#context.kube.objects(CRDS).get(crdName);
    return crd?.status?.conditions?.find(({ type, status }) => type === 'NamesAccepted' && status === 'False')?.message;
  }

  #now(): number {
    return this.#context.now().getTime();
  }

  /** A "no" that took long to find stands longer, so that asking again takes a tenth of the time at most. */
  #freshUntil(began: number, refuses: boolean): number {
    return this.#now() + Math.max(FRESH_MS, refuses ? 10 * (this.#now() - began) : 0);
  }
}

function versionKeyOf({ name, live }: WantedObject): string {
  return live ? `${live.metadata.uid}/${live.metadata.generation}` : name;
}
