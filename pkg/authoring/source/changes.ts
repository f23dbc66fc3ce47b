// Compares one object between two releases, for both `diff` and `lint`.
import type { MetaKind } from '../../../apis/package-meta.ts';
import { compareCrds, compareVersions, type ChangeCode, type Impact } from '../../format/crd/changes.ts';
import { withTouchedObjects, type JudgedChange } from '../../format/crd/judgement.ts';
import { convertsByWebhook, sameSpec, findVersion } from '../../format/crd/spec.ts';
import { sameJson } from '../../util/hash.ts';
import { toApiDefinition, type ApiDefinition } from './definitions.ts';
import { readObject, type StoredObject } from './documents.ts';

export interface ApiChange extends Omit<JudgedChange, 'code'> {
  readonly code: ChangeCode | 'ConversionWebhookAdded' | 'ConversionWebhookRemoved' | 'ClaimRemoved';
}

/**
 * Compares two versions of an object. Undefined if they are the same. For a CRD or XRD that differs, the result lists
 * the API changes, which may be none.
 */
export async function compareObjects(
  before: StoredObject,
  after: StoredObject,
  packageKind?: MetaKind,
): Promise<{ readonly changes?: ApiChange[] } | undefined> {
  if (before.digest === after.digest) return undefined;
  const [old, next] = [await readObject(before), await readObject(after)];
  const [from, to] = [toApiDefinition(old), toApiDefinition(next)];
  const isSame =
    from && to && after.crd ? sameSpec(from, to) : sameJson({ ...old, metadata: {} }, { ...next, metadata: {} });
  if (isSame) return undefined;
  if (!from || !to) return {};
  if (packageKind === 'Function') return { changes: inputChanges(from, to) };
  return {
    changes: [...withTouchedObjects(compareCrds(from, to)), ...conversionChanges(from, to), ...claimChanges(from, to)],
  };
}

/**
 * The changes to a Function's input type. Inputs are written in Compositions and never stored, so each version is
 * compared only with itself.
 */
function inputChanges(before: ApiDefinition, after: ApiDefinition): ApiChange[] {
  const [from, to] = [before.spec.names.kind, after.spec.names.kind];
  const added = after.spec.versions.filter(({ name }) => !findVersion(before, name));
  return [
    ...(from === to ? [] : [wholeObjectChange('KindChanged', 'breaking', `its kind changes from ${from} to ${to}`)]),
    ...added.map(({ name }) => wholeObjectChange('VersionAdded', 'harmless', `version ${name} is added`)),
    ...before.spec.versions.flatMap(({ name }): ApiChange[] =>
      findVersion(after, name)
        ? withTouchedObjects(compareVersions(before, name, after, name))
        : [wholeObjectChange('ServedVersionRemoved', 'breaking', `version ${name} is removed`)],
    ),
  ];
}

function conversionChanges(before: ApiDefinition, after: ApiDefinition): ApiChange[] {
  if (convertsByWebhook(before) === convertsByWebhook(after)) return [];
  if (convertsByWebhook(after))
    return [wholeObjectChange('ConversionWebhookAdded', 'notable', 'a conversion webhook is added')];
  // With one version, the webhook was never called.
  const impact = after.spec.versions.length > 1 ? 'breaking' : 'notable';
  return [wholeObjectChange('ConversionWebhookRemoved', impact, 'the conversion webhook is removed')];
}

function claimChanges({ claim }: ApiDefinition, after: ApiDefinition): ApiChange[] {
  return claim && claim !== after.claim
    ? [wholeObjectChange('ClaimRemoved', 'breaking', `the claim ${claim} is removed`)]
    : [];
}

function wholeObjectChange(code: ApiChange['code'], impact: Impact, description: string): ApiChange {
  return { code, impact, versions: [], description };
}
