// Parses a document against a schema, and explains everything that does not fit.
import { z } from 'zod';
import { isMapping, valueAt, type Document } from './document.ts';
import { closest, describePath, type Path, type FileProblem } from './problems.ts';

export interface Parsed<T> {
  /** With the schema's defaults. Undefined when a value is missing or of the wrong type. */
  readonly value: T | undefined;
  readonly problems: readonly FileProblem[];
}

type Issue = z.core.$ZodIssue;

/**
 * Parses a document, and reports each mistake with its line. A field that a `z.object` does not list is a problem. As
 * in Kubernetes, a field
 * with no value counts as absent.
 */
export function parseStrictly<T>(document: Document, schema: z.ZodType<T>): Parsed<T> {
  // The round trip turns 64-bit integers into the nearest numbers, which a schema can check.
  const written = withoutNulls(JSON.parse(JSON.stringify(document.value) ?? 'null'));
  const unknown = unknownFields(written, z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' }));
  const result = schema.safeParse(written);

  // A misspelt field is one mistake, although it also leaves the right one missing.
  const explained = unknown.flatMap(({ meant }) => (meant ? [meant] : []));
  const isExplained = (path: Path) =>
    valueAt(written, path) === undefined && explained.some((meant) => path.every((key, at) => meant[at] === key));
  const issues = (result.error?.issues ?? [])
    .flatMap(unwrapUnionIssue)
    .filter((issue) => !isExplained(issuePath(issue)));

  const problems = [
    ...unknown.map(({ path, message }) => ({ ...document.locate(path), message })),
    ...issues.map((issue) => ({
      ...document.locate(issuePath(issue)),
      message: describeIssue(issue, written, document),
    })),
  ];
  if (!result.success && problems.length === 0) {
    problems.push({ ...document.locate(), message: z.prettifyError(result.error) });
  }
  return { value: result.data, problems };
}

/** Drops null fields at any depth, as the API server does. */
export function withoutNulls(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutNulls);
  if (!isMapping(value)) return value;
  const given = Object.entries(value).filter(([, inner]) => inner !== null);
  return Object.fromEntries(given.map(([key, inner]) => [key, withoutNulls(inner)]));
}

function issuePath(issue: Issue): Path {
  return issue.path.map((key) => (typeof key === 'number' ? key : String(key)));
}

/** Replaces a union's issue by the issues of the alternative that fits best. Unknown keys are reported elsewhere. */
function unwrapUnionIssue(issue: Issue): Issue[] {
  if (issue.code === 'unrecognized_keys') return [];
  if (issue.code !== 'invalid_union') return [issue];
  const ofAnotherType = (issues: readonly Issue[]) => issues.some((i) => i.code === 'invalid_type' && !i.path.length);
  const [best] = issue.errors.toSorted(
    (a, b) => Number(ofAnotherType(a)) - Number(ofAnotherType(b)) || a.length - b.length,
  );
  return best?.flatMap((inner) => unwrapUnionIssue({ ...inner, path: [...issue.path, ...inner.path] })) ?? [issue];
}

const TYPE_NAMES: Readonly<Record<string, string>> = {
  string: 'text',
  number: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
  array: 'a list',
  object: 'a mapping',
  record: 'a mapping',
};

function describeIssue(issue: Issue, written: unknown, document: Document): string {
  const path = issuePath(issue);
  const field = describePath(path) || 'The document';
  const value = valueAt(written, path);
  if (value === undefined && issue.code !== 'custom') return `${field} is missing.`;
  if (issue.code === 'invalid_type') return describeWrongType(field, issue.expected, value, document.spelling(path));
  if (issue.code === 'invalid_value') return describeInvalidChoice(field, value, issue.values.map(String));
  if (issue.code === 'too_small' && issue.origin === 'array') return `${field} needs ${issue.minimum} or more entries.`;
  if (issue.code === 'too_small' && value === '') return `${field} must not be empty.`;
  return `${field}: ${issue.message.replace(/\.?$/, '.')}`;
}

/** Says that `value` is none of `choices`, and which of them it may stand for. */
export function describeInvalidChoice(field: string, value: unknown, choices: readonly string[]): string {
  const meant = typeof value === 'string' ? closest(value, choices) : undefined;
  const advice = meant ? `Did you mean "${meant}"?` : `Use ${choices.join(' or ')}.`;
  return `${field} cannot be ${JSON.stringify(value)}. ${advice}`;
}

