// The names of a group's CRDs. The API server stores a CRD whose names another one has, but never serves it.
import type { CustomResourceDefinition } from '../../../apis/crd.ts';
import { count } from '../../util/text.ts';
import type { Finding } from './findings.ts';

export interface CrdNames {
  readonly crd: string;
  /**
   * Its kind, list kind, plural, singular and short names. Kinds are capitalised and the others are not, so one list
   * can hold both.
   */
  readonly names: readonly string[];
}

export function listCrdNames({ metadata, spec: { names } }: CustomResourceDefinition): CrdNames {
  const { kind, plural, singular, listKind, shortNames = [] } = names;
  return {
    crd: metadata.name,
    names: [kind, listKind || `${kind}List`, plural, singular || kind.toLowerCase(), ...shortNames],
  };
}

export interface NameClash {
  readonly added: string;
  readonly holder: string;
  readonly name: string;
}

/**
 * Finds each `added` CRD that uses a name of a `present` CRD or of an earlier added one. All must be of one API group.
 */
export function nameClashes(present: readonly CrdNames[], added: readonly CrdNames[]): NameClash[] {
  const holders = new Map(present.flatMap(({ crd, names }) => names.map((name) => [name, crd])));
  return added.flatMap(({ crd, names }) => {
    const taken = new Map(names.toReversed().map((name) => [holders.get(name), name]));
    for (const name of names) holders.set(name, holders.get(name) ?? crd);
    return [...taken].flatMap(([holder, name]) => (holder === undefined ? [] : { added: crd, holder, name }));
  });
}

/**
 * The finding for a name clash. `objects` is the count for the CRD that holds the name, if the release drops that CRD.
 * xfam deletes it if it is empty.
 */
export function clashFinding({ added, holder, name }: NameClash, objects: number | undefined): Finding {
  const remedy =
    objects === undefined
      ? 'One of the two must go, or take other names.'
      : objects === 0
        ? 'The release drops it and it has no objects, so xfam deletes it. Crossplane does not.'
        : `The release drops it: move its ${count(objects, 'object')} to the new kind, or delete them.`;
  const message = `${holder}: it has the name ${name}, so the new CRD ${added} could not be served. ${remedy}`;
  const touched = objects === undefined ? undefined : { count: objects, names: [] };
  return { severity: 'refused', crd: holder, code: 'NamesTaken', message, touched };
}
