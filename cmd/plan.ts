import { writeFile } from 'node:fs/promises';
import { Command, Option } from 'commander';
import type { ClusterClient } from '../pkg/cluster/read.ts';
import { noticesWithSeverity } from '../pkg/command/plan/model.ts';
import { messageOf, UserError } from '../pkg/util/errors.ts';
import { withCluster } from './shared/cluster.ts';
import { EXIT_DIFFERENT, repeated, withExamples } from './shared/options.ts';
import { readPlanner, showPlan, withPlanningFlags, type PlanningFlags } from './shared/planning.ts';
import { withoutCluster } from './shared/registry.ts';
import { print, progress } from './shared/terminal.ts';

interface Flags extends PlanningFlags {
  readonly base?: readonly string[];
  readonly pin?: true | string;
  readonly offline?: boolean;
  readonly exitCode?: boolean;
  readonly failOn: 'harm' | 'warning';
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
        'exit with 1 on harm (a change is refused or held, or destroys or breaks something), or on any warning too',
      )
        .choices(['harm', 'warning'])
        .default('harm'),
    )
    .action(plan);
  return withExamples(command, {
    'See what a folder of manifests would change': 'xfam plan -f providers/',
    "Read one package's breaking changes, field by field": 'xfam plan -f providers/ --detail schemas provider-aws-s3',
    'Comment on a pull request, with what Argo CD or Flux will prune':
      'xfam plan -f providers/ --base ../main/providers/ -o markdown',
    'Gate a merge on an overlay': 'xfam plan -k overlays/prod --base ../main/overlays/prod',
    'Pin what staging runs, to promote it': 'xfam plan -f providers/ --context staging --pin pinned.yaml',
    'Check manifests with no cluster': 'xfam plan -f providers/ --offline --max-crds 300',
  });
}

/** Prints the plan or the pinned manifests, and sets the exit code: 1 on harm, 3 on a change with --exit-code. */
async function plan(flags: Flags): Promise<void> {
  const planner = await readPlanner(flags);
  const report = async (cluster?: ClusterClient) => {
    const planned = await planner(cluster);
    const blocked = noticesWithSeverity(planned.plan, 'refusal', 'hold').length > 0;
    const file = flags.pin === true ? '-' : flags.pin;
    if (file !== '-' || blocked) showPlan(planned.plan, flags, file === '-');
    if (file !== undefined && !blocked) await writePinned(await planned.pin(), file);
    const warns = flags.failOn === 'warning' && noticesWithSeverity(planned.plan, 'warning').length > 0;
    const fails = warns || planned.plan.harmful;
    if (fails && file === '-' && !blocked) showPlan(planned.plan, flags, true);
    process.exitCode = fails ? 1 : flags.exitCode && planned.plan.changed ? EXIT_DIFFERENT : 0;
  };
  await (flags.offline ? withoutCluster(report) : withCluster(flags, report));
}

async function writePinned(yaml: string, file: string): Promise<void> {
  if (file === '-') return print(yaml.trimEnd());
  await writeFile(file, yaml).catch((error: unknown) => {
    throw new UserError(`The pinned manifests cannot be written: ${messageOf(error)}`);
  });
  progress(`Wrote the pinned manifests to ${file}.`);
}
