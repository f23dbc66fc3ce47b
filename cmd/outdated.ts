import { Command } from 'commander';
import { DEPLOYMENTS } from '../apis/builtin.ts';
import { XRDS } from '../apis/installed.ts';
import { FUNCTIONS_FORBIDDEN, withFunctions } from '../pkg/cluster/functions.ts';
import { DECLARED_STATE } from '../pkg/cluster/kinds.ts';
import { DEFAULT_NAMESPACE } from '../pkg/cluster/namespace.ts';
import { type ClusterClient, readClusterState } from '../pkg/cluster/read.ts';
import { withDefaultRegistry } from '../pkg/cluster/source.ts';
import { findOutdated, type OutdatedRow } from '../pkg/command/outdated/outdated.ts';
import { renderOutdated } from '../pkg/command/outdated/render.ts';
import { strictProblems } from '../pkg/format/manifests/files.ts';
import { throwProblems } from '../pkg/format/manifests/problems.ts';
import { ClusterState } from '../pkg/model/state/cluster-state.ts';
import { ObjectIndex } from '../pkg/model/state/object-index.ts';
import { type ClusterFlags, withCluster, withClusterFlags } from './shared/cluster.ts';
import { type FileFlags, readFiles, withFileFlags } from './shared/files.ts';
import { EXIT_DIFFERENT, outputOption, withExamples } from './shared/options.ts';
import { openSource, withoutCluster, type RegistryFlags, withRegistryFlags } from './shared/registry.ts';
import { columns, print, printJson, progress } from './shared/terminal.ts';

interface OutdatedFlags extends ClusterFlags, RegistryFlags, FileFlags {
  readonly output: 'text' | 'json';
  readonly check?: boolean;
  readonly exitCode?: boolean;
}

export function outdatedCommand(): Command {
  const command = new Command('outdated')
    .description('List the newer versions of the families and packages in the cluster, or in files. Changes nothing.')
    .option('--check', "run the upgrade check of each latest version against the cluster's objects")
    .option('--exit-code', `exit with ${EXIT_DIFFERENT} if anything is outdated`)
    .addOption(outputOption('json'))
    .action(showOutdated);
  return withExamples(withRegistryFlags(withClusterFlags(withFileFlags(command))), {
    'What the cluster could be upgraded to': 'xfam outdated',
    'Whether those upgrades would be held': 'xfam outdated --check',
    'From a repository, with no cluster': 'xfam outdated -k overlays/prod -o json',
  });
}

async function showOutdated(flags: OutdatedFlags): Promise<void> {
  const declared = flags.filename || flags.kustomize ? await readDeclaredState(flags) : undefined;
  const packages =
    declared && !flags.check
      ? await withoutCluster(() => lookUpOffline(declared, flags))
      : await withCluster(flags, (cluster) => lookUpWithCluster(cluster, declared, flags));
  if (flags.output === 'json') printJson({ packages });
  else print(renderOutdated(packages, columns()));
  if (packages.some(({ error }) => error)) process.exitCode = 1;
  else if (flags.exitCode && packages.some(({ outdated }) => outdated)) process.exitCode = EXIT_DIFFERENT;
}

/** A state that holds only the objects that the files declare. */
async function readDeclaredState(flags: OutdatedFlags): Promise<ClusterState> {
  const files = await readFiles(flags);
  throwProblems(strictProblems(files));
  return new ClusterState(new ObjectIndex(files.manifests.map(({ object }) => object)));
}

async function lookUpOffline(declared: ClusterState, flags: OutdatedFlags): Promise<OutdatedRow[]> {
  const source = await openSource(flags, { namespace: DEFAULT_NAMESPACE, imageConfigs: declared.imageConfigs });
  return findOutdated(declared, { source: withDefaultRegistry(source, declared) });
}

/** Looks up the `declared` packages, or else the cluster's, with the cluster's ImageConfigs and pull secrets. */
async function lookUpWithCluster(cluster: ClusterClient, declared: ClusterState | undefined, flags: OutdatedFlags) {
  const { kube } = cluster;
  const read = await readClusterState(cluster, DECLARED_STATE, flags.check ? [XRDS, DEPLOYMENTS] : []);
  const { state, functions } = await withFunctions(kube, read);
  if (functions === 'forbidden' && !declared) progress(FUNCTIONS_FORBIDDEN);
  const source = await openSource(flags, {
    ...cluster,
    imageConfigs: state.with(declared?.imageConfigs ?? []).imageConfigs,
  });
  return findOutdated(declared ?? state, {
    source: withDefaultRegistry(source, state),
    checkAgainst: flags.check ? { kube, state } : undefined,
  });
}
