// Turns the flags of `xfam family` into what is to be built.
import { existsSync } from 'node:fs';
import { WHY_NOT_SHARED } from '../../pkg/authoring/build/shared-runtime.ts';
import { isPathLike } from '../../pkg/authoring/source/folder.ts';
import { usualExamples } from '../../pkg/authoring/source/load.ts';
import type { BuildSpec, PackageLocation, RuntimeSource } from '../../pkg/authoring/source/spec.ts';
import { hasRegistry, splitReference } from '../../pkg/client/oci/reference.ts';
import { CONFIG, fillTemplate, parsePackage, retargeted } from '../../pkg/format/family/template.ts';
import { UsageError } from '../../pkg/util/errors.ts';
import type { SourceFlags } from '../shared/authoring.ts';

/** Those that replace what a file says. */
export interface SpecFlags extends SourceFlags {
  readonly to?: string;
  readonly tag?: string;
  /** False for --no-examples. */
  readonly examples?: string | false;
  /** False for --no-runtime. */
  readonly runtime?: readonly string[] | false;
  readonly binaries?: string;
  readonly base?: string;
  readonly platform?: readonly string[];
}

export interface RuleFlags {
  readonly to: string;
  readonly configName?: string;
  readonly configConstraint?: string;
  readonly services?: readonly string[];
  readonly exclude?: readonly string[];
  readonly merge?: readonly string[];
  readonly core?: readonly string[];
}

export async function splitSpecOf(text: string, flags: RuleFlags & SpecFlags): Promise<BuildSpec> {
  const { to, configName, configConstraint, services, exclude } = flags;
  if (!runtimeOf(flags)) {
    throw new UsageError(
      `Each service needs a runtime of its own. The monolith's cannot be reused: ${WHY_NOT_SHARED}.\n` +
        'Give --runtime TEMPLATE or --binaries DIR, or publish schemas alone with --no-runtime.',
    );
  }
  const rules = { services, exclude, merge: rulesOf('--merge', flags.merge), cores: rulesOf('--core', flags.core) };
  const source = sourceAt(text);
  const examples = await usualExamples(source);
  return withFlags({ kind: 'family', source, examples, to, configName, configConstraint, rules }, flags);
}

export function withFlags(spec: BuildSpec, flags: SpecFlags): BuildSpec {
  if (flags.ignore && spec.source.kind === 'image') {
    throw new UsageError('--ignore leaves out files of a folder. To leave out services, use --exclude.');
  }
  const to = retargeted(spec.to, flags);
  if (spec.kind === 'package' && flags.to !== undefined) parsePackage(to, { tagged: true });
  const platforms = flags.platform ?? spec.runtime?.platforms;
  return {
    ...spec,
    to,
    ignore: [...(spec.ignore ?? []), ...(flags.ignore ?? [])],
    examples: flags.examples ?? spec.examples,
    conversionWebhook: flags.conversionWebhook ?? spec.conversionWebhook,
    runtime: runtimeOf(flags) ?? (spec.runtime && { ...spec.runtime, platforms }),
  };
}

function runtimeOf({ runtime, binaries, base, platform: platforms }: SpecFlags): RuntimeSource | undefined {
  if (binaries !== undefined) {
    if (runtime !== undefined) throw new UsageError('Give only one of --runtime, --binaries and --no-runtime.');
    if (base) return { kind: 'binaries', folder: binaries, base: imageAt(base), platforms };
    throw new UsageError('--binaries needs --base IMAGE to lay them on, or --base scratch for none.');
  }
  if (base !== undefined) throw new UsageError('--base goes with --binaries.');
  if (runtime === undefined) return undefined;
  return runtime ? { kind: 'images', locations: [...new Set(runtime)].map(imageAt), platforms } : { kind: 'none' };
}

/** An image needs neither a registry nor a tag, so only what is on disk or looks like a path is one. */
function imageAt(name: string): PackageLocation {
  return { kind: isPathLike(name) || existsSync(fillTemplate(name, CONFIG)) ? 'path' : 'image', name };
}

/** Text that is no file, and has a registry and a version, is a package. */
function sourceAt(name: string): PackageLocation {
  const { tag, digest } = splitReference(name);
  const isImage = !existsSync(name) && /^[^./]/.test(name) && hasRegistry(name) && (tag ?? digest) !== undefined;
  return { kind: isImage ? 'image' : 'path', name };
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
