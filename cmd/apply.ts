import { Command } from 'commander';
import { apply } from '../pkg/command/plan/apply.ts';
import { durationOf } from '../pkg/util/duration.ts';
import { withCluster } from './shared/cluster.ts';
import { withExamples, yesOption } from './shared/options.ts';
import { readPlanner, showPlan, withPlanningFlags, type PlanningFlags } from './shared/planning.ts';
import { confirm, progress } from './shared/terminal.ts';

interface Flags extends PlanningFlags {
  readonly yes?: boolean;
  readonly destroyObjects?: boolean;
  readonly acceptBreaks?: boolean;
  readonly keepGoing?: boolean;
  readonly wait: boolean;
  readonly timeout: string;
}

export function applyCommand(): Command {
  const command = withPlanningFlags(new Command('apply'))
    .description('Show the plan for manifests, ask, apply it in dependency order, and wait until all is healthy.')
    .addOption(yesOption())
    .option('--destroy-objects', 'go on although the plan deletes managed resources; --yes alone never does')
    .option('--accept-breaks', 'go on although the plan breaks something; --yes alone never does')
    .option('--keep-going', 'write the files although some packages will be held')
    .option('--no-wait', 'return once all is written')
    .option('--timeout <duration>', 'how long to wait', '10m')
    .action(applyManifests);
  return withExamples(command, {
    'Install or upgrade': 'xfam apply -f providers.yaml',
    'Keep a set equal to a folder, from a pipeline': 'xfam apply -f providers/ --set platform --prune --yes',
    'Apply an overlay': 'xfam apply -k overlays/prod',
    'Apply what another tool renders': 'helm template . | xfam apply -f - --yes',
  });
}

async function applyManifests(flags: Flags): Promise<void> {
  const timeoutMs = durationOf('--timeout', flags.timeout);
  const planner = await readPlanner({ ...flags, isApplying: true });
  await withCluster(flags, (cluster) =>
    apply({
      ...flags,
      ...cluster,
      timeoutMs,
      progress,
      plan: () => planner(cluster),
      show: (plan) => showPlan(plan, flags),
      ask: flags.yes ? undefined : () => confirm('Apply this plan?', flags),
    }),
  );
}
