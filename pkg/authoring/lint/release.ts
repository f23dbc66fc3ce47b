// Reads one published release of a family: the packages named, and the members that those depend on.
import { FAMILY_LABEL } from '../../../apis/metadata.ts';
import type { Dependency } from '../../../apis/package-meta.ts';
import { attempt, type ImageSource } from '../../client/oci/artifact.ts';
import { ContentError } from '../../client/oci/errors.ts';
import { isDigest, splitReference, withVersion } from '../../client/oci/reference.ts';
import type { Spool } from '../../client/oci/spool.ts';
import { organisationOf, packageNameOf, repositoryOf } from '../../format/family/template.ts';
import { meets, versionLabel } from '../../model/solver/requirement.ts';
import { messageOf } from '../../util/errors.ts';
import { mapParallel } from '../../util/parallel.ts';
import { count } from '../../util/text.ts';
import type { BuildContext } from '../source/context.ts';
import type { PackageDocuments } from '../source/documents.ts';
import { isBundle, lintError, type LintFinding } from '../source/lint-rules.ts';
import { readImagePackage } from '../source/source.ts';
import { findImage, releasesIn } from '../source/versions.ts';

export interface LintedRelease {
  readonly packages: PackageDocuments[];
  /** The members that could not be read. */
  readonly absent: string[];
  /** The findings about members that are missing or invalid, and about unmet dependencies. */
  readonly findings: LintFinding[];
}

/** Reads the packages that `references` name and, transitively, the family members that they depend on. */
export async function readRelease(references: readonly string[], context: BuildContext): Promise<LintedRelease> {
  const release: LintedRelease = { packages: [], absent: [], findings: [] };
  const known = new Map(references.map((reference) => [repositoryOf(reference), reference]));
  for (let next = [...references]; next.length > 0;) {
    context.progress(`Reading ${count(next.length, 'package')}`);
    const read = (await mapParallel(next, 4, (reference) => readMember(reference, release, context))).flat();
    release.packages.push(...read);
    next = [];
    for (const dependent of read) {
      for (const dependency of dependent.meta.dependencies.filter((item) => isInFamily(item, dependent))) {
        const repository = repositoryOf(dependency.package);
        const chosen = known.get(repository) ?? (await chooseDependencyVersion(dependency, dependent, context.source));
        if (!known.has(repository)) next.push(chosen);
        known.set(repository, chosen);
        release.findings.push(...(await unmetDependencyFindings(dependency, dependent, chosen, context.source)));
      }
    }
  }
  return release;
}

/** The finding for a member that is missing from a release. */
export function unpublished(reference: string): LintFinding {
  const message =
    'It does not exist, although other parts of the release do. Unless it was retired, publish the release again.';
  return lintError('partial-release', reference, message);
}

/** Reads a published package's documents. Undefined when there is no such package. */
export function readPublished(source: ImageSource, reference: string, spool: Spool) {
  return attempt('read', reference, async (): Promise<PackageDocuments | undefined> => {
    const image = await findImage(source, reference);
    return image && { reference, ...(await readImagePackage(image, spool)) };
  });
}

/** Reads one member. If it is missing or invalid, records that in `release` and returns nothing. */
async function readMember(reference: string, release: LintedRelease, { source, spool }: BuildContext) {
  try {
    const found = await readPublished(source, reference, spool);
    if (found) return [found];
    release.findings.push(unpublished(reference));
  } catch (error) {
    if (!isInvalid(error)) throw error;
    release.findings.push(lintError('invalid-package', reference, messageOf(error)));
  }
  release.absent.push(reference);
  return [];
}

function isInvalid(error: unknown): boolean {
  return error instanceof ContentError || (error instanceof Error && isInvalid(error.cause));
}

/**
 * Whether a dependency belongs to the dependent's own family: its config provider, its core, or a bundle's service.
 * Other dependencies are not linted.
 */
function isInFamily({ kind, package: repository }: Dependency, dependent: PackageDocuments): boolean {
  if (kind !== 'Provider') return false;
  if (isBundle(dependent)) return true;
  if (dependent.meta.kind !== 'Provider') return false;
  const family = dependent.meta.labels[FAMILY_LABEL];
  const name = packageNameOf(repository);
  if (family ? name === family : name.startsWith('provider-family-')) return true;
  const isCore = name === `${packageNameOf(dependent.reference)}-core`;
  return isCore && organisationOf(repository) === organisationOf(dependent.reference);
}

/**
 * The version of a dependency to lint: the dependent's own version if that meets the constraint, else the highest that
 * does, else the dependent's own.
 */
async function chooseDependencyVersion(
  dependency: Dependency,
  dependent: PackageDocuments,
  source: ImageSource,
): Promise<string> {
  const { package: repository, constraint } = dependency;
  if (isDigest(constraint)) return withVersion(repository, constraint);
  const own = withVersion(repository, splitReference(dependent.reference).tag ?? 'latest');
  const fitting = (await releasesIn(source, repository))
    .map((tag) => withVersion(repository, tag))
    .filter((reference) => meets(reference, constraint));
  return fitting.includes(own) ? own : (fitting[0] ?? own);
}

async function unmetDependencyFindings(
  { constraint }: Dependency,
  dependent: PackageDocuments,
  chosen: string,
  source: ImageSource,
) {
  const pinned = isDigest(constraint) ? (await findImage(source, chosen))?.digest : undefined;
  if (meets(chosen, constraint) || pinned === constraint || !splitReference(chosen).tag) return [];
  const message = `It needs ${packageNameOf(chosen)} ${constraint}, and this release has ${versionLabel(chosen)}.`;
  return [lintError('unmet-dependency', dependent.reference, message)];
}
