// Which packages make up the release that is to be checked.
import { attempt, type ImageSource } from '../../client/oci/artifact.ts';
import type { OciLayout } from '../../client/oci/layout.ts';
import { formatReference, parseReference, type Reference } from '../../client/oci/reference.ts';
import { highestFirst } from '../../model/solver/constraint.ts';
import { UsageError, UserError } from '../../util/errors.ts';
import { mapParallel } from '../../util/parallel.ts';
import { configNameIn, parseTemplate, referenceIn, serviceIn } from '../../format/family/template.ts';
import { releaseBefore, releasesIn } from '../source/versions.ts';

/** The paths of a registry's repositories, if it tells. */
export type RepositoryLister = (reference: Reference) => Promise<string[] | undefined>;

/**
 * The packages that fit a template and should have its version: those that have it, those that had the release
 * before, and those with content and no release at all. Services that were retired earlier or added later do not count.
 */
export async function discoverRelease(text: string, source: ImageSource, list: RepositoryLister): Promise<string[]> {
  const template = parseTemplate(text);
  const config = referenceIn(template, configNameIn(template) ?? 'provider-family');
  const { repository } = parseReference(config);
  const folder = repository.slice(0, repository.lastIndexOf('/') + 1);
  const paths = await attempt('list the packages of', template.prefix, () => list(parseReference(config)));
  const candidates = (paths ?? [])
    .filter(
      (path) => path === repository || (path.startsWith(folder) && serviceIn(template, path.slice(folder.length))),
    )
    .map((path) => referenceIn(template, path.slice(folder.length)));
  if (candidates.length === 0) {
    throw new UsageError(`${template.prefix} lists no package that fits ${text}. Name the services with --services.`);
  }
  const found = await mapParallel(candidates, 8, async (reference) => ({
    reference,
    releases: await releasesIn(source, reference),
  }));
  const before = releaseBefore(config, highestFirst(found.flatMap(({ releases }) => releases)));
  return found
    .filter(({ releases }) => releases.length === 0 || releases.some((tag) => [template.version, before].includes(tag)))
    .map(({ reference }) => reference);
}

/** The packages of the highest version in a layout. */
export function newestIn(layout: OciLayout): string[] {
  const [newest] = highestFirst(layout.references.flatMap(({ tag }) => tag ?? []));
  if (!newest) throw new UserError('The layout holds no package with a version such as v1.2.0.');
  return layout.references.filter(({ tag }) => tag === newest).map(formatReference);
}
