// The push side of the OCI distribution API.
import type { Blob, ImageRepository, ImageTarget } from './artifact.ts';
import { isDenied, RegistryError } from './errors.ts';
import type { RawManifest } from './manifest.ts';
import type { Reference } from './reference.ts';
import type { RegistryClient } from './registry.ts';
import { unexpected, type Reply, type Repository } from './repository.ts';

export class RegistryTarget implements ImageTarget {
  readonly #client: RegistryClient;
  /**
   * The first repository that received each blob, by registry and digest. Pushes to other repositories wait for that
   * upload, and then mount the blob.
   */
  readonly #homes = new Map<string, Promise<string | undefined>>();
  /** By registry and repository: the digest of a manifest that was stored there. */
  readonly #stored = new Map<string, string>();

  constructor(client: RegistryClient) {
    this.#client = client;
  }

  /** Quay, Artifactory and others deny access to what does not exist yet, so here a denial may mean absence. */
  repository(reference: Reference): ImageRepository {
    /**
     * A repository in which a 401 or 403 can count as "not found", because Quay, Artifactory and others deny access to
     * what does not exist yet.
     */
    const repository = this.#client.repository(reference);
    const orAbsent = <T>(read: Promise<T>, absent: T) =>
      read.catch(async (error: unknown) => {
        if (isDenied(error) && (await this.#mayRead(repository))) return absent;
        throw error;
      });
    return {
      blob: (descriptor) => repository.blob(descriptor),
      manifest: (version) => orAbsent(repository.manifest(version), undefined),
      resolve: (version) => orAbsent(repository.resolve(version), undefined),
      tags: () => orAbsent(repository.tags(), []),
      referrers: (digest) => orAbsent(repository.referrers(digest), []),
    };
  }

  /**
   * Whether the login may read this repository. Before the first manifest is stored, only the login itself can be
   * checked. Tags are looked up again afterwards, so a login that may write but not read never overwrites a tag.
   */
  async #mayRead(repository: Repository): Promise<boolean> {
    const stored = this.#stored.get(`${repository.registry}/${repository.repository}`);
    return stored ? (await repository.resolve(stored)) !== undefined : repository.acceptsLogin();
  }

  async putBlob(reference: Reference, blob: Blob): Promise<void> {
    const key = `${reference.registry} ${blob.digest}`;
    const known = this.#homes.get(key);
    const origin = blob.home?.registry === reference.registry ? blob.home.repository : undefined;
    const store = async () => storeBlob(this.#client.repository(reference), blob, (await known) ?? origin);
    const stored = store();
    if (!known) {
      this.#homes.set(
        key,
        stored.then(
          () => reference.repository,
          () => undefined,
        ),
      );
    }
    await stored;
  }

  async putManifest(reference: Reference, manifest: RawManifest): Promise<void> {
    await storeManifest(this.#client.repository(reference), manifest.digest, manifest);
    this.#stored.set(`${reference.registry}/${reference.repository}`, manifest.digest);
  }

  async name(reference: Reference, manifest: RawManifest): Promise<void> {
    if (reference.tag) await storeManifest(this.#client.repository(reference), reference.tag, manifest);
  }
}

/** Uploads a blob, unless the repository has it or can mount it from the repository `home`. */
async function storeBlob(repository: Repository, blob: Blob, home: string | undefined): Promise<void> {
  const present = await repository
    .request(`blobs/${blob.digest}`, { method: 'HEAD', access: 'push' })
    .catch((error: unknown) => (isDenied(error) ? undefined : Promise.reject(error)));
  if (present?.status === 200) return;
  const mounted = home === undefined ? undefined : await mount(repository, blob, home);
  if (mounted?.status === 201) return;

  // A registry that will not mount opens an upload instead.
  const opened =
    mounted?.status === 202 ? mounted : await repository.request('blobs/uploads/', { method: 'POST', access: 'push' });
  const location = opened.header('location');
  if (opened.status !== 202 || !location) throw unexpected(opened, 'the start of an upload');
  const url = repository.follow(opened, location);
  // Appended as text: the registry may have signed the query that it gave.
  url.search += `${url.search ? '&' : ''}digest=${encodeURIComponent(blob.digest)}`;
  const reply = await repository.request(url, {
    method: 'PUT',
    access: 'push',
    headers: { 'content-type': 'application/octet-stream', 'content-length': String(blob.size) },
    body: () => blob.open(),
    bulk: true,
  });
  if (!isSuccess(reply)) throw unexpected(reply, `the upload of ${blob.digest}`);
}

/**
 * Asks the registry to mount a blob from the repository `home`. Undefined if the registry refuses, since a login that
 * may push need not be allowed to read `home`.
 */
function mount(repository: Repository, { digest }: Blob, home: string): Promise<Reply | undefined> {
  const query = new URLSearchParams({ mount: digest, from: home }).toString();
  return repository
    .request(`blobs/uploads/?${query}`, { method: 'POST', access: 'push', alsoPull: [home] })
    .catch((error: unknown) => (error instanceof RegistryError ? undefined : Promise.reject(error)));
}

async function storeManifest(repository: Repository, version: string, manifest: RawManifest): Promise<void> {
  const reply = await repository.request(`manifests/${version}`, {
    method: 'PUT',
    access: 'push',
    headers: { 'content-type': manifest.mediaType },
    body: manifest.bytes,
  });
  if (!isSuccess(reply)) throw unexpected(reply, `manifest ${version}`);
  const stored = reply.header('docker-content-digest');
  if (stored?.startsWith(manifest.digest.slice(0, 7)) && stored !== manifest.digest) {
    throw new RegistryError(`${reply.url.host} changed manifest ${manifest.digest} into ${stored}`);
  }
}

function isSuccess({ status }: Reply): boolean {
  return status >= 200 && status < 300;
}
