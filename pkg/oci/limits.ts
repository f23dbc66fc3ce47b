// How much xfam accepts from a registry. Each limit is well above what real packages need.
import { UserError } from '../util/errors.ts';

export const MIB = 1024 * 1024;

export interface Limit {
  /** How messages and the docs call it. */
  readonly name: string;
  readonly max: number;
  readonly bytes?: boolean;
}

export const REGISTRY_LIMITS = {
  manifest: { name: 'manifest size', max: 4 * MIB, bytes: true },
  indexDepth: { name: 'nested indexes', max: 4 },
  entries: { name: 'layers or entries per manifest', max: 1000 },
  layer: { name: 'layer size', max: 2048 * MIB, bytes: true },
  unpacked: { name: 'unpacked image size', max: 4096 * MIB, bytes: true },
  padding: { name: 'padding in layers', max: 32 * MIB, bytes: true },
  files: { name: 'files per image', max: 250_000 },
  zstdWindow: { name: 'zstd window size', max: 32 * MIB, bytes: true },
  tagPage: { name: 'tag page size', max: 8 * MIB, bytes: true },
  tagPages: { name: 'tag pages', max: 1000 },
  tags: { name: 'tags per repository', max: 200_000 },
  token: { name: 'token answer size', max: MIB, bytes: true },
  redirects: { name: 'redirects', max: 10 },
} as const satisfies Record<string, Limit>;

export class LimitError extends UserError {
  override name = 'LimitError';

  constructor({ name, max, bytes }: Limit) {
    super(`the limit on ${name} (${bytes ? `${max / MIB} MiB` : max.toLocaleString('en-US')}) is exceeded`);
  }
}

export function enforce(limit: Limit, amount: number): void {
  if (amount > limit.max) throw new LimitError(limit);
}

/** Gathers a stream, and stops at the first chunk past the limit. */
export async function collect(chunks: AsyncIterable<Uint8Array>, limit: Limit): Promise<Buffer> {
  const parts: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of chunks) {
    enforce(limit, (size += chunk.length));
    parts.push(chunk);
  }
  return Buffer.concat(parts, size);
}
