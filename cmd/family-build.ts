// `xfam family split`, `build`, `push` and `bundle`.
import { buildDraft, buildRelease } from '../pkg/authoring/build/build.ts';
import { draftBundle, refuseAbsent } from '../pkg/authoring/build/bundle.ts';
import { publishPackages, type BuildContext, type BuiltPackage } from '../pkg/authoring/source/context.ts';
import { loadSpec } from '../pkg/authoring/source/load.ts';
import type { BuildSpec } from '../pkg/authoring/source/spec.ts';
import { expandTargets, parsePackage } from '../pkg/format/family/template.ts';
import { readXpkgFiles, writeXpkgFiles } from '../pkg/authoring/build/xpkg-files.ts';
import { attempt, type ImageSource } from '../pkg/client/oci/artifact.ts';
import { LayoutFolder } from '../pkg/client/oci/layout-folder.ts';
import { RegistryTarget } from '../pkg/client/oci/push.ts';
import { hasRegistry } from '../pkg/client/oci/reference.ts';
import { UsageError } from '../pkg/util/errors.ts';
import { table } from '../pkg/util/layout.ts';
import { count } from '../pkg/util/text.ts';
import { shortDigest, summaryOf, withBuildContext, type PublishFlags } from './family-context.ts';
import { splitSpecOf, withFlags, type RuleFlags, type SpecFlags } from './family-spec.ts';
import { print, printJson, progress } from './terminal.ts';

interface OutputFlags extends PublishFlags {
  readonly layout?: string;
}

interface ReleaseFlags extends OutputFlags, SpecFlags {
  readonly xpkg?: string;
}

export type SplitFlags = ReleaseFlags & RuleFlags;

export interface BuildFlags extends ReleaseFlags {
  readonly filename: string;
}

export interface PushFlags extends OutputFlags {
  readonly to: string;
}

export interface BundleFlags extends PushFlags {
  readonly services?: readonly string[];
  readonly constraint?: string;
  readonly kind: 'Provider' | 'Configuration';
}

export async function split(source: string, flags: SplitFlags): Promise<void> {
  await buildSpec(await splitSpecOf(source, flags), flags);
}

export async function build(flags: BuildFlags): Promise<void> {
  await buildSpec(withFlags(await loadSpec(flags.filename, process.stdin), flags), flags);
}

export async function push(files: readonly string[], flags: PushFlags): Promise<void> {
  parsePackage(flags.to, { tagged: true });
  const paths = [...new Set(files.flatMap((list) => list.split(',')))];
  await publishing(flags, async (context) => [await readXpkgFiles(paths, flags.to, context)]);
}

export async function bundle(packages: readonly string[], flags: BundleFlags): Promise<void> {
  const references = expandTargets(packages, flags.services);
  const draft = draftBundle({ ...flags, references });
  await publishing(flags, async (context, layout) => {
    await refuseAbsent(references, [layout ?? [], context.source].flat());
    return [await buildDraft(draft, [], context.spool)];
  });
}

async function buildSpec(spec: BuildSpec, flags: ReleaseFlags): Promise<void> {
  const { xpkg, dryRun } = flags;
  if (xpkg === undefined) {
    if (spec.kind === 'family' || hasRegistry(spec.to))
      return publishing(flags, (context) => buildRelease(spec, context));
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

async function publishing(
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
