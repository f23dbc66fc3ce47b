// Finds the values that a field's old schema allowed and its new schema rejects.
import { RE2JS } from 're2js';
import type { JsonSchema } from '../../../apis/crd.ts';
import { canonicalJson, sameJson } from '../../util/hash.ts';
import { listOf } from '../../util/text.ts';
import { isRecord, unwrapLongInteger } from './spec.ts';

export interface Narrowing {
  readonly code: 'FieldRetyped' | 'EnumNarrowed' | 'BoundsNarrowed' | 'PatternChanged' | 'ValidationAdded';
  /** Completes a sentence that begins with the field. */
  readonly detail: string;
  /** Tests whether the new schema rejects a value. Absent if only the API server can evaluate the constraint. */
  readonly rejects?: (value: unknown) => boolean;
}

const ALL_TYPES = ['object', 'array', 'string', 'boolean', 'integer', 'number'];

const SIZES = [
  { min: 'minLength', max: 'maxLength', unit: 'characters', type: 'string' },
  { min: 'minItems', max: 'maxItems', unit: 'items', type: 'array' },
  { min: 'minProperties', max: 'maxProperties', unit: 'keys', type: 'object' },
] as const;

/** The JSON types that a schema takes. */
export function allowedTypes(schema: JsonSchema): readonly string[] {
  if (schema['x-kubernetes-int-or-string']) return ['integer', 'string'];
  if (!schema.type) return ALL_TYPES;
  return schema.type === 'number' ? ['integer', 'number'] : [schema.type];
}

/** A FieldRetyped change, if the new schema does not take every type that the old one took. */
export function findTypeChange(before: JsonSchema, after: JsonSchema): Narrowing[] {
  const allowed = allowedTypes(after);
  if (allowedTypes(before).every((type) => allowed.includes(type))) return [];
  const detail = `changes from ${typeName(before)} to ${typeName(after)}`;
  return [{ code: 'FieldRetyped', detail, rejects: (value) => !allowed.includes(typeOf(value)) }];
}

/** The constraints other than the type that are new or stricter in `after`. */
export function findNarrowedConstraints(before: JsonSchema, after: JsonSchema): Narrowing[] {
  return [
    narrowedEnum,
    narrowedRange,
    narrowedMultipleOf,
    narrowedSizes,
    addedUniqueness,
    pattern,
    addedUnevaluatedConstraints,
  ].flatMap((compare) => compare(before, after));
}

/** The values of `schema`'s enum that `other`'s lacks. */
export function enumValuesBeyond(schema: JsonSchema, other: JsonSchema): string[] {
  const known = new Set(other.enum?.map(canonicalJson));
  return (schema.enum ?? []).map(canonicalJson).filter((value) => !known.has(value));
}

function narrowedEnum(before: JsonSchema, after: JsonSchema): Narrowing[] {
  if (!after.enum?.length) return [];
  const allowed = new Set(after.enum.map(canonicalJson));
  const lost = enumValuesBeyond(before, after);
  if (before.enum?.length && lost.length === 0) return [];
  const detail = lost.length > 0 ? `no longer allows ${listOf(lost)}` : `allows only ${listOf([...allowed])}`;
  return [{ code: 'EnumNarrowed', detail, rejects: (value) => !allowed.has(canonicalJson(value)) }];
}

function narrowedRange(before: JsonSchema, after: JsonSchema): Narrowing[] {
  const ends = [
    { key: 'minimum', open: 'exclusiveMinimum', sign: -1, words: ['at least', 'above'] },
    { key: 'maximum', open: 'exclusiveMaximum', sign: 1, words: ['at most', 'below'] },
  ] as const;
  return ends.flatMap(({ key, open, sign, words }) => {
    const [limit, old] = [unwrapLongInteger(after[key]), unwrapLongInteger(before[key] ?? sign * Infinity)];
    if (typeof limit !== 'number' || typeof old !== 'number') return [];
    const beyond = (value: number) => sign * value > sign * limit || (after[open] === true && value === limit);
    if (!beyond(old) || (old === limit && before[open])) return [];
    return boundsNarrowed(
      `must be ${words[after[open] ? 1 : 0]} ${limit}`,
      (value) => typeof value === 'number' && beyond(value),
    );
  });
}

