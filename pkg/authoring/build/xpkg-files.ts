// Packages as .xpkg files, one for each platform.
import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { attempt } from '../../client/oci/artifact.ts';
import { artifactOf, DEFAULT_PLATFORM } from '../../client/oci/image.ts';
import { splitReference } from '../../client/oci/reference.ts';
import { packageNameOf } from '../../format/family/template.ts';
import { readImageFile, writeXpkg, type LocatedImage } from '../../format/xpkg/file.ts';
import { readDocuments } from '../../format/xpkg/read.ts';
import { UsageError, UserError } from '../../util/errors.ts';
import { mapParallel } from '../../util/parallel.ts';
import { count } from '../../util/text.ts';
import type { BuildContext, BuiltPackage } from '../source/context.ts';
import { readImagePackage } from '../source/source.ts';
import { checkBeforePublishing } from './checks.ts';
import { byPlatform, checkPlatforms } from './platforms.ts';

export interface WrittenFile {
  readonly service: string;
  readonly crds: number;
  readonly platform: string;
  readonly file: string;
  /** The digest of this platform's image. */
  readonly digest: string;
}

/**
 * Writes each platform of each package as an .xpkg file. `path` is the one file, or a folder for
 * `<os>_<architecture>/<name>-<version>.xpkg`, as in Crossplane's builds.
 */
export async function writeXpkgFiles(packages: readonly BuiltPackage[], path: string, dryRun = false) {
  const isFile = path.endsWith('.xpkg');
  const files = packages.flatMap(({ service, crds, reference, artifact, platforms }) => {
    const name = [packageNameOf(reference), splitReference(reference).tag ?? []].flat().join('-');
    return (artifact.children.length > 0 ? artifact.children : [artifact]).map((image, index) => {
      const platform = platforms[index] ?? DEFAULT_PLATFORM;
      const file = isFile ? path : join(path, platform.replaceAll('/', '_'), `${name}.xpkg`);
      return { service, crds, platform, file, digest: image.digest, image };
    });
  });
  if (isFile && files.length > 1) {
    throw new UsageError(
      `An .xpkg file holds one package for one platform, and this build has ${count(files.length, 'image')}. Give --xpkg a folder.`,
    );
  }
  return mapParallel(files, 2, async ({ image, ...written }): Promise<WrittenFile> => {
    if (!dryRun) await attempt('write', written.file, () => writeXpkg(written.file, image));
    return written;
  });
}

/** Combines .xpkg files, one for each platform, into one package, and runs the same checks as a build. */
export async function readXpkgFiles(
  paths: readonly string[],
  reference: string,
  context: BuildContext,
): Promise<BuiltPackage> {
  const files = await mapParallel(paths, 1, (name) =>
    attempt('read', name, async () => {
      const found = await readImageFile(name, context.spool);
      return { name, ...found, hashes: await mapParallel(found.located, 1, hashOfContent) };
    }),
  );
  const [first] = files;
  const [image] = first?.located ?? [];
  if (!first || !image) throw new UsageError('Name one or more .xpkg files.');
  const other = files.find(({ hashes }) => hashes.some((hash) => hash !== first.hashes[0]));
  if (other) {
    throw new UserError(
      `${first.name} and ${other.name} hold different packages. One tag takes one package's platforms.`,
    );
  }
  const images = byPlatform(files);
  const platforms = checkPlatforms([...images.keys()]);
  const { meta, objects } = await attempt('read', first.name, () => readImagePackage(image, context.spool));
  checkBeforePublishing([{ reference, meta, objects }], (text) => context.warn(text));

  const sorted = platforms.flatMap((platform) => images.get(platform) ?? []);
  const hasRuntime = sorted.some(({ layers }) => layers.some(({ annotations }) => !annotations));
  const crds = objects.filter(({ crd }) => crd).length;
  return { service: meta.name, reference, artifact: artifactOf(sorted), crds, platforms: hasRuntime ? platforms : [] };
}

/** A hash of the image's package.yaml, to tell whether two files hold the same package. */
async function hashOfContent({ source, digest }: LocatedImage): Promise<string> {
  const hash = createHash('sha256');
  await readDocuments(source, digest, ({ bytes }) => void hash.update(bytes));
  return hash.digest('hex');
}
