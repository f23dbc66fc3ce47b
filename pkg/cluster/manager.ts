// Who does each job in a cluster: Crossplane, xfam or nobody.
import { DEPLOYMENTS, type Deployment } from '../../apis/builtin.ts';
import { labelOf } from '../../apis/marks.ts';
import type { Kube } from '../kube/api.ts';
import { hasStatus } from '../kube/errors.ts';
import { lapseOf, LEASES, type Lease } from '../kube/lease.ts';

export const JOBS = ['packages', 'rbac', 'families'] as const;
export type Job = (typeof JOBS)[number];

/** Crossplane's subcommand for each job that it does too. */
const CROSSPLANE_COMMANDS = { packages: 'core', rbac: 'rbac' } as const;
export type SharedJob = keyof typeof CROSSPLANE_COMMANDS;

export type Manager = 'crossplane' | 'xfam' | 'none';

/** The signs of life in one namespace. */
export interface Presence {
  readonly deployments: readonly Deployment[];
  readonly isLive: (leaseName: string) => boolean;
}

export function isShared(job: Job): job is SharedJob {
  return job in CROSSPLANE_COMMANDS;
}

export function xfamLease(job: Job): string {
  return `xfam-${job}`;
}

export function crossplaneLease(job: SharedJob): string {
  return `crossplane-leader-election-${CROSSPLANE_COMMANDS[job]}`;
}

/** What shows that Crossplane does a job, if anything does. The lease alone lapses at every restart. */
export function signOfCrossplane(job: SharedJob, { deployments, isLive }: Presence): string | undefined {
  const deployment = deployments.find((it) => wantsReplicas(it) && runsCrossplane(it, job));
  if (deployment) return `its Deployment ${deployment.metadata.name} wants replicas`;
  return isLive(crossplaneLease(job)) ? `its Lease ${crossplaneLease(job)} is live` : undefined;
}

function wantsReplicas({ spec }: Deployment): boolean {
  return (spec?.replicas ?? 1) > 0;
}

function commandLinesOf({ spec }: Deployment): string[] {
  const containers = spec?.template.spec?.containers ?? [];
  return containers.map(({ command = [], args = [] }) => ` ${[...command, ...args].join(' ')} `);
}

/** Known by its command line, whatever the release is called, or else by the name that its chart gives it. */
function runsCrossplane(deployment: Deployment, job: SharedJob): boolean {
  if (labelOf(deployment, 'app.kubernetes.io/name') === 'xfam') return false;
  const named = deployment.metadata.name === (job === 'packages' ? 'crossplane' : 'crossplane-rbac-manager');
  return named || commandLinesOf(deployment).some((line) => line.includes(` ${CROSSPLANE_COMMANDS[job]} start `));
}

function runsXfam(deployment: Deployment, job: Job): boolean {
  if (labelOf(deployment, 'app.kubernetes.io/name') !== 'xfam') return false;
  return commandLinesOf(deployment).some((line) => (/ --only[ =](\S+)/.exec(line)?.[1] ?? job).includes(job));
}

export function managerOf(job: SharedJob, presence: Presence): Manager {
  if (signOfCrossplane(job, presence)) return 'crossplane';
  const deployed = presence.deployments.some((it) => wantsReplicas(it) && runsXfam(it, job));
  return deployed || presence.isLive(xfamLease(job)) ? 'xfam' : 'none';
}

/** Crossplane leaves no sign when it runs outside the cluster without leader election. That gives `none`. */
export async function whoManages(kube: Kube, namespace: string): Promise<Record<SharedJob, Manager>> {
  const [deployments, leases] = await Promise.all([
    kube.objects(DEPLOYMENTS).list({ namespace }),
    kube.objects(LEASES).list({ namespace }),
  ]);
  const isLive = (name: string) => leases.some((it) => it.metadata.name === name && lapseOf(it) > Date.now());
  return { packages: managerOf('packages', { deployments, isLive }), rbac: managerOf('rbac', { deployments, isLive }) };
}

/** Where Crossplane has held the lease of a job, as far as we may look. */
export async function crossplaneNamespaces(kube: Kube, job: SharedJob): Promise<string[]> {
  const fieldSelector = `metadata.name=${crossplaneLease(job)}`;
  const leases = await kube
    .objects(LEASES)
    .list({ fieldSelector })
    .catch((error: unknown): Lease[] => {
      if (hasStatus(error, 403)) return [];
      throw error;
    });
  return leases.flatMap(({ metadata }) => metadata.namespace ?? []);
}
