// The dependency controller. It runs the solver whenever a package changes, and installs and moves the dependencies.
import { ALIASES } from '../../../apis/alias.ts';
import { IMAGE_CONFIGS } from '../../../apis/image-config.ts';
import { LOCKS } from '../../../apis/lock.ts';
import { annotationOf, DIGEST, SAME_AS } from '../../../apis/metadata.ts';
import { PACKAGE_RESOURCES, REVISION_RESOURCES } from '../../../apis/package-kinds.ts';
import { keyOf, type Package, packageKey } from '../../../apis/package.ts';
import type { Queue } from '../../client/kube/api.ts';
import { hasStatus } from '../../client/kube/errors.ts';
import { backoff, sleep } from '../../client/kube/timing.ts';
import { PACKAGE_STATE } from '../../cluster/kinds.ts';
import { patchIfUnchanged } from '../../cluster/patch.ts';
import type { PackageSource } from '../../format/xpkg/content.ts';
import { editOf } from '../../model/lifecycle/edits.ts';
import { packagesBeingRecreated } from '../../model/lifecycle/undelete.ts';
import { automaticPackage, toInstallations } from '../../model/solver/installations.ts';
import {
  sourceAsCatalog,
  type Change,
  type Installation,
  type Release,
  type Resolution,
} from '../../model/solver/resolution.ts';
import { resolveCluster, resolveXfamPackages } from '../../model/solver/resolve.ts';
import { installationKey } from '../../model/solver/slot.ts';
import { messageOf } from '../../util/errors.ts';
import type { Context } from '../context.ts';
import type { Dependencies } from '../ports.ts';
import { CatalogCache } from './catalog-cache.ts';
import { startPruning, type DependencyPruner } from './pruning.ts';
import { ResolutionResults } from './results.ts';

/** How long one solve waits for registries, in all. */
const REGISTRY_WAIT_MS = 250;
const FIRST_RETRY_MS = 1000;
const [SOLVE, RETRY] = ['solve', 'retry'];

export async function startDependencies(context: Context, source: PackageSource): Promise<Dependencies> {
  await context.cluster.watch(PACKAGE_STATE);
  return new Resolver(context, source, context.gates.DependencyPruning ? startPruning(context) : undefined).results;
}

