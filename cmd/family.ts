import { Command, Option } from 'commander';
import type { BuildFlags, BundleFlags, PushFlags, SplitFlags } from './family-build.ts';
import { listed, withBuildFlags, withLayoutFlags, withPublishFlags, withSourceFlags } from './family-flags.ts';
import type { LintFlags } from './family-lint.ts';
import type { MirrorFlags } from './family-mirror.ts';
import { outputOption, repeated, wholeNumber, withExamples } from './options.ts';
import { withRegistryFlags } from './source.ts';

const AWS = "'registry.example.org/acme/provider-aws-{service}:v1.21.0'";

export function familyCommand(): Command {
  const family = new Command('family').description(
    'Split, build, push, bundle, mirror and lint packages and provider families.',
  );
  for (const command of [
    splitCommand(),
    buildCommand(),
    pushCommand(),
    bundleCommand(),
    mirrorCommand(),
    lintCommand(),
  ]) {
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
    .option(
      '--config-constraint <range>',
      'what services accept of it: exact, or a range (default: their version or later)',
    )
    .option('--services <names>', 'publish only these services; * matches any text', listed)
    .option('--exclude <names>', 'leave these services out', listed)
    .option('--merge <service=names>', 'make one service of these services or API groups; may be repeated', repeated)
    .option('--core <service=kinds>', 'move these kinds to <service>-core; may be repeated', repeated)
    .action(async (source: string, flags: SplitFlags) => (await import('./family-build.ts')).split(source, flags));
  return withExamples(withBuildFlags(command), {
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
    .action(async (flags: BuildFlags) => (await import('./family-build.ts')).build(flags));
  return withExamples(withBuildFlags(command), {
    'Publish a release': 'xfam family build -f family.yaml --tag v1.22.0',
    'Build into an OCI layout': 'xfam family build -f family.yaml --layout out',
    'Build one package':
      'xfam family build -f package --to registry.example.org/acme/provider-dns:v0.3.0 --runtime registry.example.org/runtimes/dns:v0.3.0',
    'Write a file': 'xfam family build -f package --runtime runtime-amd64.tar --xpkg amd64.xpkg',
  });
}

function pushCommand(): Command {
  const command = new Command('push')
    .description('Publish .xpkg files, one for each platform, under one tag.')
    .argument('<files...>', 'the .xpkg files of one package')
    .requiredOption('--to <reference>', 'where to publish')
    .action(async (files: string[], flags: PushFlags) => (await import('./family-build.ts')).push(files, flags));
  return withExamples(withLayoutFlags(command), {
    'Two platforms': 'xfam family push amd64.xpkg arm64.xpkg --to registry.example.org/acme/function-dns:v0.3.0',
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
    .description(
      'Check a release of a family or of one package, and compare it with the one before. Exits with 1 on an error.',
    )
    .argument('[packages...]', 'references, or a template with {service}')
    .addOption(
      new Option('-f, --filename <path>', 'a family file, a crossplane.yaml, their folder, or an .xpkg file').conflicts(
        ['from', 'services'],
      ),
    )
    .option('--to <reference>', "with -f: where it is published; for a family, a template that replaces the file's")
    .option('--tag <version>', "with -f: a version that replaces the file's")
    .option('--services <names>', "the services that the template stands for (default: the registry's list)", listed)
    .option('--from <path>', 'an OCI layout or archive to read in place of the registry')
    .option('--previous <version>', 'the version to compare with, or "none" (default: the one before)')
    .option('--max-crds <number>', 'warn of a service with more CRDs', wholeNumber, 100)
    .option('--strict', 'exit with 1 on a warning too')
    .action(async (packages: string[], flags: LintFlags) =>
      (await import('./family-lint.ts')).lintFamily(packages, flags),
    );
  return withExamples(withSourceFlags(command), {
    'Check a release before it is published': 'xfam family lint -f family.yaml',
    'Check one package': 'xfam family lint -f package --to registry.example.org/acme/provider-dns:v0.3.0',
    'Check a published release': `xfam family lint ${AWS} --services s3,ec2,rds`,
  });
}
