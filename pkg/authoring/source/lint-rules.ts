// The findings of `lint`, and what can be wrong between the members of one release.
import { FAMILY_LABEL } from '../../../apis/metadata.ts';
import type { Dependency, PackageMeta } from '../../../apis/package-meta.ts';
import { sourceOf } from '../../client/oci/reference.ts';
import { organisationOf, packageNameOf, repositoryOf } from '../../format/family/template.ts';
import { CRD } from '../../format/xpkg/document.ts';
import { closure, groupBy } from '../../util/collections.ts';
import { count, listOf } from '../../util/text.ts';

export type LintRule =
  | 'invalid-package'
  | 'invalid-crd'
  | 'missing-conversion'
  | 'misspelt-capability'
  | 'duplicate-crd'
  | 'missing-label'
  | 'missing-dependency'
  | 'unmet-dependency'
  | 'different-organisations'
  | 'partial-release'
  | 'large-service'
  | 'breaking-change'
  | 'notable-change'
  | 'not-compared'
  | 'unused-acceptance';

export interface LintFinding {
  readonly severity: 'error' | 'warning';
  readonly rule: LintRule;
  /** The reference of the package at fault. */
  readonly package: string;
  readonly message: string;
}

/** As much of a package as these rules read. */
export interface LintedPackage {
  readonly reference: string;
  readonly meta: PackageMeta;
  readonly objects: readonly { readonly kind: string; readonly name: string }[];
}

export function lintError(rule: LintRule, reference: string, message: string): LintFinding {
  return { severity: 'error', rule, package: reference, message };
}

export function lintWarning(rule: LintRule, reference: string, message: string): LintFinding {
  return { severity: 'warning', rule, package: reference, message };
}

/** Whether a package has only dependencies, with no objects and no family label. */
export function isBundle({ meta, objects }: LintedPackage): boolean {
  return objects.length === 0 && meta.dependencies.length > 0 && !meta.labels[FAMILY_LABEL];
}

function familyMembers(packages: readonly LintedPackage[]): LintedPackage[] {
  return packages.filter((item) => item.meta.kind === 'Provider' && !isBundle(item));
}

/** Whether the packages include at most one Provider, and that Provider has no family label. */
export function isStandalone(packages: readonly LintedPackage[]): boolean {
  const [member, another] = familyMembers(packages);
  return !another && !member?.meta.labels[FAMILY_LABEL];
}

function crdNames({ objects }: LintedPackage): string[] {
  return objects.filter(({ kind }) => kind === CRD.kind).map(({ name }) => name);
}

/**
 * Checks the rules between a family's members. `absent` are the members that could not be read, which are reported
 * elsewhere.
 */
export function checkFamily(
  packages: readonly LintedPackage[],
  absent: readonly string[],
  maxCrds: number,
): LintFinding[] {
  const members = familyMembers(packages);
  const family = mostCommon(members.flatMap(({ meta }) => meta.labels[FAMILY_LABEL] || []));
  const config = findConfigProvider(members, absent, family);
  return [
    ...duplicateCrds(members),
    ...members.flatMap((member) => labelFindings(member, family)),
    ...dependencyFindings(members, config),
    ...organisationFindings(members, config),
    ...members.flatMap((member) => sizeFindings(member, maxCrds)),
  ];
}

function mostCommon(values: readonly string[]): string | undefined {
  return [...groupBy(values, (value) => value)].sort(([, a], [, b]) => b.length - a.length)[0]?.[0];
}

/**
 * The reference of the family's config provider: the member with the family's name, else one named `provider-family-*`,
 * else the one with the ProviderConfig CRD.
 */
function findConfigProvider(
  members: readonly LintedPackage[],
  absent: readonly string[],
  family: string | undefined,
): string | undefined {
  const references = [...members.map(({ reference }) => reference), ...absent];
  return (
    references.find((reference) => packageNameOf(reference) === family) ??
    references.find((reference) => packageNameOf(reference).startsWith('provider-family-')) ??
    members.find((member) => crdNames(member).some((name) => name.startsWith('providerconfigs.')))?.reference
  );
}

function duplicateCrds(members: readonly LintedPackage[]): LintFinding[] {
  const packaged = members.flatMap((member) => crdNames(member).map((crd) => ({ crd, reference: member.reference })));
  const shared = [...groupBy(packaged, ({ crd }) => crd)]
    .filter(([, references]) => references.length > 1)
    .map(([crd, references]) => ({ crd, references: references.map(({ reference }) => reference) }));
  return [...groupBy(shared, ({ references }) => references.join(' ')).values()].map((alike) => {
    const [first = '', ...others] = alike[0]?.references ?? [];
    const crds = `${listOf(alike.map(({ crd }) => crd))} ${alike.length === 1 ? 'is' : 'are'}`;
    const message = `${crds} also in ${listOf(others.map(packageNameOf))}, so they cannot be installed together.`;
    return lintError('duplicate-crd', first, message);
  });
}

function labelFindings({ reference, meta }: LintedPackage, family: string | undefined): LintFinding[] {
  const label = meta.labels[FAMILY_LABEL];
  if (label && label === family) return [];
  const fault = label ? `Its ${FAMILY_LABEL} label is ${label}, not ${family}` : `It has no ${FAMILY_LABEL} label`;
  return [lintError('missing-label', reference, `${fault}, so it shares no permissions with the other members.`)];
}

function dependencyFindings(members: readonly LintedPackage[], config: string | undefined): LintFinding[] {
  const needs = new Map<string, readonly Dependency[]>(
    members.map(({ reference, meta }) => [repositoryOf(reference), meta.dependencies]),
  );
  const reaches = (from: string, to: string) =>
    closure([repositoryOf(from)], (repository) =>
      (needs.get(repository) ?? []).map((dependency) => repositoryOf(dependency.package)),
    ).has(repositoryOf(to));
  const wanted = config ? `the config provider, ${sourceOf(config)}` : 'a config provider';
  const message = `It does not depend on ${wanted}, so it can be installed without a ProviderConfig.`;
  return members
    .filter(({ reference }) => !config || !reaches(reference, config))
    .map(({ reference }) => lintError('missing-dependency', reference, message));
}

function organisationFindings(members: readonly LintedPackage[], config: string | undefined): LintFinding[] {
  const expected = config
    ? organisationOf(config)
    : mostCommon(members.map(({ reference }) => organisationOf(reference)));
  return members
    .filter(({ reference }) => organisationOf(reference) !== expected)
    .map(({ reference }) => {
      const where = `It is in ${organisationOf(reference)} and its family in ${expected}`;
      const message = `${where}. Members share permissions only within one registry and organisation.`;
      return lintError('different-organisations', reference, message);
    });
}

function sizeFindings(member: LintedPackage, maxCrds: number): LintFinding[] {
  const crds = crdNames(member).length;
  const message = `It has ${count(crds, 'CRD')}, more than ${maxCrds}. Carve a core out of it for those who need few.`;
  return crds > maxCrds ? [lintWarning('large-service', member.reference, message)] : [];
}
