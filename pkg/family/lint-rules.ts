// What can be wrong with one release of a family.
import { FAMILY_LABEL } from '../../apis/marks.ts';
import type { Dependency, PackageMeta } from '../../apis/package-meta.ts';
import { sourceOf } from '../oci/reference.ts';
import { closure, groupBy } from '../util/collections.ts';
import { count, listOf } from '../util/text.ts';
import { organisationOf, packageNameOf, repositoryOf } from './template.ts';

export type LintRule =
  | 'invalid-package'
  | 'duplicate-crd'
  | 'missing-label'
  | 'missing-dependency'
  | 'unmet-dependency'
  | 'different-organisations'
  | 'partial-release'
  | 'large-service'
  | 'breaking-change'
  | 'notable-change';

export interface LintFinding {
  readonly severity: 'error' | 'warning';
  readonly rule: LintRule;
  /** The reference of the package at fault. */
  readonly package: string;
  readonly message: string;
}

export interface LintedPackage {
  readonly reference: string;
  readonly meta: PackageMeta;
  /** The names of its CRDs. */
  readonly crds: readonly string[];
}

export function lintError(rule: LintRule, reference: string, message: string): LintFinding {
  return { severity: 'error', rule, package: reference, message };
}

/** A package that only brings others in. It is no member. */
export function isBundle({ meta, crds }: LintedPackage): boolean {
  return crds.length === 0 && meta.dependencies.length > 0 && !meta.labels[FAMILY_LABEL];
}

/** `absent` are the members that could not be read. They have findings of their own. */
export function checkRelease(
  packages: readonly LintedPackage[],
  absent: readonly string[],
  maxCrds: number,
): LintFinding[] {
  const members = packages.filter((item) => !isBundle(item));
  const family = commonest(members.flatMap(({ meta }) => meta.labels[FAMILY_LABEL] || []));
  const config = configProviderOf(members, absent, family);
  return [
    ...duplicateCrds(members),
    ...members.flatMap((member) => labelFindings(member, family)),
    ...dependencyFindings(members, config),
    ...organisationFindings(members, config),
    ...members.flatMap((member) => sizeFindings(member, maxCrds)),
  ];
}

function commonest(values: readonly string[]): string | undefined {
  return [...groupBy(values, (value) => value)].sort(([, a], [, b]) => b.length - a.length)[0]?.[0];
}

/** By convention it has the family's name. Otherwise the ProviderConfig shows it. */
function configProviderOf(
  members: readonly LintedPackage[],
  absent: readonly string[],
  family: string | undefined,
): string | undefined {
  const references = [...members.map(({ reference }) => reference), ...absent];
  return (
    references.find((reference) => packageNameOf(reference) === family) ??
    references.find((reference) => packageNameOf(reference).startsWith('provider-family-')) ??
    members.find(({ crds }) => crds.some((name) => name.startsWith('providerconfigs.')))?.reference
  );
}

function duplicateCrds(members: readonly LintedPackage[]): LintFinding[] {
  const holdings = members.flatMap(({ reference, crds }) => crds.map((crd) => ({ crd, reference })));
  const shared = [...groupBy(holdings, ({ crd }) => crd)]
    .filter(([, holders]) => holders.length > 1)
    .map(([crd, holders]) => ({ crd, holders: holders.map(({ reference }) => reference) }));
  return [...groupBy(shared, ({ holders }) => holders.join(' ')).values()].map((alike) => {
    const [first = '', ...others] = alike[0]?.holders ?? [];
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
  const home = config ? organisationOf(config) : commonest(members.map(({ reference }) => organisationOf(reference)));
  return members
    .filter(({ reference }) => organisationOf(reference) !== home)
    .map(({ reference }) => {
      const where = `It is in ${organisationOf(reference)} and its family in ${home}`;
      const message = `${where}. Members share permissions only within one registry and organisation.`;
      return lintError('different-organisations', reference, message);
    });
}

function sizeFindings({ reference, crds }: LintedPackage, maxCrds: number): LintFinding[] {
  if (crds.length <= maxCrds) return [];
  const message = `It has ${count(crds.length, 'CRD')}, more than ${maxCrds}. Carve a core out of it for those who need few.`;
  return [{ severity: 'warning', rule: 'large-service', package: reference, message }];
}
