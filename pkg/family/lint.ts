// Reads one release of a family, and the one before it, and judges them.
import { FAMILY_LABEL } from '../../apis/marks.ts';
import type { Dependency } from '../../apis/package-meta.ts';
import { attempt, type ImageSource } from '../oci/artifact.ts';
import { ContentError } from '../oci/errors.ts';
import { formatReference, isDigest, parseReference, splitReference, versionOf, withVersion } from '../oci/reference.ts';
import type { Spool } from '../oci/spool.ts';
import { meets, versionLabel } from '../solver/requirement.ts';
import { messageOf, UserError } from '../util/errors.ts';
import { mapParallel } from '../util/parallel.ts';
import { count } from '../util/text.ts';
import { assemble } from '../xpkg/assemble.ts';
import { crdOf } from './documents.ts';
import { changesSince, type ReadPackage } from './lint-changes.ts';
import { checkRelease, isBundle, lintError, type LintFinding } from './lint-rules.ts';
import { sourceOfBuilt } from './lint-targets.ts';
import { storePackage } from './monolith.ts';
import type { FamilySpec } from './spec.ts';
import { buildFamily } from './split.ts';
import { organisationOf, packageNameOf, repositoryOf } from './template.ts';
import { absentOf, releaseBefore, releasesIn } from './versions.ts';
import type { Workshop } from './workshop.ts';

export interface LintRequest {
  /** The packages that the release should have. Members that they depend on are added. */
  readonly references: readonly string[];
  /** Where earlier releases are looked for, in this order. */
  readonly history: readonly ImageSource[];
  /** The version to compare with. By default, the one before each package's own. */
  readonly previous?: string;
  readonly maxCrds: number;
}

export interface LintReport {
  readonly packages: readonly { readonly reference: string; readonly crds: number; readonly previous?: string }[];
  readonly findings: readonly LintFinding[];
}

interface Gathered {
  readonly packages: ReadPackage[];
  readonly absent: string[];
  readonly findings: LintFinding[];
}

const WIDTH = 4;

export async function lint(request: LintRequest, workshop: Workshop): Promise<LintReport> {
  const { packages, absent, findings } = await gather(request.references, workshop);
  if (packages.length === 0 && findings.every(({ rule }) => rule === 'partial-release')) {
    throw new UserError(`There is no package ${request.references[0]}. Check its name and version.`);
  }
  const compared = await mapParallel(packages, WIDTH, (item) => compare(item, packages, request, workshop));
  if (request.previous && request.history.length > 0 && compared.every(({ previous }) => !previous)) {
    throw new UserError(`None of the packages has the version ${request.previous} to compare with.`);
  }
  const unchecked = compared.find(({ failure }) => failure)?.failure;
  if (unchecked) workshop.warn(`Breaking changes may have been missed. ${unchecked}`);
  return {
    packages: compared.map(({ reference, crds, previous }) => ({ reference, crds, previous })),
    findings: [
      ...findings,
      ...checkRelease(packages, absent, request.maxCrds),
      ...compared.flatMap(({ changes }) => changes),
    ].sort((a, b) => a.package.localeCompare(b.package)),
  };
}

/** Checks a family as its file would build it, and that no release of it was left unfinished. Runtimes play no part. */
export async function lintUnbuilt(
  spec: FamilySpec,
  request: Omit<LintRequest, 'references'>,
  workshop: Workshop,
): Promise<LintReport> {
  const built = await buildFamily({ ...spec, runtime: { kind: 'none' } }, { ...workshop, warn() {} });
  const references = built.map(({ reference }) => formatReference(reference));
  const report = await lint({ ...request, references }, { ...workshop, source: sourceOfBuilt(built) });
  const absent = await absentOf(references, workshop.source).catch((error: unknown) => {
    workshop.warn(`An unfinished release may have been missed. ${messageOf(error)}`);
    return [];
  });
  const unfinished = absent.length < references.length ? absent.map(unpublished) : [];
  return { ...report, findings: [...unfinished, ...report.findings] };
}

function unpublished(reference: string): LintFinding {
  const message =
    'It does not exist, although other parts of the release do. Unless it was retired, publish the release again.';
  return lintError('partial-release', reference, message);
}

