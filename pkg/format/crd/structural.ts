// Checks a CRD's schema against the API server's rules for structural schemas. CEL rules are not checked.
import { RE2JS } from 're2js';
import type { JsonSchema } from '../../../apis/crd.ts';
import { UserError } from '../../util/errors.ts';
import { sameJson } from '../../util/hash.ts';
import { allowedTypes } from './constraints.ts';
import { formatPath, type FieldPath } from './field-path.ts';
import { isRecord, unwrapLongInteger } from './spec.ts';

const PRESERVE = 'x-kubernetes-preserve-unknown-fields';
const EMBEDDED = 'x-kubernetes-embedded-resource';
const INT_OR_STRING = 'x-kubernetes-int-or-string';
const LIST_TYPE = 'x-kubernetes-list-type';
const LIST_KEYS = 'x-kubernetes-list-map-keys';
const MAP_TYPE = 'x-kubernetes-map-type';
const RULES = 'x-kubernetes-validations';

const EXTENSIONS = [PRESERVE, EMBEDDED, INT_OR_STRING, LIST_TYPE, LIST_KEYS, MAP_TYPE, RULES];
const TYPES = ['object', 'array', 'string', 'boolean', 'integer', 'number'];
const JUNCTORS = ['allOf', 'anyOf', 'oneOf', 'not'];
const UNSUPPORTED = [
  '$ref',
  'id',
  'definitions',
  'dependencies',
  'patternProperties',
  'additionalItems',
  'uniqueItems',
];
/** Keywords that are forbidden inside allOf, anyOf, oneOf and not (the "junctors"), which may only restrict values. */
const NOT_IN_JUNCTORS = ['type', 'title', 'description', 'default', 'nullable', 'additionalProperties', ...EXTENSIONS];

const KEYWORDS_BY_TYPE = {
  string: ['type', 'title', 'description', 'format', 'pattern', LIST_TYPE, MAP_TYPE],
  boolean: ['nullable', 'exclusiveMinimum', 'exclusiveMaximum', 'uniqueItems', PRESERVE, EMBEDDED, INT_OR_STRING],
  integer: ['minLength', 'maxLength', 'minItems', 'maxItems', 'minProperties', 'maxProperties'],
  number: ['minimum', 'maximum', 'multipleOf'],
  array: ['required', 'enum', 'allOf', 'anyOf', 'oneOf', LIST_KEYS, RULES],
  object: ['properties', 'items', 'not'],
};
const TYPE_OF_KEYWORD: ReadonlyMap<string, string> = new Map(
  Object.entries(KEYWORDS_BY_TYPE).flatMap(([type, keywords]) => keywords.map((keyword) => [keyword, type] as const)),
);

/** Clauses such as `spec.size has no type`. Throws a UserError for what cannot even be decoded as a schema. */
export function schemaProblems(root: unknown): string[] {
  const problems: string[] = [];
  function visit(value: unknown, path: FieldPath, inJunctor: boolean): void {
    const schema = decodeSchema(value, path);
    const found = [...keywordProblems(schema), ...(inJunctor ? junctorProblems(schema) : typeProblems(schema, path))];
    for (const problem of found) problems.push(`${describeLocation(path)} ${problem}`);
    const { properties, items, additionalProperties: values } = schema;
    for (const name in properties) visit(properties[name], [...path, name], inJunctor);
    if (items) visit(items, [...path, { each: 'item' }], inJunctor);
    if (values && values !== true) visit(values, [...path, { each: 'key', except: [] }], inJunctor);
    for (const branch of junctorBranches(schema)) visit(branch, path, true);
  }
  visit(root, [], false);
  return problems;
}

function describeLocation(path: FieldPath): string {
  return path.length > 0 ? formatPath(path) : 'the schema';
}

function hasType(value: unknown, type: string): boolean {
  if (type === 'object') return isRecord(value);
  if (type === 'array') return Array.isArray(value);
  return type === 'integer' ? Number.isInteger(unwrapLongInteger(value)) : typeof unwrapLongInteger(value) === type;
}

/** Checks that each keyword's value has the right JSON type, and throws a UserError if not. A null counts as absent. */
function decodeSchema(value: unknown, path: FieldPath): JsonSchema {
  const schema = value ?? {};
  if (!isRecord(schema)) throw new UserError(`${describeLocation(path)} must be a mapping, such as {type: string}`);
  for (const keyword in schema) {
    const [type, given] = [TYPE_OF_KEYWORD.get(keyword), schema[keyword] ?? null];
    if (!type || given === null || (hasType(given, type) && hasValidEntries(keyword, given))) continue;
    const wanted =
      keyword === RULES ? 'a list of rules' : keyword === 'required' ? 'a list of names' : `of type ${type}`;
    throw new UserError(`"${keyword}" of ${describeLocation(path)} must be ${wanted}`);
  }
  return schema;
}

