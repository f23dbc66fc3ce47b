// The RBAC manager. It needs no other job, and keeps the roles of Crossplane's revisions as well as of xfam's.
import { holds } from '../../../apis/conditions.ts';
import { isBeingCollected, namesOf } from '../../../apis/kubernetes.ts';
import { isHandedOver, isPaused, labelOf } from '../../../apis/metadata.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import { PROVIDER_REVISIONS, type ProviderRevision } from '../../../apis/revision.ts';
import type { Cache } from '../../client/kube/api.ts';
import { hasStatus } from '../../client/kube/errors.ts';
import { COMPOSITE_ROLE_PREFIX, compositeRoles, XRD_SPECS, type Xrd } from '../../model/rbac/composite.ts';
import {
  FAMILY_ROLE_NEEDED,
  FAMILY_ROLE_PREFIX,
  type FamilyAccess,
  needingFamilyRole,
} from '../../model/rbac/family.ts';
import {
  granteeOf,
  REVISION_ROLE_PREFIX,
  revisionRoleNames,
  revisionRoles,
  type Grantee,
} from '../../model/rbac/revision.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import type { Context, Queue } from '../context.ts';
import type { RevisionRoles } from '../ports.ts';
import { GRANT_STATE, onGrantChanges } from './changes.ts';
import { familyKey, FamilyRoles } from './families.ts';
import { openRoleStore, type RoleStore } from './store.ts';

/** How long a revision's CRDs must have been still before its roles follow. */
const DEBOUNCE_MS = 1000;
/** The same, where the package loop has said that it will call `ensure`. It may fail before it does. */
const DEFERRAL_MS = 30_000;
/** No watch tells when the manager's own permissions change. */
const FORBIDDEN_RETRY_MS = 15_000;
/** A member mostly waits for its family's role, and all that wait share one write. */
const CONCURRENCY = 200;

export async function startRbac(
  context: Context,
  options: { readonly familyAccess: FamilyAccess },
): Promise<RevisionRoles> {
  const store = await openRoleStore(context);
  const [xrds] = await Promise.all([context.caches.objects(XRD_SPECS), context.cluster.watch(GRANT_STATE)]);
  return new RbacManager(context, { store, state: context.cluster.state, xrds }, options.familyAccess);
}

interface Sources {
  readonly store: RoleStore;
  readonly state: ClusterState;
  readonly xrds: Cache<Xrd>;
}

/** Its queue's keys are those of the store's sets. */
class RbacManager implements RevisionRoles {
  readonly #context: Context;
  readonly #sources: Sources;
  readonly #queue: Queue;
  readonly #families: FamilyRoles;

  /** By revision name: the roles wait until `until`, and each further CRD puts that off by `pause`. */
  readonly #waits = new Map<string, { readonly until: number; readonly pause: number }>();

