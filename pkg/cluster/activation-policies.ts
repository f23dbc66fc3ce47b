// Writes the policies of a trim, and waits until the package manager has acted on them.
import {
  KEPT_BY_REQUEST,
  ACTIVATION_POLICIES,
  BEFORE_TRIM,
  REMOVE_INACTIVE,
  TRIM_POLICY,
  type ActivationPolicy,
} from '../../apis/activation-policy.ts';
import { DEPLOYMENTS } from '../../apis/builtin.ts';
import { crdNameOf } from '../../apis/crd.ts';
import { isControlledBy, isDeleting, type KubeObject, namesOf, type Resource } from '../../apis/kubernetes.ts';
import { annotationOf } from '../../apis/metadata.ts';
import { keyOf, PROVIDERS } from '../../apis/package.ts';
import type { Kube } from '../client/kube/api.ts';
import { ifForbidden } from '../client/kube/errors.ts';
import { isTamperedWith } from '../format/crd/applied.ts';
import { editOf } from '../model/lifecycle/edits.ts';
import type { ClusterState } from '../model/state/cluster-state.ts';
import { packageHealthFromStatus } from '../model/state/health.ts';
import type { PolicyChanges } from '../model/usage/policies.ts';
import { UserError } from '../util/errors.ts';
import { sameJson } from '../util/hash.ts';
import { mapParallel } from '../util/parallel.ts';
import { count, listOf } from '../util/text.ts';
import { isAllowed } from './access.ts';
import { findDeployers } from './deployers.ts';
import { PACKAGE_STATE } from './kinds.ts';
import { countObjects } from './objects.ts';
import { patchIfUnchanged } from './patch.ts';
import { poll } from './poll.ts';
import { type ClusterClient, readClusterState } from './read.ts';

/** After this long without progress, the CRDs that should have been deleted are checked for new objects. */
const STALL_MS = 10_000;

/** Returns the names of the policies that `changes` would create, change or delete. */
export function changedPolicies(state: ClusterState, { policies, deleted }: PolicyChanges): string[] {
  const differs = (policy: ActivationPolicy) => {
    const live = state.get(ACTIVATION_POLICIES, policy.metadata.name);
    return !live || policyEdit(live, policy) !== undefined;
  };
  return [...namesOf(policies.filter(differs)), ...deleted];
}

/** Returns one sentence for each policy change that Argo CD or Flux would revert. */
export async function findRevertedPolicies(kube: Kube, state: ClusterState, changes: PolicyChanges): Promise<string[]> {
  const served = await kube.discoverAll();
  const live = changedPolicies(state, changes).flatMap((name) => state.get(ACTIVATION_POLICIES, name) ?? []);
  const reverts = await mapParallel(live, 4, async (policy) =>
    (await findDeployers(kube, served, policy))
      .filter(({ heals }) => heals)
      .map(({ name }) => `${name} would revert the policy ${policy.metadata.name}.`),
  );
  return reverts.flat();
}

/** Creates, patches and deletes the policies. Throws if a policy's patterns have changed since `state` was read. */
export async function writePolicies(
  kube: Kube,
  state: ClusterState,
  { policies, deleted }: PolicyChanges,
): Promise<void> {
  const client = kube.objects(ACTIVATION_POLICIES);
  for (const policy of policies) {
    const { name } = policy.metadata;
    // Compare the spec and not the resourceVersion, because the status changes whenever a CRD is added or removed.
    const live = await client.get(name);
    if (!sameJson(live?.spec, state.get(ACTIVATION_POLICIES, name)?.spec)) {
      throw new UserError(`The policy ${name} has just been changed by someone else. Run this again.`);
    }
    const edit = live && policyEdit(live, policy);
    if (!live) await client.create(policy);
    else if (edit) await client.patch(name, edit.patch);
  }
  for (const name of deleted) await client.delete(name);
}

/** Returns the patch that gives `live` the patterns and trim annotations of `policy`, or undefined if it has them. */
function policyEdit(live: ActivationPolicy, policy: ActivationPolicy) {
  const annotations = Object.fromEntries(
    [REMOVE_INACTIVE, BEFORE_TRIM, KEPT_BY_REQUEST].map((key) => [key, annotationOf(policy, key)]),
  );
  return editOf(live, { metadata: { annotations }, spec: policy.spec });
}

/**
 * Waits until the `added` kinds work and the `removed` CRDs are gone. A CRD that gains an object before its
 * deletion is added to the policy `xfam-trim` instead; resolves to the names of those CRDs.
 */
