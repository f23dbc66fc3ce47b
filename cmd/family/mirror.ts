// `xfam family mirror`.
import { Command, Option } from 'commander';
import { withDependencies } from '../../pkg/authoring/mirror/dependencies.ts';
import { requestedIn } from '../../pkg/authoring/mirror/manifests.ts';
import {
  imageConfigsFor,
  mirror,
  packagesIn,
  parsePrefix,
  type MirroredPackage,
} from '../../pkg/authoring/mirror/mirror.ts';
import { metaSourceOf } from '../../pkg/authoring/mirror/source.ts';
import type { BuildContext } from '../../pkg/authoring/source/context.ts';
import type { ImageTarget } from '../../pkg/client/oci/artifact.ts';
import { intoArchive, openLayout } from '../../pkg/client/oci/layout-files.ts';
import { RegistryTarget } from '../../pkg/client/oci/push.ts';
import { expandTargets } from '../../pkg/format/family/template.ts';
import { sourceAsCatalog } from '../../pkg/model/solver/resolution.ts';
import { UsageError } from '../../pkg/util/errors.ts';
import { table } from '../../pkg/util/layout.ts';
import { toYamlStream } from '../../pkg/util/yaml/emit.ts';
import { withBuildContext } from '../shared/authoring.ts';
import { listed, repeated, withExamples } from '../shared/options.ts';
import { print, printJson, progress } from '../shared/terminal.ts';
import { EXAMPLE_TEMPLATE, withPublishFlags, type PublishFlags } from './flags.ts';
import { shortDigest, summaryOf } from './publish.ts';

interface MirrorFlags extends PublishFlags {
  readonly filename?: readonly string[];
  readonly services?: readonly string[];
  readonly to?: string;
  readonly toArchive?: string;
  readonly from?: string;
}

export function mirrorCommand(): Command {
  const command = new Command('mirror')
    .description('Copy packages with their dependencies, platforms and signatures, and print the ImageConfig to apply.')
    .argument('[packages...]', 'references, or a template with {service}')
    .option('-f, --filename <path>', 'manifests that name packages: a file, a folder or -; may be repeated', repeated)
    .option('--services <names>', 'the services that the template stands for', listed)
    .option('--to <prefix>', 'the registry and path to copy to; each package keeps its own path below it')
    .addOption(new Option('--to-archive <file>', 'a tar file to create or add to').conflicts(['to', 'dryRun']))
    .option('--from <path>', 'an archive or OCI layout to read; all of it, unless packages are named')
    .action(mirrorPackages);
  return withExamples(withPublishFlags(command), {
    'Mirror what your manifests install, and have the cluster use the mirror':
      'xfam family mirror -f providers.yaml --to registry.example.org/mirror | kubectl apply -f -',
    'Carry two services to an air gap': `xfam family mirror ${EXAMPLE_TEMPLATE} --services s3,ec2 --to-archive aws.tar`,
    'Publish them on the other side': 'xfam family mirror --from aws.tar --to registry.internal.example.org',
  });
}

async function mirrorPackages(targets: readonly string[], flags: MirrorFlags): Promise<void> {
  const { filename: files = [], from, toArchive, overwrite, dryRun } = flags;
  const references = expandTargets(targets, flags.services);
  const isNamed = references.length + files.length > 0;
  if (!isNamed && !from) throw new UsageError('Name packages, or give manifests with -f, or an archive with --from.');
  if (!flags.to && !toArchive) throw new UsageError('Say where the packages go, with --to or --to-archive.');
  const prefix = flags.to && parsePrefix(flags.to);

  const packages = await withBuildContext(flags, async (outer, registries) => {
    const layout = from ? await openLayout(from, outer.spool) : undefined;
    const context = { ...outer, source: layout ?? outer.source };
    const copies = layout && !isNamed ? packagesIn(layout) : await resolve(references, files, context);
    const copyTo = (target: ImageTarget) => mirror(copies, prefix, { target, overwrite, dryRun }, context);
    return toArchive ? intoArchive(toArchive, context.spool, copyTo) : copyTo(new RegistryTarget(registries));
  });
  report(packages, prefix, flags);
}

async function resolve(references: readonly string[], files: readonly string[], context: BuildContext) {
  const source = metaSourceOf(context.source);
  const requested = [
    ...references.map((reference) => ({ reference })),
    ...(await requestedIn(files, process.stdin, source)),
  ];
  context.progress('Resolving dependencies');
  return withDependencies(requested, sourceAsCatalog(source), (text) => context.warn(text));
}

/** Prints the outcome. Only the ImageConfigs go to standard output, so that it can be piped to kubectl. */
function report(packages: readonly MirroredPackage[], prefix: string | undefined, flags: MirrorFlags): void {
  const sources = packages.map(({ source }) => source);
  const imageConfigs = prefix ? imageConfigsFor(sources, prefix) : [];
  if (flags.output === 'json') return printJson({ packages, imageConfigs });

  const rows = packages.map(({ reference, digest, images, attachments, change }) => {
    return [reference, shortDigest(digest), String(images), String(attachments), change];
  });
  progress(table([['PACKAGE', 'DIGEST', 'IMAGES', 'ATTACHMENTS', 'STATUS'], ...rows]));
  progress(summaryOf(packages, flags));
  if (!prefix) progress(`To publish them: xfam family mirror --from ${flags.toArchive} --to REGISTRY`);
  if (imageConfigs.length === 0) return;
  print(`# Pull secrets are matched after the rewrite: give their ImageConfigs the prefix ${prefix}/.`);
  print(toYamlStream(imageConfigs).trimEnd());
}
