// Checks a release, of a family or of one package, and compares it with the one before.
import { attempt, type ImageSource } from '../../client/oci/artifact.ts';
import { hasRegistry, withVersion } from '../../client/oci/reference.ts';
import { messageOf, UserError } from '../../util/errors.ts';
import { mapParallel } from '../../util/parallel.ts';
import { draftRelease } from '../build/build.ts';
import { checkPackage } from '../build/checks.ts';
import type { BuildContext } from '../source/context.ts';
import { definitionsIn, type PackageDocuments } from '../source/documents.ts';
import { checkFamily, isStandalone, lintWarning, type LintFinding } from '../source/lint-rules.ts';
import { readSource } from '../source/source.ts';
import type { Acceptance, BuildSpec } from '../source/spec.ts';
import { absentOf, releaseBefore, releasesIn } from '../source/versions.ts';
import { accepts, changesSince, describeChanges, type ReleaseChange } from './changes.ts';
import { readPublished, readRelease, unpublished, type LintedRelease } from './release.ts';

export interface LintOptions {
  /** Where earlier releases are looked for, in this order. */
  readonly history: readonly ImageSource[];
  /** The version to compare with. By default, the one before each package's own. */
  readonly previous?: string;
  readonly maxCrds: number;
  /** Whether to apply the rules between a family's members, even to a single package. */
  readonly isFamily?: boolean;
  readonly accept?: readonly Acceptance[];
}

export interface LintReport {
  readonly packages: readonly { readonly reference: string; readonly crds: number; readonly previous?: string }[];
  readonly findings: readonly LintFinding[];
  /** The breaking changes that the family file accepts. */
  readonly accepted: readonly { readonly package: string; readonly message: string; readonly reason: string }[];
}

/** Lints packages that are in a registry or layout, with the family members that they depend on. */
export async function lintPublished(references: readonly string[], options: LintOptions, context: BuildContext) {
  const release = await readRelease(references, context);
  if (release.packages.length === 0 && release.findings.every(({ rule }) => rule === 'partial-release')) {
    throw new UserError(`There is no package ${references[0]}. Check its name and version.`);
  }
  return lint(release, options, context);
}

/**
 * Lints the packages that a spec would build, without their runtimes. Also reports a release of this version that is
 * only partly published.
 */
export async function lintUnbuilt(spec: BuildSpec, options: LintOptions, context: BuildContext): Promise<LintReport> {
  const { packages } = await draftRelease(spec, context);
  const references = spec.kind === 'family' ? packages.map(({ reference }) => reference) : [];
  const absent = await absentOf(references, context.source).catch((error: unknown) => {
    context.warn(`An unfinished release may have been missed. ${messageOf(error)}`);
    return [];
  });
  const findings = absent.length < references.length ? absent.map(unpublished) : [];
  const release = { packages: [...packages], absent: [], findings };
  return lint(release, { ...options, accept: spec.accept, isFamily: spec.kind === 'family' }, context);
}

/**
 * Lints an .xpkg file. `reference` is where the file will be published, and so where earlier releases are looked for.
 */
export async function lintFile(
  path: string,
  reference: string | undefined,
  options: LintOptions,
  context: BuildContext,
) {
  const source = { kind: 'path', name: path } as const;
  const { meta, objects } = await attempt('read', path, () => readSource({ source, examples: false }, context));
  const packages = meta ? [{ reference: reference ?? meta.name, meta, objects }] : [];
  return lint({ packages, absent: [], findings: [] }, { ...options, isFamily: false }, context);
}

/** Runs the rules for single packages and for families, and compares each package with its previous release. */
async function lint(release: LintedRelease, options: LintOptions, context: BuildContext): Promise<LintReport> {
  const { packages, absent } = release;
  const { history, previous, accept = [], isFamily = absent.length > 0 || !isStandalone(packages) } = options;
  const compared = await mapParallel(packages, 4, (item) => compareWithPrevious(item, packages, options, context));
  if (previous && history.length > 0 && compared.every((item) => !item.previous)) {
    throw new UserError(`None of the packages has the version ${previous} to compare with.`);
  }
  const notCompared = compared.flatMap(({ reference, failure }) =>
    failure ? [comparisonFailed(reference, failure)] : [],
  );

  const changes = compared.flatMap((item) => item.changes);
  const used = accept.map((acceptance) => ({ ...acceptance, own: changes.filter((it) => accepts(acceptance, it)) }));
  // An acceptance is not reported as unused if the comparison was skipped or failed.
  const unused = history.length > 0 && notCompared.length === 0 ? used.filter(({ own }) => own.length === 0) : [];
  const accepted = new Set(used.flatMap(({ own }) => own));
  const findings = [
    ...release.findings,
    ...notCompared,
    ...packages.flatMap(checkPackage),
    ...(isFamily ? checkFamily(packages, absent, options.maxCrds) : []),
    ...describeChanges(changes.filter((change) => !accepted.has(change))),
    ...unused.map((acceptance) => unusedAcceptance(acceptance, packages)),
  ];
  return {
    packages: compared.map((item) => ({ reference: item.reference, crds: item.crds, previous: item.previous })),
    findings: findings.sort((a, b) => a.package.localeCompare(b.package)),
    accepted: used.flatMap(({ own, reason }) =>
      describeChanges(own).map((finding) => ({ package: finding.package, message: finding.message, reason })),
    ),
  };
}

function comparisonFailed(reference: string, cause: string): LintFinding {
  const advice = 'For a first release, give --previous none.';
  return lintWarning(
    'not-compared',
    reference,
    `The previous release could not be read, so breaking changes were not looked for. ${cause} ${advice}`,
  );
}

function unusedAcceptance({ crd, field }: Acceptance, packages: readonly PackageDocuments[]): LintFinding {
  const owner = packages.find(({ objects }) => objects.some(({ name }) => name === crd)) ?? packages[0];
  const message = `No breaking change matches the acceptance of ${field ? `${field} in ` : ''}${crd}. Correct it, or remove it.`;
  return lintWarning('unused-acceptance', owner?.reference ?? '', message);
}

/**
 * Compares a package with its previous release. An unreadable registry is returned as `failure` and not thrown, unless
 * the user named the previous version.
 */
async function compareWithPrevious(
  item: PackageDocuments,
  release: readonly PackageDocuments[],
  options: LintOptions,
  { spool }: BuildContext,
): Promise<LintReport['packages'][number] & { changes: ReleaseChange[]; failure?: string }> {
  const { reference } = item;
  const result = { reference, crds: definitionsIn(item).length, changes: [] };
  try {
    for (const source of hasRegistry(reference) ? options.history : []) {
      const previous = options.previous ?? releaseBefore(reference, await releasesIn(source, reference));
      const before = previous && (await readPublished(source, withVersion(reference, previous), spool));
      if (before) return { ...result, previous, changes: await changesSince(before, item, release) };
    }
    return result;
  } catch (error) {
    if (options.previous || !(error instanceof UserError)) throw error;
    return { ...result, failure: error.message };
  }
}
