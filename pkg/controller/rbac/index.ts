// The RBAC manager. It runs without the other jobs, and writes the roles of Crossplane's revisions as well as xfam's.
import { isConditionTrue } from '../../../apis/conditions.ts';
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
  labelAsNeedingFamilyRole,
} from '../../model/rbac/family.ts';
import {
  resolveGrantee,
  REVISION_ROLE_PREFIX,
  revisionRoleNames,
  revisionRoles,
  type Grantee,
} from '../../model/rbac/revision.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import type { Context, Queue } from '../context.ts';
import type { RevisionRoles } from '../ports.ts';
import { GRANT_STATE, onGrantChanges } from './changes.ts';
import { familySetKey, FamilyRoles } from './families.ts';
import { openRoleStore, type RoleStore } from './store.ts';

/** A revision's roles are written once its set of CRDs has not changed for this long. */
const DEBOUNCE_MS = 1000;
/** The delay after the package loop has called `defer`. It applies if that loop fails before it calls `ensure`. */
const DEFERRAL_MS = 90_000;
/** When to retry after a 403. The manager does not watch its own permissions. */
const FORBIDDEN_RETRY_MS = 15_000;
/** High, as most reconciles only wait for their family's role, and all that wait share one write. */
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

/** Reconciles the role sets of revisions, families and XRDs. Its queue keys are the RoleStore's set keys. */
class RbacManager implements RevisionRoles {
  readonly #context: Context;
  readonly #sources: Sources;
  readonly #queue: Queue;
  readonly #families: FamilyRoles;

  /** By revision name: its roles are not written before `until`. Each further CRD moves that to `pause` from now. */
  readonly #postponed = new Map<string, { readonly until: number; readonly pause: number }>();