class Resolver {
  readonly results = new ResolutionResults(() => this.#solveSoon());
  readonly #context: Context;

  readonly #pruning: DependencyPruner | undefined;
  readonly #catalog: CatalogCache;
  readonly #queue: Queue;
  /** Why the API server refused a change, by package key. */
  #writeErrors = new Map<string, string>();
  #size = 0;
  #mustRetry = false;
  #retries = 0;
  #isStale = true;

  constructor(context: Context, source: PackageSource, pruning?: DependencyPruner) {
    this.#context = context;

    this.#pruning = pruning;
    this.#catalog = new CatalogCache(sourceAsCatalog(source, context.signal), () => this.#solveSoon());
    this.#queue = context.queue('dependencies', async (key) => (key === SOLVE ? this.#solve() : this.#retry()), {
      concurrency: 1,
    });
    this.#subscribe();
    this.#solveSoon();
  }

  get #isBeside(): boolean {
    return this.#context.cluster.state.mode === 'beside';
  }

  #subscribe(): void {
    const { cluster } = this.#context;
    cluster.subscribe(PACKAGE_RESOURCES, (after, before) => before && !after && this.results.forget(keyOf(before)));
    cluster.onSpecChange([ALIASES, IMAGE_CONFIGS], () => this.#catalog.clear());
    cluster.onSpecChange([...PACKAGE_RESOURCES, ...REVISION_RESOURCES, ALIASES, IMAGE_CONFIGS], () =>
      this.#solveSoon(),
    );
    // Only the Lock tells what Crossplane's packages need.
    if (this.#isBeside) cluster.onSpecChange([LOCKS], () => this.#solveSoon());
  }

  /**
   * Queues a solve. The delay grows with the number of packages, so that solving takes a bounded share of the manager's
   * time.
   */
  #solveSoon(): void {
    this.#isStale = true;
    this.#pruning?.allow([]);
    this.#queue.add(SOLVE, 2 + 3 * this.#size);
  }

  async #solve(): Promise<void> {
    this.#isStale = false;
    const { gates, signal } = this.#context;
    const { state } = this.#context.cluster;
    const packages = new Map([...state.packages, ...packagesBeingRecreated(state)].map((pkg) => [keyOf(pkg), pkg]));
    const wantedRelease = (pkg: Package, running: Release | undefined) =>
      this.#isBeside && state.managerOf(keyOf(pkg)) === 'crossplane' ? running : this.results.wantedRelease(pkg);
    const installations = toInstallations([...packages.values()], state, wantedRelease);
    this.#size = installations.length;

    const round = this.#catalog.round(sleep(REGISTRY_WAIT_MS, signal));
    const input = { installations, identities: state.identities, moveDependencies: gates.DependencyUpgrades };
    const resolution = await (this.#isBeside
      ? resolveXfamPackages(input, state, round.catalog)
      : resolveCluster(input, round.catalog));
    const { asked, pending, failed } = round.finish();
    const { outcomes, changes, unneeded } = resolution;
    // While the registry was asked, a user may have declared the very package that this would create.
    if (this.#isStale && changes.length > 0 && state.packages.some((pkg) => !packages.has(keyOf(pkg)))) return;

    this.results.publish(installations, resolution, this.#writeErrors);
    this.#writeErrors = await this.#applyChanges(changes, packages);
    this.results.publish(installations, resolution, this.#writeErrors);

    await this.#recordCopies(resolution, installations);

    const hasConflict = [...outcomes.values()].some((outcome) => outcome.state === 'conflict');
    this.#mustRetry = failed || (asked && hasConflict) || this.#writeErrors.size > 0;
    if (this.#mustRetry) this.#queue.add(RETRY, backoff(this.#retries + 1, FIRST_RETRY_MS));
    else this.#retries = 0;

    const areRequestsKnown = installations.every(({ wanted, deleting }) => wanted ?? deleting);
    if (areRequestsKnown && !pending && !this.#isStale && changes.length === 0) this.#pruning?.allow(unneeded);
  }

  /**
   * Annotates the revision of each package that meets a dependency by digest, so that a restart needs no registry to
   * find that out again.
   */
  async #recordCopies({ copies }: Resolution, installations: readonly Installation[]): Promise<void> {
    const { cluster } = this.#context;
    for (const { kind, name, running } of installations) {
      const [reference, revision] = [
        copies?.get(packageKey(kind, name)),
        cluster.state.committedRevision(packageKey(kind, name)),
      ];
      const isSolvedFor = reference && revision && annotationOf(revision, DIGEST) === running?.digest;
      const edit = isSolvedFor && editOf(revision, { metadata: { annotations: { [SAME_AS]: reference } } });
      if (edit) await patchIfUnchanged(cluster.cacheOf(revision.kind), edit);
    }
  }

  /**
   * While a registry error or a conflict lasts, repeats the registry lookups with backoff, because registries cannot be
   * watched.
   */
  #retry(): { retryAfterMs?: number } {
    if (!this.#mustRetry) return {};
    this.#retries += 1;
    this.#catalog.refresh();
    if (this.#writeErrors.size > 0) this.#solveSoon();
    return { retryAfterMs: backoff(this.#retries + 1, FIRST_RETRY_MS) };
  }

  /** Writes the changes, and returns a message for each one that the API server refused, by package key. */
  async #applyChanges(changes: readonly Change[], seen: ReadonlyMap<string, Package>): Promise<Map<string, string>> {
    const writeErrors = new Map<string, string>();
    for (const change of changes) {
      const key = installationKey(change);
      try {
        await this.#write(change, seen.get(key));
      } catch (error) {
        this.#context.signal.throwIfAborted();
        if (hasStatus(error, 404, 409)) {
          await this.#context.cluster.cacheOf(change.kind).refresh(change.name);
          this.#solveSoon();
        } else {
          writeErrors.set(key, `Its dependency ${key} cannot be set to ${change.reference}: ${messageOf(error)}`);
        }
      }
    }
    return writeErrors;
  }

  /**
   * Creates or patches one dependency. The patch carries the resourceVersion that the solver saw, so that it never
   * overwrites a user's edit.
   */
  async #write(change: Change, seen: Package | undefined): Promise<void> {
    const { kind, name, reference, reason } = change;
    const cache = this.#context.cluster.cacheOf(kind);
    const wanted = automaticPackage(change);
    const patch = {
      metadata: { annotations: wanted.metadata.annotations },
      spec: { package: reference, packagePullSecrets: wanted.spec.packagePullSecrets ?? null },
    };
    const written = await (seen ? patchIfUnchanged(cache, { object: seen, patch }) : cache.create(wanted));
    const [event, verb] = seen ? ['DependencyMoved', 'Moved to'] : ['DependencyInstalled', 'Installed'];
    this.#context.events.normal(written, event, `${verb} ${reference}, because ${reason}.`);
    this.#context.log.info(seen ? 'Moved a dependency' : 'Installed a dependency', { kind, name, reference, reason });
  }
}
