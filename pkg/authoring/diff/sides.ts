// Reads the two arguments of `diff`, each of which may be a published package, an .xpkg file, a layout, a folder or a
// family file.
import { existsSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { packageReferenceProblem } from '../../../apis/package.ts';
import { attempt } from '../../client/oci/artifact.ts';
import { filesAt, INDEX, OciLayout } from '../../client/oci/layout.ts';
import { formatReference, isDigest, isTag, sourceOf, splitReference, withVersion } from '../../client/oci/reference.ts';
import { parseReleaseTag } from '../../model/solver/constraint.ts';
import { UsageError, UserError } from '../../util/errors.ts';
import { mapParallel } from '../../util/parallel.ts';
import { draftRelease } from '../build/build.ts';
import { newestIn } from '../lint/targets.ts';
import type { BuildContext } from '../source/context.ts';
import { FAMILY_FILE_GROUP } from '../source/family-file.ts';
import { documentsInFile, isFolder, isPathLike } from '../source/folder.ts';
import { firstIn, loadSpec } from '../source/load.ts';
import { FAMILY_FILES, holdsImages, readSource } from '../source/source.ts';
import type { PackageLocation, SourceSpec } from '../source/spec.ts';
import type { DiffSide } from './compare.ts';

/** Options for reading folders and YAML files. They do not apply to packages that are already built. */
export type SideOptions = Pick<SourceSpec, 'ignore' | 'conversionWebhook'>;

/**
 * Validates both arguments. If `to` is only a tag or digest, it becomes that version of `from`. A version counts as one
 * even if a folder has the same name, as Go's `v2` does.
 */
export function resolveArguments(from: string, to: string): [string, string] {
  const takesVersion = !existsSync(from) && (isTag(to) || isDigest(to));
  const isVersion = takesVersion && (parseReleaseTag(to) !== undefined || !(existsSync(to) || isPathLike(to)));
  const sides: [string, string] = [from, isVersion ? withVersion(from, to) : to];
  for (const text of sides.filter((side) => !existsSync(side) && !isLayoutVersion(side))) {
    const problem = packageReferenceProblem(text);
    if (isPathLike(text) || (problem && !text.includes(':'))) {
      throw new UsageError(`${text} is no file or folder, and no package with a registry and a version.`);
    }
    if (problem) throw new UsageError(`${text} ${problem}.`);
  }
  return sides;
}

/** Whether the text is an OCI layout's path with a tag, such as `out:v1.2.0`. */
function isLayoutVersion(text: string): boolean {
  return splitReference(text).tag !== undefined && existsSync(sourceOf(text));
}

/** Reads the packages that one argument of `diff` names. */
export async function readSide(text: string, options: SideOptions, context: BuildContext): Promise<DiffSide> {
  const read = (source: PackageLocation, from = context, extra: SideOptions = {}) =>
    attempt('read', source.name, async () => {
      const { meta, objects, image } = await readSource({ ...extra, source, examples: false }, from);
      if (!meta && objects.length === 0) throw new UserError('it holds no package and no CRD');
      return { meta, objects, digest: image?.digest };
    });
  const { source: path, tag } = existsSync(text) ? { source: text, tag: undefined } : splitReference(text);
  if (!existsSync(text) && !isLayoutVersion(text)) {
    return { reference: text, packages: [await read({ kind: 'image', name: text })] };
  }

  const layout = await attempt('read', path, () => layoutAt(path, context));
  if (layout && (tag !== undefined || new Set(layout.digests).size > 1)) {
    const named = layout.references.filter((it) => it.tag === tag);
    const names = tag === undefined ? newestIn(layout) : named.map(formatReference);
    if (names.length === 0) throw new UserError(`${path} has no package with the tag ${tag}.`);
    const packages = await mapParallel(names, 4, (name) =>
      read({ kind: 'image', name }, { ...context, source: layout }),
    );
    return { reference: text, packages };
  }
  if (tag !== undefined) throw new UsageError(`${path} is no OCI layout, so it has no tag ${tag}.`);

  const isBuilt = await holdsImages(path);
  if (!isBuilt && (await attempt('read', path, () => isFamilyFile(path)))) {
    const spec = await loadSpec(path);
    const ignore = [...(spec.ignore ?? []), ...(options.ignore ?? [])];
    const conversionWebhook = options.conversionWebhook ?? spec.conversionWebhook;
    const { packages } = await draftRelease({ ...spec, ignore, conversionWebhook }, { ...context, progress() {} });
    return { reference: text, packages };
  }
  const name = /^crossplane\.ya?ml$/.test(basename(path)) ? dirname(path) : path;
  return { reference: text, packages: [await read({ kind: 'path', name }, context, isBuilt ? {} : options)] };
}

async function layoutAt(path: string, { spool }: BuildContext): Promise<OciLayout | undefined> {
  const files = (await holdsImages(path)) ? await filesAt(path, spool) : undefined;
  return files && (await files(INDEX)) && OciLayout.read(files);
}

async function isFamilyFile(path: string): Promise<boolean> {
  if (await isFolder(path)) return firstIn(path, FAMILY_FILES) !== undefined;
  for await (const { bytes } of documentsInFile(path))
    if (bytes.includes('apiVersion')) return bytes.includes(FAMILY_FILE_GROUP);
  return false;
}
