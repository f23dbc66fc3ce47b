// Starts the jobs of one term, and what each needs to find in the cluster.
import { ALIASES } from '../../../apis/alias.ts';
import { FAMILIES } from '../../../apis/family.ts';
import type { Kind } from '../../../apis/kind.ts';
import { KINDS } from '../../../apis/kinds.ts';
import type { Resource } from '../../../apis/kubernetes.ts';
import type { Job } from '../../cluster/manager.ts';
import type { FamilyAccess } from '../../rbac/family.ts';
import { count } from '../../util/text.ts';
import type { Context } from '../context.ts';
import { startFamilies } from '../family/index.ts';
import { startPackages, type Packages } from '../package/index.ts';
import { startRbac } from '../rbac/index.ts';
import { watchedSource, type WatchedSourceOptions } from '../source.ts';
import { installDefinitions } from './definitions.ts';
import type { Monitor } from './monitor.ts';
import { ensureDefaults, ensurePackages, type Seeds } from './seed.ts';

export interface JobOptions {
  readonly seeds: Seeds;
  readonly externalRuntime: boolean;
  readonly writesAtOnce: number | undefined;
  readonly familyAccess: FamilyAccess;
  readonly source: WatchedSourceOptions;
  readonly monitor: Monitor;
}

/** Only the packages job installs Crossplane's kinds, so beside Crossplane none is ever touched. */
const KINDS_OF: Readonly<Record<Job, readonly Kind[]>> = {
  packages: KINDS.filter((kind) => kind !== FAMILIES),
  rbac: [ALIASES],
  families: [FAMILIES, ALIASES],
};

const COMPOSITIONS: Resource = {
  group: 'apiextensions.crossplane.io',
  version: 'v1',
  kind: 'Composition',
  plural: 'compositions',
  namespaced: false,
};

export async function startJobs(context: Context, jobs: readonly Job[], options: JobOptions): Promise<void> {
  const { familyAccess, monitor } = options;
  await installDefinitions(context.kube, [...new Set(jobs.flatMap((job) => KINDS_OF[job]))]);
  const started: { packages?: Packages } = {};
  const onCredentials = () => started.packages?.fetchAgain();
  const [grants, source] = await Promise.all([
    jobs.includes('rbac') ? startRbac(context, { familyAccess }) : undefined,
    jobs.some((job) => job !== 'rbac')
      ? watchedSource(context, { ...options.source, ...monitor.sourceHooks, onCredentials })
      : undefined,
  ]);
  if (!source) return;
  if (jobs.includes('families')) await startFamilies(context, source);
  if (!jobs.includes('packages')) return;

  const { seeds, externalRuntime, writesAtOnce } = options;
  await ensureDefaults(context, seeds);
  // This makes the Lock, so whoever waits for that finds the CRDs and the defaults in place.
  started.packages = await startPackages(context, { source, grants, externalRuntime, writesAtOnce });
  await Promise.all([ensurePackages(context, seeds), monitor.observe(context), warnOfCompositions(context)]);
}

async function warnOfCompositions({ caches, log }: Context): Promise<void> {
  const compositions = await caches.metadata(COMPOSITIONS);
  const warn = () => {
    const found = count(compositions.list().length, 'Composition');
    log.warn(
      `This cluster has ${found}, which xfam does not run. Composite resources need Crossplane to be reconciled.`,
    );
  };
  if (compositions.list().length > 0) return warn();
  const unsubscribe = compositions.subscribe(() => {
    unsubscribe();
    warn();
  });
}
