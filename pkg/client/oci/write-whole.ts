import { randomUUID } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { mkdir, rename, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';

/** The file appears whole or not at all. Until then it is a hidden one in `drafts`, on the same file system. */
export async function writeWhole(
  path: string,
  chunks: AsyncIterable<Uint8Array>,
  drafts = dirname(path),
): Promise<void> {
  const draft = join(drafts, `.draft-${randomUUID()}`);
  await mkdir(dirname(path), { recursive: true });
  try {
    await pipeline(chunks, createWriteStream(draft));
    await rename(draft, path);
  } finally {
    await rm(draft, { force: true });
  }
}
