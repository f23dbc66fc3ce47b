// Looks up which versions of a package are published.
import { attempt, type ImageSource } from '../../client/oci/artifact.ts';
import { parseReference, sourceOf, splitReference, versionOf } from '../../client/oci/reference.ts';
import type { LocatedImage } from '../../format/xpkg/file.ts';
import { highestFirst, parseReleaseTag } from '../../model/solver/constraint.ts';
import { mapParallel } from '../../util/parallel.ts';

/** Lists the tags of the reference's OCI repository that are semantic versions, the highest first. */
export async function releasesIn(source: ImageSource, reference: string): Promise<string[]> {
  const list = () => source.repository(parseReference(reference)).tags();
  return highestFirst(await attempt('list the tags of', sourceOf(reference), list));
}

/**
 * Returns the tag that users upgrade from: the highest of `releases` that is below the reference's tag and is not a
 * prerelease. `releases` must be sorted highest first, as `releasesIn` returns them. Undefined if there is no such tag,
 * or the reference's tag is not a semantic version.
 */
export function releaseBefore(reference: string, releases: readonly string[]): string | undefined {
  const own = parseReleaseTag(splitReference(reference).tag ?? '');
  return releases.find((tag) => {
    const version = parseReleaseTag(tag);
    return own && version?.prerelease.length === 0 && version.compare(own) < 0;
  });
}

/** Returns the image references among `references` that do not exist in `source`. */
export async function absentOf(references: readonly string[], source: ImageSource): Promise<string[]> {
  const found = await mapParallel(references, 8, (text) => attempt('look up', text, () => findImage(source, text)));
  return references.filter((_reference, index) => !found[index]);
}

/** Resolves the image reference `text` to its repository and digest. Undefined if `source` has no such image. */
export async function findImage(source: ImageSource, text: string): Promise<LocatedImage | undefined> {
  const reference = parseReference(text);
  const repository = source.repository(reference);
  const digest = await repository.resolve(versionOf(reference));
  return digest === undefined ? undefined : { source: repository, digest };
}
