// What `xfam dev` puts in its sandbox: a manager, the example family, and one of its services.
import { join } from 'node:path';
import { FAMILIES } from '../../../apis/family.ts';
import { LOCK_NAME, LOCKS } from '../../../apis/lock.ts';
import { Provider, PROVIDERS } from '../../../apis/package.ts';
import { exampleFamilyFolder, publishExampleFamily } from '../../authoring/build/nimbus.ts';
import type { PublishedPackage } from '../../authoring/source/context.ts';
import { linkedAbortController } from '../../client/kube/timing.ts';
import { sourceOf } from '../../client/oci/reference.ts';
import { PACKAGE_STATE } from '../../cluster/kinds.ts';
import { ClusterWatch } from '../../cluster/watch.ts';
import { buildReport, type StatusReport } from '../../model/report/report.ts';
import { UserError } from '../../util/errors.ts';
import { localPods } from './pods.ts';
import type { Process } from './processes.ts';
import type { Sandbox } from './sandbox.ts';
import { endedError, untilUp } from './waiting.ts';

export interface DemoOptions {
  /** The script of the xfam command. */
  readonly entry: string;
  readonly gates: string;
  readonly progress: (text: string) => void;
  readonly signal: AbortSignal;
}

export interface Demo {
  readonly published: readonly PublishedPackage[];
  /**
   * A report at each change, until the signal fires. Throws when a process dies, or when the example does not become
   * healthy in time.
   */
  readonly reports: AsyncIterable<{ readonly report: StatusReport; readonly complete: boolean }>;
}

const SERVICE = 'storage';
const HEALTHY_WITHIN_MS = 180_000;

export async function startDemo(sandbox: Sandbox, { entry, gates, progress, signal }: DemoOptions): Promise<Demo> {
  const { kube, dir, namespace } = sandbox;
  const flags = [`--namespace=${namespace}`, `--cache-dir=${join(dir, 'cache')}`, `--feature-gates=${gates}`];
  const args = [entry, 'run', ...flags, '--metrics-port=0', '--health-probe-port=0'];
  const manager = sandbox.spawn('xfam', process.execPath, args, { KUBECONFIG: sandbox.kubeconfigOf('manager') });

  progress(`Publishing the example family to ${sandbox.registry}.`);
  const published = await publishExampleFamily(sandbox.registry);
  sandbox.runPodsWith(localPods(sandbox, (image) => exampleProgram(image, published)));
  await untilUp([manager], () => kube.objects(LOCKS).get(LOCK_NAME));

  const reference = published.find(({ service }) => service === SERVICE)?.reference;
  progress(`Installing ${reference}.`);
  const type = { apiVersion: 'pkg.crossplane.io/v1', kind: 'Provider' };
  const provider = { ...type, metadata: { name: `provider-nimbus-${SERVICE}` }, spec: { package: reference } };
  await kube.objects(PROVIDERS).create(Provider.parse(provider));
  return { published, reports: watchReports(sandbox, manager, signal) };
}

/**
 * The path of the example's program that `image` would run. Undefined for an image that is not of the example family.
 */
function exampleProgram(image: string, published: readonly PublishedPackage[]): string | undefined {
  const service = published.find(({ reference }) => sourceOf(reference) === sourceOf(image))?.service;
  return service && join(exampleFamilyFolder() ?? '', 'bin', 'linux_amd64', service);
}

async function* watchReports(sandbox: Sandbox, manager: Process, interrupted: AbortSignal): Demo['reports'] {
  const watching = linkedAbortController(interrupted);
  const { signal } = watching;
  for (const server of [manager, ...sandbox.servers()]) {
    void server.exited.then(() => signal.aborted || watching.abort(endedError(server)));
  }
  const deadline = setTimeout(() => {
    const log = manager.log().trimEnd().split('\n').slice(-8).join('\n');
    watching.abort(new UserError(`The example did not become healthy in time. The manager's log ends:\n${log}`));
  }, HEALTHY_WITHIN_MS);

  try {
    for await (const state of new ClusterWatch(sandbox.caches, sandbox.namespace).changes(
      [...PACKAGE_STATE, FAMILIES],
      signal,
    )) {
      const report = buildReport(state);
      // The service and its config provider.
      const complete = report.ready && report.packages.length >= 2;
      if (complete) clearTimeout(deadline);
      yield { report, complete };
    }
    if (!interrupted.aborted) signal.throwIfAborted();
  } finally {
    clearTimeout(deadline);
    watching.abort();
  }
}
