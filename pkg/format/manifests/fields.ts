// Finds the fields of a value that its JSON Schema does not know.
import { isMapping } from './document.ts';
import { closest, describePath, type Path } from './problems.ts';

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
