// OCI image layouts. One holds many repositories: each entry of its index is named with a whole reference.
import { createWriteStream } from 'node:fs';
import { mkdir, readdir, rename, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { descriptorOf, mediaTypeOf, rawManifest } from './artifact.ts';
import type { Blob, Images, ImageSource, ImageTarget } from './artifact.ts';
import { referrersTag } from './attachments.ts';
import { ContentError } from './errors.ts';
import { collect, REGISTRY_LIMITS } from './limits.ts';
import { OCI_INDEX, parseManifest, verified, type Descriptor, type RawManifest } from './manifest.ts';
import { formatReference, hasRegistry, tryParseReference, type Reference } from './reference.ts';
import { bytesInFile, bytesOf, type Bytes } from './spool.ts';

/** Looks a file up by its path within the layout. */
export type Files = (name: string) => Promise<Bytes | undefined>;

export const MARKER = 'oci-layout';
export const INDEX = 'index.json';
const NAME = 'org.opencontainers.image.ref.name';

interface Entry {
  readonly descriptor: Descriptor;
  /** Other tools may leave an entry without a repository. */
  readonly reference?: Reference;
}

export class Layout implements ImageSource {
  protected readonly files: Files;
  protected entries: Entry[];

  protected constructor(files: Files, entries: Entry[]) {
    this.files = files;
    this.entries = entries;
  }

  static async read(files: Files): Promise<Layout> {
    return new Layout(files, await readEntries(files));
  }

  /** In the order in which they were added. */
  get references(): Reference[] {
    return this.entries.flatMap(({ reference }) => reference ?? []);
  }

  get digests(): string[] {
    return this.entries.map(({ descriptor }) => descriptor.digest);
  }

  repositoriesOf(registry: string): string[] {
    return [...new Set(this.references.filter((it) => it.registry === registry).map((it) => it.repository))];
  }

  repository({ registry, repository }: Reference): Images {
    const own = () =>
      this.entries.filter(({ reference }) => reference?.registry === registry && reference.repository === repository);
    const manifest = async (version: string) => {
      const tagged = own().find(({ reference }) => reference?.tag === version)?.descriptor.digest;
      return tagged !== undefined || version.includes(':') ? this.manifest(tagged ?? version) : undefined;
    };
    return {
      manifest,
      blob: (descriptor) => this.blob(descriptor),
      // A manifest that was stored and never named does not count: its publication is unfinished.
      resolve: (version) => {
        const isWanted = ({ reference, descriptor }: Entry) => [reference?.tag, descriptor.digest].includes(version);
        return Promise.resolve(own().find(isWanted)?.descriptor.digest);
      },
      tags: () => Promise.resolve(own().flatMap(({ reference }) => reference?.tag ?? [])),
      async referrers(digest) {
        const list = await manifest(referrersTag(digest));
        return (list && parseManifest(list.bytes).manifests) ?? [];
      },
    };
  }

  async manifest(digest: string): Promise<RawManifest | undefined> {
    const file = await this.files(blobPath(digest));
    if (!file) return undefined;
    const bytes = await collect(verified(file.open(), { digest, size: file.size }), REGISTRY_LIMITS.manifest);
    return { digest, mediaType: mediaTypeOf(parseManifest(bytes)), bytes };
  }

  async *blob(descriptor: Descriptor): AsyncGenerator<Uint8Array> {
    const file = await this.files(blobPath(descriptor.digest));
    if (!file) throw new ContentError(`the layout lacks blob ${descriptor.digest}`);
    yield* verified(file.open(), descriptor);
  }
}

/** A layout in a folder. Each file appears whole or not at all. Name one image at a time. */
export class LayoutFolder extends Layout implements ImageTarget {
  readonly #folder: string;
  #writes = 0;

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

  async #write(name: string, content: Bytes): Promise<void> {
    const path = join(this.#folder, name);
    const draft = join(this.#folder, `.draft-${process.pid}-${this.#writes++}`);
    await mkdir(dirname(path), { recursive: true });
    try {
      await pipeline(content.open(), createWriteStream(draft));
      await rename(draft, path);
    } finally {
      await rm(draft, { force: true });
    }
  }
}

export function filesIn(folder: string): Files {
  return async (name) => {
    const found = await stat(join(folder, name)).catch(() => undefined);
    return found?.isFile() ? bytesInFile(join(folder, name), found.size) : undefined;
  };
}

export function isBlobPath(name: string): boolean {
  return /^blobs\/sha(256|512)\/[0-9a-f]{64,128}$/.test(name);
}

function blobPath(digest: string): string {
  const path = `blobs/${digest.replace(':', '/')}`;
  if (!isBlobPath(path)) throw new ContentError('a digest is malformed');
  return path;
}

async function readEntries(files: Files): Promise<Entry[]> {
  const index = await files(INDEX);
  if (!index) throw new ContentError(`it is no OCI layout: it has no ${INDEX}`);
  const { manifests } = parseManifest(await collect(index.open(), REGISTRY_LIMITS.manifest));
  return (manifests ?? []).map((descriptor) => {
    const name = descriptor.annotations?.['io.containerd.image.name'] ?? descriptor.annotations?.[NAME] ?? '';
    return { descriptor, reference: hasRegistry(name) ? tryParseReference(name) : undefined };
  });
}
