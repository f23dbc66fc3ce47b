// Dry runs of the objects other than CRDs that a new revision would write. They are sent while the old revision still
// runs.
import { CRDS, DEPLOYMENTS, isLivePod, PODS, SERVICE_ACCOUNTS, SERVICES } from '../../apis/builtin.ts';
import type { KubeObject } from '../../apis/kubernetes.ts';
import { PROVIDER_LABEL } from '../../apis/metadata.ts';
import { hasRuntime } from '../../apis/package-kinds.ts';
import { keyOf } from '../../apis/package.ts';
import type { Revision } from '../../apis/revision.ts';
import type { Kube } from '../client/kube/api.ts';
import { hasStatus, isRefusal } from '../client/kube/errors.ts';
import { wantedObjects } from '../model/lifecycle/objects.ts';
import type { PendingRevision } from '../model/lifecycle/release-check.ts';
import { render, buildRenderOptions } from '../model/lifecycle/render.ts';
import { accountInputs, nextAccount } from '../model/runtime/account.ts';
import { renderDeployment, nextService } from '../model/runtime/deployment.ts';
import { usableSettings } from '../model/runtime/ownership.ts';
import { fitsOnceReplaced } from '../model/runtime/quota.ts';
import { accountName, hasNothingToRun, managesAccount, replicasOf, serviceName } from '../model/runtime/settings.ts';
import { renderFuturePod, findRunningDeployment } from '../model/runtime/start-check.ts';
import { ClusterState } from '../model/state/cluster-state.ts';
import { sameJson } from '../util/hash.ts';
import { mapParallel } from '../util/parallel.ts';
import { type AnyResource, resourceOfObject } from './kinds.ts';

const CONCURRENCY = 4;

export interface DryRun {
  /** Such as `Deployment aws-s3-1a2b`. */
  readonly subject: string;
  /** Everything on xfam's side that the result depends on. It is the key under which the result is cached. */
  readonly input: unknown;
  readonly send: (kube: Kube) => Promise<unknown>;
  readonly isTolerated?: (answer: string) => boolean;
}

/** Lists the dry runs for the pending revision, without sending them. */
export function listDryRuns(pending: PendingRevision, state: ClusterState): DryRun[] {
  // A plan's revision is not stored yet, and an owner reference needs a UID.
  const revision = { ...pending.revision, metadata: { uid: 'planned', ...pending.revision.metadata } };
  const stored = { ...pending, revision };
  return [...runtimeDryRuns(stored, state), ...objectDryRuns(stored, state), ...metadataDryRuns(stored, state)];
}

/**
 * Sends the dry runs, and returns a sentence for each refusal. A dry run that the caller has no permission for is
 * skipped.
 */
export async function sendDryRuns(kube: Kube, dryRuns: readonly DryRun[]): Promise<string[]> {
  const answers = await mapParallel(dryRuns, CONCURRENCY, async ({ subject, send, isTolerated }) => {
    try {
      await send(kube);
    } catch (error) {
      if (isRefusal(error) && !isTolerated?.(error.message)) return [`${subject} would be refused: ${error.message}.`];
      // A 409 is no refusal: the API server reports it only after validation and admission have passed.
      if (!isRefusal(error) && !hasStatus(error, 403, 404, 409)) throw error;
    }
    return [];
  });
  return answers.flat();
}

/** The Deployment, Service, ServiceAccount and pod, if the package has a running Deployment to replace. */
function runtimeDryRuns({ pkg, revision }: PendingRevision, state: ClusterState): DryRun[] {
  const running = findRunningDeployment(revision, state);
  const settings =
    running && hasRuntime(revision) && !hasNothingToRun(revision) && usableSettings(state, revision, pkg);
  if (!settings || typeof settings === 'string') return [];
  const { namespace = '' } = running.metadata;
  const pods = state
    .labelled(PODS, PROVIDER_LABEL, running.spec?.selector.matchLabels?.[PROVIDER_LABEL] ?? pkg.metadata.name)
    .filter(isLivePod);
  const leaving = pods.length > 0 ? pods.map(({ spec }) => spec) : [running.spec?.template.spec];
  const write = (resource: AnyResource, object: KubeObject, copies = 1): DryRun => ({
    subject: `Its ${object.kind}`,
    input: { ...object, metadata: { ...object.metadata, resourceVersion: undefined } },
    send: (kube) =>
      kube.metadata(resource)[object.metadata.uid ? 'update' : 'create'](object, { namespace, dryRun: true }),
    isTolerated: (answer) => fitsOnceReplaced(answer, copies, leaving),
  });
  const account = nextAccount(state.get(SERVICE_ACCOUNTS, accountName(settings)), accountInputs(settings, state, ''));
  const pod = renderFuturePod(pkg, settings, running, account.metadata.uid !== undefined);
  return [
    write(DEPLOYMENTS, renderDeployment(settings, namespace)),
    write(
      SERVICES,
      nextService(state.get(SERVICES, serviceName(settings)), settings, pkg.metadata.uid ? pkg : undefined),
    ),
    ...(managesAccount(settings) ? [write(SERVICE_ACCOUNTS, account)] : []),
    ...(pod ? [write(PODS, pod, replicasOf(settings))] : []),
  ];
}

/** Webhook configurations, and a Configuration's objects. */
function objectDryRuns({ pkg, revision, content }: PendingRevision, state: ClusterState): DryRun[] {
  const options = buildRenderOptions(revision, {
    service: 'placeholder',
    namespace: 'default',
    port: 443,
    caBundle: '',
  });
  return wantedObjects(keyOf(pkg), content, state)
    .filter(({ object }) => !object.crd)
    .map((wanted) => ({
      subject: `${wanted.object.kind} ${wanted.name}`,
      input: [wanted.object.hash, revision.spec.commonLabels, revision.spec.commonAnnotations],
      send: (kube) =>
        content.use(wanted.object, (document) => {
          const body = render(wanted, document, options, state);
          return kube.metadata(resourceOfObject(body))[wanted.live ? 'update' : 'create'](body, { dryRun: true });
        }),
    }));
}

/** If commonLabels or commonAnnotations change, tries them on one CRD. All CRDs get the same ones. */
function metadataDryRuns({ pkg, revision }: PendingRevision, state: ClusterState): DryRun[] {
  const commonOf = (one: Revision | undefined) => ({
    labels: one?.spec.commonLabels,
    annotations: one?.spec.commonAnnotations,
  });
  const [crd] = state.crdsOf(keyOf(pkg));
  const metadata = commonOf(revision);
  if (!crd || sameJson(metadata, commonOf(state.committedRevision(keyOf(pkg))))) return [];
  const send = (kube: Kube) => kube.metadata(CRDS).patch(crd.metadata.name, { metadata }, { dryRun: true });
  return [{ subject: 'Its commonLabels or commonAnnotations', input: metadata, send }];
}
