import { Command, Option } from 'commander';
import { EXIT_DIFFERENT, repeated, withExamples } from './options.ts';
import { withPlanningFlags, type PlanningFlags } from './planning.ts';

interface Flags extends PlanningFlags {
  readonly base?: readonly string[];
  readonly pin?: true | string;
  readonly offline?: boolean;
  readonly exitCode?: boolean;
  readonly failOn?: 'harm' | 'warning';
}

export function planCommand(): Command {
  const command = withPlanningFlags(new Command('plan'))
    .description('Show what manifests would change: packages, CRDs, permissions and pods. Writes nothing.')
    .addOption(
      new Option('--base <path...>', 'the files or the overlay as they were: shows what a GitOps tool will prune')
        .argParser(repeated)
        .conflicts('prune'),
    )
    .option('--pin [file]', 'write the resolved set as digest-pinned manifests; without a file, in place of the plan')
    .addOption(new Option('--offline', 'plan against an empty cluster').conflicts('serverDryRun'))
    .option('--exit-code', `exit with ${EXIT_DIFFERENT} if anything would change`)
    .addOption(
      new Option(
        '--fail-on <level>',
        'exit with 1 if a change would be refused or held, or would destroy or break objects; or on any warning too',
      ).choices(['harm', 'warning']),
    )
    .action(plan);
  return withExamples(command, {
    'See what a folder of manifests would change': 'xfam plan -f providers/',
    "Read one package's breaking changes, field by field": 'xfam plan -f providers/ --detail schemas provider-aws-s3',
    'Comment on a pull request, with what Argo CD or Flux will prune':
      'xfam plan -f providers/ --base ../main/providers/ -o markdown',
    'Gate a merge on an overlay': 'xfam plan -k overlays/prod --base ../main/overlays/prod --fail-on harm',
    'Pin what staging runs, to promote it': 'xfam plan -f providers/ --context staging --pin pinned.yaml',
    'Check manifests with no cluster': 'xfam plan -f providers/ --offline --max-crds 300',
  });
}

async function plan(flags: Flags): Promise<void> {
  const { readPlanner, showPlan, writePinned } = await import('./planner.ts');
  const { noticesOf } = await import('../pkg/command/plan/model.ts');
  const planner = await readPlanner(flags);
  const kube = flags.offline ? undefined : await (await import('./connect.ts')).connect(flags);
  try {
    const planned = await planner(kube);
    const blocked = noticesOf(planned.plan, 'refusal', 'hold').length > 0;
    const file = flags.pin === true ? '-' : flags.pin;
    if (file !== '-' || blocked) showPlan(planned.plan, flags, file === '-');
    if (file !== undefined && !blocked) await writePinned(await planned.pin(), file);
    const warns = flags.failOn === 'warning' && noticesOf(planned.plan, 'warning').length > 0;
    const fails = warns || (flags.failOn !== undefined && planned.plan.harmful);
    if (fails && file === '-' && !blocked) showPlan(planned.plan, flags, true);
    process.exitCode = blocked || fails ? 1 : flags.exitCode && planned.plan.changed ? EXIT_DIFFERENT : 0;
  } finally {
    await kube?.close();
  }
}
