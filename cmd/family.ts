import { Command, InvalidArgumentError, Option } from 'commander';
import type { BuildFlags, BundleFlags, SplitFlags } from './family-build.ts';
import type { LintFlags } from './family-lint.ts';
import type { MirrorFlags } from './family-mirror.ts';
import { outputOption, repeated, withExamples } from './options.ts';
import { withRegistryFlags } from './source.ts';

const AWS = "'registry.example.org/acme/provider-aws-{service}:v1.21.0'";

export function familyCommand(): Command {
  const family = new Command('family').description('Split, build, bundle, mirror and lint provider families.');
  for (const command of [splitCommand(), buildCommand(), bundleCommand(), mirrorCommand(), lintCommand()]) {
    family.addCommand(withRegistryFlags(command.addOption(outputOption('json'))));
    // Curation keeps no cache, and copies signatures without judging them.
    for (const option of command.options) if (/cache|trusted-root|unlogged/.test(option.flags)) option.hideHelp();
  }
  return withExamples(family, {
    'Publish the family that a file describes': 'xfam family build -f family.yaml',
    'Copy what your manifests install to your own registry':
      'xfam family mirror -f providers.yaml --to registry.example.org/mirror',
  });
}

function splitCommand(): Command {
  const command = new Command('split')
    .description('Turn a monolith into one package for each API group, and a config provider.')
    .argument('<source>', 'a published package, an .xpkg file, a folder of CRDs or a YAML stream')
    .requiredOption('--to <template>', 'where to publish, with {service} and a version')
    .option('--config-name <name>', "the config provider's name (default: provider-family-<cloud>)")
    .option('--services <names>', 'publish only these services; * matches any text', listed)
    .option('--exclude <names>', 'leave these services out', listed)
    .option('--merge <service=names>', 'make one service of these services or API groups; may be repeated', repeated)
    .option('--core <service=kinds>', 'move these kinds to <service>-core; may be repeated', repeated)
    .option('--ignore <paths>', 'files and folders to leave out, relative to the source folder', listed)
    .action(async (source: string, flags: SplitFlags) => (await import('./family-build.ts')).split(source, flags));
  return withExamples(withLayoutFlags(withRuntimeFlags(command)), {
    'Give each service an image that you have built': `xfam family split registry.example.org/acme/provider-aws:v1.21.0 --to ${AWS} --runtime 'registry.example.org/runtimes/aws-{service}'`,
    'Lay bin/linux_amd64/<service> on a base image, and carve out ec2-core': `xfam family split package/crds --to ${AWS} --binaries bin --base gcr.io/distroless/static:nonroot --core ec2=VPC,Subnet`,
    'See what a split would give': `xfam family split provider-aws.xpkg --to ${AWS} --no-runtime --dry-run`,
  });
}

function buildCommand(): Command {
  const command = new Command('build')
    .description('Publish the family of a family.yaml, or the one package of a crossplane.yaml.')
    .option('-f, --filename <path>', 'the file, its folder, or - for standard input', '.')
    .option('--to <reference>', "where to publish; for a family, a template that replaces the file's")
    .option('--tag <version>', "a version that replaces the file's")
    .option('--ignore <paths>', 'files and folders to leave out, relative to the folder that is read', listed)
    .action(async (flags: BuildFlags) => (await import('./family-build.ts')).build(flags));
  return withExamples(withLayoutFlags(withRuntimeFlags(command)), {
    'Publish a release': 'xfam family build -f family.yaml --tag v1.22.0',
    'Build into an OCI layout': 'xfam family build -f family.yaml --layout out',
    'Build one package':
      'xfam family build -f package --to registry.example.org/acme/provider-dns:v0.3.0 --runtime registry.example.org/runtimes/dns:v0.3.0',
  });
}

function bundleCommand(): Command {
  const command = new Command('bundle')
    .description('Publish a meta-provider that depends on some services.')
    .argument('<packages...>', 'references, or a template with {service}')
    .requiredOption('--to <reference>', 'where to publish the bundle')
    .option('--services <names>', 'the services that the template stands for', listed)
    .option('--constraint <range>', 'the versions that the bundle accepts (default: exactly those named)')
    .addOption(
      new Option('--kind <kind>', 'a Configuration gets no Deployment from Crossplane either')
        .choices(['Provider', 'Configuration'])
        .default('Provider'),
    )
    .action(async (packages: string[], flags: BundleFlags) =>
      (await import('./family-build.ts')).bundle(packages, flags),
    );
  return withExamples(withLayoutFlags(command), {
    'One package that installs three services': `xfam family bundle ${AWS} --services s3,ec2,rds --to registry.example.org/acme/aws-essentials:v1.0.0`,
  });
}