function hasValidEntries(keyword: string, list: unknown): boolean {
  if (!Array.isArray(list)) return true;
  if (keyword === RULES) return list.every((entry) => isRecord(entry) && typeof entry['rule'] === 'string');
  return (keyword !== 'required' && keyword !== LIST_KEYS) || list.every((entry) => typeof entry === 'string');
}

/** The schemas inside allOf, anyOf, oneOf and not, except the anyOf that generators write for int-or-string. */
function junctorBranches(schema: JsonSchema): unknown[] {
  const isIntOrString = (list: unknown) => sameJson(list, [{ type: 'integer' }, { type: 'string' }]);
  return JUNCTORS.flatMap((keyword) => (isIntOrString(schema[keyword]) ? [] : (schema[keyword] ?? [])));
}

function isSet(value: unknown): boolean {
  return typeof value === 'object' && value !== null ? Object.keys(value).length > 0 : Boolean(value);
}

function* keywordProblems(schema: JsonSchema): Iterable<string> {
  for (const keyword of UNSUPPORTED) if (isSet(schema[keyword])) yield `has ${keyword}, which CRDs do not support`;
  if (schema[PRESERVE] === false) yield `has ${PRESERVE}: false, which must be left out`;
  try {
    if (schema.pattern) RE2JS.compile(schema.pattern);
  } catch {
    yield 'has a pattern that is no regular expression of Go';
  }
}

function junctorProblems(schema: JsonSchema): string[] {
  const forbidden = NOT_IN_JUNCTORS.filter((keyword) => isSet(schema[keyword]));
  return forbidden.map((keyword) => `has ${keyword} within allOf, anyOf, oneOf or not, so it is not structural`);
}

function* typeProblems(schema: JsonSchema, path: FieldPath): Iterable<string> {
  const { type, properties, additionalProperties: values, default: fallback } = schema;
  if (!type && !schema[INT_OR_STRING] && !schema[PRESERVE]) yield 'has no type, so it is not structural';
  if (type && !TYPES.includes(type)) yield `has the type "${type}", which is none of ${TYPES.join(', ')}`;
  if (type === 'array' && !schema.items) yield 'is an array with no items, so it is not structural';
  if ((isRecord(values) || values === false) && isSet(properties)) yield 'has both properties and additionalProperties';
  if (schema[INT_OR_STRING] && schema[PRESERVE]) yield `has both ${INT_OR_STRING} and ${PRESERVE}`;
  if (schema[MAP_TYPE] && type !== 'object') yield `has ${MAP_TYPE}, and is no object`;
  if (schema[EMBEDDED] && (type !== 'object' || !(schema[PRESERVE] || isSet(properties)))) {
    yield `has ${EMBEDDED}, so it must be an object with properties or ${PRESERVE}`;
  }
  if (fallback !== undefined && fallback !== null) {
    if (!allowedTypes(schema).some((allowed) => hasType(fallback, allowed))) yield 'has a default of another type';
    else if (isSet(schema.enum) && !schema.enum?.some((it) => sameJson(it, fallback)))
      yield 'has a default outside its enum';
  }
  if (schema[LIST_TYPE] || isSet(schema[LIST_KEYS])) yield* listProblems(schema);
  if (path.length === 0) yield* rootProblems(schema);
}

function* listProblems({ type, items, [LIST_TYPE]: listType, [LIST_KEYS]: list }: JsonSchema): Iterable<string> {
  const keys = Array.isArray(list) ? list.map(String) : [];
  if (type !== 'array') yield `has ${LIST_TYPE}, and is no array`;
  if (!['atomic', 'set', 'map'].some((known) => known === listType))
    yield `needs atomic, set or map as its ${LIST_TYPE}`;
  if ((listType === 'map') !== keys.length > 0) yield `must have both ${LIST_TYPE}: map and ${LIST_KEYS}, or neither`;
  for (const key of keys) {
    const field = items?.properties?.[key];
    const isAlwaysSet = field?.default !== undefined || [items?.required].flat().includes(key);
    if (!field || !isAlwaysSet) yield `has the key ${key}, which its items must require or give a default`;
  }
}

function* rootProblems(schema: JsonSchema): Iterable<string> {
  const { type, properties, nullable, additionalProperties } = schema;
  if ((type && type !== 'object') || nullable || additionalProperties) {
    yield 'must be an object, with neither nullable nor additionalProperties';
  }
  const { type: _type, default: _default, properties: fields, ...rest } = properties?.['metadata'] ?? {};
  const restricted = Object.keys(fields ?? {}).filter((name) => name !== 'name' && name !== 'generateName');
  if (
    restricted.length > 0 ||
    Object.keys(rest).some((keyword) => TYPE_OF_KEYWORD.has(keyword) && isSet(rest[keyword]))
  ) {
    yield 'may say nothing of metadata but its name and generateName';
  }
  for (const branch of junctorBranches(schema)) {
    const undeclared = Object.keys(decodeSchema(branch, []).properties ?? {}).filter((name) => !properties?.[name]);
    for (const name of undeclared) yield `has ${name} only within allOf, anyOf, oneOf or not, so it is not structural`;
  }
}