  constructor(context: Context, sources: Sources, access: FamilyAccess) {
    this.#context = context;
    this.#sources = sources;
    this.#queue = context.queue(
      'rbac',
      async (key) => (await this.#reconcile(key)) ?? { retryAfterMs: sources.store.restoreGraceMs(key) || undefined },
      { concurrency: CONCURRENCY },
    );
    this.#families = new FamilyRoles(sources.store, {
      policy: () => ({ publishers: sources.state.identities, access, namespace: context.namespace }),
      stale: (key) => this.#queue.add(key),
      needsFamilyRole: (revision) =>
        this.#writesRolesFor(revision) ||
        labelOf(sources.store.role(revisionRoleNames(revision.metadata.name).system), FAMILY_ROLE_NEEDED) !== undefined,
      excluded: (revision, why) => context.log.warn('Left out of its family', { revision, why }),
    });
    this.#watch();
  }

  defer({ metadata: { name } }: ProviderRevision): void {
    this.#postpone(name, DEFERRAL_MS);
  }

  async ensure(revision: ProviderRevision): ReturnType<RevisionRoles['ensure']> {
    const { name } = revision.metadata;
    this.#postponed.delete(name);
    try {
      await this.#writeRevisionRoles(name, () =>
        this.#resolveGrantee(this.#sources.state.get(PROVIDER_REVISIONS, name) ?? revision),
      );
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
      // A replaced revision is unbound once the committed one is bound, so reconcile all of the package's revisions.
      const revision = state.get(PROVIDER_REVISIONS, key.slice(REVISION_ROLE_PREFIX.length));
      if (revision) namesOf(state.revisionsOf(packageKeyOf(revision))).forEach(addRevision);
    };
    onGrantChanges(this.#context.cluster, {
      kinds: (name) => this.#postpone(name, this.#postponed.get(name)?.pause ?? DEBOUNCE_MS),
      other: addRevision,
      publishers: () => store.keys().forEach(addSet),
    });
    store.subscribe(addSet);
    xrds.subscribe((after, before) => this.#queue.add(COMPOSITE_ROLE_PREFIX + (after ?? before)?.metadata.name));

    // Report every member before any family is written, or a restart would first shrink the family's role.
    for (const { metadata } of state.list(PROVIDER_REVISIONS)) {
      this.#families.report(metadata.name, this.#granteeIfInstalled(metadata.name));
      addRevision(metadata.name);
    }
    for (const { metadata } of xrds.list()) this.#queue.add(COMPOSITE_ROLE_PREFIX + metadata.name);
    store.keys().forEach(addSet);
  }

  #postpone(name: string, pause: number): void {
    this.#postponed.set(name, { until: performance.now() + pause, pause });
    this.#queue.add(REVISION_ROLE_PREFIX + name, pause);
  }

  async #reconcile(key: string): Promise<{ retryAfterMs: number } | void> {
    if (key.startsWith(FAMILY_ROLE_PREFIX)) return this.#families.sync(key);
    if (key.startsWith(COMPOSITE_ROLE_PREFIX)) return this.#writeCompositeRoles(key);

    const name = key.slice(REVISION_ROLE_PREFIX.length);
    const retryAfterMs = (this.#postponed.get(name)?.until ?? 0) - performance.now();
    if (retryAfterMs > 0 && this.#sources.state.get(PROVIDER_REVISIONS, name)) return { retryAfterMs };
    this.#postponed.delete(name);
    return this.#writeRevisionRoles(name, () => this.#granteeIfInstalled(name));
  }

  /** The revision's CRDs and accounts. Undefined if it is gone, or has installed nothing yet and so needs no roles. */
  #granteeIfInstalled(name: string): Grantee | undefined {
    const { state, store } = this.#sources;
    const revision = state.get(PROVIDER_REVISIONS, name);
    const grantee = revision && this.#resolveGrantee(revision);
    const begun =
      grantee?.kinds.length || isConditionTrue(revision, 'RevisionHealthy') || store.has(REVISION_ROLE_PREFIX + name);
    return begun ? grantee : undefined;
  }

  #resolveGrantee(revision: ProviderRevision): Grantee {
    const { state, store } = this.#sources;
    return resolveGrantee(revision, state, ({ metadata }) =>
      Boolean(store.binding(revisionRoleNames(metadata.name).system)?.subjects?.length),
    );
  }

  /**
   * Writes the family's role and then the revision's own roles. The order matters, because a role that Crossplane wrote
   * holds the family's kinds and is about to lose them.
   */
  #writeRevisionRoles(name: string, observe: () => Grantee | undefined): Promise<void> {
    const { store } = this.#sources;
    const key = REVISION_ROLE_PREFIX + name;
    return store.exclusively(key, async () => {
      const grantee = observe();
      this.#families.report(name, grantee);
      // Beside Crossplane's RBAC manager, the garbage collector takes the roles of a revision that is gone.
      if (!grantee) return this.#isBesideCrossplane ? undefined : store.replace(key, { roles: [], bindings: [] });

      const { revision } = grantee;
      const family = familySetKey(revision);
      if (family) await this.#families.sync(family);
      if (!this.#writesRolesFor(revision) || isPaused(revision) || isBeingCollected(revision)) return;
      const wanted = revisionRoles(grantee, this.#context.namespace);
      await store.replace(key, this.#isBesideCrossplane && family ? labelAsNeedingFamilyRole(wanted) : wanted);
    });
  }

  /** Whether Crossplane's RBAC manager runs too. It skips only the revisions that xfam has paused. */
  get #isBesideCrossplane(): boolean {
    return this.#sources.state.environment.rbacManager === 'crossplane';
  }

  #writesRolesFor(revision: ProviderRevision): boolean {
    return !this.#isBesideCrossplane || isHandedOver(revision);
  }

  async #writeCompositeRoles(key: string): Promise<void> {
    if (this.#isBesideCrossplane) return;
    const xrd = this.#sources.xrds.get(key.slice(COMPOSITE_ROLE_PREFIX.length));
    if (xrd && (isPaused(xrd) || isBeingCollected(xrd))) return;
    await this.#sources.store.replace(key, { roles: xrd ? compositeRoles(xrd) : [], bindings: [] });
  }
}
