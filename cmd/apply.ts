import { Command } from 'commander';
import { withExamples, yesOption } from './options.ts';
import { withPlanningFlags, type PlanningFlags } from './planning.ts';

interface Flags extends PlanningFlags {
  readonly yes?: boolean;
  readonly destroyObjects?: boolean;
  readonly keepGoing?: boolean;
  readonly wait: boolean;
  readonly timeout: string;
}

export function applyCommand(): Command {
  const command = withPlanningFlags(new Command('apply'))
    .description('Show the plan for manifests, ask, apply it in dependency order, and wait until all is healthy.')
    .addOption(yesOption())
    .option('--destroy-objects', 'go on although the plan deletes managed resources; --yes alone never does')
    .option('--keep-going', 'write the files although some packages will be held')
    .option('--no-wait', 'return once all is written')
    .option('--timeout <duration>', 'how long to wait', '10m')
    .action(run);
  return withExamples(command, {
    'Install or upgrade': 'xfam apply -f providers.yaml',
    'Keep a set equal to a folder, from a pipeline': 'xfam apply -f providers/ --set platform --prune --yes',
    'Apply an overlay': 'xfam apply -k overlays/prod',
    'Apply what another tool renders': 'helm template . | xfam apply -f - --yes',
  });
}

async function run(flags: Flags): Promise<void> {
  const [{ readPlanner, showPlan }, { apply }, { connect }, { confirm, progress }, { parseDuration }, { UsageError }] =
    await Promise.all([
      import('./planner.ts'),
      import('../pkg/command/plan/apply.ts'),
      import('./connect.ts'),
      import('./terminal.ts'),
      import('../pkg/util/duration.ts'),
      import('../pkg/util/errors.ts'),
    ]);
  const timeoutMs = parseDuration(flags.timeout);
  if (timeoutMs === undefined) throw new UsageError('--timeout takes a duration, such as 90s or 10m.');
  const planner = await readPlanner(flags);
  const kube = await connect(flags);
  try {
    await apply({
      ...flags,
      kube,
      timeoutMs,
      progress,
      plan: () => planner(kube),
      show: (plan) => showPlan(plan, flags),
      ask: flags.yes ? undefined : () => confirm('Apply this plan?', flags),
    });
  } finally {
    await kube.close();
  }
}
