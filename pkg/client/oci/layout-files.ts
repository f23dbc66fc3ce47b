// Opens and writes OCI layouts on disk: as a folder, or as one tar file to carry across an air gap.
import { existsSync } from 'node:fs';
import { readdir, rm } from 'node:fs/promises';
import { join, sep } from 'node:path';
import { attempt, type ImageTarget, type Blob, descriptorOf, rawManifest } from './artifact.ts';
import { ContentError } from './errors.ts';
import {
  filesAt,
  filesIn,
  INDEX,
  isBlobPath,
  OciLayout,
  MARKER,
  blobPath,
  type Entry,
  NAME,
  readEntries,
} from './layout.ts';
import { OCI_INDEX, type RawManifest } from './manifest.ts';
import { formatReference, type Reference } from './reference.ts';
import { type Spool, writeWhole, type Bytes, bytesOf } from './spool.ts';
import { filesOfTar, writeTar, type TarFile } from './tar.ts';

/**
 * An OCI layout in a folder, to which images can be added. Each file is written atomically. Calls of `name` must not
 * overlap.
 */
export class LayoutFolder extends OciLayout implements ImageTarget {
  readonly #folder: string;

  private constructor(folder: string, entries: Entry[]) {
    super(filesIn(folder), entries);
    this.#folder = folder;
  }

  /**
   * Opens a layout for writing. An absent or empty folder counts as an empty layout, and is created at the first write.
   */
  static async open(folder: string): Promise<LayoutFolder> {
    const names: string[] = await readdir(folder).catch((error: NodeJS.ErrnoException) =>
      error.code === 'ENOENT' ? [] : Promise.reject(error),
    );
    if (names.some((name) => !name.startsWith('.')) && !names.includes(MARKER)) {
      throw new ContentError('the folder is neither empty nor an OCI layout');
    }
    const files = filesIn(folder);
    return new LayoutFolder(folder, (await files(INDEX)) ? await readEntries(files) : []);
  }

  putBlob(_repository: Reference, blob: Blob): Promise<void> {
    return this.add(blobPath(blob.digest), blob);
  }

  putManifest(_repository: Reference, { digest, bytes }: RawManifest): Promise<void> {
    return this.add(blobPath(digest), bytesOf(bytes));
  }

  async name({ registry, repository, tag }: Reference, manifest: RawManifest): Promise<void> {
    const reference = { registry, repository, ...(tag ? { tag } : { digest: manifest.digest }) };
    const name = formatReference(reference);
    const entry = { reference, descriptor: { ...descriptorOf(manifest), annotations: { [NAME]: name } } };
    const at = this.entries.findIndex((other) => other.reference && formatReference(other.reference) === name);
    this.entries = at < 0 ? [...this.entries, entry] : this.entries.with(at, entry);
    const index = rawManifest({ mediaType: OCI_INDEX, manifests: this.entries.map(({ descriptor }) => descriptor) });
    await this.#write(INDEX, bytesOf(index.bytes));
  }

  /** Writes a file into the layout, unless a file of that name and size exists. */
  async add(name: string, content: Bytes): Promise<void> {
    if ((await this.files(name))?.size === content.size) return;
    if (!(await this.files(MARKER))) await this.#write(MARKER, bytesOf('{"imageLayoutVersion":"1.0.0"}'));
    await this.#write(name, content);
  }

  /** Writes a file atomically. The temporary file is at the layout's root, so that no reader mistakes it for a blob. */
  #write(name: string, content: Bytes): Promise<void> {
    return writeWhole(join(this.#folder, name), content.open(), this.#folder);
  }
}

/** Opens an OCI layout for reading, from a folder or a tar archive. */
export function openLayout(path: string, spool: Spool): Promise<OciLayout> {
  return attempt('read', path, async () => OciLayout.read(await filesAt(path, spool)));
}

/**
 * Lets `work` add to the archive at `path`, which need not exist. Content gathers in the folder `<path>.partial`,
 * where a later run finds it again, and the archive is replaced only once it is whole.
 */
export async function intoArchive<T>(
  path: string,
  spool: Spool,
  work: (target: ImageTarget) => Promise<T>,
): Promise<T> {
  const folder = `${path}.partial`;
  const staged = await attempt('write', path, async () => {
    if (existsSync(path)) await unpack(path, folder, spool);
    return LayoutFolder.open(folder);
  });
  const result = await work(staged);
  await attempt('write', path, async () => {
    await writeWhole(path, writeTar(await filesToPack(folder)), folder);
    await rm(folder, { recursive: true });
  });
  return result;
}

async function unpack(path: string, folder: string, spool: Spool): Promise<void> {
  const files = await filesOfTar(path, spool);
  await OciLayout.read((name) => Promise.resolve(files.get(name)));
  const staged = await LayoutFolder.open(folder);
  await rm(join(folder, INDEX), { force: true });
  for (const [name, content] of files) if (name === INDEX || isBlobPath(name)) await staged.add(name, content);
}

async function filesToPack(folder: string): Promise<TarFile[]> {
  const names = (await readdir(folder, { recursive: true })).map((name) => name.replaceAll(sep, '/'));
  const files: TarFile[] = [];
  for (const name of [MARKER, INDEX, ...names.filter(isBlobPath).sort()]) {
    const content = await filesIn(folder)(name);
    if (content) files.push({ name, content });
  }
  return files;
}
