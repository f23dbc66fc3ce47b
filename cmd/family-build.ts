// `xfam family split`, `build` and `bundle`.
import { existsSync } from 'node:fs';
import { buildBundle, refuseAbsent } from '../pkg/family/bundle.ts';
import { loadBuildable, type Buildable } from '../pkg/family/load.ts';
import { buildSingle } from '../pkg/family/single.ts';
import { WHY_NOT_SHARED } from '../pkg/family/soundness.ts';
import type { Runtime, Source } from '../pkg/family/spec.ts';
import { buildFamily } from '../pkg/family/split.ts';
import { expandTargets, retargeted } from '../pkg/family/template.ts';
import { release, type BuiltPackage, type PublishedPackage, type Workshop } from '../pkg/family/workshop.ts';
import { attempt, type ImageSource } from '../pkg/oci/artifact.ts';
import { LayoutFolder } from '../pkg/oci/layout.ts';
import { RegistryTarget } from '../pkg/oci/push.ts';
import { hasRegistry, splitReference } from '../pkg/oci/reference.ts';
import { UsageError } from '../pkg/util/errors.ts';
import { table } from '../pkg/util/layout.ts';
import { inWorkshop, shortDigest, summaryOf, type PublishFlags } from './family-workshop.ts';
import { print, printJson, progress } from './terminal.ts';

interface OutputFlags extends PublishFlags {
  readonly layout?: string;
}

interface RuntimeFlags {
  /** False for --no-runtime. */
  readonly runtime?: string | false;
  readonly binaries?: string;
  readonly base?: string;
  readonly platform?: readonly string[];
}

export interface SplitFlags extends OutputFlags, RuntimeFlags {
  readonly to: string;
  readonly configName?: string;
  readonly services?: readonly string[];
  readonly exclude?: readonly string[];
  readonly merge?: readonly string[];
  readonly core?: readonly string[];
  readonly ignore?: readonly string[];
}

export interface BuildFlags extends OutputFlags, RuntimeFlags {
  readonly filename: string;
  readonly to?: string;
  readonly tag?: string;
  readonly ignore?: readonly string[];
}

export interface BundleFlags extends OutputFlags {
  readonly to: string;
  readonly services?: readonly string[];
  readonly constraint?: string;
  readonly kind: 'Provider' | 'Configuration';
}

export async function split(source: string, flags: SplitFlags): Promise<void> {
  const { to, configName, services, exclude } = flags;
  const runtime = runtimeOf(flags);
  if (!runtime) {
    throw new UsageError(
      `Each service needs a runtime of its own. The monolith's cannot be reused: ${WHY_NOT_SHARED}.\n` +
        'Give --runtime TEMPLATE or --binaries DIR, or publish schemas alone with --no-runtime.',
    );
  }
  const rules = { services, exclude, merge: rulesOf('--merge', flags.merge), cores: rulesOf('--core', flags.core) };
  const spec = { source: ignoring(sourceOf(source), flags.ignore), to, configName, rules, runtime };
  await publishing(flags, (workshop) => buildFamily(spec, workshop));
}

export async function build(flags: BuildFlags): Promise<void> {
  const buildable = await loadBuildable(flags.filename, process.stdin);
  await publishing(flags, (workshop) => buildFile(buildable, flags, workshop));
}

async function buildFile(buildable: Buildable, flags: BuildFlags, workshop: Workshop): Promise<BuiltPackage[]> {
  if (buildable.kind === 'package') {
    if (!flags.to)
      throw new UsageError('Say where the package goes, such as --to registry.example.org/org/name:v1.0.0.');
    const spec = { ...buildable, to: retargeted(flags.to, flags), runtime: runtimeOf(flags), ignore: flags.ignore };
    return [await buildSingle(spec, workshop)];
  }
  const { spec } = buildable;
  const runtime = runtimeOf(flags) ?? { ...spec.runtime, ...(flags.platform && { platforms: flags.platform }) };
  return buildFamily(
    { ...spec, source: ignoring(spec.source, flags.ignore), to: retargeted(spec.to, flags), runtime },
    workshop,
  );
}

export async function bundle(packages: readonly string[], flags: BundleFlags): Promise<void> {
  const references = expandTargets(packages, flags.services);
  await publishing(flags, async (workshop, layout) => {
    const built = await buildBundle({ ...flags, references }, workshop);
    await refuseAbsent(references, [layout ?? [], workshop.source].flat());
    return [built];
  });
}

function runtimeOf({ runtime, binaries, base, platform: platforms }: RuntimeFlags): Runtime | undefined {
  if (binaries !== undefined) {
    if (runtime !== undefined) throw new UsageError('Give only one of --runtime, --binaries and --no-runtime.');
    if (base) return { kind: 'binaries', folder: binaries, base, platforms };
    throw new UsageError('--binaries needs --base IMAGE to lay them on, or --base scratch for none.');
  }
  if (base !== undefined) throw new UsageError('--base goes with --binaries.');
  if (runtime === undefined) return undefined;
  return runtime === false ? { kind: 'none' } : { kind: 'image', template: runtime, platforms };
}

/** Text that is no file, and has a registry and a version, is a package. */
function sourceOf(text: string): Source {
  const { tag, digest } = splitReference(text);
  const isImage = !existsSync(text) && /^[^./]/.test(text) && hasRegistry(text) && (tag ?? digest) !== undefined;
  return isImage ? { kind: 'image', reference: text } : { kind: 'path', path: text };
}

function ignoring(source: Source, paths: readonly string[] | undefined): Source {
  if (!paths) return source;
  if (source.kind === 'path') return { ...source, ignore: [...(source.ignore ?? []), ...paths] };
  throw new UsageError('--ignore leaves out files of a folder. To leave out services, use --exclude.');
}

function rulesOf(flag: string, rules: readonly string[] = []): Record<string, string[]> {
  const byService = new Map<string, string[]>();
  for (const rule of rules) {
    const [, service, list = ''] = /^\s*([^=\s]+)\s*=([^=]*)$/.exec(rule) ?? [];
    const names = list.split(',').flatMap((name) => name.trim() || []);
    if (!service || names.length === 0) throw new UsageError(`Write ${flag} as SERVICE=one,another, not "${rule}".`);
    byService.set(service, [...(byService.get(service) ?? []), ...names]);
  }
  return Object.fromEntries(byService);
}

async function publishing(
  flags: OutputFlags,
  make: (workshop: Workshop, layout: ImageSource | undefined) => Promise<BuiltPackage[]>,
): Promise<void> {
  const { layout: folder, overwrite, dryRun } = flags;
  const layout = folder === undefined ? undefined : await attempt('write to', folder, () => LayoutFolder.open(folder));
  const packages = await inWorkshop(flags, async (workshop, registries) => {
    const output = { target: layout ?? new RegistryTarget(registries), overwrite, dryRun };
    return release(await make(workshop, layout), output, workshop);
  });
  if (flags.output === 'json') printJson({ packages });
  else print(byCrdCount(packages));
  progress(summaryOf(packages, flags));
}

function byCrdCount(packages: readonly PublishedPackage[]): string {
  const rows = packages
    .toSorted((a, b) => b.crds - a.crds)
    .map(({ service, crds, platforms, reference, digest, change }) => {
      return [service, String(crds), platforms.join(',') || 'none', reference, shortDigest(digest), change];
    });
  return table([['SERVICE', 'CRDS', 'RUNTIME', 'PACKAGE', 'DIGEST', 'STATUS'], ...rows]);
}
