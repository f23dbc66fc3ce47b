// Writes an OCI layout.
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { type Blob, descriptorOf, type ImageTarget, rawManifest } from './artifact.ts';
import { ContentError } from './errors.ts';
import { blobPath, type Entry, filesIn, INDEX, MARKER, NAME, OciLayout, readEntries } from './layout.ts';
import { OCI_INDEX, type RawManifest } from './manifest.ts';
import { formatReference, type Reference } from './reference.ts';
import { type Bytes, bytesOf } from './spool.ts';
import { writeWhole } from './write-whole.ts';

/** A layout in a folder. Each file appears whole or not at all. Name one image at a time. */
export class LayoutFolder extends OciLayout implements ImageTarget {
  readonly #folder: string;

  private constructor(folder: string, entries: Entry[]) {
    super(filesIn(folder), entries);
    this.#folder = folder;
  }

  /** A folder that is absent or empty is an empty layout, and is not touched before the first write. */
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

  /** Leaves a file of that name and size alone. */
  async add(name: string, content: Bytes): Promise<void> {
    if ((await this.files(name))?.size === content.size) return;
    if (!(await this.files(MARKER))) await this.#write(MARKER, bytesOf('{"imageLayoutVersion":"1.0.0"}'));
    await this.#write(name, content);
  }

  /** The draft lies at the root, so that no reader takes it for a blob. */
  #write(name: string, content: Bytes): Promise<void> {
    return writeWhole(join(this.#folder, name), content.open(), this.#folder);
  }
}
