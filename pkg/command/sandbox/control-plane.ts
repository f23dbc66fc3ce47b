// The files and command lines of a throwaway control plane. Everything listens on loopback.
import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** The sandbox's users. All are administrators, and they are separate so that the audit log tells them apart. */
const USERS = ['admin', 'manager', 'cli', 'controllers'] as const;
export type SandboxUser = (typeof USERS)[number];

export interface ControlPlaneAddresses {
  readonly dir: string;
  readonly apiPort: number;
  readonly etcdPort: number;
  readonly peerPort: number;
}

const AUDIT_POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [
    { level: 'Metadata', users: ['manager', 'cli'] },
    { level: 'Metadata', userGroups: ['system:serviceaccounts'] },
    { level: 'None' },
  ],
};

export function kubeconfigPath(dir: string, user: string): string {
  return join(dir, `${user}.kubeconfig`);
}

/** The path of the API server's self-signed certificate, which the server writes when it starts. */
export function serverCertificatePath(dir: string): string {
  return join(dir, 'apiserver.crt');
}

export function writeKubeconfig({ dir, apiPort }: ControlPlaneAddresses, name: string, token: string): string {
  const cluster = { server: `https://127.0.0.1:${apiPort}`, 'certificate-authority': serverCertificatePath(dir) };
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'xfam-sandbox',
    clusters: [{ name: 'xfam-sandbox', cluster }],
    users: [{ name, user: { token } }],
    contexts: [{ name: 'xfam-sandbox', context: { cluster: 'xfam-sandbox', user: name } }],
  };
  writeFileSync(kubeconfigPath(dir, name), JSON.stringify(config), { mode: 0o600 });
  return kubeconfigPath(dir, name);
}

/** Writes the users' tokens and kubeconfigs, the key for ServiceAccount tokens, and the audit policy. */
export function writeFiles(layout: ControlPlaneAddresses): void {
  const tokens = USERS.map((user) => {
    const token = randomBytes(24).toString('hex');
    writeKubeconfig(layout, user, token);
    return `${token},${user},${user},system:masters\n`;
  });
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  writeFileSync(join(layout.dir, 'tokens.csv'), tokens.join(''));
  writeFileSync(join(layout.dir, 'accounts.key'), privateKey.export({ type: 'sec1', format: 'pem' }));
  writeFileSync(join(layout.dir, 'audit.json'), JSON.stringify(AUDIT_POLICY));
}

export function etcdArgs({ etcdPort, peerPort }: ControlPlaneAddresses): string[] {
  const [client, peer] = [etcdPort, peerPort].map((port) => `http://127.0.0.1:${port}`);
  return [
    '--data-dir=etcd',
    '--unsafe-no-fsync',
    '--heartbeat-interval=50',
    '--election-timeout=250',
    `--listen-client-urls=${client}`,
    `--advertise-client-urls=${client}`,
    `--listen-peer-urls=${peer}`,
    `--initial-advertise-peer-urls=${peer}`,
    `--initial-cluster=default=${peer}`,
  ];
}

export function apiServerArgs(
  { dir, apiPort, etcdPort }: ControlPlaneAddresses,
  { audit = false, profiling = false },
): string[] {
  return [
    `--etcd-servers=http://127.0.0.1:${etcdPort}`,
    `--cert-dir=${dir}`,
    '--bind-address=127.0.0.1',
    '--advertise-address=127.0.0.1',
    `--secure-port=${apiPort}`,
    '--endpoint-reconciler-type=none',
    '--service-cluster-ip-range=10.96.0.0/16',
    '--authorization-mode=RBAC',
    '--token-auth-file=tokens.csv',
    '--service-account-issuer=https://sandbox.invalid',
    '--service-account-key-file=accounts.key',
    '--service-account-signing-key-file=accounts.key',
    `--profiling=${profiling}`,
    ...(audit ? ['--audit-policy-file=audit.json', '--audit-log-path=audit.log', '--audit-log-maxsize=2000'] : []),
  ];
}

/**
 * Runs only the controllers that packages rely on. The Deployment controller is not among them, so no Pod is ever
 * created.
 */
export function controllerManagerArgs({ dir }: ControlPlaneAddresses): string[] {
  return [
    `--kubeconfig=${kubeconfigPath(dir, 'controllers')}`,
    '--controllers=garbagecollector,clusterrole-aggregation,namespace',
    '--leader-elect=false',
    '--secure-port=0',
    '--kube-api-qps=200',
    '--kube-api-burst=400',
  ];
}
