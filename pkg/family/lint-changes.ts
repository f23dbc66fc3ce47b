// What a release takes away from the users of the one before.
import { buffer } from 'node:stream/consumers';
import type { CustomResourceDefinition } from '../../apis/crd.ts';
import { compareCrds, type CrdChange } from '../crd/changes.ts';
import { splitReference } from '../oci/reference.ts';
import { parseVersion } from '../solver/constraint.ts';
import { groupBy } from '../util/collections.ts';
import { parseJson } from '../util/json.ts';
import { listOf } from '../util/text.ts';
import { checkDocument } from '../xpkg/document.ts';
import type { StoredDocument } from './documents.ts';
import type { LintedPackage, LintFinding } from './lint-rules.ts';
import { packageNameOf } from './template.ts';

export interface ReadPackage extends LintedPackage {
  /** By CRD name. */
  readonly documents: ReadonlyMap<string, StoredDocument>;
}

/** `reference` is the successor of `before`, and one of `release`. A CRD may have moved to any of them. */
export async function changesSince(
  before: ReadPackage,
  reference: string,
  release: readonly ReadPackage[],
): Promise<LintFinding[]> {
  const tagOf = (text: string) => splitReference(text).tag ?? '';
  const since = `Since ${tagOf(before.reference)}`;
  // A new major version announces that it breaks things.
  const [old = 0, next = 0] = [before.reference, reference].map((text) => parseVersion(tagOf(text))?.major);
  const finding = (breaks: boolean, message: string): LintFinding => ({
    severity: breaks && next <= old ? 'error' : 'warning',
    rule: breaks ? 'breaking-change' : 'notable-change',
    package: reference,
    message: `${since}, ${message}.`,
  });

  const own = release.filter((item) => item.reference === reference);
  const heirOf = (name: string) => [...own, ...release].find(({ documents }) => documents.has(name));
  const findings: LintFinding[] = [];
  for (const [heir, names] of groupBy(before.crds, heirOf)) {
    const have = `${listOf(names)} ${names.length === 1 ? 'has' : 'have'}`;
    if (!heir) findings.push(finding(true, `${have} been removed`));
    else if (heir !== own[0]) findings.push(finding(false, `${have} moved to ${packageNameOf(heir.reference)}`));
    for (const name of names) {
      const changes = await changesOf(before.documents.get(name), heir?.documents.get(name));
      for (const [breaks, alike] of groupBy(changes, isBreaking)) {
        findings.push(finding(breaks, `in ${name} ${listOf(alike.map(({ description }) => description))}`));
      }
    }
  }
  return findings;
}

function isBreaking({ impact, code }: CrdChange): boolean {
  return impact === 'refused' || impact === 'breaking' || code === 'ServedVersionRemoved';
}

async function changesOf(before: StoredDocument | undefined, after: StoredDocument | undefined): Promise<CrdChange[]> {
  if (!before || !after || before.digest === after.digest) return [];
  return compareCrds(await crdIn(before), await crdIn(after)).filter(({ impact }) => impact !== 'harmless');
}

async function crdIn({ bytes }: StoredDocument): Promise<CustomResourceDefinition> {
  const { json = '' } = checkDocument({ bytes: await buffer(bytes.open()), line: 1 });
  return parseJson(json) as CustomResourceDefinition;
}