function mirrorCommand(): Command {
  const command = new Command('mirror')
    .description('Copy packages with their dependencies, platforms and signatures, and print the ImageConfig to apply.')
    .argument('[packages...]', 'references, or a template with {service}')
    .option('-f, --filename <path>', 'manifests that name packages: a file, a folder or -; may be repeated', repeated)
    .option('--services <names>', 'the services that the template stands for', listed)
    .option('--to <prefix>', 'the registry and path to copy to; each package keeps its own path below it')
    .addOption(new Option('--to-archive <file>', 'a tar file to create or add to').conflicts(['to', 'dryRun']))
    .option('--from <path>', 'an archive or OCI layout to read; all of it, unless packages are named')
    .action(async (packages: string[], flags: MirrorFlags) =>
      (await import('./family-mirror.ts')).mirrorPackages(packages, flags),
    );
  return withExamples(withPublishFlags(command), {
    'Mirror what your manifests install, and have the cluster use the mirror':
      'xfam family mirror -f providers.yaml --to registry.example.org/mirror | kubectl apply -f -',
    'Carry two services to an air gap': `xfam family mirror ${AWS} --services s3,ec2 --to-archive aws.tar`,
    'Publish them on the other side': 'xfam family mirror --from aws.tar --to registry.internal.example.org',
  });
}

function lintCommand(): Command {
  const command = new Command('lint')
    .description('Check a release of a family, and compare it with the one before. Exits with 1 on an error.')
    .argument('[packages...]', 'references, or a template with {service}')
    .addOption(
      new Option('-f, --filename <path>', 'a family file, to check what it would build').conflicts([
        'from',
        'services',
      ]),
    )
    .option('--to <template>', "with -f: a template that replaces the file's")
    .option('--tag <version>', "with -f: a version that replaces the file's")
    .option('--services <names>', "the services that the template stands for (default: the registry's list)", listed)
    .option('--from <path>', 'an OCI layout or archive to read in place of the registry')
    .option('--previous <version>', 'the version to compare with, or "none" (default: the one before)')
    .option('--max-crds <number>', 'warn of a service with more CRDs', wholeNumber, 100)
    .option('--strict', 'exit with 1 on a warning too')
    .action(async (packages: string[], flags: LintFlags) =>
      (await import('./family-lint.ts')).lintFamily(packages, flags),
    );
  return withExamples(command, {
    'Check a release before it is published': 'xfam family lint -f family.yaml',
    'Check a published release': `xfam family lint ${AWS} --services s3,ec2,rds`,
  });
}

function withRuntimeFlags(command: Command): Command {
  const options = [
    new Option('--runtime <image>', 'the image to run, with {service} for a family; the config provider is "config"'),
    new Option('--binaries <folder>', 'a folder of binaries, as linux_<architecture>/<service>'),
    new Option('--base <image>', 'the image to lay each binary on, or "scratch"'),
    new Option('--no-runtime', 'publish schemas alone'),
    new Option(
      '--platform <platforms>',
      'such as linux/amd64 (default: all that the source or any runtime has)',
    ).argParser(listed),
  ];
  for (const option of options) command.addOption(option.helpGroup('Runtime options:'));
  // Commander would let the later of the two win in silence.
  const given = new Set<string>();
  for (const name of ['runtime', 'no-runtime']) command.on(`option:${name}`, () => given.add(name));
  return command.hook('preAction', () => {
    if (given.size > 1) command.error('error: give --runtime or --no-runtime, not both');
  });
}

function withPublishFlags(command: Command): Command {
  return command
    .option('--overwrite', 'move tags that already have other content')
    .option('--dry-run', 'check everything and write nothing');
}

function withLayoutFlags(command: Command): Command {
  return withPublishFlags(command.option('--layout <folder>', 'write to an OCI layout in place of the registry'));
}

/** Collects names that are separated by commas, from a flag that may be repeated. */
function listed(text: string, earlier: readonly string[] = []): string[] {
  const names = text.split(',').flatMap((name) => name.trim() || []);
  if (names.length === 0) throw new InvalidArgumentError('Give one or more, separated by commas.');
  return [...earlier, ...names];
}

function wholeNumber(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('Give a whole number.');
  return Number(text);
}
