// Solves the whole cluster whenever a package or its wish changes, and keeps the automatic packages.
import { isDeleting, type KubeObject } from '../../../apis/kubernetes.ts';
import { isPaused } from '../../../apis/marks.ts';
import { CONFIGURATIONS, keyOf, PROVIDERS, type Package, type PackageKind } from '../../../apis/package.ts';
import { catalogOf } from '../../cluster/catalog.ts';
import type { Cache, Queue } from '../../kube/api.ts';
import { hasStatus } from '../../kube/errors.ts';
import { backoff, pause } from '../../kube/timing.ts';
import { automaticPackage, installationsOf, isAutomatic } from '../../solver/installations.ts';
import type { Change } from '../../solver/resolution.ts';
import { resolveCluster } from '../../solver/resolve.ts';
import { keyOfInstallation } from '../../solver/slot.ts';
import { messageOf } from '../../util/errors.ts';
import type { PackageSource } from '../../xpkg/source.ts';
import type { Context } from '../context.ts';
import type { Dependencies } from '../ports.ts';
import { Board } from './board.ts';
import { Memo } from './memo.ts';
import { startPruning, type Pruning } from './pruning.ts';
import { revisionGist, watchPackageState, whenChanged, type PackageState } from './watches.ts';

/** How long one solve waits for registries, in all. */
const PATIENCE_MS = 250;
const FIRST_RETRY_MS = 1000;
const [SOLVE, RETRY] = ['solve', 'retry'];

type Packages = Readonly<Record<PackageKind, Cache<Package>>>;

export async function startDependencies(context: Context, source: PackageSource): Promise<Dependencies> {
  const [state, providers, configurations] = await Promise.all([
    watchPackageState(context),
    context.caches.objects<Package>(PROVIDERS, { managedFields: true }),
    context.caches.objects<Package>(CONFIGURATIONS, { managedFields: true }),
  ]);
  const packages = { Provider: providers, Configuration: configurations };
  const pruning = context.gates.DependencyPruning ? await startPruning(context, state, packages) : undefined;
  return new Resolver(context, source, state, packages, pruning).board;
}

