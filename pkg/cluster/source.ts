// Packages by reference: ImageConfigs, credentials and signature policies in front of the registry and the cache.
import { join } from 'node:path';
import type { Problem } from '../../apis/reasons.ts';
import { ContentError, RegistryError } from '../client/oci/errors.ts';
import type { BlobSource } from '../client/oci/manifest.ts';
import {
  hasRegistry,
  formatReference,
  isDigest,
  parseReference,
  versionOf,
  type Reference,
} from '../client/oci/reference.ts';
import { RegistryClient, type RegistryOptions } from '../client/oci/registry.ts';
import type { Repository } from '../client/oci/repository.ts';
import { PackageCache, type CacheOptions } from '../format/xpkg/cache.ts';
import type {
  PackageContent,
  PackagedObject,
  LoadOptions,
  PackageSource,
  PullOptions,
  ImageVerifier,
} from '../format/xpkg/content.ts';
import { settingsFor, type PullSettings } from '../format/xpkg/image-configs.ts';
import { findSideLoaded, sideLoadNames, type SideLoadedFile } from '../format/xpkg/side-load.ts';
import { SignatureError, SignaturePolicy, type TrustOptions } from '../format/xpkg/signature/policy.ts';
import { PackageStore, type Origin } from '../format/xpkg/store.ts';
import type { ClusterState } from '../model/state/cluster-state.ts';
import { onAbort } from '../util/abort.ts';
import { messageOf, UserError } from '../util/errors.ts';
import { LimitError } from '../util/limits.ts';
import { Budget } from '../util/memory.ts';
import { pullSecretKeychain, secretText, type SourceSettings } from './source-settings.ts';

export interface SourceOptions extends RegistryOptions, CacheOptions, TrustOptions {
  readonly settings: SourceSettings;
  /** Ends every download when it fires. */
  readonly signal?: AbortSignal;
}

/** One reference, with the settings that apply to it. */
interface Target {
  /** For messages: the reference, and what it was rewritten to. */
  readonly label: string;
  readonly reference: Reference;
  readonly settings: PullSettings;
  readonly repository: Repository;
  readonly origin: Origin;
}

const NOT_CACHED = 'it is not in the cache, and no registry may be asked (as under packagePullPolicy Never)';

const NO_REGISTRY: BlobSource = {
  manifest: () => Promise.reject(new RegistryError(NOT_CACHED)),
  blob: () => {
    throw new RegistryError(NOT_CACHED);
  },
};

/**
 * A package source that applies ImageConfigs, credentials and signature policies. It rejects with a SignatureError for
 * an image that its policy refuses, a ContentError for an invalid package, and a RegistryError for a failure that a
 * retry may mend.
 */
export function createSource(options: SourceOptions): PackageSource & ImageVerifier {
  return new Source(options);
}

class Source implements PackageSource, ImageVerifier {
  readonly #settings: SourceSettings;
  readonly #signal: AbortSignal | undefined;
  readonly #cacheDir: string | undefined;
  readonly #client: RegistryClient;
  readonly #cache: PackageCache;
  readonly #store: PackageStore;
  readonly #policy: SignaturePolicy;