/** Words a type mismatch, with the fix: quotes to add or remove, or list syntax. `spelling` is the source text. */
function describeWrongType(field: string, expected: string, value: unknown, spelling: string | undefined): string {
  const rule = `${field} must be ${TYPE_NAMES[expected] ?? expected}`;
  if (value === null) return `${rule}, but it is empty.`;
  if (Array.isArray(value)) return `${rule}, not a list.`;
  if (isMapping(value)) return `${rule}, not a mapping.${expected === 'array' ? ' Start each entry with "- ".' : ''}`;
  const read = JSON.stringify(value);
  if (expected === 'string') {
    const reading = typeof value === 'number' ? `the number ${read}` : read;
    return `${rule}, but YAML reads ${spelling ?? read} as ${reading}. Put it in quotes: "${spelling ?? read}".`;
  }
  const quoted = expected === 'boolean' ? /^"(true|false)"$/i : /^"\d+"$/;
  if (quoted.test(read) && ['boolean', 'number', 'int'].includes(expected)) return `${rule}. Remove the quotes.`;
  return `${rule}, not ${read}.${expected === 'array' ? ' Put it in brackets, or start each entry with "- ".' : ''}`;
}

/** The part of JSON Schema that says which fields exist. An object with `properties` alone allows no others. */
export interface Shape {
  readonly type?: unknown;
  readonly properties?: Readonly<Record<string, Shape | boolean>>;
  readonly additionalProperties?: Shape | boolean;
  readonly items?: Shape | boolean | readonly (Shape | boolean)[];
  readonly anyOf?: readonly Shape[];
  readonly oneOf?: readonly Shape[];
}

export interface UnknownField {
  readonly path: Path;
  /** The field that was probably meant: one with a similar name, or the same name one level up or down. */
  readonly meant?: Path;
  readonly message: string;
}

/** Lists the fields of `value`, at any depth, that `shape` does not allow. `outer` is the schema of the parent. */
export function unknownFields(value: unknown, shape: Shape, path: Path = [], outer?: Shape): UnknownField[] {
  const choices = shape.anyOf ?? shape.oneOf;
  if (choices) {
    const fitting = choices.filter(({ type }) => type === (Array.isArray(value) ? 'array' : 'object'));
    const results = fitting.map((choice) => unknownFields(value, choice, path, outer));
    return results.toSorted((a, b) => a.length - b.length)[0] ?? [];
  }
  if (Array.isArray(value)) {
    const { items } = shape;
    return isMapping(items) ? value.flatMap((item, index) => unknownFields(item, items, [...path, index])) : [];
  }
  if (!isMapping(value)) return [];
  return Object.entries(value).flatMap(([key, inner]) => {
    const known = fieldNames(shape).includes(key) ? shape.properties?.[key] : shape.additionalProperties;
    if (typeof known === 'object') return unknownFields(inner, known, [...path, key], shape);
    return known || !shape.properties ? [] : [explainUnknownField(path, key, shape, outer)];
  });
}

/** Words the problem with an unknown field, and suggests the field that was probably meant. */
function explainUnknownField(parent: Path, key: string, shape: Shape, outer: Shape | undefined): UnknownField {
  const path = [...parent, key];
  const advise = (advice: string, meant?: Path) => ({
    path,
    meant,
    message: `Unknown field ${describePath(path)}. ${advice}`,
  });
  const fields = fieldNames(shape);
  const inner = fields.find((field) => fieldNames(shape.properties?.[field]).includes(key));
  const misplaced = fieldNames(outer).includes(key) ? [...parent.slice(0, -1), key] : inner && [...parent, inner, key];
  const containing = (field: string) => key.length > 3 && field.toLowerCase().includes(key.toLowerCase());
  const spelling = closest(key, fields) ?? (misplaced ? undefined : fields.find(containing));
  if (spelling) return advise(`Did you mean "${spelling}"?`, [...parent, spelling]);
  if (misplaced) return advise(`Did you mean ${describePath(misplaced)}? Check the indentation.`, misplaced);
  return advise(fields.length > 0 ? `The fields here are ${fields.join(', ')}.` : 'Remove it.');
}

function fieldNames(shape: Shape | boolean | undefined): string[] {
  return typeof shape === 'object' ? Object.keys(shape.properties ?? {}) : [];
}