class Resolver {
  readonly board = new Board(() => this.#solveSoon());
  readonly #context: Context;
  readonly #state: PackageState;
  readonly #packages: Packages;
  readonly #pruning: Pruning | undefined;
  readonly #memo: Memo;
  readonly #queue: Queue;
  /** Why the API server refused a change, by package key. */
  #unwritten = new Map<string, string>();
  #size = 0;
  #isTroubled = false;
  #retries = 0;
  #isStale = true;

  constructor(context: Context, source: PackageSource, state: PackageState, packages: Packages, pruning?: Pruning) {
    this.#context = context;
    this.#state = state;
    this.#packages = packages;
    this.#pruning = pruning;
    this.#memo = new Memo(catalogOf(source, context.signal), () => this.#solveSoon());
    this.#queue = context.queue('dependencies', async (key) => (key === SOLVE ? this.#solve() : this.#retry()), {
      concurrency: 1,
    });
    this.#listen();
    this.#solveSoon();
  }

  #listen(): void {
    const solve = () => this.#solveSoon();
    const gistOf = (pkg: Package) => [pkg.metadata.uid, pkg.spec, isAutomatic(pkg), isPaused(pkg), isDeleting(pkg)];
    for (const cache of Object.values(this.#packages)) {
      cache.subscribe(whenChanged(gistOf, solve));
      cache.subscribe((after, before) => before && !after && this.board.forget(keyOf(before)));
    }
    this.#state.onRevisions(whenChanged(revisionGist, solve));
    this.#state.onIdentities(() => {
      this.#memo.clear();
      solve();
    });
  }

  /** The wait grows with the cluster, so that solving takes a bounded share of the time however busy it is. */
  #solveSoon(): void {
    this.#isStale = true;
    this.#pruning?.allow([]);
    this.#queue.add(SOLVE, 2 + 3 * this.#size);
  }

  async #solve(): Promise<void> {
    this.#isStale = false;
    const [state, { gates, signal }] = [this.#state, this.#context];
    const packages = new Map(
      Object.values(this.#packages).flatMap((cache) => cache.list().map((it) => [keyOf(it), it])),
    );
    const wantedOf = (pkg: Package) => this.board.wantedOf(pkg);
    const installations = installationsOf([...packages.values()], state.revisions(), state.lock(), wantedOf);
    this.#size = installations.length;

    const round = this.#memo.round(pause(PATIENCE_MS, signal));
    const cluster = { installations, identities: state.identities(), moveDependencies: gates.DependencyUpgrades };
    const resolution = await resolveCluster(cluster, round.catalog);
    const { asked, pending, failed } = round.finish();
    const { outcomes, changes, unneeded } = resolution;
    // While the registry was asked, a user may have declared the very package that this would create.
    if (this.#isStale && changes.length > 0 && this.#hasNewcomers(packages)) return;

    this.board.publish(installations, resolution, this.#unwritten);
    this.#unwritten = await this.#carryOut(changes, packages);
    this.board.publish(installations, resolution, this.#unwritten);

    const hasConflict = [...outcomes.values()].some((outcome) => outcome.state === 'conflict');
    this.#isTroubled = failed || (asked && hasConflict) || this.#unwritten.size > 0;
    if (this.#isTroubled) this.#queue.add(RETRY, backoff(this.#retries + 1, FIRST_RETRY_MS));
    else this.#retries = 0;

    const areWishesKnown = installations.every(({ wanted, deleting }) => wanted ?? deleting);
    if (areWishesKnown && !pending && !this.#isStale && changes.length === 0) this.#pruning?.allow(unneeded);
  }

  #hasNewcomers(known: ReadonlyMap<string, KubeObject>): boolean {
    return Object.values(this.#packages).some((cache) => cache.list().some((pkg) => !known.has(keyOf(pkg))));
  }

  /** Registries cannot be watched, so whatever stands in the way there is looked at again now and then. */
  #retry(): { retryAfterMs?: number } {
    if (!this.#isTroubled) return {};
    this.#retries += 1;
    this.#memo.refresh();
    if (this.#unwritten.size > 0) this.#solveSoon();
    return { retryAfterMs: backoff(this.#retries + 1, FIRST_RETRY_MS) };
  }

  async #carryOut(changes: readonly Change[], seen: ReadonlyMap<string, Package>): Promise<Map<string, string>> {
    const unwritten = new Map<string, string>();
    for (const change of changes) {
      const key = keyOfInstallation(change);
      try {
        await this.#write(change, seen.get(key));
      } catch (error) {
        this.#context.signal.throwIfAborted();
        if (hasStatus(error, 404, 409)) {
          await this.#packages[change.kind].refresh(change.name);
          this.#solveSoon();
        } else {
          unwritten.set(key, `Its dependency ${key} cannot be set to ${change.reference}: ${messageOf(error)}`);
        }
      }
    }
    return unwritten;
  }

  /** A move names the version of the object that was solved for, so that it never overwrites a user's edit. */
  async #write(change: Change, seen: Package | undefined): Promise<void> {
    const { kind, name, reference, reason } = change;
    const cache = this.#packages[kind];
    const wanted = automaticPackage(change);
    const patch = {
      metadata: { resourceVersion: seen?.metadata.resourceVersion, annotations: wanted.metadata.annotations },
      spec: { package: reference, packagePullSecrets: wanted.spec.packagePullSecrets ?? null },
    };
    const written = await (seen ? cache.patch(name, patch) : cache.create(wanted));
    const [event, verb] = seen ? ['DependencyMoved', 'Moved to'] : ['DependencyInstalled', 'Installed'];
    this.#context.events.normal(written, event, `${verb} ${reference}, because ${reason}.`);
    this.#context.log.info(seen ? 'Moved a dependency' : 'Installed a dependency', { kind, name, reference, reason });
  }
}
