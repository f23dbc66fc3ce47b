// Enforces an ImageConfig's signature policy. Any doubt fails the check, and only successful checks are cached.
import { LRUCache } from 'lru-cache';
import type { CosignAuthority, ImageConfig } from '../../../../apis/image-config.ts';
import { digestOf } from '../../../client/oci/manifest.ts';
import type { Repository } from '../../../client/oci/repository.ts';
import { UserError } from '../../../util/errors.ts';
import { canonicalJson } from '../../../util/hash.ts';
import type { Budget } from '../../../util/memory.ts';
import type { PackageCache } from '../cache.ts';
import type { SigningAuthority } from './verify.ts';

/** The image does not satisfy its policy. A registry that cannot be reached gives another error. */
export class SignatureError extends UserError {
  override name = 'SignatureError';
}

export interface TrustOptions {
  /** The JSON of a Sigstore trusted root, in place of the public one. */
  readonly trustedRoot?: unknown;
  /** Accept a signature by a key although no transparency log entry comes with it. */
  readonly allowUnlogged?: boolean;
}

export interface VerificationRequest {
  readonly repository: Repository;
  readonly digest: string;
  readonly verification: NonNullable<ImageConfig['spec']['verification']>;
  readonly keyIn: (secret: { readonly name: string; readonly key: string }) => Promise<string | undefined>;
  readonly cacheOnly?: boolean;
  readonly signal?: AbortSignal;
}

export class SignaturePolicy {
  readonly #cache: PackageCache;
  readonly #trust: TrustOptions;
  readonly #trustId: string;
  readonly #largeReads: Budget;
  readonly #passed = new LRUCache<string, true>({ max: 10_000 });

  constructor(cache: PackageCache, { trustedRoot, allowUnlogged }: TrustOptions, largeReads: Budget) {
    this.#largeReads = largeReads;
    this.#cache = cache;
    this.#trust = { trustedRoot, allowUnlogged };
    this.#trustId = digestOf(canonicalJson([trustedRoot ?? 'public', allowUnlogged ?? false]));
  }

  /** Rejects with a SignatureError unless one of the policy's authorities has signed the digest. */
  async enforce(request: VerificationRequest): Promise<void> {
    const { repository, digest, signal } = request;
    const { authorities, problems } = await usableAuthorities(request);
    if (authorities.some((authority) => this.#hasPassed(this.#keyOf(digest, authority)))) return;
    if (authorities.length === 0) throw new SignatureError(problems.join('; ') || 'the policy has no authorities');
    if (request.cacheOnly)
      throw new SignatureError('no check under this policy is cached, and no registry may be asked');

    const { findSigner } = await import('./search.ts');
    const { trustedRoot, allowUnlogged = false } = this.#trust;
    const found = await findSigner({
      repository,
      digest,
      authorities,
      trustedRoot,
      allowUnlogged,
      largeReads: this.#largeReads,
      signal,
    });
    if (!found.signer) throw new SignatureError([...problems, ...found.problems].join('; '));
    const key = this.#keyOf(digest, found.signer);
    this.#passed.set(key, true);
    await this.#cache.put(key, 'passed');
  }

  /**
   * The cache key of a successful check. It includes the authority and the trusted root, so a new key, identity or root
   * means a new check.
   */
  #keyOf(digest: string, authority: SigningAuthority): string {
    return `passed ${digest} ${this.#trustId} ${digestOf(canonicalJson(authority))}`;
  }

  #hasPassed(key: string): boolean {
    if (!this.#passed.get(key) && !this.#cache.get(key)) return false;
    this.#passed.set(key, true);
    return true;
  }
}

/** Reads each authority's key from its Secret. `problems` names the authorities that cannot be used. */
async function usableAuthorities({ verification, keyIn }: VerificationRequest) {
  const authorities: SigningAuthority[] = [];
  const problems: string[] = [];
  for (const authority of verification.cosign?.authorities ?? []) {
    const pem = authority.key && (await keyIn(authority.key.secretRef));
    const problem = pem ? undefined : describeMissingKey(authority);
    if (problem) problems.push(`authority ${authority.name} ${problem}`);
    else authorities.push({ ...authority, pem });
  }
  return { authorities, problems };
}

/** Why an authority without a readable key cannot be used. Undefined for a keyless authority. */
function describeMissingKey({ key, keyless }: CosignAuthority): string | undefined {
  if (key) return `cannot read its key from "${key.secretRef.key}" of the Secret ${key.secretRef.name}`;
  return keyless ? undefined : 'has neither key nor keyless';
}
