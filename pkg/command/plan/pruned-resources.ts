// What is lost when a composite, claim, managed resource, ProviderConfig or Namespace is pruned. The deletion guard
// lets
// these deletions through, so a plan is the only check that they get.
import { crdNameOf } from '../../../apis/crd.ts';
import type { KubeObject, Resource, Unstructured } from '../../../apis/kubernetes.ts';
import type { Kube } from '../../client/kube/api.ts';
import { valueAt, type Document } from '../../format/manifests/document.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { messageOf } from '../../util/errors.ts';
import { mapParallel } from '../../util/parallel.ts';
import { count, listOf } from '../../util/text.ts';
import { Notice } from './model.ts';
import { listByName, roleOfKind, type PrunedObject } from './pruned-objects.ts';

/** What every judgement of a pruned object reads. */
export interface Commit {
  readonly kube: Kube;
  /** The cluster before the commit. */
  readonly before: ClusterState;
  readonly served: readonly Resource[];
  readonly files: readonly Document[];
  readonly findManifest: (object: unknown) => Document | undefined;
  /** Whether the commit prunes this object, or the claim or composite that it belongs to. */
  readonly isPruned: (object: KubeObject) => boolean;
}

export const IF_A_MISTAKE = 'If this is a mistake, put its manifest back.';
/** How deeply composites may nest before the rest is taken to be destroyed. */
const MAX_COMPOSITE_DEPTH = 10;

export function prunedSubject({ kind, metadata }: KubeObject): string {
  return [kind, metadata.namespace, metadata.name].filter(Boolean).join('/');
}

/** A field that Crossplane 2 keeps under `spec.crossplane`, and legacy composites and claims directly under `spec`. */
export function compositeField(object: unknown, ...path: string[]): unknown {
  return valueAt(object, ['spec', 'crossplane', ...path]) ?? valueAt(object, ['spec', ...path]);
}

/** Reports a pruned composite, claim, managed resource, ProviderConfig or Namespace. */
export async function prunedResourceNotices(pruned: PrunedObject, commit: Commit): Promise<Notice[]> {
  const { role, live } = pruned;
  const subject = prunedSubject(live);
  const destroys = (message: string): Notice[] => [Notice.destruction('ResourcePruned', message, subject)];
  if (role === 'definition') return [];
  if (role === 'providerConfig') {
    const users = await findProviderConfigUsers(pruned, commit).catch((error: unknown) => [
      `any resources that use it (${messageOf(error)})`,
    ]);
    const message = `it is pruned while ${listOf(users, 3)} still ${users.length === 1 ? 'uses' : 'use'} it. ${IF_A_MISTAKE} Otherwise give them another providerConfigRef first.`;
    return users.length > 0 ? [Notice.breaks('PrunedInUse', message, subject)] : [];
  }
  if (role === 'namespace') {
    const lost = await findDestroyedInNamespace(live.metadata.name, commit);
    return lost.length > 0 ? destroys(`pruning it deletes ${listOf(lost, 3)}. ${IF_A_MISTAKE}`) : [];
  }
  if (await keepsExternalResources(live, role, commit).catch(() => false)) {
    const message = 'it is pruned, and its deletion policy keeps what it manages outside the cluster.';
    return [Notice.note('ResourceOrphaned', message, subject)];
  }
  return destroys(
    role === 'managed'
      ? `pruning it deletes its external resource. ${IF_A_MISTAKE} To keep only the external resource, first commit and sync deletionPolicy: Orphan, or managementPolicies without Delete.`
      : `pruning it deletes the resources that it composes. ${IF_A_MISTAKE}`,
  );
}

/** Whether a provider deletes the external resource along with this managed resource, as crossplane-runtime decides. */
export function deletesExternalResource(managed: unknown): boolean {
  const policies = valueAt(managed, ['spec', 'managementPolicies']) ?? ['*'];
  if (!Array.isArray(policies) || policies.includes('Delete')) return true;
  return policies.includes('*') && valueAt(managed, ['spec', 'deletionPolicy']) !== 'Orphan';
}

/** True for an orphaned managed resource, and for a composite or claim that composes only such resources. */
async function keepsExternalResources(
  live: Unstructured,
  role: PrunedObject['role'] | undefined,
  commit: Commit,
  depth = 0,
): Promise<boolean> {
  if (role === 'managed') return !deletesExternalResource(live);
  if (role !== 'composite' || depth > MAX_COMPOSITE_DEPTH) return false;
  const references = [compositeField(live, 'resourceRef') ?? [], compositeField(live, 'resourceRefs') ?? []].flat();
  for (const reference of references) {
    const [apiVersion, kind, name, namespace = live.metadata.namespace] = [
      'apiVersion',
      'kind',
      'name',
      'namespace',
    ].map((field) => valueAt(reference, [field]));
    const resource = commit.served.find((one) => `${one.group}/${one.version}` === apiVersion && one.kind === kind);
    const composedRole = resource && roleOfKind(resource, commit.before);
    if (!resource || !composedRole) return false;
    for (const composed of await listByName(commit.kube, resource, [String(name)])) {
      if (resource.namespaced && composed.metadata.namespace !== namespace) continue;
      if (!(await keepsExternalResources(composed, composedRole, commit, depth + 1))) return false;
    }
  }
  return references.length > 0;
}

