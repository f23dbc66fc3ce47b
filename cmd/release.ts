import { Command } from 'commander';
import { planHandback, handBackAll, assertManagerStopped } from '../pkg/cluster/handback.ts';
import type { ClusterClient } from '../pkg/cluster/read.ts';
import { FAMILY_ROLE_LABEL } from '../pkg/model/rbac/family.ts';
import { FENCE } from '../pkg/model/sharing/fence.ts';
import { groupBy } from '../pkg/util/collections.ts';
import { wrap } from '../pkg/util/layout.ts';
import { count, listOf } from '../pkg/util/text.ts';
import { withCluster, withClusterFlags, type ClusterFlags } from './shared/cluster.ts';
import { withExamples, yesOption } from './shared/options.ts';
import { columns, confirm, print, progress } from './shared/terminal.ts';

export function releaseCommand(): Command {
  const command = new Command('release')
    .description("Hand every package back to Crossplane, which ends xfam's deletion protection. Stop xfam first.")
    .option('--dry-run', 'only check, which also works while xfam runs')
    .addOption(yesOption())
    .action((flags: ReleaseFlags) => withCluster(flags, (cluster) => confirmAndHandBack(cluster, flags)));
  return withExamples(withClusterFlags(command), {
    'See whether anything stands in the way': 'xfam release --dry-run',
    'With xfam stopped, hand the packages back': 'xfam release',
  });
}

interface ReleaseFlags extends ClusterFlags {
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

async function confirmAndHandBack(cluster: ClusterClient, flags: ReleaseFlags): Promise<void> {
  const say = (text: string, first?: string) => print(wrap(text, columns(), first));
  const plan = await planHandback(cluster);
  const { batches, warnings, hasHandover } = plan;
  const objects = new Set(batches.flat().map(({ object }) => object));
  const kinds = [...groupBy(objects, ({ kind }) => kind)].map(([kind, all]) => count(all.length, kind));
  if (kinds.length === 0 && !hasHandover) return print("Nothing bears xfam's finalizers or owner references.");
  if (kinds.length > 0)
    say(
      `xfam's finalizers, owner references and annotations are removed from ${listOf(kinds, 9)}. From then on, deleting a Provider deletes its CRDs and their objects.`,
    );
  if (hasHandover)
    say(
      `The ValidatingAdmissionPolicy ${FENCE} is deleted. If xfam is started again, xfam takes the labelled Providers again.`,
    );
  for (const warning of warnings) say(warning, 'warning: ');
  if (flags.dryRun) return print('Nothing was changed.');

  await assertManagerStopped(cluster, plan, progress);
  await confirm('Hand the packages back?', flags);
  await handBackAll(cluster);
  print('Released. Start Crossplane, if it is stopped. Once its RBAC manager has written its roles:');
  print(`  kubectl delete clusterrole,clusterrolebinding -l ${FAMILY_ROLE_LABEL}`);
}