function narrowedMultipleOf(before: JsonSchema, { multipleOf: factor }: JsonSchema): Narrowing[] {
  if (!factor) return [];
  const fits = (value: number) => Math.abs(value / factor - Math.round(value / factor)) < 1e-9;
  if (before.multipleOf && fits(before.multipleOf)) return [];
  return boundsNarrowed(`must be a multiple of ${factor}`, (value) => typeof value === 'number' && !fits(value));
}

function narrowedSizes(before: JsonSchema, after: JsonSchema): Narrowing[] {
  return SIZES.flatMap(({ min, max, unit, type }) => {
    const [least, most] = [after[min] ?? 0, after[max] ?? Infinity];
    const tooFew = (value: unknown) => typeOf(value) === type && sizeOf(value) < least;
    const tooMany = (value: unknown) => typeOf(value) === type && sizeOf(value) > most;
    return [
      ...(least > (before[min] ?? 0) ? boundsNarrowed(`needs ${least} or more ${unit}`, tooFew) : []),
      ...(most < (before[max] ?? Infinity) ? boundsNarrowed(`takes ${most} or fewer ${unit}`, tooMany) : []),
    ];
  });
}

function addedUniqueness(before: JsonSchema, after: JsonSchema): Narrowing[] {
  const [type, keys] = [after['x-kubernetes-list-type'], after['x-kubernetes-list-map-keys']];
  if (type !== 'set' && type !== 'map') return [];
  if (type === before['x-kubernetes-list-type'] && sameJson(keys, before['x-kubernetes-list-map-keys'])) return [];
  const names = Array.isArray(keys) ? keys.map(String) : [];
  const identity = (item: unknown) =>
    canonicalJson(
      type === 'map' && isRecord(item)
        ? names.map((name) => item[name] ?? after.items?.properties?.[name]?.default)
        : item,
    );
  const detail = type === 'set' ? 'may not repeat an item' : `may not repeat a ${names.join(' and ')}`;
  return boundsNarrowed(detail, (value) => Array.isArray(value) && new Set(value.map(identity)).size < value.length);
}

function pattern(before: JsonSchema, after: JsonSchema): Narrowing[] {
  if (!after.pattern || after.pattern === before.pattern) return [];
  const matches = compilePattern(after.pattern);
  const rejects = matches && ((value: unknown) => typeof value === 'string' && !matches(value));
  return [{ code: 'PatternChanged', detail: `must match ${after.pattern}`, rejects }];
}

/**
 * Compiles a pattern with RE2, as the API server does. JavaScript's engine would misread some patterns, and could take
 * exponential time on others.
 */
function compilePattern(source: string): ((text: string) => boolean) | undefined {
  try {
    const expression = RE2JS.compile(source);
    return (text) => expression.test(text);
  } catch {
    return undefined;
  }
}

function addedUnevaluatedConstraints(before: JsonSchema, after: JsonSchema): Narrowing[] {
  // Generators spell int-or-string out as an anyOf too, and the widest number formats reject nothing.
  const harmless = (key: string) =>
    key === 'format' ? ['int64', 'double'].includes(after.format ?? '') : after['x-kubernetes-int-or-string'];
  return ['format', 'allOf', 'anyOf', 'oneOf', 'not']
    .filter((key) => after[key] && !harmless(key) && !sameJson(before[key], after[key]))
    .map((key) => ({
      code: 'ValidationAdded',
      detail: key === 'format' ? `must have the format ${after.format ?? ''}` : `has a new ${key} constraint`,
    }));
}

function boundsNarrowed(detail: string, rejects: (value: unknown) => boolean): Narrowing[] {
  return [{ code: 'BoundsNarrowed', detail, rejects }];
}

function typeName(schema: JsonSchema): string {
  return schema['x-kubernetes-int-or-string'] ? 'integer or string' : schema.type || 'any type';
}

function typeOf(value: unknown): string {
  if (Array.isArray(value)) return 'array';
  return Number.isInteger(value) ? 'integer' : typeof value;
}

/** The API server measures strings in code points. */
function sizeOf(value: unknown): number {
  if (typeof value === 'string') return Array.from(value).length;
  return typeof value === 'object' && value !== null ? Object.keys(value).length : 0;
}
