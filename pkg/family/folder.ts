// Reads documents from files, as they are on disk.
import { createReadStream } from 'node:fs';
import { readdir, realpath, stat } from 'node:fs/promises';
import { isAbsolute, join, normalize, relative, sep } from 'node:path';
import { decode } from '../manifests/encoding.ts';
import { ByteReader } from '../oci/byte-reader.ts';
import { decompress } from '../oci/compression.ts';
import { ContentError } from '../oci/errors.ts';
import { collect } from '../oci/limits.ts';
import type { Spool } from '../oci/spool.ts';
import { UserError } from '../util/errors.ts';
import { PACKAGE_LIMITS } from '../xpkg/limits.ts';
import { splitDocuments } from '../xpkg/yaml.ts';
import { storeDocument, type StoredDocument } from './documents.ts';

const DOCUMENT_FILE = /\.(ya?ml|json)(\.gz)?$/i;
/** What lies among a package's files and is no part of it. */
const NO_CONTENT = /^(\..*|node_modules|kustomization\.ya?ml|package(-lock)?\.json)$/;
const BYTE_ORDER_MARK = Buffer.from('\ufeff');

/** A link must not bring a file from elsewhere on the machine into a package. */
export async function refuseEscape(folder: string, path: string): Promise<void> {
  const inner = relative(await realpath(folder), await realpath(path));
  if (inner.split(sep)[0] !== '..' && !isAbsolute(inner)) return;
  throw new UserError(`${path} is a link that leads out of ${folder}. Copy what it points to instead.`);
}

/** The YAML and JSON files at any depth. `ignored` are files and folders, relative to `root`. */
async function documentFiles(root: string, ignored: readonly string[]): Promise<string[]> {
  const skipped = new Set(
    ['examples', 'family.yaml', 'family.yml', ...ignored].map((path) => join(normalize(path), '.')),
  );
  const seen = new Set<string>();
  async function visit(path: string): Promise<string[]> {
    const isFolder = (await stat(path)).isDirectory();
    if (!isFolder && !DOCUMENT_FILE.test(path)) return [];
    await refuseEscape(root, path);
    const real = await realpath(path);
    if (seen.has(real)) return [];
    seen.add(real);
    if (!isFolder) return [path];
    const files: string[] = [];
    for (const name of (await readdir(path)).sort()) {
      const child = join(path, name);
      if (!NO_CONTENT.test(name) && !skipped.has(relative(root, child))) files.push(...(await visit(child)));
    }
    return files;
  }
  return visit(root);
}

/** The documents of a folder's files, by name. */
export async function readFolder(root: string, ignored: readonly string[], spool: Spool): Promise<StoredDocument[]> {
  const documents: StoredDocument[] = [];
  for (const file of await documentFiles(root, ignored)) {
    try {
      documents.push(...(await readFile(file, spool)));
    } catch (error) {
      if (!(error instanceof ContentError)) throw error;
      throw new UserError(`${error.message}. Mend the file, or leave it out with --ignore ${relative(root, file)}`);
    }
  }
  return documents;
}

/** A plain file is checked in full, since people edit those. A compressed stream is only skimmed. */
export async function readFile(file: string, spool: Spool): Promise<StoredDocument[]> {
  const documents: StoredDocument[] = [];
  for await (const { bytes, line } of splitDocuments(asUtf8(decompress(createReadStream(file))))) {
    const marked = bytes.subarray(0, 3).equals(BYTE_ORDER_MARK);
    const raw = { bytes: marked ? bytes.subarray(3) : bytes, line };
    documents.push(await storeDocument(raw, spool, { file, skim: file.endsWith('.gz') }));
  }
  return documents;
}

/** A package is UTF-8, so the UTF-16 that Windows shells write is converted. */
async function* asUtf8(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  const reader = new ByteReader(chunks);
  if ((await reader.peek(3)).equals(BYTE_ORDER_MARK)) await reader.take(3);
  const isWide = (await reader.peek(2)).some((byte) => byte === 0 || byte === 0xff);
  if (isWide) yield Buffer.from(decode(await collect(reader.rest(), PACKAGE_LIMITS.content)).text);
  else yield* reader.rest();
}
