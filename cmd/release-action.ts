// The action of `xfam release`.
import type { ClusterClient } from '../pkg/cluster/read.ts';
import { planRelease, release, requireStopped } from '../pkg/command/handback/release.ts';
import { FAMILY_ROLE_LABEL } from '../pkg/model/rbac/family.ts';
import { FENCE } from '../pkg/model/sharing/fence.ts';
import { groupBy } from '../pkg/util/collections.ts';
import { wrap } from '../pkg/util/layout.ts';
import { count, listOf } from '../pkg/util/text.ts';
import { connect } from './connect.ts';
import type { ClusterFlags } from './options.ts';
import { columns, confirm, print, progress } from './terminal.ts';

export interface ReleaseFlags extends ClusterFlags {
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

export async function run(flags: ReleaseFlags): Promise<void> {
  const kube = await connect(flags);
  await releaseCluster({ kube, namespace: flags.namespace }, flags).finally(() => kube.close());
}

async function releaseCluster(place: ClusterClient, flags: ReleaseFlags): Promise<void> {
  const say = (text: string, first?: string) => print(wrap(text, columns(), first));
  const plan = await planRelease(place);
  const { batches, warnings, isShared } = plan;
  const objects = new Set(batches.flat().map(({ object }) => object));
  const kinds = [...groupBy(objects, ({ kind }) => kind)].map(([kind, all]) => count(all.length, kind));
  if (kinds.length === 0 && !isShared) return print("Nothing bears xfam's finalizers or anchors.");
  if (kinds.length > 0)
    say(
      `xfam's marks come off ${listOf(kinds, 9)}. From then on, deleting a Provider deletes its CRDs and their objects.`,
    );
  if (isShared)
    say(
      `The ValidatingAdmissionPolicy ${FENCE} is deleted. If xfam is started again, it takes the Providers that it is told to.`,
    );
  for (const warning of warnings) say(warning, 'warning: ');
  if (flags.dryRun) return print('Nothing was changed.');

  await requireStopped(place, plan, progress);
  await confirm('Release them?', flags);
  await release(place);
  print('Released. Start Crossplane, if it is stopped. Once its RBAC manager has written its roles:');
  print(`  kubectl delete clusterrole,clusterrolebinding -l ${FAMILY_ROLE_LABEL}`);
}
