// Who does each job in a cluster: Crossplane, xfam or nobody.
import type { Deployment } from '../../../apis/builtin.ts';
import { labelOf } from '../../../apis/metadata.ts';
import { splitReference } from '../../client/oci/reference.ts';

export const JOBS = ['packages', 'rbac', 'families'] as const;
export type Job = (typeof JOBS)[number];

/** Crossplane's subcommand for each job that it does too. */
const CROSSPLANE_COMMANDS = { packages: 'core', rbac: 'rbac' } as const;
export type SharedJob = keyof typeof CROSSPLANE_COMMANDS;

export type Manager = 'crossplane' | 'xfam' | 'none';

/** Which Providers xfam takes from a running Crossplane. */
export const MANAGE_PROVIDERS = ['labelled', 'all'] as const;
export type ManageProviders = (typeof MANAGE_PROVIDERS)[number];

/** The signs of life in one namespace. */
export interface Presence {
  readonly deployments: readonly Deployment[];
  readonly isLive: (leaseName: string) => boolean;
}

/** What Crossplane's Deployment says of it. */
export interface CrossplaneInstall {
  readonly namespace: string;
  readonly serviceAccount: string;
  readonly version?: string;
  /** The Providers that its chart lists, by reference. */
  readonly providers: readonly string[];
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

export function signOfXfam(job: Job, { deployments, isLive }: Presence): boolean {
  return deployments.some((it) => wantsReplicas(it) && runsXfam(it, job)) || isLive(xfamLease(job));
}

/** Crossplane leaves no sign when it runs outside the cluster without leader election. That gives `none`. */
export function managerOf(job: SharedJob, presence: Presence): Manager {
  const staysBeside = (it: Deployment) =>
    runsXfam(it, job) && commandLinesOf(it).some((line) => / --beside-crossplane(=true)? /.test(line));
  if (signOfCrossplane(job, presence) || (job === 'packages' && presence.deployments.some(staysBeside)))
    return 'crossplane';
  return signOfXfam(job, presence) ? 'xfam' : 'none';
}

export function crossplaneIn(deployments: readonly Deployment[]): CrossplaneInstall | undefined {
  const found = deployments.filter((it) => runsCrossplane(it, 'packages'));
  const deployment = found.find(wantsReplicas) ?? found[0];
  if (!deployment) return undefined;
  const pod = deployment.spec?.template.spec;
  const core = pod?.containers.find(({ args }) => args?.includes('core')) ?? pod?.containers[0];
  const versions = [splitReference(core?.image ?? '').tag, labelOf(deployment, 'app.kubernetes.io/version')];
  const initArguments = (pod?.initContainers ?? []).flatMap(({ args = [] }) => args).join(' ');
  return {
    namespace: deployment.metadata.namespace ?? '',
    serviceAccount: pod?.serviceAccountName ?? 'default',
    version: versions.find((text) => text !== undefined && /^v?\d+\.\d+\.\d+/.test(text)),
    providers: [...initArguments.matchAll(/--provider[ =](\S+)/g)].map(([, reference = '']) => reference),
  };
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
