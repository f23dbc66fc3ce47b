// Kubernetes' scalars in the forms that the two libraries take. js-yaml is the fast one; `yaml` knows positions.
import { FAILSAFE_SCHEMA, Type } from 'js-yaml';
import type { ScalarTag } from 'yaml';
import { SCALAR_TYPES, TAGGED_TYPES, type ScalarType } from './scalars.ts';

const MERGE: ScalarType = { tag: 'tag:yaml.org,2002:merge', pattern: /^<<$/, read: String };

function typeOf({ tag, pattern, read }: ScalarType): Type {
  return new Type(tag, {
    kind: 'scalar',
    resolve: (text: string | null) => pattern?.test(text ?? '') ?? true,
    construct: (text: string | null) => read(text ?? ''),
  });
}

export const JS_YAML_SCHEMA = FAILSAFE_SCHEMA.extend({
  implicit: [...SCALAR_TYPES, MERGE].map(typeOf),
  explicit: TAGGED_TYPES.map(typeOf),
});

export const YAML_TAGS: readonly ScalarTag[] = [...SCALAR_TYPES, ...TAGGED_TYPES].map(({ tag, pattern, read }) => ({
  tag,
  default: pattern !== undefined,
  test: pattern,
  resolve: read,
}));
