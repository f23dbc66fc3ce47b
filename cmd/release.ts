import { Command } from 'commander';
import { withClusterFlags, withExamples, yesOption } from './options.ts';
import type { ReleaseFlags } from './release-action.ts';

export function releaseCommand(): Command {
  const command = new Command('release')
    .description("Take xfam's finalizers and anchors off, before a return to Crossplane. Stop xfam first.")
    .option('--dry-run', 'only check, which also works while xfam runs')
    .addOption(yesOption())
    .action(async (flags: ReleaseFlags) => (await import('./release-action.ts')).run(flags));
  return withExamples(withClusterFlags(command), {
    'See whether anything stands in the way': 'xfam release --dry-run',
    'With xfam stopped, hand the packages back': 'xfam release',
  });
}