async function gather(references: readonly string[], workshop: Workshop): Promise<Gathered> {
  const release: Gathered = { packages: [], absent: [], findings: [] };
  const known = new Map(references.map((reference) => [repositoryOf(reference), reference]));
  for (let next = [...references]; next.length > 0;) {
    workshop.progress(`Reading ${count(next.length, 'package')}`);
    const read = (await mapParallel(next, WIDTH, (reference) => readMember(reference, release, workshop))).flat();
    release.packages.push(...read);
    next = [];
    for (const dependent of read) {
      for (const dependency of dependent.meta.dependencies.filter((item) => isInFamily(item, dependent))) {
        const repository = repositoryOf(dependency.package);
        const chosen = known.get(repository) ?? (await choose(dependency, dependent, workshop.source));
        if (!known.has(repository)) next.push(chosen);
        known.set(repository, chosen);
        release.findings.push(...(await unmet(dependency, dependent, chosen, workshop.source)));
      }
    }
  }
  return release;
}

async function readMember(reference: string, release: Gathered, { source, spool }: Workshop): Promise<ReadPackage[]> {
  try {
    const found = await readPackage(source, reference, spool, false);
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

function readPackage(source: ImageSource, text: string, spool: Spool, skim: boolean): Promise<ReadPackage | undefined> {
  return attempt('read', text, async () => {
    const reference = parseReference(text);
    const images = source.repository(reference);
    const digest = await images.resolve(versionOf(reference));
    if (!digest) return undefined;
    const stored = await storePackage({ source: images, digest }, spool, skim);
    const { meta } = assemble(stored.map(({ summary }) => summary));
    const crds = meta.kind === 'Provider' ? stored.filter(crdOf) : [];
    const documents = new Map(crds.map((document) => [crdOf(document)?.name ?? '', document]));
    return { reference: text, meta, crds: [...documents.keys()], documents };
  });
}

/** What else a member depends on is another publisher's business. */
function isInFamily({ kind, package: repository }: Dependency, dependent: ReadPackage): boolean {
  const family = dependent.meta.labels[FAMILY_LABEL];
  const name = packageNameOf(repository);
  if (kind !== 'Provider') return false;
  if (isBundle(dependent) || (family ? name === family : name.startsWith('provider-family-'))) return true;
  const isCore = name === `${packageNameOf(dependent.reference)}-core`;
  return isCore && organisationOf(repository) === organisationOf(dependent.reference);
}

/** The dependent's own version if that fits, or else the highest that does, or else the one that should be there. */
async function choose({ package: repository, constraint }: Dependency, dependent: ReadPackage, source: ImageSource) {
  if (isDigest(constraint)) return withVersion(repository, constraint);
  const own = withVersion(repository, splitReference(dependent.reference).tag ?? 'latest');
  const fitting = (await releasesIn(source, repository))
    .map((tag) => withVersion(repository, tag))
    .filter((reference) => meets(reference, constraint));
  return fitting.includes(own) ? own : (fitting[0] ?? own);
}

async function unmet({ constraint }: Dependency, dependent: ReadPackage, chosen: string, source: ImageSource) {
  const reference = parseReference(chosen);
  const pinned = isDigest(constraint) ? await source.repository(reference).resolve(versionOf(reference)) : undefined;
  if (meets(chosen, constraint) || pinned === constraint || !reference.tag) return [];
  const message = `It needs ${packageNameOf(chosen)} ${constraint}, and this release has ${versionLabel(chosen)}.`;
  return [lintError('unmet-dependency', dependent.reference, message)];
}

/** A release that is not published yet may be bound for a registry that cannot be reached from here. */
async function compare(item: ReadPackage, release: readonly ReadPackage[], request: LintRequest, { spool }: Workshop) {
  const { reference } = item;
  const result = { reference, crds: item.crds.length, changes: [], previous: undefined, failure: undefined };
  try {
    for (const source of request.history) {
      const previous = request.previous ?? releaseBefore(reference, await releasesIn(source, reference));
      const before = previous && (await readPackage(source, withVersion(reference, previous), spool, true));
      if (before) return { ...result, previous, changes: await changesSince(before, reference, release) };
    }
    return result;
  } catch (error) {
    if (request.previous || !(error instanceof UserError)) throw error;
    return { ...result, failure: error.message };
  }
}
