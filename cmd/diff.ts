import { Command } from 'commander';
import { diffPackages } from '../pkg/authoring/diff/compare.ts';
import { renderDiff } from '../pkg/authoring/diff/render.ts';
import { readSide, resolveArguments } from '../pkg/authoring/diff/sides.ts';
import { withBuildContext, withSourceFlags, type SourceFlags } from './shared/authoring.ts';
import { EXIT_DIFFERENT, outputOption, withExamples } from './shared/options.ts';
import { withRegistryFlags, type RegistryFlags } from './shared/registry.ts';
import { columns, print, printJson } from './shared/terminal.ts';

interface DiffFlags extends RegistryFlags, SourceFlags {
  readonly output: 'text' | 'json';
  readonly detail?: boolean;
  readonly exitCode?: boolean;
}

export function diffCommand(): Command {
  const command = new Command('diff')
    .description('Compare two versions of a package. It needs no cluster.')
    .argument('<from>', 'a published package, an .xpkg file, an OCI layout (or LAYOUT:TAG), a folder or a family file')
    .argument('<to>', 'another of those, or just another tag or digest of the first')
    .option('--detail', 'list every CRD and every change to a field')
    .option('--exit-code', `exit with ${EXIT_DIFFERENT} if they differ`)
    .addOption(outputOption('json'))
    .action(diff);
  const s3 = 'xpkg.crossplane.io/crossplane-contrib/provider-aws-s3';
  return withExamples(withRegistryFlags(withSourceFlags(command)), {
    'What an upgrade changes': `xfam diff ${s3}:v1.21.0 v2.6.0`,
    'What a pull request changes': 'xfam diff registry.example.com/org/provider-dns:v0.3.0 ./package',
    'Whether a rebuild installs the same things': `xfam diff ${s3}:v2.6.0 registry.example.com/org/s3:v2.6.0 --exit-code`,
  });
}

async function diff(from: string, to: string, flags: DiffFlags): Promise<void> {
  const [first, second] = resolveArguments(from, to);
  const options = { ignore: flags.ignore, conversionWebhook: flags.conversionWebhook };
  const result = await withBuildContext(flags, async (context) =>
    diffPackages(await readSide(first, options, context), await readSide(second, options, context)),
  );
  if (flags.output === 'json') printJson(result);
  else print(renderDiff(result, { width: columns(), detail: flags.detail === true }));
  if (flags.exitCode && !result.same) process.exitCode = EXIT_DIFFERENT;
}
