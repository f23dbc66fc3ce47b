// Finds and reads the YAML files of a folder, as they are on disk.
import { createReadStream } from 'node:fs';
import { readdir, realpath, stat } from 'node:fs/promises';
import { isAbsolute, join, posix, relative, resolve, sep } from 'node:path';
import { ByteReader } from '../../client/oci/byte-reader.ts';
import { decompress } from '../../client/oci/compression.ts';
import { globMatcher } from '../../format/crd/selection.ts';
import { PACKAGE_LIMITS } from '../../format/xpkg/limits.ts';
import { splitDocuments, type RawDocument } from '../../format/xpkg/yaml.ts';
import { UserError } from '../../util/errors.ts';
import { collect } from '../../util/limits.ts';
import { decode } from '../../util/yaml/encoding.ts';

/** Files and folders that are often among a package's files and are never part of the package. */
const NO_CONTENT = /^(\..*|node_modules|kustomization\.ya?ml|package(-lock)?\.json)$/;
const BYTE_ORDER_MARK = Buffer.from('\ufeff');

export async function isFolder(path: string): Promise<boolean> {
  return (await stat(path).catch(() => undefined))?.isDirectory() ?? false;
}

/** Whether text that could also name an image is meant as a path, even if nothing is there. */
export function isPathLike(text: string): boolean {
  return /^[./]|\.(tar|tgz|gz|zst|xpkg|ya?ml)$/.test(text);
}

/**
 * Throws if `path` resolves to a place outside `folder`, so that a symbolic link cannot bring another file of the
 * machine into a package.
 */
export async function refuseEscape(folder: string, path: string): Promise<void> {
  const inner = relative(await realpath(folder), await realpath(path));
  if (inner.split(sep)[0] !== '..' && !isAbsolute(inner)) return;
  throw new UserError(`${path} is a link that leads out of ${folder}. Copy what it points to instead.`);
}

/**
 * The paths below `root` that a pattern names. As in `crossplane xpkg build`, a wildcard stays within one segment, and
 * one in the last segment matches only files.
 */
export async function expandPattern(root: string, pattern: string): Promise<string[]> {
  const segments = posix.normalize(pattern).split('/').filter(Boolean);
  let paths = [root];
  for (const [index, segment] of segments.entries()) {
    const [matches, found] = [globMatcher([segment]), [] as string[]];
    const takesFolders = index < segments.length - 1 || pattern.endsWith('/');
    for (const parent of paths) {
      for (const entry of await readdir(parent, { withFileTypes: true }).catch(() => [])) {
        const isMatch = entry.name === segment || (matches(entry.name) && (takesFolders || !entry.isDirectory()));
        if (isMatch) found.push(join(parent, entry.name));
      }
    }
    paths = found;
  }
  return paths;
}

/** Whether an ignore pattern names only files that are never read anyway. */
export function isAlwaysSkipped(pattern: string): boolean {
  return posix
    .normalize(pattern)
    .split('/')
    .some((segment) => segment !== '..' && NO_CONTENT.test(segment));
}

/** The files at any depth below `root` whose names match `wanted`, sorted, without the files and folders in `skip`. */
export function listFiles(root: string, wanted: RegExp, skip: readonly string[]): Promise<string[]> {
  const skipped = new Set(skip.map((path) => resolve(path)));
  const seen = new Set<string>();
  async function visit(path: string): Promise<string[]> {
    const hasChildren = await isFolder(path);
    if (!hasChildren && !wanted.test(path)) return [];
    await refuseEscape(root, path);
    const real = await realpath(path);
    if (seen.has(real)) return [];
    seen.add(real);
    if (!hasChildren) return [path];
    const files: string[] = [];
    for (const name of (await readdir(path)).sort()) {
      if (!NO_CONTENT.test(name) && !skipped.has(resolve(path, name))) files.push(...(await visit(join(path, name))));
    }
    return files;
  }
  return visit(root);
}

/** Each YAML document of a file, which may be compressed. */
export async function* documentsInFile(file: string): AsyncGenerator<RawDocument> {
  for await (const { bytes, line } of splitDocuments(asUtf8(decompress(createReadStream(file))))) {
    yield { bytes: bytes.subarray(0, 3).equals(BYTE_ORDER_MARK) ? bytes.subarray(3) : bytes, line };
  }
}

/** Converts UTF-16, which Windows shells write, to the UTF-8 that a package must have, and drops a byte-order mark. */
async function* asUtf8(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  const reader = new ByteReader(chunks);
  if ((await reader.peek(3)).equals(BYTE_ORDER_MARK)) await reader.take(3);
  const isWide = (await reader.peek(2)).some((byte) => byte === 0 || byte === 0xff);
  if (isWide) yield Buffer.from(decode(await collect(reader.rest(), PACKAGE_LIMITS.content)).text);
  else yield* reader.rest();
}