/** Each kind with one of `roles`, in its preferred version. */
function kindsWithRole({ served, before }: Commit, ...roles: readonly PrunedObject['role'][]) {
  const preferred = new Map(served.toReversed().map((resource) => [crdNameOf(resource), resource]));
  return [...preferred.values()].flatMap((resource) => {
    const role = roles.find((one) => one === roleOfKind(resource, before));
    return role ? [{ resource, role }] : [];
  });
}

/** The claims, composites and managed resources that are deleted with a Namespace and are not orphaned. */
async function findDestroyedInNamespace(namespace: string, commit: Commit): Promise<string[]> {
  const kinds = kindsWithRole(commit, 'composite', 'managed').filter(({ resource }) => resource.namespaced);
  const lost = await mapParallel(kinds, 6, async ({ resource, role }) => {
    const names: string[] = [];
    try {
      for (const live of await commit.kube.objects(resource).list({ namespace })) {
        if (commit.isPruned(live) || (await keepsExternalResources(live, role, commit))) continue;
        names.push(`${live.kind} ${live.metadata.name}`);
      }
    } catch (error) {
      names.push(`any objects of ${crdNameOf(resource)} (${messageOf(error)})`);
    }
    return names;
  });
  return lost.flat();
}

/**
 * The managed resources that use a ProviderConfig after the commit: those of the files, and the live ones that the
 * commit neither prunes nor rewrites. Providers record each live use in a ProviderConfigUsage. If there is none, the
 * managed resources are listed instead, because the provider may not have run yet.
 */
async function findProviderConfigUsers({ resource, live: config }: PrunedObject, commit: Commit): Promise<string[]> {
  const { kube, served, files, findManifest, isPruned } = commit;
  const { name, namespace } = config.metadata;
  const isInFamily = (group: string) => `.${group}`.endsWith(`.${resource.group}`);
  const refersToConfig = (reference: unknown, userNamespace: unknown) =>
    (valueAt(reference, ['name']) ?? 'default') === name &&
    (valueAt(reference, ['kind']) ?? (namespace ? 'ClusterProviderConfig' : config.kind)) === config.kind &&
    (!namespace || (userNamespace ?? namespace) === namespace);
  const usesConfig = (managed: unknown) =>
    refersToConfig(valueAt(managed, ['spec', 'providerConfigRef']), valueAt(managed, ['metadata', 'namespace']));

  const usageKinds = served.filter(
    ({ group, kind }) => group === resource.group && kind.endsWith('ProviderConfigUsage'),
  );
  const usages = (await Promise.all(usageKinds.map((kind) => kube.objects(kind).list())))
    .flat()
    .filter((usage) => refersToConfig(valueAt(usage, ['providerConfigRef']), usage.metadata.namespace));
  const recorded = usages.map((usage): KubeObject => {
    const field = (key: string) => String(valueAt(usage, ['resourceRef', key]));
    const uid = usage.metadata.ownerReferences?.[0]?.uid ?? field('uid');
    return {
      apiVersion: field('apiVersion'),
      kind: field('kind'),
      metadata: { name: field('name'), namespace: usage.metadata.namespace, uid },
    };
  });
  const managedKinds = kindsWithRole(commit, 'managed').filter((one) => isInFamily(one.resource.group));
  const listed = await mapParallel(recorded.length > 0 ? [] : managedKinds, 6, async (one) =>
    (await kube.objects(one.resource).list()).filter(usesConfig),
  );
  const declared = files
    .map(({ value }) => value)
    .filter((value) =>
      managedKinds.some(
        ({ resource: { group, kind } }) =>
          valueAt(value, ['kind']) === kind && String(valueAt(value, ['apiVersion'])).startsWith(`${group}/`),
      ),
    )
    .filter(usesConfig);
  const remaining = [...recorded, ...listed.flat()].filter((user) => !isPruned(user) && !findManifest(user));
  const counted = Number(valueAt(config, ['status', 'users']) ?? 0);
  if (counted > 0 && recorded.length + listed.flat().length === 0) return [count(counted, 'managed resource')];
  const describe = (user: unknown) => [valueAt(user, ['kind']), valueAt(user, ['metadata', 'name'])].join(' ');
  return [...new Set([...declared, ...remaining].map(describe))];
}
