// A real control plane and a registry on loopback, for `xfam dev` and for the tests.
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { NAMESPACES, SERVICE_ACCOUNTS } from '../../../apis/builtin.ts';
import type { Caches, Kube } from '../../client/kube/api.ts';
import { createCaches } from '../../client/kube/caches.ts';
import { kubeOver } from '../../client/kube/client.ts';
import { findConnection, type Environment } from '../../client/kube/connection.ts';
import { linkedAbortController } from '../../client/kube/timing.ts';
import { openTransport, type Transport } from '../../client/kube/transport.ts';
import { onAbort } from '../../util/abort.ts';
import { SILENT } from '../../util/logger.ts';
import { startKubelet, type Kubelet } from './kubelet.ts';
import { createProcessGroup, type Process, type ProcessGroup } from './processes.ts';
import { findTools } from './tools.ts';
import { freePorts, untilUp } from './waiting.ts';
import * as plane from './control-plane.ts';

export interface SandboxOptions {
  readonly env: Environment;
  /** Start the controller manager: garbage collection, role aggregation and namespace deletion. */
  readonly controllers?: boolean;
  /** Log the requests of the users `manager` and `cli` and of service accounts to `audit.log`. */
  readonly audit?: boolean;
  /** Have the API server answer at `/debug/pprof`. */
  readonly profiling?: boolean;
  readonly progress?: (text: string) => void;
  /** Stops the sandbox, also while it starts. */
  readonly signal?: AbortSignal;
}

export interface Sandbox extends Kubelet {
  readonly dir: string;
  readonly namespace: string;
  /** The administrator's client, and kubeconfig. */
  readonly kube: Kube;
  readonly caches: Caches;
  readonly kubeconfig: string;
  /** `127.0.0.1:<port>`. */
  readonly registry: string;
  readonly kubectlPath: string;
  kubeconfigOf(user: plane.SandboxUser): string;
  /** Writes a kubeconfig for any token, such as a service account's, and gives its path. */
  kubeconfigWith(name: string, token: string): string;
  /** Starts a process that ends with the sandbox at the latest. */
  spawn: ProcessGroup['start'];
  /** The servers that should be running. */
  servers(): Process[];
  /** Starts the controller manager anew. Its garbage collector otherwise learns of new kinds only every 30 s. */
  restartControllers(): Promise<void>;
  /** Kills the API server, awaits `whileDown`, and starts it again. */
  restartApiServer(whileDown?: () => Promise<unknown>): Promise<void>;
  /** Kills the API server and etcd, calls `whileDown` with etcd's data folder, and starts both again. */
  restartEtcd(whileDown: (dataDir: string) => unknown): Promise<void>;
  stop(): Promise<void>;
}

const NAMESPACE = 'crossplane-system';
const TOOLS = ['etcd', 'kube-apiserver', 'kube-controller-manager', 'crane', 'kubectl'] as const;
/** The API server allocates heavily while it starts. Collecting less often saves it a good part of its CPU time. */
const GO_ENV = { GOGC: '200' };

type Tools = Record<(typeof TOOLS)[number], string>;

export async function startSandbox(options: SandboxOptions): Promise<Sandbox> {
  const tools = await findTools(TOOLS, options.env, options.progress ?? (() => {}), options.signal);
  const group = await createProcessGroup(options.env);
  onAbort(options.signal, () => void group.stop());
  try {
    return await boot(group, tools, options);
  } catch (error) {
    await group.stop();
    throw error;
  }
}

async function boot(group: ProcessGroup, tools: Tools, options: SandboxOptions): Promise<Sandbox> {
  const { dir } = group;
  const [apiPort = 0, etcdPort = 0, peerPort = 0, registryPort = 0] = await freePorts(4);
  const layout = { dir, apiPort, etcdPort, peerPort };
  const registry = `127.0.0.1:${registryPort}`;
  const kubeconfig = plane.kubeconfigPath(dir, 'admin');
  const run = (tool: keyof Tools, args: string[]) => group.start(tool, tools[tool], args, GO_ENV);
  const runApiServer = () => run('kube-apiserver', plane.apiServerArgs(layout, options));

  plane.writeFiles(layout);
  let etcd = run('etcd', plane.etcdArgs(layout));
  const crane = run('crane', ['registry', 'serve', '--address', registry]);
  let apiServer = runApiServer();
  let controllers: Process | undefined;
  const untilReady = () => untilUp([apiServer, etcd], () => isReady(kubeconfig));
  await untilReady();
  await untilUp([crane], async () => (await fetch(`http://${registry}/v2/`)).ok);

  async function restartControllers(): Promise<void> {
    await controllers?.kill();
    controllers = run('kube-controller-manager', plane.controllerManagerArgs(layout));
  }
  async function restartApiServer(whileDown?: () => Promise<unknown>): Promise<void> {
    await apiServer.kill();
    await whileDown?.();
    apiServer = runApiServer();
    await untilReady();
  }
  if (options.controllers) await restartControllers();

  const transport = await openKubeconfig(kubeconfig);
  const kube = kubeOver(transport);
  const running = linkedAbortController(options.signal);
  const caches = createCaches(transport, { signal: running.signal, log: SILENT });
  await createNamespace(kube);
  return {
    ...(await startKubelet(caches, NAMESPACE, running.signal)),
    dir,
    namespace: NAMESPACE,
    kube,
    caches,
    kubeconfig,
    registry,
    kubectlPath: tools.kubectl,
    kubeconfigOf: (user) => plane.kubeconfigPath(dir, user),
    kubeconfigWith: (name, token) => plane.writeKubeconfig(layout, name, token),
    spawn: (...args) => group.start(...args),
    servers: () => [etcd, crane, apiServer, ...(controllers ? [controllers] : [])],
    restartControllers,
    restartApiServer,
    restartEtcd: (whileDown) =>
      restartApiServer(async () => {
        await etcd.kill();
        await whileDown(join(dir, 'etcd'));
        etcd = run('etcd', plane.etcdArgs(layout));
      }),
    async stop() {
      running.abort();
      await kube.close();
      await group.stop();
    },
  };
}

async function openKubeconfig(kubeconfig: string): Promise<Transport> {
  return openTransport(await findConnection({ kubeconfig, env: {} }));
}

/**
 * Whether the API server's /readyz passes. Each call connects anew, because the server writes the kubeconfig's CA file
 * only as it starts.
 */
async function isReady(kubeconfig: string): Promise<boolean> {
  const transport = await openKubeconfig(kubeconfig);
  try {
    return (await text(await transport.stream({ method: 'GET', path: '/readyz' }))) === 'ok';
  } finally {
    await transport.close();
  }
}

/** Creates the manager's namespace and ServiceAccount, as a chart would. */
async function createNamespace(kube: Kube): Promise<void> {
  await kube.objects(NAMESPACES).create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: NAMESPACE } });
  const metadata = { name: 'crossplane', namespace: NAMESPACE };
  await kube.objects(SERVICE_ACCOUNTS).create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata });
}
