// Limits on input, and the error for input past one.
import { UserError } from './errors.ts';

export const MIB = 1024 * 1024;

export interface Limit {
  /** The limit's name in messages and in the docs. */
  readonly name: string;
  readonly max: number;
  readonly bytes?: boolean;
}

export class LimitError extends UserError {
  override name = 'LimitError';

  constructor({ name, max, bytes }: Limit) {
    super(`the limit on ${name} (${bytes ? `${max / MIB} MiB` : max.toLocaleString('en-US')}) is exceeded`);
  }
}

/** Throws a LimitError if `amount` exceeds the limit. */
export function enforce(limit: Limit, amount: number): void {
  if (amount > limit.max) throw new LimitError(limit);
}

/** Reads a stream into one buffer. Throws a LimitError at the first chunk past the limit. */
export async function collect(chunks: AsyncIterable<Uint8Array>, limit: Limit): Promise<Buffer> {
  const parts: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of chunks) {
    enforce(limit, (size += chunk.length));
    parts.push(chunk);
  }
  return Buffer.concat(parts, size);
}
