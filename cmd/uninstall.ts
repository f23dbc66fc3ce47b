import { Command } from 'commander';
import { describeChanges, describeRemains, describeWarnings, planUninstall } from '../pkg/command/uninstall/plan.ts';
import { uninstall } from '../pkg/command/uninstall/uninstall.ts';
import { durationOf } from '../pkg/util/duration.ts';
import { bullets, paragraphs } from '../pkg/util/layout.ts';
import { withCluster, withClusterFlags, type ClusterFlags } from './shared/cluster.ts';
import { withExamples, yesOption } from './shared/options.ts';
import { columns, confirm, print, progress } from './shared/terminal.ts';

interface UninstallFlags extends ClusterFlags {
  readonly timeout: string;
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

export function uninstallCommand(): Command {
  const command = new Command('uninstall')
    .description(
      'Remove xfam from the cluster, and hand every Provider back if Crossplane is there. ' +
        "No package, no provider's CRD and no resource is deleted. If it is interrupted, run it again.",
    )
    .option('--timeout <duration>', 'how long each step may wait', '2m')
    .option('--dry-run', 'only show what would change')
    .addOption(yesOption())
    .action(confirmAndUninstall);
  return withExamples(withClusterFlags(command), {
    'See what would change, and what stands in the way': 'xfam uninstall --dry-run',
    'Remove xfam': 'xfam uninstall',
  });
}

async function confirmAndUninstall(flags: UninstallFlags): Promise<void> {
  const timeoutMs = durationOf('--timeout', flags.timeout);
  await withCluster(flags, async (cluster) => {
    const plan = await planUninstall(cluster);
    const changes = describeChanges(plan);
    if (changes.length === 0) return print(`xfam is not installed in ${cluster.kube.server}. Nothing was changed.`);
    const sections = {
      [`Uninstalling xfam from the namespace ${cluster.namespace} of ${cluster.kube.server} will:`]: changes,
      'Afterwards:': describeRemains(plan),
      'Warnings:': describeWarnings(plan),
    };
    print(paragraphs(Object.entries(sections).map(([heading, lines]) => bullets(heading, lines, columns()))));
    if (flags.dryRun) return print('Nothing was changed.');

    await confirm('Uninstall xfam?', flags);
    const remains = await uninstall(cluster, plan, { timeoutMs, progress });
    print(paragraphs(['xfam is uninstalled.', bullets('Left in place:', remains, columns())]));
  });
}
