// JSON in which 64-bit integers keep their digits. A schema's default of 9223372036854775807, once rounded, no longer
// fits an int64, and the API server refuses the CRD.
import { randomUUID } from 'node:crypto';
import type { z } from 'zod';

/**
 * An integer that a double cannot hold exactly. It behaves as the nearest number, and `stringifyJson` writes its exact
 * digits.
 */
export class LongInteger extends Number {
  readonly #digits: string;

  constructor(value: bigint) {
    super(Number(value));
    this.#digits = String(value);
  }

  override toString(): string {
    return this.#digits;
  }

  toJSON(): number {
    return this.valueOf();
  }
}

/**
 * A LongInteger if a double would round `value`, and otherwise a number. Beyond 64 bits it is a number too, as
 * Kubernetes rounds there as well.
 */
export function integerOf(value: bigint): number | LongInteger {
  const rounded = Number(value);
  return Number.isSafeInteger(rounded) || value < -(2n ** 63n) || value >= 2n ** 64n ? rounded : new LongInteger(value);
}

const MAY_HOLD_LONG = /\d{16}/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** `JSON.stringify`, but a LongInteger keeps its digits. */
export function stringifyJson(value: unknown): string {
  const rounded = JSON.stringify(value);
  if (!MAY_HOLD_LONG.test(rounded)) return rounded;
  const mark = randomUUID();
  const marked = JSON.stringify(value, function (this: Record<string, unknown>, key, inner: unknown) {
    const original = this[key];
    return original instanceof LongInteger ? mark + original.toString() : inner;
  });
  return marked.replace(new RegExp(`"${mark}(-?\\d+)"`, 'g'), '$1');
}

/** `JSON.parse`, but an integer that a double would round becomes a LongInteger. */
export function parseJson(text: string): unknown {
  if (!MAY_HOLD_LONG.test(text)) return JSON.parse(text);
  const mark = randomUUID();
  const marked = text.replace(STRING_OR_NUMBER, (token) => (/^-?\d{16,20}$/.test(token) ? `"${mark}${token}"` : token));
  return JSON.parse(marked, (_key, inner: unknown) =>
    typeof inner === 'string' && inner.startsWith(mark) ? integerOf(BigInt(inner.slice(mark.length))) : inner,
  );
}

/**
 * Parses JSON with `schema`, or returns undefined if that fails. The parser's message is dropped, because it quotes the
 * input, which may be a secret.
 */
export function jsonAs<T>(schema: z.ZodType<T>, bytes: Buffer | string): T | undefined {
  try {
    return schema.parse(JSON.parse(bytes.toString()));
  } catch {
    return undefined;
  }
}
