// Asks the API server what one package's turns need to know, and remembers the answers for as long as they hold.
import { CRDS } from '../../../apis/builtin.ts';
import { resourceOf } from '../../../apis/crd.ts';
import { apiVersionOf, type KubeObject } from '../../../apis/kubernetes.ts';
import { census, deleteIfEmpty } from '../../cluster/objects.ts';
import { preflight, readCrd } from '../../cluster/preflight.ts';
import { migrateStorage } from '../../cluster/storage.ts';
import { isUpToDate } from '../../crd/applied.ts';
import type { Finding } from '../../crd/findings.ts';
import type { Census } from '../../lifecycle/deletion.ts';
import type { Wanted } from '../../lifecycle/objects.ts';
import { CRD } from '../../lifecycle/state.ts';
import { groupBy } from '../../util/collections.ts';
import { hashOf } from '../../util/hash.ts';
import type { PackageContent, PackagedObject } from '../../xpkg/content.ts';
import type { Context } from '../context.ts';
import type { CheckOptions, Inspector } from './ports.ts';
import type { Watched } from './watched.ts';

/** How long an answer that rests on stored objects is believed. */
const FRESH_MS = 4000;

export class ClusterInspector implements Inspector {
  readonly #context: Context;
  readonly #watched: Pick<Watched, 'storeOf'>;
  #checked: { question: string; findings: Finding[]; until: number } | undefined;
  #counted: { census: Census; until: number } | undefined;
  #served = new Set<string>();

  constructor(context: Context, watched: Pick<Watched, 'storeOf'>) {
    this.#context = context;
    this.#watched = watched;
  }

  async check(content: PackageContent, wanted: readonly Wanted[], options: CheckOptions): Promise<Finding[]> {
    const { kube, signal } = this.#context;
    const changing = wanted.filter(
      ({ object, live }) => object.crd && (live ? !isUpToDate(live, object) : options.dryRun),
    );
    if (changing.length === 0) return [];
    const question = hashOf([content.digest, options, changing.map(stateOf)]);
    const earlier = this.#checked;
    // With no findings, no stored object had a say.
    if (earlier?.question === question && (earlier.findings.length === 0 || this.#now() < earlier.until))
      return earlier.findings;
    const began = this.#now();
    const { findings } = await preflight(
      kube,
      content,
      changing.map(({ object }) => object),
      { ...options, signal },
    );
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

  async migrateStorage(content: PackageContent, object: PackagedObject): Promise<void> {
    this.#checked = undefined;
    await migrateStorage(this.#context.kube, await readCrd(content, object), { signal: this.#context.signal });
    await this.#watched.storeOf(CRD).cache.refresh(object.name);
  }

  census(crdNames: readonly string[]): Promise<Census> {
    return census(this.#context.kube, crdNames, { signal: this.#context.signal });
  }

  async recount(crdNames: readonly string[]): Promise<Census> {
    const earlier = this.#counted;
    const holding = crdNames.filter((name) => earlier?.census.get(name) !== 0);
    const complete = earlier && crdNames.every((name) => earlier.census.has(name));
    if (complete && holding.length > 0 && this.#now() < earlier.until) return earlier.census;

    const began = this.#now();
    const again = await this.census(holding);
    const waiting = [...again.values()].some((amount) => amount !== 0);
    const others = crdNames.filter((name) => !again.has(name));
    const rest = waiting ? others.map((name) => [name, 0] as const) : await this.census(others);
    this.#counted = { census: new Map([...again, ...rest]), until: this.#freshUntil(began, waiting) };
    return this.#counted.census;
  }

  async deleteIfEmpty(live: KubeObject): Promise<boolean> {
    const { name, uid } = live.metadata;
    const { cache } = this.#watched.storeOf(live.kind);
    if (live.kind === CRD) {
      const deleted = await deleteIfEmpty(this.#context.kube, live);
      await cache.refresh(name);
      return deleted;
    }
    // An XRD's composites are stored under the CRD of its name.
    if ((await this.census([name])).get(name) !== 0) return false;
    await cache.delete(name, { preconditions: { uid } });
    return true;
  }

  async unserved(wanted: readonly Wanted[]): Promise<string[]> {
    const { kube, signal } = this.#context;
    const served = new Set(wanted.map(stateOf).filter((state) => this.#served.has(state)));
    const open = wanted.flatMap((one) => {
      const resource = one.object.crd && !served.has(stateOf(one)) && resourceOf(one.object.crd);
      return resource ? [{ one, resource }] : [];
    });
    const ask = async ([apiVersion, group]: [string, typeof open]) => {
      const plurals = new Set((await kube.discover(apiVersion, { signal })).map(({ plural }) => plural));
      for (const { one, resource } of group) if (plurals.has(resource.plural)) served.add(stateOf(one));
    };
    // The API server serves CRDs in the order of writing, so the others are asked about only once the last is served.
    const groups = [...groupBy(open.toReversed(), ({ resource }) => apiVersionOf(resource))];
    await Promise.all(groups.slice(0, 1).map(ask));
    if (open.slice(-1).every(({ one }) => served.has(stateOf(one)))) await Promise.all(groups.slice(1).map(ask));
    this.#served = served;
    return open.filter(({ one }) => !served.has(stateOf(one))).map(({ one }) => one.name);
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

function stateOf({ name, live }: Wanted): string {
  return live ? `${live.metadata.uid}/${live.metadata.generation}` : name;
}