  constructor(options: SourceOptions) {
    this.#settings = options.settings;
    this.#signal = options.signal;
    this.#cacheDir = options.cacheDir;
    this.#client = new RegistryClient(options);
    this.#cache = new PackageCache(options);
    const largeReads = new Budget(1);
    this.#store = new PackageStore(this.#cache, largeReads);
    this.#policy = new SignaturePolicy(this.#cache, options, largeReads);
    onAbort(options.signal, () => void this.#client.close());
  }

  resolve(text: string, options: PullOptions = {}): Promise<string | undefined> {
    return this.#attempt('resolve', text, options, async (target, signal) => {
      const { digest } = target.reference;
      return digest && this.#store.cached(digest) ? digest : this.#lookUp(target, signal);
    });
  }

  tags(text: string, options: PullOptions = {}): Promise<string[]> {
    return this.#attempt('list the tags of', text, options, ({ repository }, signal) => repository.tags(signal));
  }

  load(text: string, options: LoadOptions = {}): Promise<PackageContent> {
    return this.#attempt('load', text, options, async (target, signal) => {
      const file = options.cacheOnly ? await this.#sideLoaded(text, target, options) : undefined;
      const digest = await this.#verifiedDigest(target, options, signal, file);
      const stored = await this.#store.load(digest, { ...target.origin, file }, signal);
      // Content outlives the call that loaded it, and so does not keep that call's signal.
      const later = { ...options, signal: undefined };
      const jsonOf = (object: PackagedObject) =>
        this.#attempt('load', text, later, ({ origin }, stop) =>
          this.#store.jsonOf(digest, object, { ...origin, file }, stop),
        );
      const use: PackageContent['use'] = (object, work) => this.#store.use(() => jsonOf(object), work);
      return { ...stored, digest, use, read: (object) => use(object, async (document) => document) };
    });
  }

  meta(text: string, options: LoadOptions = {}): ReturnType<PackageSource['meta']> {
    return this.#attempt('load', text, options, async (target, signal) => {
      const digest = await this.#verifiedDigest(target, options, signal);
      return { digest, meta: await this.#store.meta(digest, target.origin, signal) };
    });
  }

  verifyImage(settings: PullSettings, options: PullOptions = {}): Promise<string> {
    const target = this.#targetOf(settings.image, options, settings);
    return this.#verifiedDigest(target, options, options.signal ?? this.#signal).catch((error: unknown) => {
      throw withReference(error, 'verify', target);
    });
  }

  async #attempt<T>(
    verb: string,
    text: string,
    options: LoadOptions,
    work: (target: Target, signal: AbortSignal | undefined) => Promise<T>,
  ): Promise<T> {
    const target = this.#targetOf(text, options);
    try {
      return await work(target, options.signal ?? this.#signal);
    } catch (error) {
      throw withReference(error, verb, target);
    }
  }

  #targetOf(
    text: string,
    { pullSecrets = [], cacheOnly }: LoadOptions,
    settings = settingsFor(text, this.#settings.imageConfigs()),
  ): Target {
    const reference = parseReference(settings.image);
    const secrets = settings.pullSecret ? [...pullSecrets, settings.pullSecret] : pullSecrets;
    const repository = this.#client.repository(reference, pullSecretKeychain(this.#settings, secrets));
    const origin = cacheOnly
      ? { id: 'cache', blobs: NO_REGISTRY }
      : { id: [reference.registry, reference.repository, ...secrets].join(' '), blobs: repository };
    const label = settings.image === text ? text : `${text} (rewritten to ${settings.image})`;
    return { label, reference, settings, repository, origin };
  }

  /**
   * Finds the side-loaded file for a reference. Undefined if the cache already has the package's digest, so a revision
   * keeps its content when the file is replaced.
   */
  async #sideLoaded(text: string, target: Target, options: LoadOptions): Promise<SideLoadedFile | undefined> {
    const known = options.digest ?? target.reference.digest;
    if (!this.#cacheDir || (known && this.#store.cached(known))) return undefined;
    const file = await findSideLoaded(this.#cacheDir, text);
    if (file && (options.digest ?? file.digest) === file.digest) return file;
    if (file) throw new RegistryError(`${file.path} has been replaced, and the cache has lost what it held before`);
    const recalled = known ?? this.#cachedDigestOfTag(target);
    if (recalled && this.#store.cached(recalled)) return undefined;
    throw new RegistryError(
      `${NOT_CACHED}; to side-load it, copy its gzipped package.yaml to ${join(this.#cacheDir, sideLoadNames(text)[0] ?? '')}`,
    );
  }

  /**
   * Finds the reference's digest, and enforces the signature policy on that digest. This happens on every call, so
   * cached content is checked too.
   */
  async #verifiedDigest(
    target: Target,
    options: LoadOptions,
    signal: AbortSignal | undefined,
    file?: SideLoadedFile,
  ): Promise<string> {
    const { repository, reference, settings } = target;
    const { cacheOnly } = options;
    const digest = cacheOnly
      ? (file?.digest ?? options.digest ?? reference.digest ?? this.#cachedDigestOfTag(target))
      : (reference.digest ?? options.digest ?? (await this.#lookUp(target, signal)));
    if (digest === undefined && cacheOnly) throw new RegistryError(NOT_CACHED);
    if (digest === undefined) throw new RegistryError('it is not found; check its name and tag', { status: 404 });
    if (!isDigest(digest)) throw new RegistryError('the digest on record for it is malformed');

    const { verification } = settings;
    const keyIn = ({ name, key }: { name: string; key: string }) => secretText(this.#settings, name, key);
    if (verification) await this.#policy.enforce({ repository, digest, verification, keyIn, cacheOnly, signal });
    return digest;
  }

  /** Resolves the tag at the registry, and caches the digest for use under packagePullPolicy Never. */
  async #lookUp(target: Target, signal: AbortSignal | undefined): Promise<string | undefined> {
    const digest = await target.repository.resolve(versionOf(target.reference), signal);
    if (digest && digest !== this.#cachedDigestOfTag(target)) await this.#cache.put(tagKey(target), digest);
    return digest;
  }

  #cachedDigestOfTag(target: Target): string | undefined {
    return this.#cache.get(tagKey(target))?.toString();
  }
}

function tagKey({ reference }: Target): string {
  return `tag ${formatReference(reference)}`;
}

/**
 * A copy of the error, of the same class, whose message names the reference. It is a copy because callers with other
 * references may share the failed download.
 */
function withReference(error: unknown, verb: string, { label, settings }: Target): unknown {
  if (!(error instanceof UserError)) return error;
  if (error instanceof SignatureError) {
    const config = settings.applied.find(({ reason }) => reason === 'VerifyImage')?.name;
    return new SignatureError(
      `Signature verification of ${label} failed under ImageConfig ${config}: ${error.message}.`,
    );
  }
  const message = `Cannot ${verb} ${label}: ${error.message.replace(/\.$/, '')}.`;
  if (error instanceof ContentError || error instanceof LimitError) return new ContentError(message);
  return new RegistryError(message, error instanceof RegistryError ? error : {});
}

/** The condition reason and message for a package that could not be loaded. */
export function loadProblem(error: unknown): Problem {
  return {
    reason: error instanceof SignatureError ? 'VerificationFailed' : 'PackageUnavailable',
    message: messageOf(error),
  };
}

/**
 * A source that fetches a reference with no registry from where the cluster's Crossplane 1 does. Under any other manager
 * it refuses such a reference, unless an ImageConfig rewrites it, as Docker Hub may hold a stranger's image of that name.
 */
export function withDefaultRegistry(source: PackageSource, state: ClusterState): PackageSource {
  const qualify = (text: string) => {
    const reference = state.withRegistry(text);
    if (hasRegistry(settingsFor(reference, state.imageConfigs).image)) return reference;
    throw new UserError(`${text} names no registry. Add the registry, as xfam doctor --fix does.`);
  };
  return {
    resolve: async (reference, options) => source.resolve(qualify(reference), options),
    tags: async (repository, options) => source.tags(qualify(repository), options),
    load: async (reference, options) => source.load(qualify(reference), options),
    meta: async (reference, options) => source.meta(qualify(reference), options),
  };
}
