// The roles and bindings that the RBAC manager keeps, in sets: one for each revision, family and XRD.
import pLimit, { type LimitFunction } from 'p-limit';
import {
  CLUSTER_ROLE_BINDINGS,
  CLUSTER_ROLES,
  type ClusterRole,
  type ClusterRoleBinding,
} from '../../../apis/builtin.ts';
import { controllerOf, ownersOf, type KubeObject, type ObjectMeta } from '../../../apis/kubernetes.ts';
import type { Cache } from '../../client/kube/api.ts';
import { converge, remove } from '../../client/kube/converge.ts';
import { COMPOSITE_ROLE_PREFIX } from '../../model/rbac/composite.ts';
import { FAMILY_ROLE_PREFIX } from '../../model/rbac/family.ts';
import { REVISION_ROLE_PREFIX } from '../../model/rbac/revision.ts';
import type { RoleSet } from '../../model/rbac/rules.ts';
import { arrivalsLeftMs } from '../../model/state/restore.ts';
import { sameJson } from '../../util/hash.ts';
import type { Context } from '../context.ts';

const PREFIXES = [REVISION_ROLE_PREFIX, FAMILY_ROLE_PREFIX, COMPOSITE_ROLE_PREFIX];

/** These hold every provider's rules and are rewritten whenever one changes, so they are left out of the watch. */
const AGGREGATES = ['crossplane', 'crossplane-admin', 'crossplane-edit', 'crossplane-view'];

export type RoleStore = Awaited<ReturnType<typeof openRoleStore>>;

/** A set's key is what its objects' names share, such as `crossplane:provider:<revision>`. */
function setOf({ metadata: { name } }: KubeObject): string[] {
  return PREFIXES.some((prefix) => name.startsWith(prefix)) ? [name.slice(0, name.lastIndexOf(':'))] : [];
}

export async function openRoleStore(context: Context) {
  const { caches } = context;
  const [roles, bindings] = await Promise.all([
    caches.objects(CLUSTER_ROLES, {
      fieldSelector: AGGREGATES.map((name) => `metadata.name!=${name}`).join(','),
      trim: (role) => (setOf(role).length > 0 ? role : { ...role, rules: undefined }),
    }),
    caches.objects(CLUSTER_ROLE_BINDINGS),
  ]);
  const [rolesIn, bindingsIn] = [roles.index(setOf), bindings.index(setOf)];
  const limits = new Map<string, LimitFunction>();
  /** The sets that this process has seen a reason for. */
  const claimed = new Set<string>();

  /** A new set that nothing has claimed yet may have been restored ahead of its revision or XRD. */
  const graceOf = (key: string) =>
    Math.max(
      0,
      ...(claimed.has(key) ? [] : [...rolesIn(key), ...bindingsIn(key)]).map((one) =>
        arrivalsLeftMs(one, context.now()),
      ),
    );

  return {
    keys: () => new Set([...roles.list(), ...bindings.list()].flatMap(setOf)),
    graceOf,
    has: (key: string) => rolesIn(key).length > 0,
    role: (name: string) => roles.get(name),
    binding: (name: string) => bindings.get(name),

    subscribe(changed: (key: string) => void): void {
      const listener = (after: KubeObject | undefined, before: KubeObject | undefined) => {
        const object = after ?? before;
        if (object) setOf(object).forEach((key) => changed(key));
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
      if (wanted.roles.length > 0) claimed.add(key);
      if (graceOf(key) > 0) return;
      for (const role of wanted.roles) await keepRole(roles, role);
      for (const binding of wanted.bindings) await keepBinding(bindings, binding);
      for (const binding of surplus(bindingsIn(key), wanted.bindings)) await remove(bindings, binding);
      for (const role of surplus(rolesIn(key), wanted.roles)) await remove(roles, role);
      if (wanted.roles.length === 0) claimed.delete(key);
    },
  };
}

/** A revision's or an XRD's role without a controller is somebody's own work, and stays. */
function surplus<T extends KubeObject>(live: readonly T[], wanted: readonly T[]): T[] {
  return live
    .filter((object) => !wanted.some(({ metadata }) => metadata.name === object.metadata.name))
    .filter((object) => controllerOf(object) !== undefined || object.metadata.name.startsWith(FAMILY_ROLE_PREFIX));
}

async function keepRole(roles: Cache<ClusterRole>, wanted: ClusterRole): Promise<void> {
  await converge(roles, wanted.metadata.name, (live) => ({ ...wanted, metadata: metadataOver(live, wanted) }));
}

async function keepBinding(bindings: Cache<ClusterRoleBinding>, wanted: ClusterRoleBinding): Promise<void> {
  const present = bindings.get(wanted.metadata.name);
  // A binding's role cannot be changed.
  if (present && !sameJson(present.roleRef, wanted.roleRef)) await remove(bindings, present);
  await converge(bindings, wanted.metadata.name, (live) => ({ ...wanted, metadata: metadataOver(live, wanted) }));
}

/** Others' labels, annotations and owners stay. */
function metadataOver(live: KubeObject | undefined, wanted: KubeObject): ObjectMeta {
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
