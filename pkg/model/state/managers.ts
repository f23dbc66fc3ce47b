// Finds out from Deployments and Leases whether Crossplane and xfam run in a cluster, and with which settings.
import { z } from 'zod';
import type { Deployment } from '../../../apis/builtin.ts';
import { namesOf } from '../../../apis/kubernetes.ts';
import { leaseHolder, leaseExpiryTime, type Lease } from '../../../apis/lease.ts';
import { parseJsonAnnotation, labelOf, STATE_PREFIX } from '../../../apis/metadata.ts';
import { splitReference } from '../../client/oci/reference.ts';

export const JOBS = ['packages', 'rbac', 'families'] as const;
export type Job = (typeof JOBS)[number];

/** The subcommand of `crossplane` for each job that Crossplane does too. */
const CROSSPLANE_COMMANDS = { packages: 'core', rbac: 'rbac' } as const;
export type CrossplaneJob = keyof typeof CROSSPLANE_COMMANDS;

export type Manager = 'crossplane' | 'xfam' | 'none';

/**
 * - `standalone`: xfam manages the packages, and Crossplane does not run.
 * - `beside`: Crossplane manages the packages, except the Providers that are handed over to xfam.
 * - `crossplane`: Crossplane manages every package, and xfam does not run.
 * - `none`: the cluster has no package manager.
 */
export type ClusterMode = 'standalone' | 'beside' | 'crossplane' | 'none';

/** Which Providers xfam takes from a running Crossplane. */
export const MANAGE_PROVIDERS = ['labelled', 'all'] as const;
export type ManageProviders = (typeof MANAGE_PROVIDERS)[number];

/** Annotation on each of xfam's Leases: the version, jobs, gates and other settings of its holder, as JSON. */
export const SETTINGS_ANNOTATION = `${STATE_PREFIX}settings`;

/** How a process of `xfam run` was started. Commands read this, so that users need not repeat the manager's flags. */
export const PublishedSettings = z.object({
  version: z.string(),
  jobs: z.array(z.string()).readonly(),
  gates: z.record(z.string(), z.boolean()),
  manageProviders: z.enum(MANAGE_PROVIDERS),
  besideCrossplane: z.boolean(),
  familyAccess: z.enum(['write', 'read']),
  externalRuntime: z.boolean(),
  /** In bytes. Absent if the process has no limit. */
  memoryLimit: z.number().optional(),
});
export type PublishedSettings = z.infer<typeof PublishedSettings>;

/** The Deployments and Leases of one namespace. */
export interface Presence {
  readonly deployments: readonly Deployment[];
  readonly leases: readonly Lease[];
  /** Whether the Lease of that name has a holder and has not expired. */
  readonly isLive: (leaseName: string) => boolean;
}

/** What the cluster's Deployments and Leases show about its package managers. */
export interface ObservedManagers {
  /** Who manages the packages that are not handed over. Read it through `ClusterState`, which also covers `none`. */
  readonly manager?: Manager;
  /** Set while Crossplane has a Deployment, even one that is scaled to zero. */
  readonly crossplane?: CrossplaneInstall;
  /** The settings of the xfam that does the packages job, while one runs. */
  readonly xfam?: PublishedSettings;
  /** Set if xfam's chart has Deployments that are scaled to zero. */
  readonly scaledToZero?: { readonly namespace: string; readonly names: readonly string[] };
  /** Which Providers xfam is going to take from Crossplane. Set only for commands, while xfam runs beside it. */
  readonly manageProviders?: ManageProviders;
  /** Another controller makes the Deployments, Services and ServiceAccounts. */
  readonly externalRuntime?: boolean;
}

/** What Crossplane's Deployment shows about Crossplane. */
export interface CrossplaneInstall {
  readonly namespace: string;
  readonly serviceAccount: string;
  readonly version?: string;
  /** The value of `--registry`, with which Crossplane 1 overrides its default registry. */
  readonly registry?: string;
  /** The references in its chart's `provider.packages`. */
  readonly providers: readonly string[];
}

export function isCrossplaneJob(job: Job): job is CrossplaneJob {
  return job in CROSSPLANE_COMMANDS;
}

export function xfamLease(job: Job): string {
  return `xfam-${job}`;
}

export function crossplaneLease(job: CrossplaneJob): string {
  return `crossplane-leader-election-${CROSSPLANE_COMMANDS[job]}`;
}

export function presenceAt(now: number, deployments: readonly Deployment[], leases: readonly Lease[]): Presence {
  const isLive = (name: string) => leases.some((lease) => lease.metadata.name === name && leaseExpiryTime(lease) > now);
  return { deployments, leases, isLive };
}

