// Compares two OpenAPI schemas of one kind, and lists how the second affects objects that fit the first.
import type { JsonSchema } from '../../../apis/crd.ts';
import { sameJson } from '../../util/hash.ts';
import { stringifyJson } from '../../util/json.ts';
import { listOf } from '../../util/text.ts';
import {
  enumValuesBeyond,
  findNarrowedConstraints,
  findTypeChange,
  allowedTypes,
  type Narrowing,
} from './constraints.ts';
import { hasValueAt, someValueAt, type FieldPath } from './field-path.ts';
import { isRecord } from './spec.ts';

export interface SchemaChange {
  readonly code: Narrowing['code'] | 'FieldRemoved' | 'FieldRequired' | 'FieldAdded' | 'EnumWidened' | 'DefaultChanged';
  readonly path: FieldPath;
  /** Completes a sentence that begins with the field. */
  readonly detail: string;
  /**
   * Tests whether the change would invalidate or prune an object. Absent if it cannot, or if only the API server can
   * tell.
   */
  readonly touches?: (object: unknown) => boolean;
  /** Tests whether a new default would change an object's `spec.forProvider`. The object stays valid. */
  readonly alters?: (object: unknown) => boolean;
}

const PRESERVE = 'x-kubernetes-preserve-unknown-fields';
const ANYTHING: JsonSchema = { [PRESERVE]: true };

/** Upjet's generator states that a parameter is required in a CEL rule of this form, and not in `required`. */
const REQUIRED_PARAMETER =
  /^!\('\*' in self\.managementPolicies \|\| 'Create' in self\.managementPolicies \|\| 'Update' in self\.managementPolicies\) \|\| has\(self\.forProvider\.(\w+)\)( \|\| \(has\(self\.initProvider\) && has\(self\.initProvider\.\1\)\))?$/;

export function compareSchemas(before: JsonSchema = ANYTHING, after: JsonSchema = ANYTHING): SchemaChange[] {
  return [...compare(asResource(before), asResource(after), [])];
}

function* compare(before: JsonSchema, after: JsonSchema, path: FieldPath): Generator<SchemaChange> {
  const located = ({ rejects, ...narrowing }: Narrowing): SchemaChange => ({
    ...narrowing,
    path,
    touches: rejects && ((object) => someValueAt(object, path, rejects)),
  });
  yield* findTypeChange(before, after).map(located);
  const shared = allowedTypes(before).filter((type) => allowedTypes(after).includes(type));
  if (shared.length === 0) return;

  yield* findNarrowedConstraints(before, after).map(located);
  yield* newRules(before, after, path);
  const gained = before.enum?.length ? enumValuesBeyond(after, before) : [];
  if (gained.length > 0) yield { code: 'EnumWidened', path, detail: `gains ${listOf(gained)}` };

  if (shared.includes('array') && after.items)
    yield* compare(itemSchema(before), itemSchema(after), [...path, { each: 'item' }]);
  if (shared.includes('object')) {
    yield* compareFields(withImpliedFields(before), withImpliedFields(after), path);
    yield* newlyRequired(before, after, path);
  }
}

function* compareFields(before: JsonSchema, after: JsonSchema, path: FieldPath): Generator<SchemaChange> {
  const names = Object.keys({ ...before.properties, ...after.properties });
  for (const name of names) yield* compareField(fieldSchema(before, name), fieldSchema(after, name), [...path, name]);
  yield* compareField(unnamedFieldsSchema(before), unnamedFieldsSchema(after), [
    ...path,
    { each: 'key', except: names },
  ]);
}

function* compareField(
  before: JsonSchema | undefined,
  after: JsonSchema | undefined,
  path: FieldPath,
): Generator<SchemaChange> {
  if (before && after) {
    if (after !== ANYTHING) yield* compare(before, after, path);
  } else if (before) {
    // A value equal to the old default was filled in by the API server, and a user could not remove it, so it is no
    // loss.
    const matters = (value: unknown) => !sameJson(value, before.default);
    yield { code: 'FieldRemoved', path, detail: 'is removed', touches: (object) => someValueAt(object, path, matters) };
  } else if (after) {
    yield { code: 'FieldAdded', path, detail: 'is added' };
  }
  if (after?.default !== undefined && !sameJson(before?.default, after.default)) {
    const earlier = before?.default === undefined ? '' : ` in place of ${stringifyJson(before.default)}`;
    const detail = `defaults to ${stringifyJson(after.default)}${earlier}`;
    yield { code: 'DefaultChanged', path, detail, alters: leavesOutParameter(path) };
  }
}

/**
 * For a field under `spec.forProvider`, returns a test of whether an object leaves the field out. A new default would
 * then be filled in, and the provider would apply it to the external resource.
 */
