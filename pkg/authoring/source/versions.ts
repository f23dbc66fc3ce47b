// Looks up which versions of a package are published.
import { attempt, type ImageSource } from '../../client/oci/artifact.ts';
import { parseReference, sourceOf, splitReference, versionOf } from '../../client/oci/reference.ts';
import type { LocatedImage } from '../../format/xpkg/file.ts';
import { highestFirst, parseReleaseTag } from '../../model/solver/constraint.ts';
import { mapParallel } from '../../util/parallel.ts';

/** The repository's tags that are semantic versions, the highest first. */
export async function releasesIn(source: ImageSource, reference: string): Promise<string[]> {
  const list = () => source.repository(parseReference(reference)).tags();
  return highestFirst(await attempt('list the tags of', sourceOf(reference), list));
}

/**
 * The release that users upgrade from: the highest of `releases` below the reference's tag that is not a prerelease.
 */
export function releaseBefore(reference: string, releases: readonly string[]): string | undefined {
  const own = parseReleaseTag(splitReference(reference).tag ?? '');
  return releases.find((tag) => {
    const version = parseReleaseTag(tag);
    return own && version?.prerelease.length === 0 && version.compare(own) < 0;
  });
}

/** The references among `references` that `source` does not have. */
export async function absentOf(references: readonly string[], source: ImageSource): Promise<string[]> {
  const found = await mapParallel(references, 8, (text) => attempt('look up', text, () => findImage(source, text)));
  return references.filter((_reference, index) => !found[index]);
}

/** Resolves a reference in `source`. Undefined when there is no such image. */
export async function findImage(source: ImageSource, text: string): Promise<LocatedImage | undefined> {
  const reference = parseReference(text);
  const repository = source.repository(reference);
  const digest = await repository.resolve(versionOf(reference));
  return digest === undefined ? undefined : { source: repository, digest };
}
