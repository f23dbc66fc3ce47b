import { Command } from 'commander';
import { timestamp } from '../apis/conditions.ts';
import { packageKeyOf } from '../apis/package-kinds.ts';
import type { ProviderRevision } from '../apis/revision.ts';
import type { Kube } from '../pkg/client/kube/api.ts';
import type { ClusterClient } from '../pkg/cluster/read.ts';
import { recordStops } from '../pkg/cluster/stops.ts';
import { checkTargets, coveredBy, readRuntimes, scaleDown, webhooksServedBy } from '../pkg/command/stop/runtimes.ts';
import type { StopTarget } from '../pkg/model/runtime/stops.ts';
import { UsageError, UserError } from '../pkg/util/errors.ts';
import { wrap } from '../pkg/util/layout.ts';
import { count } from '../pkg/util/text.ts';
import { withCluster, withClusterFlags } from './shared/cluster.ts';
import { repeated, withExamples, yesOption } from './shared/options.ts';
import { deploymentCount, deploymentTable, stopTargetsOf, type StopFlags } from './shared/stops.ts';
import { columns, confirm, print, progress } from './shared/terminal.ts';

export function stopCommand(): Command {
  const command = new Command('stop')
    .description("Halt providers' runtimes in an incident, until xfam resume. CRDs and objects stay.")
    .argument('[provider...]', 'the names of the Providers to stop')
    .option('--family <name>', 'stop a family, by its label or its ProviderFamily; may be repeated', repeated)
    .option('--reason <text>', "why, for the Providers' conditions and xfam status")
    .addOption(yesOption())
    .action(stop);
  return withExamples(withClusterFlags(command), {
    'Stop one provider': 'xfam stop provider-aws-rds --reason "deletes snapshots"',
    'Stop a whole family, without being asked': 'xfam stop --family provider-family-aws --yes',
  });
}

async function stop(packages: readonly string[], flags: StopFlags): Promise<void> {
  const targets = stopTargetsOf(packages, flags);
  if (targets.length === 0) throw new UsageError('Name a Provider to stop, or a family with --family.');
  await withCluster(flags, (cluster) => stopTargets(cluster, targets, flags));
}

async function stopTargets(
  { kube, namespace }: ClusterClient,
  targets: readonly StopTarget[],
  flags: StopFlags,
): Promise<void> {
  const { reason } = flags;
  const state = await readRuntimes({ kube, namespace });
  checkTargets(state, targets);
  const runtimes = coveredBy(targets, state);
  if (
    state.environment.manager === 'crossplane' &&
    runtimes.some((revision) => state.managerOf(packageKeyOf(revision)) === 'crossplane')
  ) {
    throw new UserError(
      'Crossplane manages these packages and would start them again. Annotate their active ProviderRevisions with ' +
        'crossplane.io/paused=true, then scale their Deployments to zero.',
    );
  }
  print(deploymentTable(state, runtimes, namespace));

  // Finding the webhooks reads every CRD of these packages. Someone who has said yes should not wait for that.
  if (!flags.yes) await printWebhookLoss(kube, runtimes);
  await confirm('Stop them?', flags);
  const since = timestamp(new Date());
  await recordStops(
    kube,
    namespace,
    targets.map((target) => ({ ...target, since, reason })),
  );
  const latest = await readRuntimes({ kube, namespace });
  const stopped = coveredBy(targets, latest);
  await scaleDown(kube, latest, stopped);
  const words = targets.map(({ scope, name }) => (scope === 'family' ? `--family ${name}` : name));
  print(
    `Stopped ${count(deploymentCount(latest, stopped), 'Deployment')}. To start again: xfam resume ${words.join(' ')}`,
  );
  if (flags.yes) await printWebhookLoss(kube, runtimes);
}

async function printWebhookLoss(kube: Kube, runtimes: readonly ProviderRevision[]): Promise<void> {
  progress('Looking for webhooks that they serve.');
  const { conversions, admissions } = await webhooksServedBy(kube, runtimes);
  const section = (heading: string, names: readonly string[]) => {
    if (names.length > 0) print([wrap(heading, columns()), ...names.map((name) => `  ${name}`)].join('\n'));
  };
  if (conversions.length === 0) print('No kind loses conversion.');
  section(
    'These kinds lose conversion. Their objects cannot be read or written in a version other than the one that they are stored in:',
    conversions,
  );
  section(
    'These admission webhooks go unanswered, which refuses writes where their failure policy is Fail:',
    admissions,
  );
}
