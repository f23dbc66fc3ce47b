// Writes YAML that Kubernetes reads back as the same value.
import { DEFAULT_SCHEMA, dump, Type } from 'js-yaml';
import { LongInteger } from '../json.ts';
import { needsQuotes } from './scalars.ts';

/** The library quotes text that any implicit type resolves, and writes such a type's instances without a tag. */
const SCHEMA = DEFAULT_SCHEMA.extend({
  implicit: [
    new Type('!kubernetes', { kind: 'scalar', resolve: needsQuotes, instanceOf: LongInteger, represent: String }),
  ],
});

/** One document, with no anchors. Lines are not folded unless `lineWidth` is given. */
export function toYaml(value: unknown, lineWidth = -1): string {
  return dump(value, { schema: SCHEMA, noRefs: true, lineWidth });
}

export function toYamlStream(values: readonly unknown[]): string {
  return values.map((value) => toYaml(value)).join('---\n');
}
