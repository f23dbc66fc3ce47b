import { Command } from 'commander';
import { EXIT_DIFFERENT, outputOption, withExamples } from './options.ts';
import { openSource, withRegistryFlags, type RegistryFlags } from './source.ts';

interface DiffFlags extends RegistryFlags {
  readonly output: 'text' | 'json';
  readonly detail?: boolean;
  readonly exitCode?: boolean;
}

export function diffCommand(): Command {
  const command = new Command('diff')
    .description('Compare two versions of a package. It needs no cluster.')
    .argument('<from>', 'a package, such as registry.example.com/org/provider-aws-s3:v1.21.0')
    .argument('<to>', 'another package, or just another tag or digest of the first')
    .option('--detail', 'list every CRD and every change to a field')
    .option('--exit-code', `exit with ${EXIT_DIFFERENT} if they differ`)
    .addOption(outputOption('json'))
    .action(diff);
  const s3 = 'xpkg.crossplane.io/crossplane-contrib/provider-aws-s3';
  return withExamples(withRegistryFlags(command), {
    'What an upgrade changes': `xfam diff ${s3}:v1.21.0 v2.6.0`,
    'Whether a rebuild installs the same things': `xfam diff ${s3}:v2.6.0 registry.example.com/org/s3:v2.6.0 --exit-code`,
  });
}

async function diff(from: string, to: string, flags: DiffFlags): Promise<void> {
  const [{ diffPackages, referencesOf }, { renderDiff }, { columns, print, printJson }] = await Promise.all([
    import('../pkg/diff/compare.ts'),
    import('../pkg/diff/render.ts'),
    import('./terminal.ts'),
  ]);
  const [first, second] = referencesOf(from, to);
  const source = await openSource(flags);
  const load = async (reference: string) => ({ reference, content: await source.load(reference) });
  const result = await diffPackages(...(await Promise.all([load(first), load(second)])));
  if (flags.output === 'json') printJson(result);
  else print(renderDiff(result, { width: columns(), detail: flags.detail === true }));
  if (flags.exitCode && !result.same) process.exitCode = EXIT_DIFFERENT;
}
