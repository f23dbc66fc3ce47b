// Packages that were copied into the cache folder as a gzipped package.yaml, under the names that Crossplane reads.
import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { extname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { toDnsLabel } from '../../../apis/names.ts';
import { ContentError } from '../../client/oci/errors.ts';
import { tryParseReference } from '../../client/oci/reference.ts';
import { messageOf, UserError } from '../../util/errors.ts';
import { enforce } from '../../util/limits.ts';
import { PACKAGE_LIMITS } from './limits.ts';

export interface SideLoadedFile {
  readonly path: string;
  /**
   * The digest of the file. The reference's digest is not used, because build tools give every build the same one, all
   * zeros.
   */
  readonly digest: string;
}

/**
 * The file names in the cache folder under which a package may be side-loaded, in the order in which they are tried. A
 * valid reference cannot name a file outside the folder.
 */
export function sideLoadNames(reference: string): string[] {
  if (!tryParseReference(reference)) return [];
  const [source = '', digest] = reference.split('@');
  // Crossplane from 2.2 on.
  const byDigest = digest ? [toDnsLabel(`${source.slice(0, 50)}-${digest.slice(0, 12)}`)] : [];
  // Earlier Crossplane versions replace what looks like an extension with `.gz`, which in a tag is the patch version.
  const byReference = [reference, reference.slice(0, reference.length - extname(reference).length)];
  return [...new Set([...byDigest, ...byReference].map((name) => `${name}.gz`))].filter(
    (name) => !name.endsWith('.gz.gz'),
  );
}

export async function findSideLoaded(cacheDir: string, reference: string): Promise<SideLoadedFile | undefined> {
  for (const path of sideLoadNames(reference).map((name) => join(cacheDir, name))) {
    const stats = await stat(path).catch(() => undefined);
    if (!stats?.isFile()) continue;
    enforce(PACKAGE_LIMITS.content, stats.size);
    const hash = createHash('sha256');
    await pipeline(createReadStream(path), hash).catch((error: unknown) => Promise.reject(unreadable(path, error)));
    return { path, digest: `sha256:${hash.digest('hex')}` };
  }
  return undefined;
}

/**
 * Streams the package.yaml of a side-loaded file. Throws at the end if the file's digest has changed, as while the file
 * is being copied.
 */
export async function* readSideLoaded({ path, digest }: SideLoadedFile): AsyncGenerator<Buffer> {
  const [file, hash, gunzip] = [createReadStream(path), createHash('sha256'), createGunzip()];
  file.on('data', (chunk) => hash.update(chunk));
  // A failure ends the loop below too.
  pipeline(file, gunzip).catch(() => {});
  let size = 0;
  try {
    for await (const chunk of gunzip as AsyncIterable<Buffer>) {
      enforce(PACKAGE_LIMITS.content, (size += chunk.length));
      yield chunk;
    }
  } catch (error) {
    throw error instanceof UserError ? error : unreadable(path, error);
  }
  if (`sha256:${hash.digest('hex')}` !== digest) throw new UserError(`${path} changed while it was read`);
}

function unreadable(path: string, error: unknown): ContentError {
  return new ContentError(
    `${path} cannot be read as a gzipped package.yaml (${messageOf(error)}); make it with \`crossplane xpkg extract\``,
  );
}
