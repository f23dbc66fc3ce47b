// Creates, reads and deletes the pods of the start check: before a provider's running pod is replaced, a pod like the
// new one runs the provider with --help. pkg/model/runtime/start-check.ts builds that pod and judges its status.
import { type Deployment, NODES, type Pod, PODS, SECRETS, SERVICE_ACCOUNTS } from '../../apis/builtin.ts';
import { type KubeObject, referenceTo, isOwnedBy } from '../../apis/kubernetes.ts';
import { annotationOf, DIGEST, REVISION_LABEL, SKIP_START_CHECK, START_CHECK_LABEL } from '../../apis/metadata.ts';
import type { Package } from '../../apis/package.ts';
import type { Problem } from '../../apis/reasons.ts';
import type { Revision } from '../../apis/revision.ts';
import type { Kube } from '../client/kube/api.ts';
import { ApiError, hasStatus, ifForbidden, isRefusal } from '../client/kube/errors.ts';
import { sleep } from '../client/kube/timing.ts';
import { unverifiedImages } from '../model/runtime/images.ts';
import { lastLogLine, RUNTIME_CONTAINER, runtimeContainerStatus } from '../model/runtime/pods.ts';
import { accountName, findRuntimeSettings } from '../model/runtime/settings.ts';
import { findRunningDeployment, judgeStart, renderCheckPod, renderFuturePod } from '../model/runtime/start-check.ts';
import type { ClusterState } from '../model/state/cluster-state.ts';
import { mapParallel } from '../util/parallel.ts';
import type { ClusterClient } from './read.ts';

/** When a caller that does not watch pods should check again. */
export const START_CHECK_POLL_MS = 1000;
/** When to try again after the API server refused the pod. */
const REFUSAL_RETRY_MS = 15_000;
/** How many targets `waitForStartChecks` checks in parallel. */
const CHECKS_AT_ONCE = 8;

export interface StartCheckTarget {
  readonly pkg: Package;
  /** The revision whose pod is checked. The revision need not exist in the cluster yet. */
  readonly revision: Revision;
  /** The Deployment that would be stopped, such as a monolith's. By default, the package's running one. */
  readonly replaces?: Deployment;
  /**
   * The object in the check pod's `ownerReferences`. By default the revision, or the package if the revision is not
   * stored.
   */
  readonly owner?: KubeObject;
}

export interface StartCheckResult {
  /**
   * `Installing` while the check runs, and `UpgradeHeld` if it failed. Undefined if the running pod may be replaced.
   */
  readonly problem?: Problem;
  /** Why the check was skipped, for a warning. */
  readonly skipped?: string;
  /** When to call `checkStart` again even if the check pod has not changed, as at a timeout. */
  readonly retryAfterMs?: number;
}

/**
 * Creates the check pod if missing, and returns the check's current result without waiting. Call until the result has
 * no `problem`, then call `deleteStartChecks`. A failed check pod is deleted when due, so that a later call retries.
 * `state` must hold the Deployments, DeploymentRuntimeConfigs and ImageConfigs. No `problem` does not prove that the
 * provider starts. The result has `skipped` if the check cannot be carried out, as when a ResourceQuota refuses the
 * pod. The result is empty, and no pod is created, if no Deployment runs, the cluster has no Node, the runtime settings
 * are missing, an image is unverified, the revision runs no pod, or the package has the `SKIP_START_CHECK` annotation
 * for this digest.
 */
export async function checkStart(
  client: ClusterClient,
  target: StartCheckTarget,
  state: ClusterState,
  now = new Date(),
): Promise<StartCheckResult> {
  const { kube, namespace } = client;
  const { pkg, revision, replaces: running = findRunningDeployment(revision, state) } = target;
  const settings = findRuntimeSettings(revision, state);
  if (!running || !settings || !(await hasNode(kube))) return {};
  // The package's own check runs once these have been verified.
  if (unverifiedImages(settings.images).length > 0) return {};
  const account = await kube.metadata(SERVICE_ACCOUNTS).get(accountName(settings), { namespace });
  const future = renderFuturePod(pkg, settings, running, account !== undefined);
  if (!future) return {};

  const isConfigChange = isOwnedBy(running, revision);
  const subject = isConfigChange
    ? `the pod that DeploymentRuntimeConfig ${settings.config.metadata.name} now describes`
    : revision.spec.image;
  const held = (why: string): Problem => ({
    reason: 'UpgradeHeld',
    message:
      `${subject} is held back, as ${why}. To go on regardless, annotate Provider ${pkg.metadata.name} ` +
      `with ${SKIP_START_CHECK}=${annotationOf(revision, DIGEST)}.`,
  });
  const lean = renderCheckPod(future, { settings, running });
  const full = renderCheckPod(future, { settings, running, hasFullRequests: true });
  const pod = await findOrCreatePod(client, target, lean, full);
  if (pod instanceof ApiError) {
    if (pod.message.includes('exceeded quota')) return { skipped: pod.message };
    return { problem: held(`the pod of its start check was refused: ${pod.message}`), retryAfterMs: REFUSAL_RETRY_MS };
  }

  const { name } = pod.metadata;
  const missing = await findMissingSecrets(client, pod);
  const hasFullRequests = name !== lean.metadata.name;
  const verdict = judgeStart(pod, { now, hasSecret: (secret) => !missing.includes(secret), hasFullRequests });
  const look = `See: kubectl -n ${namespace} describe pod ${name}`;
  if (verdict.result === 'passed') return {};
  if (verdict.result === 'skipped') return { skipped: verdict.why };
  if (verdict.result === 'pending') {
    const message = `checking that ${subject} starts. ${look}`;
    return { problem: { reason: 'Installing', message }, retryAfterMs: verdict.msLeft };
  }
  const line = await readLastLogLine(kube, pod);
  if (verdict.replaceInMs === 0) await kube.metadata(PODS).delete(name, { namespace });
  const { reason, message } = held(
    `it does not start: a pod that runs it with --help ${verdict.why}${line ? `, after logging "${line}"` : ''}`,
  );
  return { problem: { reason, message: `${message} ${look}` }, retryAfterMs: verdict.replaceInMs || REFUSAL_RETRY_MS };
}

