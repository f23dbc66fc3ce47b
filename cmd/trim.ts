import { Command, Option } from 'commander';
import { outputOption, repeated, withClusterFlags, withExamples, yesOption } from './options.ts';
import type { TrimFlags } from './trim-action.ts';

export function trimCommand(): Command {
  const command = new Command('trim')
    .description('Keep the kinds that are in use, and remove the empty CRDs of the others. No object is lost.')
    .option('-f, --filename <path...>', 'manifests and Compositions whose kinds stay too; may be repeated', repeated)
    .option('--keep <glob>', 'kinds to keep or bring back, by the names of their CRDs; may be repeated', repeated)
    .option('--no-remove', 'only add the kinds that are needed')
    .addOption(
      new Option('--undo', 'put the policies back as they were before any trim').conflicts([
        'filename',
        'keep',
        'remove',
      ]),
    )
    .option('--dry-run', 'show the plan, and change nothing')
    .option('--timeout <duration>', 'how long to wait for the CRDs', '15m')
    .addOption(outputOption('json', 'yaml'))
    .addOption(yesOption())
    .action(async (flags: TrimFlags) => (await import('./trim-action.ts')).run(flags));
  return withExamples(withClusterFlags(command), {
    'See what would go, and why the rest stays': 'xfam trim --dry-run',
    'Trim, and keep what the repository needs': "xfam trim -f platform/ --keep '*.iam.aws.m.upbound.io'",
    'Under Argo CD or Flux: print the policies to commit': 'xfam trim -o yaml > activation.yaml',
    'Bring one kind back': 'xfam trim --no-remove --keep queues.sqs.aws.m.upbound.io',
    'Bring them all back': 'xfam trim --undo',
  });
}
