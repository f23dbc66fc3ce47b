// Finds the changes between two releases that can affect users.
import { isWebhookConfiguration } from '../../../apis/installed.ts';
import { splitReference } from '../../client/oci/reference.ts';
import { globMatcher } from '../../format/crd/selection.ts';
import { packageNameOf } from '../../format/family/template.ts';
import { kindAndName } from '../../format/xpkg/assemble.ts';
import { parseVersion } from '../../model/solver/constraint.ts';
import { groupBy } from '../../util/collections.ts';
import { listOf } from '../../util/text.ts';
import { compareObjects } from '../source/changes.ts';
import { definitionsIn, type PackageDocuments } from '../source/documents.ts';
import { lintError, lintWarning, type LintFinding } from '../source/lint-rules.ts';
import type { Acceptance } from '../source/spec.ts';

export interface ReleaseChange {
  readonly package: string;
  /** The version that it is compared with. */
  readonly since: string;
  /** The name of the CRD, XRD or webhook configuration that changed. */
  readonly crd: string;
  readonly field?: string;
  readonly breaking: boolean;
  /** Such as `spec.size is removed`. For a whole object, what it has undergone, such as `been removed`. */
  readonly description: string;
  readonly whole?: boolean;
}

/**
 * The changes from `before` to `after`, its next version. `release` holds all packages of the new release, since a CRD
 * may have moved to any of them.
 */
export async function changesSince(
  before: PackageDocuments,
  after: PackageDocuments,
  release: readonly PackageDocuments[],
): Promise<ReleaseChange[]> {
  const changes: Omit<ReleaseChange, 'package' | 'since'>[] = [];
  // The last entry of a name wins, so a CRD that `after` still has counts as its own.
  const holders = new Map(
    [after, ...release]
      .toReversed()
      .flatMap((owner) => definitionsIn(owner).map((next) => [next.name, { owner, next }] as const)),
  );
  for (const old of definitionsIn(before)) {
    const crd = old.name;
    const { owner, next } = holders.get(crd) ?? {};
    if (owner !== after) {
      const description = owner ? `moved to ${packageNameOf(owner.reference)}` : 'been removed';
      changes.push({ crd, breaking: !owner, description, whole: true });
    }
    const found = next && (await compareObjects(old, next, after.meta.kind));
    for (const { impact, code, field, description } of found?.changes ?? []) {
      const breaking = impact === 'refused' || impact === 'breaking' || code === 'ServedVersionRemoved';
      if (impact !== 'harmless') changes.push({ crd, field, breaking, description });
    }
  }
  const [old, next] = [admissionWebhooksOf(before), admissionWebhooksOf(after)];
  for (const crd of [...old, ...next].filter((name) => old.includes(name) !== next.includes(name))) {
    changes.push({ crd, breaking: false, description: old.includes(crd) ? 'been removed' : 'been added', whole: true });
  }
  return changes.map((change) => ({ ...change, package: after.reference, since: tagOf(before.reference) }));
}

function admissionWebhooksOf({ objects }: PackageDocuments): string[] {
  return objects.filter(isWebhookConfiguration).map(kindAndName);
}

function tagOf(reference: string): string {
  return splitReference(reference).tag ?? '';
}

/** Whether an entry of the family file's `accept` covers a breaking change. */
export function accepts(acceptance: Acceptance, { crd, field = '', breaking }: ReleaseChange): boolean {
  const within = (outer: string) => field === outer || field.startsWith(`${outer}.`) || field.startsWith(`${outer}[`);
  return breaking && globMatcher([acceptance.crd])(crd) && (acceptance.field === undefined || within(acceptance.field));
}

/**
 * Turns changes into findings: one for all objects of a package that changed in the same way, and one for each CRD's
 * other changes.
 */
export function describeChanges(changes: readonly ReleaseChange[]): LintFinding[] {
  // Upjet gives every CRD the webhook, so hundreds gain or lose it at once.
  const isShared = ({ whole, breaking, field }: ReleaseChange) => whole ?? (!breaking && field === undefined);
  const keyOf = (it: ReleaseChange) => [it.package, it.breaking, isShared(it) ? it.description : it.crd].join();
  return [...groupBy(changes, keyOf).values()].flatMap(([first, ...others]) => {
    if (!first) return [];
    const { package: reference, since, breaking, whole } = first;
    const distinct = (key: 'crd' | 'description') => [...new Set([first, ...others].map((change) => change[key]))];
    const [crds, descriptions] = [listOf(distinct('crd')), listOf(distinct('description'))];
    const text = whole ? `${crds} ${others.length > 0 ? 'have' : 'has'} ${descriptions}` : `in ${crds} ${descriptions}`;
    // A new major version announces that it breaks things.
    const [old = 0, next = 0] = [since, tagOf(reference)].map((tag) => parseVersion(tag)?.major);
    const finding = breaking && next <= old ? lintError : lintWarning;
    return [finding(breaking ? 'breaking-change' : 'notable-change', reference, `Since ${since}, ${text}.`)];
  });
}
