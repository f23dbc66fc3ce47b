// Finds misspelt and misplaced `xfam.dev/` labels and annotations. The API server accepts them, and they do nothing.
import * as activationPolicy from '../../../apis/activation-policy.ts';
import { isMapping, valueAt, type Document } from './document.ts';
import { DECLARED_KINDS } from './kinds.ts';
import { typeOf } from './objects.ts';
import { closest, describePath, type FileProblem, type Path } from './problems.ts';
import { describeInvalidChoice } from './strict.ts';
import * as metadata from '../../../apis/metadata.ts';

const { MANAGED_LABEL, ON_DELETE, PAUSED, STATE_PREFIX, XFAM_PAUSED } = metadata;
const PREFIX = 'xfam.dev/';

/** Each key that `apis/` exports, with the field that it belongs in. The names of label constants end in `_LABEL`. */
const FIELD_BY_KEY = new Map<string, string>(
  Object.entries({ ...metadata, ...activationPolicy }).flatMap(([name, key]) =>
    typeof key === 'string' && (key.startsWith(PREFIX) || key === PAUSED) && !name.endsWith('_FINALIZER')
      ? [[key, name.endsWith('_LABEL') ? 'labels' : 'annotations'] as const]
      : [],
  ),
);

const VALUES_BY_KEY: Readonly<Record<string, readonly string[]>> = {
  [ON_DELETE]: ['Orphan', 'Delete'],
  [MANAGED_LABEL]: ['true', 'false'],
  [XFAM_PAUSED]: ['true', 'false'],
};

/** The object's own labels and annotations, and the look-alike fields where one of them may end up by mistake. */
const PLACES: readonly Path[] = [
  ['metadata', 'labels'],
  ['metadata', 'annotations'],
  ['spec', 'commonLabels'],
  ['spec', 'commonAnnotations'],
  ['spec', 'deploymentTemplate', 'metadata', 'labels'],
  ['spec', 'deploymentTemplate', 'metadata', 'annotations'],
];

/** Reports each of a document's `xfam.dev/` keys that is unknown, in the wrong field or has an invalid value. */
export function xfamKeyProblems(document: Document): FileProblem[] {
  const { kind } = typeOf(document);
  return PLACES.flatMap((place) => {
    const entries = valueAt(document.value, place);
    return Object.entries(isMapping(entries) ? entries : {}).flatMap(([key, value]) => {
      const message = describeKeyMistake(kind, describePath(place), key, value);
      return message ? [{ ...document.locate([...place, key]), message }] : [];
    });
  });
}

/** What is wrong with `key: value` in the field `place` of an object of `kind`, if anything. */
function describeKeyMistake(kind: string, place: string, key: string, value: unknown): string | undefined {
  const isDeclaredKind = DECLARED_KINDS.some((declared) => declared.kind === kind);
  const field = FIELD_BY_KEY.get(key);
  if (key.startsWith(STATE_PREFIX)) return undefined;
  if (field === undefined) {
    const meant = findIntendedKey(key);
    if (meant) return `Unknown key ${key} in ${place}. Did you mean "${meant}"?`;
    // xfam puts keys of its own on other kinds, such as roles, and users may keep exported copies of those.
    return key.startsWith(PREFIX) && isDeclaredKind ? `Unknown key ${key} in ${place}. Remove it.` : undefined;
  }
  if (place !== `metadata.${field}`) {
    const isIntended = key === PAUSED && (!isDeclaredKind || place !== 'metadata.labels');
    return isIntended ? undefined : `${key} has no effect in ${place}. Move it to metadata.${field}.`;
  }
  // The label is let through on settings such as an ImageConfig, where a kustomization's `labels` put it too.
  if (key === MANAGED_LABEL && ['Configuration', 'Function'].includes(kind)) {
    return `${key} has no effect on a ${kind}. Put it on a Provider or a ProviderFamily.`;
  }
  const choices = VALUES_BY_KEY[key];
  const isInvalid = choices && typeof value === 'string' && !choices.includes(value);
  return isInvalid ? describeInvalidChoice(describePath(['metadata', field, key]), value, choices) : undefined;
}

/** The known key that `key` is a misspelling of. Both the domain and the name after the slash must be close. */
function findIntendedKey(key: string): string | undefined {
  const [, domain = '', name = ''] = /^(.*)[/.]([^/.]*)$/.exec(key) ?? [];
  const inDomain = [...FIELD_BY_KEY.keys()].filter((known) =>
    known === PAUSED ? closest(domain, ['crossplane.io']) : /^xfam\b/i.test(domain) || closest(domain, ['xfam.dev']),
  );
  const meant = closest(
    name,
    inDomain.map((known) => known.replace(/.*\//, '')),
  );
  return meant && inDomain.find((known) => known.endsWith(`/${meant}`));
}
