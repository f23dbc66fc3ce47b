// Which packages make up the release that is to be checked.
import { attempt, type ImageSource } from '../../client/oci/artifact.ts';
import type { OciLayout } from '../../client/oci/layout.ts';
import { formatReference, parseReference, type Reference } from '../../client/oci/reference.ts';
import { configNameIn, parseTemplate, referenceIn, serviceIn } from '../../format/family/template.ts';
import { highestFirst } from '../../model/solver/constraint.ts';
import { UsageError, UserError } from '../../util/errors.ts';
import { mapParallel } from '../../util/parallel.ts';
import { releaseBefore, releasesIn } from '../source/versions.ts';

/** Lists the paths of a registry's repositories. Undefined if the registry does not list them. */
export type RepositoryLister = (reference: Reference) => Promise<string[] | undefined>;

/**
 * Finds the packages that fit a template and should exist at its version: those that have the version, those that had
 * the previous release, and those with no release yet. Services that were retired earlier or added later are left out.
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

/** The references in a layout that have its highest version. */
export function newestIn(layout: OciLayout): string[] {
  const [newest] = highestFirst(layout.references.flatMap(({ tag }) => tag ?? []));
  if (!newest) throw new UserError('The layout holds no package with a version such as v1.2.0.');
  return layout.references.filter(({ tag }) => tag === newest).map(formatReference);
}
