// Flags that the subcommands of `xfam family` share.

import { InvalidArgumentError, Option, type Command } from 'commander';
import { withSourceFlags } from '../shared/authoring.ts';
import { listed } from '../shared/options.ts';
import type { RegistryFlags } from '../shared/registry.ts';

/** Adds the flags that choose an image's content and runtime, and where the image is written. */
export function withBuildFlags(command: Command): Command {
  withSourceFlags(command)
    .option('--examples <folder>', 'example manifests (default: examples, in the source or beside package)', onlyOnce)
    .option('--no-examples', 'publish no examples');
  const options = [
    new Option(
      '--runtime <image>',
      'an image, docker save tarball or OCI layout; repeat it for more platforms. For a family it has {service}, and the config provider is "config"',
    ).argParser((text, earlier: readonly string[] | false | undefined) => listed(text, earlier || [])),
    new Option('--binaries <folder>', 'a folder of binaries, as linux_<architecture>/<service>').argParser(onlyOnce),
    new Option('--base <image>', 'the image, tarball or layout to lay each binary on, or "scratch"').argParser(
      onlyOnce,
    ),
    new Option('--no-runtime', 'publish schemas alone'),
    new Option(
      '--platform <platforms>',
      'such as linux/amd64 (default: all that the source or any runtime has)',
    ).argParser(listed),
  ];
  for (const option of options) command.addOption(option.helpGroup('Runtime options:'));
  for (const name of ['runtime', 'examples']) refuseWithNegation(command, name);
  const xpkg = new Option('--xpkg <path>', 'write an .xpkg file, or a folder of them, in place of publishing');
  return withLayoutFlags(command.addOption(xpkg.conflicts('layout')));
}

export function withPublishFlags(command: Command): Command {
  return command
    .option('--overwrite', 'move tags that already have other content')
    .option('--dry-run', 'check everything and write nothing');
}

export function withLayoutFlags(command: Command): Command {
  return withPublishFlags(command.option('--layout <folder>', 'write to an OCI layout in place of the registry'));
}

/** A flag parser that refuses a second, different value, which Commander would otherwise take without a word. */
function onlyOnce(text: string, earlier: string | false | undefined): string {
  if (earlier && earlier !== text) throw new InvalidArgumentError(`It can be given once, and is ${earlier} already.`);
  return text;
}

/** Makes it a usage error to give both `--name` and `--no-name`. */
function refuseWithNegation(command: Command, name: string): void {
  const given = new Set<string>();
  for (const flag of [name, `no-${name}`]) command.on(`option:${flag}`, () => given.add(flag));
  command.hook('preAction', () => {
    if (given.size > 1) command.error(`error: give --${name} or --no-${name}, not both`);
  });
}

export interface FamilyFlags extends RegistryFlags {
  readonly output: 'text' | 'json';
}

export interface PublishFlags extends FamilyFlags {
  readonly overwrite?: boolean;
  readonly dryRun?: boolean;
}

/** The template in the subcommands' examples. */
export const EXAMPLE_TEMPLATE = "'registry.example.org/acme/provider-aws-{service}:v1.21.0'";
