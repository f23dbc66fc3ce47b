// The RBAC manager. It needs no other job, and keeps the roles of Crossplane's revisions as well as of xfam's.
import { holds } from '../../../apis/conditions.ts';
import { isPaused } from '../../../apis/marks.ts';
import { packageKeyOf, type ProviderRevision } from '../../../apis/revision.ts';
import type { Cache } from '../../kube/api.ts';
import { hasStatus } from '../../kube/errors.ts';
import { COMPOSITE_ROLE_PREFIX, compositeRoles, XRDS, type Xrd } from '../../rbac/composite.ts';
import { FAMILY_ROLE_PREFIX, type FamilyAccess } from '../../rbac/family.ts';
import { REVISION_ROLE_PREFIX, revisionRoles, type Grantee } from '../../rbac/revision.ts';
import { isBeingCollected } from '../../runtime/metadata.ts';
import type { Context, Queue } from '../context.ts';
import type { Grants } from '../ports.ts';
import { Families, familyKey } from './families.ts';
import { observeRevisions, type Observer } from './observer.ts';
import { openRoleStore, type RoleStore } from './store.ts';

/** How long a revision's CRDs must have been still before its roles follow. */
const DEBOUNCE_MS = 1000;
/** The same, where the package loop has said that it will call `ensure`. It may fail before it does. */
const DEFERRAL_MS = 30_000;
/** No watch tells when the manager's own permissions change. */
const FORBIDDEN_RETRY_MS = 15_000;
/** A member mostly waits for its family's role, and all that wait share one write. */
const TURNS_AT_ONCE = 200;

export async function startRbac(context: Context, options: { readonly familyAccess: FamilyAccess }): Promise<Grants> {
  const store = await openRoleStore(context);
  const [observer, xrds] = await Promise.all([observeRevisions(context, store), context.caches.objects(XRDS)]);
  return new RbacManager(context, { store, observer, xrds }, options.familyAccess);
}

interface Sources {
  readonly store: RoleStore;
  readonly observer: Observer;
  readonly xrds: Cache<Xrd>;
}

/** Its queue's keys are those of the store's sets. */
class RbacManager implements Grants {
  readonly #context: Context;
  readonly #sources: Sources;
  readonly #queue: Queue;
  readonly #families: Families;
  readonly #listeners: ((packageKey: string) => void)[] = [];
  /** By revision name: the roles wait until `until`, and each further CRD puts that off by `pause`. */
  readonly #waits = new Map<string, { readonly until: number; readonly pause: number }>();

