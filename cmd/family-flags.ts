// Flags that the subcommands of `xfam family` share, with each other and with `xfam diff`.
import { InvalidArgumentError, Option, type Command } from 'commander';

export function withSourceFlags(command: Command): Command {
  // Crossplane's makefiles pass an empty list of patterns.
  const patterns = (text: string, earlier?: readonly string[]) => (text.trim() ? listed(text, earlier) : earlier);
  return command
    .option('--ignore <patterns>', 'files to leave out, relative to the folder that is read; * ? [a-z] match', patterns)
    .option('--conversion-webhook', 'turn on the conversion webhook of every CRD, as upjet providers need');
}

/** All that says what goes into an image, and where that goes. */
export function withBuildFlags(command: Command): Command {
  withSourceFlags(command)
    .option('--examples <folder>', 'example manifests (default: examples, in the source or beside package)', once)
    .option('--no-examples', 'publish no examples');
  const options = [
    new Option(
      '--runtime <image>',
      'an image, docker save tarball or OCI layout; repeat it for more platforms. For a family it has {service}, and the config provider is "config"',
    ).argParser((text, earlier: readonly string[] | false | undefined) => listed(text, earlier || [])),
    new Option('--binaries <folder>', 'a folder of binaries, as linux_<architecture>/<service>').argParser(once),
    new Option('--base <image>', 'the image, tarball or layout to lay each binary on, or "scratch"').argParser(once),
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

/** Collects names that are separated by commas, from a flag that may be repeated. */
export function listed(text: string, earlier: readonly string[] = []): string[] {
  const names = text.split(',').flatMap((name) => name.trim() || []);
  if (names.length === 0) throw new InvalidArgumentError('Give one or more, separated by commas.');
  return [...earlier, ...names];
}

/** Commander would let the later value win in silence. */
function once(text: string, earlier: string | false | undefined): string {
  if (earlier && earlier !== text) throw new InvalidArgumentError(`It can be given once, and is ${earlier} already.`);
  return text;
}

function refuseWithNegation(command: Command, name: string): void {
  const given = new Set<string>();
  for (const flag of [name, `no-${name}`]) command.on(`option:${flag}`, () => given.add(flag));
  command.hook('preAction', () => {
    if (given.size > 1) command.error(`error: give --${name} or --no-${name}, not both`);
  });
}
