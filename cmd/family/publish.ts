// `xfam family split`, `build`, `push` and `bundle`.
import { Command, Option } from 'commander';
import { buildDraft, buildRelease } from '../../pkg/authoring/build/build.ts';
import { draftBundle, refuseAbsent } from '../../pkg/authoring/build/bundle.ts';
import { readXpkgFiles, writeXpkgFiles } from '../../pkg/authoring/build/xpkg-files.ts';
import { publishPackages, type BuildContext, type BuiltPackage } from '../../pkg/authoring/source/context.ts';
import { loadSpec } from '../../pkg/authoring/source/load.ts';
import type { BuildSpec } from '../../pkg/authoring/source/spec.ts';
import { attempt, type ImageSource } from '../../pkg/client/oci/artifact.ts';
import { LayoutFolder } from '../../pkg/client/oci/layout-files.ts';
import type { TagChange } from '../../pkg/client/oci/publish.ts';
import { RegistryTarget } from '../../pkg/client/oci/push.ts';
import { hasRegistry } from '../../pkg/client/oci/reference.ts';
import { expandTargets, parsePackage } from '../../pkg/format/family/template.ts';
import { groupBy } from '../../pkg/util/collections.ts';
import { UsageError } from '../../pkg/util/errors.ts';
import { table } from '../../pkg/util/layout.ts';
import { count } from '../../pkg/util/text.ts';
import { withBuildContext } from '../shared/authoring.ts';
import { listed, repeated, withExamples } from '../shared/options.ts';
import { print, printJson, progress } from '../shared/terminal.ts';
import { EXAMPLE_TEMPLATE, withBuildFlags, withLayoutFlags, type PublishFlags } from './flags.ts';
import { splitSpecOf, withFlags, type RuleFlags, type SpecFlags } from './spec.ts';

interface OutputFlags extends PublishFlags {
  readonly layout?: string;
}

interface ReleaseFlags extends OutputFlags, SpecFlags {
  readonly xpkg?: string;
}

type SplitFlags = ReleaseFlags & RuleFlags;

interface BuildFlags extends ReleaseFlags {
  readonly filename: string;
}

interface PushFlags extends OutputFlags {
  readonly to: string;
}

interface BundleFlags extends PushFlags {
  readonly services?: readonly string[];
  readonly constraint?: string;
  readonly kind: 'Provider' | 'Configuration';
}

export function splitCommand(): Command {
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
    .action(split);
  return withExamples(withBuildFlags(command), {
    'Give each service an image that you have built': `xfam family split registry.example.org/acme/provider-aws:v1.21.0 --to ${EXAMPLE_TEMPLATE} --runtime 'registry.example.org/runtimes/aws-{service}'`,
    'Lay bin/linux_amd64/<service> on a base image, and carve out ec2-core': `xfam family split package/crds --to ${EXAMPLE_TEMPLATE} --binaries bin --base gcr.io/distroless/static:nonroot --core ec2=VPC,Subnet`,
    'See what a split would give': `xfam family split provider-aws.xpkg --to ${EXAMPLE_TEMPLATE} --no-runtime --dry-run`,
  });
}

async function split(source: string, flags: SplitFlags): Promise<void> {
  await buildSpec(await splitSpecOf(source, flags), flags);
}

export function buildCommand(): Command {
  const command = new Command('build')
    .description('Publish the family of a family.yaml, or the one package of a crossplane.yaml.')
    .option('-f, --filename <path>', 'the file, its folder, or - for standard input', '.')
    .option('--to <reference>', "where to publish; for a family, a template that replaces the file's")
    .option('--tag <version>', "a version that replaces the file's")
    .action(build);
  return withExamples(withBuildFlags(command), {
    'Publish a release': 'xfam family build -f family.yaml --tag v1.22.0',
    'Build into an OCI layout': 'xfam family build -f family.yaml --layout out',
    'Build one package':
      'xfam family build -f package --to registry.example.org/acme/provider-dns:v0.3.0 --runtime registry.example.org/runtimes/dns:v0.3.0',
    'Write a file': 'xfam family build -f package --runtime runtime-amd64.tar --xpkg amd64.xpkg',
  });
}

async function build(flags: BuildFlags): Promise<void> {
  await buildSpec(withFlags(await loadSpec(flags.filename, process.stdin), flags), flags);
}