  constructor(context: Context, sources: Sources, access: FamilyAccess) {
    this.#context = context;
    this.#sources = sources;
    this.#queue = context.queue('rbac', (key) => this.#reconcile(key), { concurrency: TURNS_AT_ONCE });
    this.#families = new Families(sources.store, {
      policy: () => ({ publishers: sources.observer.publishers(), access, namespace: context.namespace }),
      stale: (key) => this.#queue.add(key),
      excluded: (revision, why) => {
        if (why) context.log.warn('Left out of its family', { revision: revision.metadata.name, why });
        for (const wake of this.#listeners) wake(packageKeyOf(revision));
      },
    });
    this.#watch();
  }

  subscribe(wake: (packageKey: string) => void): void {
    this.#listeners.push(wake);
  }

  defer({ metadata: { name } }: ProviderRevision): void {
    this.#wait(name, DEFERRAL_MS);
  }

  async ensure(revision: ProviderRevision): ReturnType<Grants['ensure']> {
    const { name } = revision.metadata;
    this.#waits.delete(name);
    try {
      await this.#grant(name, () =>
        this.#sources.observer.granteeOf(this.#sources.observer.revisions.get(name) ?? revision),
      );
      return { ready: true, excluded: this.#families.exclusionOf(revision) };
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      const message = `Its roles cannot be written. The manager needs to write, bind and escalate ClusterRoles: ${error.message}`;
      return { ready: false, message, retryAfterMs: FORBIDDEN_RETRY_MS };
    }
  }

  #watch(): void {
    const { store, observer, xrds } = this.#sources;
    const addRevision = (name: string) => this.#queue.add(REVISION_ROLE_PREFIX + name);
    const addSet = (key: string) => {
      if (key.startsWith(FAMILY_ROLE_PREFIX)) return this.#families.invalidate(key);
      this.#queue.add(key);
      // A predecessor is unbound once its successor is bound.
      const revision = observer.revisions.get(key.slice(REVISION_ROLE_PREFIX.length));
      if (revision) observer.siblingsOf(revision).forEach(({ metadata }) => addRevision(metadata.name));
    };
    observer.subscribe({
      kinds: (name) => this.#wait(name, this.#waits.get(name)?.pause ?? DEBOUNCE_MS),
      other: addRevision,
      publishers: () => store.keys().forEach(addSet),
    });
    store.subscribe(addSet);
    xrds.subscribe((after, before) => this.#queue.add(COMPOSITE_ROLE_PREFIX + (after ?? before)?.metadata.name));

    // Every member reports before any family is written, or a start would first shrink the family's role.
    for (const { metadata } of observer.revisions.list()) {
      this.#families.report(metadata.name, this.#established(metadata.name));
      addRevision(metadata.name);
    }
    for (const { metadata } of xrds.list()) this.#queue.add(COMPOSITE_ROLE_PREFIX + metadata.name);
    store.keys().forEach(addSet);
  }

  #wait(name: string, pause: number): void {
    this.#waits.set(name, { until: performance.now() + pause, pause });
    this.#queue.add(REVISION_ROLE_PREFIX + name, pause);
  }

  async #reconcile(key: string): Promise<{ retryAfterMs: number } | void> {
    if (key.startsWith(FAMILY_ROLE_PREFIX)) return this.#families.sync(key);
    if (key.startsWith(COMPOSITE_ROLE_PREFIX)) return this.#keepComposite(key);

    const name = key.slice(REVISION_ROLE_PREFIX.length);
    const retryAfterMs = (this.#waits.get(name)?.until ?? 0) - performance.now();
    if (retryAfterMs > 0 && this.#sources.observer.revisions.get(name)) return { retryAfterMs };
    this.#waits.delete(name);
    return this.#grant(name, () => this.#established(name));
  }

  /** Undefined for a revision that is gone, or has yet to install anything: its roles would only be written twice. */
  #established(name: string): Grantee | undefined {
    const { observer, store } = this.#sources;
    const revision = observer.revisions.get(name);
    const grantee = revision && observer.granteeOf(revision);
    const begun = grantee?.kinds.length || holds(revision, 'RevisionHealthy') || store.has(REVISION_ROLE_PREFIX + name);
    return begun ? grantee : undefined;
  }

  /** The family goes first. A role that Crossplane wrote holds the family's kinds, and is about to lose them. */
  #grant(name: string, observe: () => Grantee | undefined): Promise<void> {
    const { store } = this.#sources;
    const key = REVISION_ROLE_PREFIX + name;
    return store.exclusively(key, async () => {
      const grantee = observe();
      this.#families.report(name, grantee);
      if (!grantee) return store.replace(key, { roles: [], bindings: [] });

      const { revision } = grantee;
      const family = familyKey(revision);
      if (family) await this.#families.sync(family);
      if (isPaused(revision) || isBeingCollected(revision)) return;
      await store.replace(key, revisionRoles(grantee, this.#context.namespace));
    });
  }

  async #keepComposite(key: string): Promise<void> {
    const xrd = this.#sources.xrds.get(key.slice(COMPOSITE_ROLE_PREFIX.length));
    if (xrd && (isPaused(xrd) || isBeingCollected(xrd))) return;
    await this.#sources.store.replace(key, { roles: xrd ? compositeRoles(xrd) : [], bindings: [] });
  }
}
