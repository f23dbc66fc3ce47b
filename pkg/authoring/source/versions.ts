// What has been published.
import { attempt, type ImageSource } from '../../client/oci/artifact.ts';
import { parseReference, sourceOf, splitReference, versionOf } from '../../client/oci/reference.ts';
import { highestFirst, releaseVersionOf } from '../../model/solver/constraint.ts';
import { mapParallel } from '../../util/parallel.ts';
import type { LocatedImage } from '../../format/xpkg/file.ts';

/** The tags that name a release, the highest first. */
export async function releasesIn(source: ImageSource, reference: string): Promise<string[]> {
  const list = () => source.repository(parseReference(reference)).tags();
  return highestFirst(await attempt('list the tags of', sourceOf(reference), list));
}

/** What users upgrade from: the highest of `releases` below the reference's tag. Prereleases promise nothing. */
export function releaseBefore(reference: string, releases: readonly string[]): string | undefined {
  const own = releaseVersionOf(splitReference(reference).tag ?? '');
  return releases.find((tag) => {
    const version = releaseVersionOf(tag);
    return own && version?.prerelease.length === 0 && version.compare(own) < 0;
  });
}

/** Those of `references` that do not exist. */
export async function absentOf(references: readonly string[], source: ImageSource): Promise<string[]> {
  const found = await mapParallel(references, 8, (text) => attempt('look up', text, () => findImage(source, text)));
  return references.filter((_reference, index) => !found[index]);
}

/** Undefined when there is no such image. */
export async function findImage(source: ImageSource, text: string): Promise<LocatedImage | undefined> {
  const reference = parseReference(text);
  const repository = source.repository(reference);
  const digest = await repository.resolve(versionOf(reference));
  return digest === undefined ? undefined : { source: repository, digest };
}