export function observeManagers(presence: Presence): ObservedManagers {
  const manager = managerOf('packages', presence);
  const [packages, rbac] = [publishedSettings('packages', presence), publishedSettings('rbac', presence)];
  const isBeside = manager === 'crossplane' && isXfamRunning('packages', presence);
  const stopped = presence.deployments.filter(
    (deployment) => isXfamDeployment(deployment) && !wantsReplicas(deployment),
  );
  return {
    manager,
    crossplane: findCrossplane(presence.deployments),
    // The chart runs the RBAC job in a process of its own, and only that process uses the family access.
    xfam: packages && { ...packages, familyAccess: (rbac ?? packages).familyAccess },
    manageProviders: isBeside ? (packages?.manageProviders ?? 'labelled') : undefined,
    externalRuntime: packages?.externalRuntime,
    ...(stopped[0] && { scaledToZero: { namespace: stopped[0].metadata.namespace ?? '', names: namesOf(stopped) } }),
  };
}

/** Says what shows that Crossplane does `job`, if anything does. Its Lease alone would expire at every restart. */
export function evidenceOfCrossplane(job: CrossplaneJob, { deployments, isLive }: Presence): string | undefined {
  const running = deployments.find((deployment) => wantsReplicas(deployment) && runsCrossplane(deployment, job));
  if (running) return `its Deployment ${running.metadata.name} wants replicas`;
  return isLive(crossplaneLease(job)) ? `its Lease ${crossplaneLease(job)} is live` : undefined;
}

/** An expired Lease that still names a holder counts while xfam has a Deployment: its pod is restarting. */
export function isXfamRunning(job: Job, presence: Presence): boolean {
  const isHeld = leaseHolder(findXfamLease(job, presence)) !== undefined;
  return presence.isLive(xfamLease(job)) || (isHeld && hasXfamDeployment(presence.deployments));
}

/** Whether a Deployment of xfam's chart wants replicas. */
export function hasXfamDeployment(deployments: readonly Deployment[]): boolean {
  return deployments.some((deployment) => isXfamDeployment(deployment) && wantsReplicas(deployment));
}

/** The settings of the process that does `job`. Undefined when none runs. */
export function publishedSettings(job: Job, presence: Presence): PublishedSettings | undefined {
  if (!isXfamRunning(job, presence)) return undefined;
  return parseJsonAnnotation(findXfamLease(job, presence), SETTINGS_ANNOTATION, PublishedSettings);
}

/** Gives `none` also for a Crossplane that runs outside the cluster without leader election, as nothing shows it. */
export function managerOf(job: CrossplaneJob, presence: Presence): Manager {
  const staysBeside = job === 'packages' && publishedSettings(job, presence)?.besideCrossplane;
  if (evidenceOfCrossplane(job, presence) || staysBeside) return 'crossplane';
  return isXfamRunning(job, presence) ? 'xfam' : 'none';
}

export function findCrossplane(deployments: readonly Deployment[]): CrossplaneInstall | undefined {
  const found = deployments.filter((deployment) => runsCrossplane(deployment, 'packages'));
  const deployment = found.find(wantsReplicas) ?? found[0];
  if (!deployment) return undefined;
  const pod = deployment.spec?.template.spec;
  const core = pod?.containers.find(({ args }) => args?.includes('core')) ?? pod?.containers[0];
  const versions = [splitReference(core?.image ?? '').tag, labelOf(deployment, 'app.kubernetes.io/version')];
  const initArguments = (pod?.initContainers ?? []).flatMap(({ args = [] }) => args).join(' ');
  return {
    namespace: deployment.metadata.namespace ?? '',
    serviceAccount: pod?.serviceAccountName ?? 'default',
    version: versions.map(compiledVersion).find(Boolean),
    registry:
      / (?:--registry|-r)[ =](\S+)/.exec(` ${core?.args?.join(' ')}`)?.[1] ??
      core?.env?.find(({ name }) => name === 'REGISTRY')?.value,
    providers: [...initArguments.matchAll(/--provider[ =](\S+)/g)].map(([, reference = '']) => reference),
  };
}

/** Crossplane checks constraints against the version compiled into it, which lacks a mirror's suffix such as `-fips`. */
function compiledVersion(tag: string | undefined): string | undefined {
  return /^v?\d+\.\d+\.\d+(-(rc|up)(\.\d+)+)?/.exec(tag ?? '')?.[0];
}

function findXfamLease(job: Job, { leases }: Presence): Lease | undefined {
  return leases.find(({ metadata }) => metadata.name === xfamLease(job));
}

function wantsReplicas({ spec }: Deployment): boolean {
  return (spec?.replicas ?? 1) > 0;
}

function isXfamDeployment(deployment: Deployment): boolean {
  return labelOf(deployment, 'app.kubernetes.io/name') === 'xfam';
}

/** Goes by the command line, whatever the Helm release is called, or else by the name that Crossplane's chart gives. */
function runsCrossplane(deployment: Deployment, job: CrossplaneJob): boolean {
  if (isXfamDeployment(deployment)) return false;
  if (deployment.metadata.name === (job === 'packages' ? 'crossplane' : 'crossplane-rbac-manager')) return true;
  return (deployment.spec?.template.spec?.containers ?? []).some(({ command = [], args = [] }) =>
    ` ${[...command, ...args].join(' ')} `.includes(` ${CROSSPLANE_COMMANDS[job]} start `),
  );
}