  constructor(context: Context, sources: Sources, access: FamilyAccess) {
    this.#context = context;
    this.#sources = sources;
    this.#queue = context.queue(
      'rbac',
      async (key) => (await this.#reconcile(key)) ?? { retryAfterMs: sources.store.graceOf(key) || undefined },
      { concurrency: CONCURRENCY },
    );
    this.#families = new FamilyRoles(sources.store, {
      policy: () => ({ publishers: sources.state.identities, access, namespace: context.namespace }),
      stale: (key) => this.#queue.add(key),
      isKept: (revision) =>
        this.#isOwn(revision) ||
        labelOf(sources.store.role(revisionRoleNames(revision.metadata.name).system), FAMILY_ROLE_NEEDED) !== undefined,
      excluded: (revision, why) => context.log.warn('Left out of its family', { revision, why }),
    });
    this.#watch();
  }

  defer({ metadata: { name } }: ProviderRevision): void {
    this.#wait(name, DEFERRAL_MS);
  }

  async ensure(revision: ProviderRevision): ReturnType<RevisionRoles['ensure']> {
    const { name } = revision.metadata;
    this.#waits.delete(name);
    try {
      await this.#grant(name, () => this.#granteeOf(this.#sources.state.get(PROVIDER_REVISIONS, name) ?? revision));
      return { ready: true };
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      const message = `Its roles cannot be written. The manager needs to write, bind and escalate ClusterRoles: ${error.message}`;
      return { ready: false, message, retryAfterMs: FORBIDDEN_RETRY_MS };
    }
  }

  #watch(): void {
    const { store, state, xrds } = this.#sources;
    const addRevision = (name: string) => this.#queue.add(REVISION_ROLE_PREFIX + name);
    const addSet = (key: string) => {
      if (key.startsWith(FAMILY_ROLE_PREFIX)) return this.#families.invalidate(key);
      this.#queue.add(key);
      // A predecessor is unbound once its successor is bound.
      const revision = state.get(PROVIDER_REVISIONS, key.slice(REVISION_ROLE_PREFIX.length));
      if (revision) namesOf(state.revisionsOf(packageKeyOf(revision))).forEach(addRevision);
    };
    onGrantChanges(this.#context.cluster, {
      kinds: (name) => this.#wait(name, this.#waits.get(name)?.pause ?? DEBOUNCE_MS),
      other: addRevision,
      publishers: () => store.keys().forEach(addSet),
    });
    store.subscribe(addSet);
    xrds.subscribe((after, before) => this.#queue.add(COMPOSITE_ROLE_PREFIX + (after ?? before)?.metadata.name));

    // Every member reports before any family is written, or a start would first shrink the family's role.
    for (const { metadata } of state.list(PROVIDER_REVISIONS)) {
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
    if (retryAfterMs > 0 && this.#sources.state.get(PROVIDER_REVISIONS, name)) return { retryAfterMs };
    this.#waits.delete(name);
    return this.#grant(name, () => this.#established(name));
  }

  /** Undefined for a revision that is gone, or has yet to install anything: its roles would only be written twice. */
  #established(name: string): Grantee | undefined {
    const { state, store } = this.#sources;
    const revision = state.get(PROVIDER_REVISIONS, name);
    const grantee = revision && this.#granteeOf(revision);
    const begun = grantee?.kinds.length || holds(revision, 'RevisionHealthy') || store.has(REVISION_ROLE_PREFIX + name);
    return begun ? grantee : undefined;
  }

  #granteeOf(revision: ProviderRevision): Grantee {
    const { state, store } = this.#sources;
    return granteeOf(revision, state, ({ metadata }) =>
      Boolean(store.binding(revisionRoleNames(metadata.name).system)?.subjects?.length),
    );
  }

  /** The family goes first. A role that Crossplane wrote holds the family's kinds, and is about to lose them. */
  #grant(name: string, observe: () => Grantee | undefined): Promise<void> {
    const { store } = this.#sources;
    const key = REVISION_ROLE_PREFIX + name;
    return store.exclusively(key, async () => {
      const grantee = observe();
      this.#families.report(name, grantee);
      // Beside Crossplane's RBAC manager, the garbage collector takes the roles of a revision that is gone.
      if (!grantee) return this.#isShared ? undefined : store.replace(key, { roles: [], bindings: [] });

      const { revision } = grantee;
      const family = familyKey(revision);
      if (family) await this.#families.sync(family);
      if (!this.#isOwn(revision) || isPaused(revision) || isBeingCollected(revision)) return;
      const wanted = revisionRoles(grantee, this.#context.namespace);
      await store.replace(key, this.#isShared && family ? needingFamilyRole(wanted) : wanted);
    });
  }

  /** Crossplane's RBAC manager runs, and skips only the revisions that xfam has paused. */
  get #isShared(): boolean {
    return this.#sources.state.environment.rbacManager === 'crossplane';
  }

  #isOwn(revision: ProviderRevision): boolean {
    return !this.#isShared || isHandedOver(revision);
  }

  async #keepComposite(key: string): Promise<void> {
    if (this.#isShared) return;
    const xrd = this.#sources.xrds.get(key.slice(COMPOSITE_ROLE_PREFIX.length));
    if (xrd && (isPaused(xrd) || isBeingCollected(xrd))) return;
    await this.#sources.store.replace(key, { roles: xrd ? compositeRoles(xrd) : [], bindings: [] });
  }
}
