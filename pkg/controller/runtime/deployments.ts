// Keeps a revision's Deployment.
import { DEPLOYMENTS, type Deployment } from '../../../apis/builtin.ts';
import { isDeleting, isOwnedBy } from '../../../apis/kubernetes.ts';
import { converge, remove } from '../../kube/converge.ts';
import { hasStatus } from '../../kube/errors.ts';
import { availabilityOf, type Availability } from '../../runtime/availability.ts';
import { renderDeployment } from '../../runtime/deployment.ts';
import { hasOtherSelector, nextDeployment, settle, type WantedDeployment } from '../../runtime/drift.ts';
import type { RuntimeSettings } from '../../runtime/settings.ts';
import { SUSPENDED } from '../../runtime/stops.ts';
import type { Context } from '../context.ts';
import { abandonedDeployments, predecessorOf } from './claims.ts';
import type { Watched } from './watches.ts';

export interface Halt {
  readonly stopped: boolean;
  readonly suspended: boolean;
}

export async function keepDeployment(
  context: Context,
  watched: Watched,
  settings: RuntimeSettings,
  halt: Halt,
): Promise<Availability> {
  const { deployments } = watched;
  const wanted = wantedDeployment(settings, context.namespace, halt);
  const { name } = wanted.deployment.metadata;
  const { revision } = settings;
  for (const abandoned of abandonedDeployments(watched, revision)) await remove(deployments, abandoned);
  const found = deployments.get(name);
  const running = found && isOwnedBy(found, revision) && found.spec?.replicas !== 0;
  const predecessor = running ? undefined : predecessorOf(watched, revision);
  if (predecessor) return waitingFor(predecessor, context.namespace);

  await removeReplaced(context, watched, wanted);
  const live = deployments.get(name);
  if (live && isDeleting(live)) return waitingFor(live, context.namespace);

  const written = await converge(deployments, name, (present) => nextDeployment(present, wanted));
  const settled = settle(written, wanted.deployment);
  const { annotations, resourceVersion } = settled.metadata;
  const stored =
    settled === written ? written : await deployments.patch(name, { metadata: { annotations, resourceVersion } });
  return availabilityOf(stored, watched.specGeneration(stored));
}

function wantedDeployment(settings: RuntimeSettings, namespace: string, halt: Halt): WantedDeployment {
  const template = halt.stopped || halt.suspended ? { ...settings.template, replicas: 0 } : settings.template;
  const rendered = renderDeployment({ ...settings, template }, namespace);
  const annotations = { ...rendered.metadata.annotations, ...(halt.suspended && { [SUSPENDED]: 'true' }) };
  return {
    revision: settings.revision,
    deployment: { ...rendered, metadata: { ...rendered.metadata, annotations } },
    inherited: settings.pinnedImage ? renderDeployment({ ...settings, pinnedImage: undefined }, namespace) : undefined,
  };
}

/** Deletes what the wanted Deployment replaces, once the API server has agreed to the replacement. */
async function removeReplaced(context: Context, watched: Watched, { revision, deployment }: WantedDeployment) {
  const replaced = (live: Deployment) =>
    live.metadata.name !== deployment.metadata.name || hasOtherSelector(live, deployment);
  const namesake = watched.deployments.get(deployment.metadata.name);
  const candidates = new Set([...watched.deploymentsOf(revision), ...(namesake ? [namesake] : [])]);
  const doomed = [...candidates].filter((live) => replaced(live) && !isDeleting(live));
  if (doomed.length === 0) return;

  try {
    await context.kube.objects(DEPLOYMENTS).create(deployment, { namespace: context.namespace, dryRun: true });
  } catch (error) {
    if (!hasStatus(error, 409)) throw error;
  }
  for (const live of doomed) await remove(watched.deployments, live);
}

function waitingFor({ kind, metadata }: Pick<Deployment, 'kind' | 'metadata'>, namespace: string): Availability {
  const subject = `${kind.toLowerCase()} ${metadata.name}`;
  return {
    ready: false,
    message: `The deployment starts once the earlier ${subject} is gone. See: kubectl -n ${namespace} describe ${subject}`,
  };
}
