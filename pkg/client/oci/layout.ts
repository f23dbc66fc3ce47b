// OCI image layouts. One holds many repositories: each entry of its index is named with a whole reference.
import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import { collect } from '../../util/limits.ts';
import { mediaTypeOf, type ImageRepository, type ImageSource } from './artifact.ts';
import { referrersTag } from './attachments.ts';
import { ContentError } from './errors.ts';
import { REGISTRY_LIMITS } from './limits.ts';
import { parseManifest, verified, type Descriptor, type RawManifest } from './manifest.ts';
import { hasRegistry, tryParseReference, type Reference } from './reference.ts';
import { bytesInFile, type Bytes, type Spool } from './spool.ts';
import { filesOfTar } from './tar.ts';

/** Looks a file up by its path within the layout. */
export type FileLookup = (name: string) => Promise<Bytes | undefined>;

export const MARKER = 'oci-layout';
export const INDEX = 'index.json';
export const NAME = 'org.opencontainers.image.ref.name';

export interface Entry {
  readonly descriptor: Descriptor;
  /** Undefined for an entry that another tool added without a registry and repository in its name. */
  readonly reference?: Reference;
}

export class OciLayout implements ImageSource {
  protected readonly files: FileLookup;
  protected entries: Entry[];

  protected constructor(files: FileLookup, entries: Entry[]) {
    this.files = files;
    this.entries = entries;
  }

  static async read(files: FileLookup): Promise<OciLayout> {
    return new OciLayout(files, await readEntries(files));
  }

  /** The references of the layout's images, in the order in which they were added. */
  get references(): Reference[] {
    return this.entries.flatMap(({ reference }) => reference ?? []);
  }

  get digests(): string[] {
    return this.entries.map(({ descriptor }) => descriptor.digest);
  }

  repositoriesOf(registry: string): string[] {
    return [...new Set(this.references.filter((it) => it.registry === registry).map((it) => it.repository))];
  }

  repository({ registry, repository }: Reference): ImageRepository {
    const own = () =>
      this.entries.filter(({ reference }) => reference?.registry === registry && reference.repository === repository);
    const manifest = async (version: string) => {
      const tagged = own().find(({ reference }) => reference?.tag === version)?.descriptor.digest;
      return tagged !== undefined || version.includes(':') ? this.manifest(tagged ?? version) : undefined;
    };
    return {
      manifest,
      blob: (descriptor) => this.blob(descriptor),
      // A manifest that is not in the index counts as absent, because its publication did not finish.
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

/** Looks files up in a folder. */
export function filesIn(folder: string): FileLookup {
  return async (name) => {
    const found = await stat(join(folder, name)).catch(() => undefined);
    return found?.isFile() ? bytesInFile(join(folder, name), found.size) : undefined;
  };
}

/** The files of a folder or of a tar archive. */
export async function filesAt(path: string, spool: Spool): Promise<FileLookup> {
  if ((await stat(path)).isDirectory()) return filesIn(path);
  const files = await filesOfTar(path, spool);
  return (name) => Promise.resolve(files.get(name));
}

export function isBlobPath(name: string): boolean {
  return /^blobs\/sha(256|512)\/[0-9a-f]{64,128}$/.test(name);
}

export function blobPath(digest: string): string {
  const path = `blobs/${digest.replace(':', '/')}`;
  if (!isBlobPath(path)) throw new ContentError('a digest is malformed');
  return path;
}

export async function readEntries(files: FileLookup): Promise<Entry[]> {
  const index = await files(INDEX);
  if (!index) throw new ContentError(`it is no OCI layout: it has no ${INDEX}`);
  const { manifests } = parseManifest(await collect(index.open(), REGISTRY_LIMITS.manifest));
  return (manifests ?? []).map((descriptor) => {
    const name = descriptor.annotations?.['io.containerd.image.name'] ?? descriptor.annotations?.[NAME] ?? '';
    return { descriptor, reference: hasRegistry(name) ? tryParseReference(name) : undefined };
  });
}
