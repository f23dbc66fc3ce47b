import { Command } from 'commander';
import { VERSION } from '../apis/version.ts';
import { readPresence } from '../pkg/cluster/read.ts';
import { isXfamRunning, observeManagers } from '../pkg/model/state/managers.ts';
import { withCluster, withClusterFlags, type ClusterFlags } from './shared/cluster.ts';
import { outputOption, withExamples } from './shared/options.ts';
import { print, printJson } from './shared/terminal.ts';

interface VersionFlags extends ClusterFlags {
  readonly client?: boolean;
  readonly output: string;
}

export function versionCommand(): Command {
  const command = new Command('version')
    .description("Show the versions of this command, of the cluster's xfam manager and of its Crossplane.")
    .option('--client', "show only this command's version, with no cluster")
    .addOption(outputOption('json'))
    .action(showVersions);
  return withExamples(withClusterFlags(command), { 'Compare the command with the manager': 'xfam version' });
}

/** As in kubectl, the command's own version is printed even when the cluster cannot be reached. */
async function showVersions(flags: VersionFlags): Promise<void> {
  const isText = flags.output === 'text';
  if (isText) print(`Command:    ${VERSION}`);
  if (flags.client) return isText ? undefined : printJson({ command: VERSION });
  await withCluster(flags, async (cluster) => {
    const { namespace } = cluster;
    const presence = await readPresence(cluster);
    const { xfam, crossplane } = observeManagers(presence);
    // 0.1.0 did not publish its version on its Lease.
    const manager = xfam?.version ?? (isXfamRunning('packages', presence) ? '0.1.0' : null);
    if (!isText) return printJson({ command: VERSION, manager, crossplane: crossplane?.version ?? null, namespace });
    print(`Manager:    ${manager ? `${manager} in ${namespace}` : 'not running'}`);
    if (crossplane) print(`Crossplane: ${crossplane.version ?? 'unknown'} in ${namespace}`);
  });
}
