// Limits on the size of parsed YAML. With aliases, a few lines can expand to gigabytes.
import { enforce, MIB, type Limit } from '../limits.ts';

export const YAML_LIMITS = {
  values: { name: 'values per document', max: 250_000 },
  nesting: { name: 'nesting depth', max: 200 },
  aliases: { name: 'alias expansion', max: 4 * MIB, bytes: true },
} as const satisfies Record<string, Limit>;

/** What each value adds to an alias's size in addition to its text, so that empty values count too. */
const VALUE_BYTES = 8;

/**
 * Adds up the size of the values that a document's aliases expand to. `add` throws a LimitError once the total is too
 * large.
 */
export class AliasCounter {
  #size = 0;

  get size(): number {
    return this.#size;
  }

  add(value: unknown, depth = 0): void {
    enforce(YAML_LIMITS.nesting, depth);
    enforce(YAML_LIMITS.aliases, (this.#size += VALUE_BYTES + (typeof value === 'string' ? value.length : 0)));
    if (typeof value !== 'object' || value === null) return;
    for (const [key, inner] of Object.entries(value)) {
      this.#size += key.length;
      this.add(inner, depth + 1);
    }
  }
}
