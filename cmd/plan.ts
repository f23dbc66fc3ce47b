import { Command, Option } from 'commander';
import { EXIT_DIFFERENT, repeated, withExamples } from './options.ts';
import { withPlanningFlags, type PlanningFlags } from './planning.ts';

interface Flags extends PlanningFlags {
  readonly base?: readonly string[];
  readonly pin?: true | string;
  readonly offline?: boolean;
  readonly exitCode?: boolean;
}

export function planCommand(): Command {
  const command = withPlanningFlags(new Command('plan'))
    .description('Show what manifests would change: packages, CRDs, permissions and pods. Writes nothing.')
    .addOption(
      new Option('--base <path...>', 'the files as they were: shows what a GitOps tool will prune')
        .argParser(repeated)
        .conflicts('prune'),
    )
    .option('--pin [file]', 'write the resolved set as digest-pinned manifests; without a file, in place of the plan')
    .addOption(new Option('--offline', 'plan against an empty cluster').conflicts('serverDryRun'))
    .option('--exit-code', `exit with ${EXIT_DIFFERENT} if anything would change`)
    .action(plan);
  return withExamples(command, {
    'See what a folder of manifests would change': 'xfam plan -f providers/',
    "Read one package's breaking changes, field by field": 'xfam plan -f providers/ --detail schemas provider-aws-s3',
    'Comment on a pull request, with what Argo CD or Flux will prune':
      'xfam plan -f providers/ --base ../main/providers/ -o markdown',
    'Pin what staging runs, to promote it': 'xfam plan -f providers/ --context staging --pin pinned.yaml',
    'Check manifests with no cluster': 'xfam plan -f providers/ --offline --max-crds 300',
  });
}

async function plan(flags: Flags): Promise<void> {
  const { readPlanner, showPlan, writePinned } = await import('./planner.ts');
  const { noticesOf } = await import('../pkg/plan/model.ts');
  const planner = await readPlanner(flags);
  const kube = flags.offline ? undefined : await (await import('./connect.ts')).connect(flags);
  try {
    const planned = await planner(kube);
    const blocked = noticesOf(planned.plan, 'refusal', 'hold').length > 0;
    const file = flags.pin === true ? '-' : flags.pin;
    if (file !== '-' || blocked) showPlan(planned.plan, flags, file === '-');
    if (file !== undefined && !blocked) await writePinned(await planned.pin(), file);
    process.exitCode = blocked ? 1 : flags.exitCode && planned.plan.changed ? EXIT_DIFFERENT : 0;
  } finally {
    await kube?.close();
  }
}