function leavesOutParameter(path: FieldPath): ((object: unknown) => boolean) | undefined {
  const name = path.at(-1);
  if (path[0] !== 'spec' || path[1] !== 'forProvider' || path.length < 3 || typeof name !== 'string') return undefined;
  // Upjet adds `index` to list items as a merge key for server-side apply, and never sends it to the cloud.
  if (name === 'index' && typeof path.at(-2) !== 'string') return undefined;
  const lacksField = (parent: unknown) => isRecord(parent) && !Object.hasOwn(parent, name);
  return (object) =>
    someValueAt(object, ['spec'], mayCreateOrUpdate) && someValueAt(object, path.slice(0, -1), lacksField);
}

function* newlyRequired(before: JsonSchema, after: JsonSchema, path: FieldPath): Generator<SchemaChange> {
  for (const name of after.required ?? []) {
    // Defaults are filled in when an object is read, so stored objects get them too.
    if (before.required?.includes(name) || fieldSchema(after, name)?.default !== undefined) continue;
    const lacks = (parent: unknown) => isRecord(parent) && !Object.hasOwn(parent, name);
    yield required([...path, name], (object) => someValueAt(object, path, lacks));
  }
}

/** The CEL rules that `after` adds. Upjet's rule for a required parameter is reported as a required field. */
function* newRules(before: JsonSchema, after: JsonSchema, path: FieldPath): Generator<SchemaChange> {
  const rulesOf = (schema: JsonSchema) => schema['x-kubernetes-validations'] ?? [];
  const oneLine = (rule: string) => rule.replace(/\s+/g, ' ').trim();
  const known = new Set(rulesOf(before).map(({ rule }) => oneLine(rule)));
  for (const { rule, message } of rulesOf(after)) {
    if (known.has(oneLine(rule))) continue;
    const [, escaped, orInitially] = REQUIRED_PARAMETER.exec(oneLine(rule)) ?? [];
    if (escaped === undefined) {
      yield { code: 'ValidationAdded', path, detail: `has a new rule: ${message ?? oneLine(rule)}` };
      continue;
    }
    const name = escaped.replace(/^__(\w+)__$/, '$1');
    if (before.properties?.['forProvider']?.required?.includes(name)) continue;
    const places = orInitially ? ['forProvider', 'initProvider'] : ['forProvider'];
    const lacks = (spec: unknown) =>
      mayCreateOrUpdate(spec) && !places.some((place) => hasValueAt(spec, [place, name]));
    yield required([...path, 'forProvider', name], (object) => someValueAt(object, path, lacks));
  }
}

/** Whether the provider may create or update a managed resource with this spec, and not only observe it. */
function mayCreateOrUpdate(spec: unknown): boolean {
  const policies = isRecord(spec) ? spec['managementPolicies'] : undefined;
  return !Array.isArray(policies) || ['*', 'Create', 'Update'].some((policy) => policies.includes(policy));
}

function required(path: FieldPath, touches: (object: unknown) => boolean): SchemaChange {
  return { code: 'FieldRequired', path, detail: 'becomes required', touches };
}

function fieldSchema(schema: JsonSchema, name: string): JsonSchema | undefined {
  return schema.properties && Object.hasOwn(schema.properties, name)
    ? schema.properties[name]
    : unnamedFieldsSchema(schema);
}

/** The schema of the fields that are not named. Undefined when they are pruned. */
function unnamedFieldsSchema({
  additionalProperties: values,
  [PRESERVE]: preserve,
}: JsonSchema): JsonSchema | undefined {
  if (isRecord(values)) return values;
  return values === true || preserve ? ANYTHING : undefined;
}

/** A list that preserves unknown fields does so in its items. */
function itemSchema({ items, [PRESERVE]: preserve }: JsonSchema): JsonSchema {
  return items && preserve ? { ...items, [PRESERVE]: true } : (items ?? ANYTHING);
}

function asResource(schema: JsonSchema): JsonSchema {
  return { ...schema, type: 'object', 'x-kubernetes-embedded-resource': true };
}

/** A resource keeps its apiVersion, kind and metadata whatever its schema says. */
function withImpliedFields(schema: JsonSchema): JsonSchema {
  if (!schema['x-kubernetes-embedded-resource']) return schema;
  const text = { type: 'string' };
  const declared = schema.properties?.['metadata'];
  const properties = { name: text, generateName: text, ...declared?.properties };
  const metadata = { ...declared, type: 'object', properties, [PRESERVE]: true };
  return { ...schema, properties: { apiVersion: text, kind: text, ...schema.properties, metadata } };
}