/** Deletes the revision's start check pods. */
export async function deleteStartChecks(client: ClusterClient, revision: Revision): Promise<void> {
  for (const pod of await listCheckPods(client, revision)) await deletePod(client, pod);
}

/**
 * Polls `checkStart` for a CLI command until no target has a problem, one has failed or `timeoutMs` has passed, then
 * deletes the check pods. Returns the failures, or at the timeout the checks that are still pending.
 */
export async function waitForStartChecks(
  client: ClusterClient,
  targets: readonly StartCheckTarget[],
  state: ClusterState,
  { timeoutMs, signal }: { readonly timeoutMs: number; readonly signal?: AbortSignal },
): Promise<Problem[]> {
  const deadline = Date.now() + timeoutMs;
  try {
    for (; ; await sleep(START_CHECK_POLL_MS, signal)) {
      const results = await mapParallel(targets, CHECKS_AT_ONCE, (target) => checkStart(client, target, state));
      const problems = results.flatMap(({ problem }) => problem ?? []);
      const failures = problems.filter(({ reason }) => reason === 'UpgradeHeld');
      if (failures.length > 0) return failures;
      if (problems.length === 0 || Date.now() >= deadline) return problems;
    }
  } finally {
    await mapParallel(targets, CHECKS_AT_ONCE, ({ revision }) => deleteStartChecks(client, revision));
  }
}

/** The last log line of the pod's crashed runtime container. Undefined if it has not run, or its log is unreadable. */
export async function readLastLogLine(kube: Kube, pod: Pod): Promise<string | undefined> {
  const { state, lastState } = runtimeContainerStatus(pod) ?? {};
  if (!state?.terminated && !lastState?.terminated) return undefined;
  const options = { container: RUNTIME_CONTAINER, previous: state?.running !== undefined };
  return lastLogLine(await kube.podLog(pod, options).catch(() => ''));
}

/**
 * Returns the existing check pod, after deleting check pods built from earlier settings. If there is none, creates
 * `lean` (small resource requests), or `full` (the provider's requests) if a LimitRange or an admission policy refuses
 * `lean`. Returns the API server's error if both pods are refused.
 */
async function findOrCreatePod(
  client: ClusterClient,
  target: StartCheckTarget,
  lean: Pod,
  full: Pod,
): Promise<Pod | ApiError> {
  const pods = await listCheckPods(client, target.revision);
  const live = pods.find(({ metadata }) => [lean.metadata.name, full.metadata.name].includes(metadata.name));
  for (const pod of pods) if (pod !== live) await deletePod(client, pod);
  if (live) return live;

  const owner = [target.owner, target.revision, target.pkg].find((one) => one?.metadata.uid);
  const ownerReferences = owner && [referenceTo(owner, true)];
  const create = (pod: Pod) =>
    client.kube
      .objects(PODS)
      .create({ ...pod, metadata: { ...pod.metadata, ownerReferences } }, { namespace: client.namespace })
      .catch((error: unknown) => {
        if (isRefusal(error) || hasStatus(error, 403)) return error;
        throw error;
      });
  const created = await create(lean);
  return created instanceof ApiError && full.metadata.name !== lean.metadata.name ? create(full) : created;
}

/** Lists the revision's start check pods by label. */
function listCheckPods({ kube, namespace }: ClusterClient, { metadata }: Revision): Promise<Pod[]> {
  const labelSelector = `${START_CHECK_LABEL},${REVISION_LABEL}=${metadata.name}`;
  return kube.objects(PODS).list({ namespace, labelSelector });
}

/** Deletes the pod, unless the pod is already terminating. */
async function deletePod({ kube, namespace }: ClusterClient, { metadata }: Pod): Promise<void> {
  if (!metadata.deletionTimestamp) await kube.metadata(PODS).delete(metadata.name, { namespace });
}

/**
 * Returns the names of the Secrets that a Pending pod must mount and that do not exist. A Secret that the user may not
 * read counts as existing.
 */
async function findMissingSecrets({ kube, namespace }: ClusterClient, { spec, status }: Pod): Promise<string[]> {
  const volumes = status?.phase === 'Pending' ? (spec?.volumes ?? []) : [];
  const names = volumes.flatMap(({ secret }) => (secret?.secretName && !secret.optional ? secret.secretName : []));
  const found = await Promise.all(
    names.map((name) => kube.metadata(SECRETS).get(name, { namespace }).catch(ifForbidden(true))),
  );
  return names.filter((_, index) => !found[index]);
}

/** Whether the cluster has a Node. Also true if the user may not list Nodes. */
async function hasNode(kube: Kube): Promise<boolean> {
  try {
    for await (const page of kube.metadata(NODES).pages({ pageSize: 1 })) return page.length > 0;
    return false;
  } catch (error) {
    return ifForbidden(true)(error);
  }
}
