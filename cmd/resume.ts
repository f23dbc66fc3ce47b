import { Command } from 'commander';
import { packageNameOf } from '../apis/revision.ts';
import type { ClusterClient } from '../pkg/cluster/read.ts';
import { liftStops, readStops } from '../pkg/cluster/stops.ts';
import { coveredBy, readRuntimes, scaleUp } from '../pkg/command/stop/runtimes.ts';
import { describeStop, stopKey, findStop, type Stop, type StopTarget } from '../pkg/model/runtime/stops.ts';
import type { ClusterState } from '../pkg/model/state/cluster-state.ts';
import { UsageError, UserError } from '../pkg/util/errors.ts';
import { count, listOf } from '../pkg/util/text.ts';
import { withCluster, withClusterFlags } from './shared/cluster.ts';
import { repeated, withExamples, yesOption } from './shared/options.ts';
import { deploymentCount, deploymentTable, stopTargetsOf, type StopFlags } from './shared/stops.ts';
import { confirm, print } from './shared/terminal.ts';

export function resumeCommand(): Command {
  const command = new Command('resume')
    .description('Start the runtimes that xfam stop halted.')
    .argument('[provider...]', 'the names of the Providers to resume')
    .option('--family <name>', 'resume a family; may be repeated', repeated)
    .option('--all', 'lift every stop')
    .addOption(yesOption())
    .action(resume);
  return withExamples(withClusterFlags(command), {
    'Resume one provider': 'xfam resume provider-aws-rds',
    'Resume a family': 'xfam resume --family provider-family-aws',
    'Lift every stop': 'xfam resume --all',
  });
}

async function resume(packages: readonly string[], flags: StopFlags): Promise<void> {
  const targets = stopTargetsOf(packages, flags);
  if ((targets.length === 0) === !flags.all) {
    throw new UsageError('Name a Provider to resume or a family with --family, or else give --all alone.');
  }
  await withCluster(flags, (cluster) => resumeTargets(cluster, targets, flags));
}

async function resumeTargets(
  { kube, namespace }: ClusterClient,
  targets: readonly StopTarget[],
  flags: StopFlags,
): Promise<void> {
  const [state, stops] = await Promise.all([readRuntimes({ kube, namespace }), readStops(kube, namespace)]);
  const lifted = flags.all ? stops : targets.map((target) => stopAt(target, stops, state));
  if (lifted.length === 0) return print('Nothing is stopped.');

  const remaining = stops.filter((candidate) => !lifted.includes(candidate));
  const covered = coveredBy(lifted, state);
  const freed = covered.filter((revision) => !findStop(remaining, revision, state));
  print(deploymentTable(state, freed, namespace));
  for (const revision of covered.filter((one) => state.deploymentsOf(one).length > 0)) {
    const left = findStop(remaining, revision, state);
    if (left) print(`${packageNameOf(revision)} stays down. ${describeStop(left)}`);
  }
  await confirm('Resume them?', flags);
  await liftStops(kube, namespace, lifted);
  await scaleUp(kube, state, freed);
  print(`Resumed ${count(deploymentCount(state, freed), 'Deployment')}.`);
}

/** Throws unless exactly this target has been stopped. */
function stopAt(target: StopTarget, stops: readonly Stop[], state: ClusterState): Stop {
  const exact = stops.find((candidate) => stopKey(candidate) === stopKey(target));
  if (exact) return exact;
  const [other] = coveredBy([target], state).flatMap((revision) => findStop(stops, revision, state) ?? []);
  const present =
    stops.length > 0
      ? `There are stops on ${listOf(stops.map(({ scope, name }) => `${scope} ${name}`))}.`
      : 'Nothing is stopped.';
  const advice = other?.scope === 'family' ? describeStop(other) : present;
  throw new UserError(`The ${target.scope} ${target.name} has no stop of its own. ${advice}`);
}
