// Runs a Deployment's pod as one local process, with the token of its account and the Secrets that it mounts.
import { X509Certificate } from 'node:crypto';
import { copyFile, mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { SECRETS, SERVICE_ACCOUNTS, type Deployment } from '../../../apis/builtin.ts';
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { PROVIDER_LABEL, REVISION_LABEL } from '../../../apis/metadata.ts';
import { createDispatcher } from '../../client/net/dispatcher.ts';
import { hashOf } from '../../util/hash.ts';
import { serverCertificatePath } from './control-plane.ts';
import type { PodRunner } from './kubelet.ts';
import type { Process } from './processes.ts';
import type { Sandbox } from './sandbox.ts';
import { freePorts, untilUp } from './waiting.ts';
import type * as k8s from '@kubernetes/client-node';

type TokenRequest = KubeObject & Pick<k8s.AuthenticationV1TokenRequest, 'status'> & { readonly spec?: object };

/** Nothing renews a token, so it outlasts any sandbox. */
const TOKEN_SECONDS = 365 * 24 * 3600;
const RESTART_MS = 2000;

/** `scriptOf` gives the Node.js script that stands for an image. No other image is run. */
export function localPods(sandbox: Sandbox, scriptOf: (image: string) => string | undefined): PodRunner {
  const pods = new Map<
    string,
    { readonly template: string; readonly process: Process; readonly ready: Promise<boolean> }
  >();

  return async (name, deployment, requeue) => {
    const script = scriptOf(deployment?.spec?.template.spec?.containers[0]?.image ?? '');
    const wanted = deployment && script && deployment.spec?.replicas !== 0;
    const template = hashOf([deployment?.metadata.uid, deployment?.spec?.template]);
    const pod = pods.get(name);
    if (pod && wanted && pod.template === template) return pod.process.running() && pod.ready;

    // The status is written only after this, so whoever waits for the Deployment to have no pods waits for the process.
    await pod?.process.kill('SIGTERM');
    pods.delete(name);
    if (!wanted) return undefined;

    const { process: started, probe } = await startPod(sandbox, deployment, script);
    const ready = untilUp([started], probe).then(
      () => true,
      () => false,
    );
    pods.set(name, { template, process: started, ready });
    void started.exited.then(() => {
      requeue(0);
      const restart = () => {
        if (pods.get(name)?.process === started) pods.delete(name);
        requeue(0);
      };
      setTimeout(restart, RESTART_MS).unref();
    });
    return ready;
  };
}

async function startPod(sandbox: Sandbox, deployment: Deployment, script: string) {
  const { metadata, spec = { containers: [] } } = deployment.spec?.template ?? {};
  const root = join(sandbox.dir, 'pods', deployment.metadata.name);
  const mounts = await mountSecrets(sandbox, spec, root);
  const [port = 0] = await freePorts(1);
  const server = new URL(sandbox.kube.server);
  const given = (spec.containers[0]?.env ?? []).map(
    ({ name, value = '' }) => [name, mounts.get(value) ?? value] as const,
  );
  const env: Record<string, string | undefined> = {
    ...Object.fromEntries(given),
    REVISION_NAME: metadata?.labels?.[REVISION_LABEL],
    SERVICE_ACCOUNT_DIR: await mountAccount(sandbox, spec.serviceAccountName ?? 'default', join(root, 'account')),
    KUBERNETES_SERVICE_HOST: server.hostname,
    KUBERNETES_SERVICE_PORT: server.port,
    POD_IP: '127.0.0.1',
    WEBHOOK_PORT: String(port),
  };
  const provider = metadata?.labels?.[PROVIDER_LABEL] ?? deployment.metadata.name;
  const probe = () => servesOwnCertificate(port, join(env['TLS_SERVER_CERTS_DIR'] ?? '', 'tls.crt'));
  return { process: sandbox.spawn(provider, process.execPath, [script], env), probe };
}

/** Writes the pod's Secret volumes to folders below `root`, and returns the folder for each mount path. */
async function mountSecrets({ kube, namespace }: Sandbox, pod: k8s.V1PodSpec, root: string) {
  const folders = new Map<string, string>();
  for (const { name, mountPath } of pod.containers[0]?.volumeMounts ?? []) {
    const secretName = pod.volumes?.find((volume) => volume.name === name)?.secret?.secretName;
    if (!secretName) continue;
    const folder = join(root, 'volumes', name);
    await mkdir(folder, { recursive: true });
    const secret = await kube.objects(SECRETS).get(secretName, { namespace });
    for (const [key, value] of Object.entries(secret?.data ?? {})) await writeFile(join(folder, key), value, 'base64');
    folders.set(mountPath, folder);
  }
  return folders;
}

async function mountAccount({ kube, namespace, dir }: Sandbox, name: string, folder: string): Promise<string> {
  const request = { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenRequest', metadata: { name } };
  const { status } = await kube
    .objects<TokenRequest>({ ...SERVICE_ACCOUNTS, parse: undefined })
    .create({ ...request, spec: { expirationSeconds: TOKEN_SECONDS } }, { namespace, subresource: 'token' });
  await mkdir(folder, { recursive: true });
  await writeFile(join(folder, 'token'), status?.token ?? '');
  await copyFile(serverCertificatePath(dir), join(folder, 'ca.crt'));
  return folder;
}

/**
 * Whether the process on `port` answers over TLS with the certificate in `file`, as the API server checks for a
 * webhook.
 */
async function servesOwnCertificate(port: number, file: string): Promise<boolean> {
  const ca = await readFile(file, 'utf8');
  const serverName = /DNS:([^,]+)/.exec(new X509Certificate(ca).subjectAltName ?? '')?.[1];
  const dispatcher = createDispatcher({ tls: { ca, serverName }, connectTimeoutMs: 5000, pool: {} });
  const answer = dispatcher.request({ origin: `https://127.0.0.1:${port}`, method: 'GET', path: '/' });
  return answer
    .then(({ body }) => body.text())
    .then(Boolean)
    .finally(() => dispatcher.destroy());
}
