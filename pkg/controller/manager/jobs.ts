// Starts the controllers of each job, after creating the CRDs and default objects that they need.
import { ALIASES } from '../../../apis/alias.ts';
import { FAMILIES } from '../../../apis/family.ts';
import { COMPOSITIONS } from '../../../apis/installed.ts';
import { type Kind, XFAM_GROUP } from '../../../apis/kind.ts';
import { KINDS } from '../../../apis/kinds.ts';
import { PACKAGE_RESOURCES } from '../../../apis/package-kinds.ts';
import { removeFence } from '../../cluster/fence.ts';
import type { FamilyAccess } from '../../model/rbac/family.ts';
import { LABEL_FENCE } from '../../model/sharing/fence.ts';
import type { Job, ManageProviders } from '../../model/state/managers.ts';
import { count } from '../../util/text.ts';
import type { Context } from '../context.ts';
import { startFamilies } from '../family/index.ts';
import { startUndelete } from '../guard/undelete.ts';
import { startPackages, type Packages } from '../package/index.ts';
import { externalRoles } from '../rbac/external.ts';
import { startRbac } from '../rbac/index.ts';
import { startSharing } from '../sharing/index.ts';
import { watchedSource, type WatchedSourceOptions } from '../source.ts';
import { keepDefinitions } from './definitions.ts';
import { keepKubectlMetadata } from './kept-metadata.ts';
import type { Monitor } from './monitor.ts';
import { ensureDefaults, ensurePackages, type Seeds } from './seed.ts';

export interface JobOptions {
  readonly seeds: Seeds;
  readonly manageProviders: ManageProviders;

  readonly writesAtOnce: number | undefined;
  readonly familyAccess: FamilyAccess;
  readonly source: WatchedSourceOptions;
  readonly monitor: Monitor;
}

const KINDS_BY_JOB: Readonly<Record<Job, readonly Kind[]>> = {
  packages: KINDS.filter((kind) => kind !== FAMILIES),
  rbac: [ALIASES],
  families: [FAMILIES, ALIASES],
};

export async function startJobs(context: Context, jobs: readonly Job[], options: JobOptions): Promise<void> {
  const { familyAccess, monitor } = options;
  const { crossplane } = context.cluster.state.environment;
  const isBeside = context.cluster.state.mode === 'beside';
  // Beside Crossplane, xfam installs only the CRDs of its own API group, and no default objects or listed packages.
  const kinds = jobs.flatMap((job) => KINDS_BY_JOB[job]).filter(({ group }) => !isBeside || group === XFAM_GROUP);
  const seedsDefaults = jobs.includes('packages') && !isBeside;
  await keepDefinitions(context, [...new Set(kinds)], async () => {
    if (seedsDefaults) await ensureDefaults(context, options.seeds);
  });
  const started: { packages?: Packages } = {};
  const onCredentials = () => started.packages?.fetchAgain();
  const [roles, source] = await Promise.all([
    jobs.includes('rbac')
      ? startRbac(context, { familyAccess })
      : jobs.includes('packages')
        ? externalRoles(context)
        : undefined,
    jobs.some((job) => job !== 'rbac')
      ? watchedSource(context, { ...options.source, ...monitor.sourceHooks, onCredentials })
      : undefined,
  ]);
  if (!source) return;
  await keepKubectlMetadata(context, [
    ...(seedsDefaults ? PACKAGE_RESOURCES : []),
    ...(jobs.includes('families') ? [FAMILIES] : []),
  ]);
  if (jobs.includes('families')) await startFamilies(context, source);
  if (!jobs.includes('packages')) return;

  const { seeds, writesAtOnce } = options;
  if (!isBeside) await ensureDefaults(context, seeds);
  // A Crossplane that is only scaled to zero may come back, so the Providers that were handed over stay fenced.
  if (!isBeside) await removeFence(context.kube, crossplane && [LABEL_FENCE]);
  // This creates the Lock. It comes last, so that a script which waits for the Lock finds the CRDs and defaults in
  // place.
  started.packages = await startPackages(context, { source, roles, writesAtOnce });
  startUndelete(context);
  monitor.observe(context, started.packages);
  if (isBeside) return startSharing(context, options.manageProviders);
  ensurePackages(context, seeds);
  warnOfCompositions(context);
}

/** Logs one warning as soon as the cluster has a Composition, since only Crossplane runs those. */
function warnOfCompositions({ cluster, log }: Context): void {
  const compositions = cluster.cacheOf(COMPOSITIONS);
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