export async function waitForPolicyEffect(
  client: ClusterClient,
  crds: { readonly added: readonly string[]; readonly removed: readonly string[] },
  options: { readonly timeoutMs: number; readonly report: (line: string) => void },
): Promise<string[]> {
  const { kube } = client;
  const late = new Set<string>();
  let [unmet, changedAt]: [string[], number] = [[], Date.now()];
  const isDone = async () => {
    const state = await readClusterState(client, PACKAGE_STATE);
    const going = crds.removed.filter((name) => !late.has(name));
    const left = describePendingCrds(state, await kube.discoverAll(), crds.added, going, [...late]);
    if (left.length === 0) left.push(...(await describeUnreadyProviders(client, state, crds.added)));
    if (!sameJson(left, unmet)) changedAt = Date.now();
    unmet = left;
    if (unmet.length > 0 && Date.now() - changedAt >= STALL_MS) {
      options.report(`waiting: ${unmet.join('; ')}`);
      const present = going.filter((name) => state.crd(name));
      const counts = await countObjects(kube, present, { atMost: 1 });
      const filled = present.filter((name) => counts.get(name) === 1);
      await addToTrimPolicy(kube, filled);
      for (const name of filled) late.add(name);
      changedAt = Date.now();
    }
    return unmet.length === 0;
  };
  if (await poll(options.timeoutMs, isDone)) return [...late];
  throw new UserError(
    `The policies are written, but ${unmet.join('; ')}. xfam goes on with that while it runs. See xfam status.`,
  );
}

async function addToTrimPolicy(kube: Kube, names: readonly string[]): Promise<void> {
  const client = kube.objects(ACTIVATION_POLICIES);
  const policy = names.length > 0 && (await client.get(TRIM_POLICY));
  if (policy)
    await patchIfUnchanged(client, {
      object: policy,
      patch: { spec: { activate: [...policy.spec.activate, ...names] } },
    });
}

/**
 * Describes the CRDs that must still be deleted or served. A removed CRD counts until it has left its revision's
 * `status.objectRefs`, which the manager writes after it has updated the Deployment.
 */
function describePendingCrds(
  state: ClusterState,
  served: readonly Resource[],
  added: readonly string[],
  removed: readonly string[],
  late: readonly string[],
): string[] {
  const running = state.list(PROVIDERS).flatMap((provider) => state.committedRevision(keyOf(provider)) ?? []);
  const listed = new Set(running.flatMap(({ status }) => status?.objectRefs?.map(({ name }) => name) ?? []));
  const discovered = new Set(served.map(crdNameOf));
  const lacking = [...added, ...late].filter((name) => !discovered.has(name) || !isUsableCrd(state.crd(name)));
  const left = removed.filter((name) => state.crd(name) ?? listed.has(name));
  return [
    ...(left.length > 0 ? [`${count(left.length, 'CRD')} must still go (${listOf(left, 2)})`] : []),
    ...(lacking.length > 0 ? [`${count(lacking.length, 'kind')} must still be served (${listOf(lacking, 2)})`] : []),
  ];
}

/** False for a CRD that is missing, terminating, or closed to writes because its removal has begun. */
export function isUsableCrd(crd: KubeObject | undefined): boolean {
  return crd !== undefined && !isDeleting(crd) && !isTamperedWith(crd);
}

/**
 * Describes the Providers that cannot reconcile the `added` kinds yet, because the manager has not finished with them,
 * their pod is not available or their ServiceAccount lacks permission. A stopped Provider is not waited for.
 */
async function describeUnreadyProviders(
  client: ClusterClient,
  state: ClusterState,
  added: readonly string[],
): Promise<string[]> {
  const problems = await mapParallel(state.list(PROVIDERS), 4, async (provider) => {
    const { name } = provider.metadata;
    const kinds = namesOf(state.crdsOf(keyOf(provider))).filter((crd) => added.includes(crd));
    const revision = state.committedRevision(keyOf(provider));
    const health = packageHealthFromStatus(provider, state).state;
    if (kinds.length === 0 || !revision || health === 'Stopped') return [];
    const listed = new Set(revision.status?.objectRefs?.map((ref) => ref.name));
    if (!kinds.every((crd) => listed.has(crd))) return [`${name} must still take its new kinds over`];
    if (health !== 'Available') return [`${name} is ${health}`];
    // The Deployment is read after the revision, whose `objectRefs` show that the manager has scaled it up.
    const deployments = await client.kube.objects(DEPLOYMENTS).list({ namespace: client.namespace });
    const deployment = deployments.find((one) => isControlledBy(one, revision));
    if (!deployment || deployment.spec?.replicas === 0) return [];
    if (!deployment.status?.availableReplicas) return [`${name} has no available pod`];
    const account = deployment.spec?.template.spec?.serviceAccountName ?? 'default';
    const mayWatch = (resource: string) =>
      isAllowed(client, { account, verb: 'watch', resource }).catch(ifForbidden(true));
    return (await mapParallel(kinds, 4, mayWatch)).every(Boolean)
      ? []
      : [`${name} lacks permissions for its new kinds`];
  });
  return problems.flat();
}
