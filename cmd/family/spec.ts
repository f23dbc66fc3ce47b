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

/** The flags that override the family file. */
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

/** The build spec for `xfam family split`, from its source argument and flags. */
export async function splitSpecOf(text: string, flags: RuleFlags & SpecFlags): Promise<BuildSpec> {
  const { to, configName, configConstraint, services, exclude } = flags;
  if (!runtimeFromFlags(flags)) {
    throw new UsageError(
      `Each service needs a runtime of its own. The monolith's cannot be reused: ${WHY_NOT_SHARED}.\n` +
        'Give --runtime TEMPLATE or --binaries DIR, or publish schemas alone with --no-runtime.',
    );
  }
  const rules = {
    services,
    exclude,
    merge: parseRules('--merge', flags.merge),
    cores: parseRules('--core', flags.core),
  };
  const source = sourceLocation(text);
  const examples = await usualExamples(source);
  return withFlags({ kind: 'family', source, examples, to, configName, configConstraint, rules }, flags);
}

/** Applies the flags to a spec. They override the values from the file. */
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
    runtime: runtimeFromFlags(flags) ?? (spec.runtime && { ...spec.runtime, platforms }),
  };
}

function runtimeFromFlags({ runtime, binaries, base, platform: platforms }: SpecFlags): RuntimeSource | undefined {
  if (binaries !== undefined) {
    if (runtime !== undefined) throw new UsageError('Give only one of --runtime, --binaries and --no-runtime.');
    if (base) return { kind: 'binaries', folder: binaries, base: runtimeLocation(base), platforms };
    throw new UsageError('--binaries needs --base IMAGE to lay them on, or --base scratch for none.');
  }
  if (base !== undefined) throw new UsageError('--base goes with --binaries.');
  if (runtime === undefined) return undefined;
  return runtime
    ? { kind: 'images', locations: [...new Set(runtime)].map(runtimeLocation), platforms }
    : { kind: 'none' };
}

/**
 * Whether a runtime's name is a path or an image. An image needs neither a registry nor a tag, so only a name that
 * exists on disk or looks like a path is a path.
 */
function runtimeLocation(name: string): PackageLocation {
  return { kind: isPathLike(name) || existsSync(fillTemplate(name, CONFIG)) ? 'path' : 'image', name };
}

/**
 * Whether a source's name is a path or a published package. It is a package if no such file exists and it has a
 * registry and a version.
 */
function sourceLocation(name: string): PackageLocation {
  const { tag, digest } = splitReference(name);
  const isImage = !existsSync(name) && /^[^./]/.test(name) && hasRegistry(name) && (tag ?? digest) !== undefined;
  return { kind: isImage ? 'image' : 'path', name };
}

/** Parses repeated `SERVICE=one,another` values of a flag into a list for each service. */
function parseRules(flag: string, rules: readonly string[] = []): Record<string, string[]> {
  const byService = new Map<string, string[]>();
  for (const rule of rules) {
    const [, service, list = ''] = /^\s*([^=\s]+)\s*=([^=]*)$/.exec(rule) ?? [];
    const names = list.split(',').flatMap((name) => name.trim() || []);
    if (!service || names.length === 0) throw new UsageError(`Write ${flag} as SERVICE=one,another, not "${rule}".`);
    byService.set(service, [...(byService.get(service) ?? []), ...names]);
  }
  return Object.fromEntries(byService);
}
