import { Command } from 'commander';
import type { HaltFlags } from './halt.ts';
import { repeated, withClusterFlags, withExamples, yesOption } from './options.ts';

export function resumeCommand(): Command {
  const command = new Command('resume')
    .description('Start the runtimes that xfam stop halted.')
    .argument('[provider...]', 'the names of the Providers to resume')
    .option('--family <name>', 'resume a family; may be repeated', repeated)
    .option('--all', 'lift every stop')
    .addOption(yesOption())
    .action(async (providers: string[], flags: HaltFlags) => (await import('./halt.ts')).resume(providers, flags));
  return withExamples(withClusterFlags(command), {
    'Resume one provider': 'xfam resume provider-aws-rds',
    'Resume a family': 'xfam resume --family provider-family-aws',
    'Lift every stop': 'xfam resume --all',
  });
}
