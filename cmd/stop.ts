import { Command } from 'commander';
import type { HaltFlags } from './halt.ts';
import { repeated, withClusterFlags, withExamples, yesOption } from './options.ts';

export function stopCommand(): Command {
  const command = new Command('stop')
    .description("Halt providers' runtimes in an incident, until xfam resume. CRDs and objects stay.")
    .argument('[provider...]', 'the names of the Providers to stop')
    .option('--family <name>', 'stop a family, by its label or its ProviderFamily; may be repeated', repeated)
    .option('--reason <text>', "why, for the Providers' conditions and xfam status")
    .addOption(yesOption())
    .action(async (providers: string[], flags: HaltFlags) => (await import('./halt.ts')).stop(providers, flags));
  return withExamples(withClusterFlags(command), {
    'Stop one provider': 'xfam stop provider-aws-rds --reason "deletes snapshots"',
    'Stop a whole family, without being asked': 'xfam stop --family provider-family-aws --yes',
  });
}
