// Reads and writes the RBAC manager's ClusterRoles and bindings, in sets: one for each revision, family and XRD.
import pLimit, { type LimitFunction } from 'p-limit';
import { CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, type ClusterRoleBinding } from '../../../apis/builtin.ts';
import { controllerOf, ownersOf, type KubeObject, type ObjectMeta } from '../../../apis/kubernetes.ts';
import type { Cache } from '../../client/kube/api.ts';
import { converge, remove } from '../../client/kube/converge.ts';
import { COMPOSITE_ROLE_PREFIX } from '../../model/rbac/composite.ts';
import { FAMILY_ROLE_PREFIX } from '../../model/rbac/family.ts';
import { REVISION_ROLE_PREFIX } from '../../model/rbac/revision.ts';
import type { RoleSet } from '../../model/rbac/rules.ts';
import { restoreWindowLeftMs } from '../../model/state/restore.ts';
import { sameJson } from '../../util/hash.ts';
import type { Context } from '../context.ts';

const PREFIXES = [REVISION_ROLE_PREFIX, FAMILY_ROLE_PREFIX, COMPOSITE_ROLE_PREFIX];

/** These aggregated roles hold every provider's rules and change with each of them, so they are not watched. */
const AGGREGATES = ['crossplane', 'crossplane-admin', 'crossplane-edit', 'crossplane-view'];

export type RoleStore = Awaited<ReturnType<typeof openRoleStore>>;

/**
 * The key of the object's set, or none. It is the prefix that the set's names share, such as
 * `crossplane:provider:<revision>`.
 */
function roleSetKeys({ metadata: { name } }: KubeObject): string[] {
  return PREFIXES.some((prefix) => name.startsWith(prefix)) ? [name.slice(0, name.lastIndexOf(':'))] : [];
}

/** Starts watching ClusterRoles and ClusterRoleBindings, and returns the operations on their sets. */
export async function openRoleStore(context: Context) {
  const { caches } = context;
  const [roles, bindings] = await Promise.all([
    caches.objects(CLUSTER_ROLES, {
      fieldSelector: AGGREGATES.map((name) => `metadata.name!=${name}`).join(','),
      trim: (role) => (roleSetKeys(role).length > 0 ? role : { ...role, rules: undefined }),
    }),
    caches.objects(CLUSTER_ROLE_BINDINGS),
  ]);
  const [rolesOfSet, bindingsOfSet] = [roles.index(roleSetKeys), bindings.index(roleSetKeys)];
  const limits = new Map<string, LimitFunction>();
  /** The sets for which this process has computed at least one role. */
  const wantedSets = new Set<string>();

  /** How much longer a new set that nothing wants is kept. A restore may create it before its revision or XRD. */
  const restoreGraceMs = (key: string) =>
    Math.max(
      0,
      ...(wantedSets.has(key) ? [] : [...rolesOfSet(key), ...bindingsOfSet(key)]).map((one) =>
        restoreWindowLeftMs(one, context.now()),
      ),
    );

  return {
    keys: () => new Set([...roles.list(), ...bindings.list()].flatMap(roleSetKeys)),
    restoreGraceMs,
    has: (key: string) => rolesOfSet(key).length > 0,
    role: (name: string) => roles.get(name),
    binding: (name: string) => bindings.get(name),

    subscribe(changed: (key: string) => void): void {
      const listener = (after: KubeObject | undefined, before: KubeObject | undefined) => {
        const object = after ?? before;
        if (object) roleSetKeys(object).forEach((key) => changed(key));
      };
      roles.subscribe(listener);
      bindings.subscribe(listener);
    },

    /** Runs `work` once all earlier work on the same set is over. */
    async exclusively(key: string, work: () => Promise<void>): Promise<void> {
      const limit = limits.get(key) ?? pLimit(1);
      limits.set(key, limit);
      await limit(work).finally(() => limit.activeCount + limit.pendingCount === 0 && limits.delete(key));
    },

    /** Writes `wanted`, and only then deletes the rest of the set, so that a permission that moves never lapses. */
    async replace(key: string, wanted: RoleSet): Promise<void> {
      if (wanted.roles.length > 0) wantedSets.add(key);
      if (restoreGraceMs(key) > 0) return;
      for (const role of wanted.roles) await writeMerged(roles, role);
      for (const binding of wanted.bindings) await writeBinding(bindings, binding);
      for (const binding of unwantedObjects(bindingsOfSet(key), wanted.bindings)) await remove(bindings, binding);
      for (const role of unwantedObjects(rolesOfSet(key), wanted.roles)) await remove(roles, role);
      if (wanted.roles.length === 0) wantedSets.delete(key);
    },
  };
}

/** The live objects to delete. A revision's or XRD's role that has no controller was made by a user, and is kept. */
function unwantedObjects<T extends KubeObject>(live: readonly T[], wanted: readonly T[]): T[] {
  return live
    .filter((object) => !wanted.some(({ metadata }) => metadata.name === object.metadata.name))
    .filter((object) => controllerOf(object) !== undefined || object.metadata.name.startsWith(FAMILY_ROLE_PREFIX));
}

async function writeBinding(bindings: Cache<ClusterRoleBinding>, wanted: ClusterRoleBinding): Promise<void> {
  const present = bindings.get(wanted.metadata.name);
  // A binding's roleRef is immutable.
  if (present && !sameJson(present.roleRef, wanted.roleRef)) await remove(bindings, present);
  await writeMerged(bindings, wanted);
}

async function writeMerged<T extends KubeObject>(cache: Cache<T>, wanted: T): Promise<void> {
  await converge(cache, wanted.metadata.name, (live) => ({ ...wanted, metadata: mergeRoleMetadata(live, wanted) }));
}

/** The wanted metadata, with the labels, annotations and owners that other tools added to `live`. */
function mergeRoleMetadata(live: KubeObject | undefined, wanted: KubeObject): ObjectMeta {
  if (!live) return wanted.metadata;
  const { labels, annotations } = wanted.metadata;
  const controller = controllerOf(wanted);
  const others = ownersOf(live).filter((owner) => owner.controller !== true && owner.uid !== controller?.uid);
  return {
    ...live.metadata,
    ...(labels && { labels: { ...live.metadata.labels, ...labels } }),
    ...(annotations && { annotations: { ...live.metadata.annotations, ...annotations } }),
    ...(controller && controller.uid !== controllerOf(live)?.uid && { ownerReferences: [controller, ...others] }),
  };
}