export function pushCommand(): Command {
  const command = new Command('push')
    .description('Publish .xpkg files, one for each platform, under one tag.')
    .argument('<files...>', 'the .xpkg files of one package')
    .requiredOption('--to <reference>', 'where to publish')
    .action(push);
  return withExamples(withLayoutFlags(command), {
    'Two platforms': 'xfam family push amd64.xpkg arm64.xpkg --to registry.example.org/acme/function-dns:v0.3.0',
  });
}

async function push(files: readonly string[], flags: PushFlags): Promise<void> {
  parsePackage(flags.to, { tagged: true });
  const paths = [...new Set(files.flatMap((list) => list.split(',')))];
  await buildAndPublish(flags, async (context) => [await readXpkgFiles(paths, flags.to, context)]);
}

export function bundleCommand(): Command {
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
    .action(bundle);
  return withExamples(withLayoutFlags(command), {
    'One package that installs three services': `xfam family bundle ${EXAMPLE_TEMPLATE} --services s3,ec2,rds --to registry.example.org/acme/aws-essentials:v1.0.0`,
  });
}

async function bundle(packages: readonly string[], flags: BundleFlags): Promise<void> {
  const references = expandTargets(packages, flags.services);
  const draft = draftBundle({ ...flags, references });
  await buildAndPublish(flags, async (context, layout) => {
    await refuseAbsent(references, [layout ?? [], context.source].flat());
    return [await buildDraft(draft, [], context.spool)];
  });
}

async function buildSpec(spec: BuildSpec, flags: ReleaseFlags): Promise<void> {
  const { xpkg, dryRun } = flags;
  if (xpkg === undefined) {
    if (spec.kind === 'family' || hasRegistry(spec.to))
      return buildAndPublish(flags, (context) => buildRelease(spec, context));
    throw new UsageError('Say where the package goes: --to registry.example.org/org/name:v1.0.0, or --xpkg FILE.');
  }
  const files = await withBuildContext(flags, async (context) =>
    writeXpkgFiles(await buildRelease(spec, context), xpkg, dryRun),
  );
  const rows = files.map(({ service, crds, platform, file }) => [service, String(crds), platform, file]);
  if (flags.output === 'json') printJson({ files });
  else print(table([['SERVICE', 'CRDS', 'PLATFORM', 'FILE'], ...rows]));
  progress(dryRun ? 'Nothing was written: this is a dry run.' : `Wrote ${count(files.length, 'file')}.`);
}

/** Builds packages with `make`, pushes them to the registry or the layout, and prints the result. */
async function buildAndPublish(
  flags: OutputFlags,
  make: (context: BuildContext, layout: ImageSource | undefined) => Promise<BuiltPackage[]>,
): Promise<void> {
  const { layout: folder, overwrite, dryRun } = flags;
  const layout = folder === undefined ? undefined : await attempt('write to', folder, () => LayoutFolder.open(folder));
  const packages = await withBuildContext(flags, async (context, registries) => {
    const destination = { target: layout ?? new RegistryTarget(registries), overwrite, dryRun };
    return publishPackages(await make(context, layout), destination, context);
  });
  const rows = packages
    .toSorted((a, b) => b.crds - a.crds)
    .map(({ service, crds, platforms, reference, digest, change }) => {
      return [service, String(crds), platforms.join(',') || 'none', reference, shortDigest(digest), change];
    });
  if (flags.output === 'json') printJson({ packages });
  else print(table([['SERVICE', 'CRDS', 'RUNTIME', 'PACKAGE', 'DIGEST', 'STATUS'], ...rows]));
  progress(summaryOf(packages, flags));
}

export function shortDigest(digest: string): string {
  return digest.slice(0, 'sha256:'.length + 12);
}

/** A line that counts the packages by outcome, such as `4 packages: 3 new, 1 unchanged.` */
export function summaryOf(packages: readonly { readonly change: TagChange }[], { dryRun }: PublishFlags): string {
  const tally = [...groupBy(packages, ({ change }) => change)].map(([change, alike]) => `${alike.length} ${change}`);
  return `${count(packages.length, 'package')}: ${tally.join(', ')}.${dryRun ? ' Nothing was written: this is a dry run.' : ''}`;
}
