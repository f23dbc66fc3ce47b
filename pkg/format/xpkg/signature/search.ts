// Looks through what is attached to an image for a signature that some authority accepts.
import { cosignTag } from '../../../client/oci/attachments.ts';
import { excerpt } from '../../../client/oci/errors.ts';
import { parseManifest, type Descriptor } from '../../../client/oci/manifest.ts';
import type { Repository } from '../../../client/oci/repository.ts';
import { messageOf } from '../../../util/errors.ts';
import { enforce, LimitError, MIB } from '../../../util/limits.ts';
import { GarbageCollector, type Budget } from '../../../util/memory.ts';
import { PACKAGE_LIMITS } from '../limits.ts';
import { parseSignature, mayBeSignature, SIGNATURE, type ImageSignature } from './parse.ts';
import { rejectionOf, trustMaterialOf, wantedTypes, type SigningAuthority } from './verify.ts';
import PUBLIC_TRUST_ROOT from './public-trust-root.json' with { type: 'json' };

export interface SignatureSearch {
  readonly repository: Repository;
  readonly digest: string;
  readonly authorities: readonly SigningAuthority[];
  /** Sigstore's public one unless given. */
  readonly trustedRoot?: unknown;
  readonly allowUnlogged: boolean;
  /** The single slot for large downloads. */
  readonly largeReads: Budget;
  readonly signal?: AbortSignal;
}

/**
 * Returns the first authority that accepts one of the image's signatures. If none does, returns each authority's
 * reasons.
 */
export async function findSigner(search: SignatureSearch): Promise<{ signer?: SigningAuthority; problems: string[] }> {
  const { digest, authorities, trustedRoot = PUBLIC_TRUST_ROOT, allowUnlogged } = search;
  const trust = { material: trustMaterialOf(trustedRoot), allowUnlogged };
  const rejections = new Map(authorities.map((authority) => [authority, new Set<string>()]));
  const signerOf = (attached: ImageSignature | string) => {
    for (const [authority, reasons] of rejections) {
      if (typeof attached !== 'string' && !wantedTypes(authority).includes(attached.predicateType)) continue;
      const reason = typeof attached === 'string' ? attached : rejectionOf(attached, digest, authority, trust);
      if (reason === undefined) return authority;
      reasons.add(reason);
    }
    return undefined;
  };
  for await (const layer of attachedLayers(search)) {
    const giveBack = layer.size > MIB ? await search.largeReads.take(1) : undefined;
    const signer = await readSignature(search, layer)
      .then(signerOf)
      .finally(() => {
        new GarbageCollector().discarded(3 * layer.size);
        giveBack?.();
      });
    if (signer) return { signer, problems: [] };
  }
  return { problems: [...rejections].map(([authority, reasons]) => describeRejections(authority, [...reasons])) };
}

function describeRejections({ name, attestations = [] }: SigningAuthority, reasons: readonly string[]): string {
  const types = attestations.map(({ predicateType }) => predicateType).join(' or ');
  const wanted = types ? `attestation of type ${types}` : 'signature';
  if (reasons.length === 0) return `authority ${name} finds no ${wanted}`;
  return `authority ${name} accepts no ${wanted}: ${reasons.slice(0, 3).join(', or ')}`;
}

/**
 * Downloads and parses one signature, or returns why it cannot be read. Anyone who can push can attach an invalid
 * signature, so this must not stop the search.
 */
async function readSignature(
  { repository, signal }: SignatureSearch,
  layer: Descriptor,
): Promise<ImageSignature | string> {
  if (layer.size > PACKAGE_LIMITS.signature.max) return new LimitError(PACKAGE_LIMITS.signature).message;
  const blob = Buffer.alloc(layer.size);
  let filled = 0;
  for await (const chunk of repository.blob(layer, signal)) {
    blob.set(chunk, filled);
    filled += chunk.length;
  }
  try {
    return parseSignature(layer, blob);
  } catch (error) {
    return excerpt(messageOf(error));
  }
}

async function* attachedLayers(search: SignatureSearch): AsyncGenerator<Descriptor> {
  let seen = 0;
  for await (const version of attachedManifests(search)) {
    const manifest = await search.repository.manifest(version, search.signal);
    for (const layer of (manifest && parseManifest(manifest.bytes).layers?.filter(mayBeSignature)) ?? []) {
      enforce(PACKAGE_LIMITS.signatures, ++seen);
      yield layer;
    }
  }
}

async function* attachedManifests({
  repository,
  digest,
  authorities,
  signal,
}: SignatureSearch): AsyncGenerator<string> {
  const types = authorities.flatMap(wantedTypes);
  if (types.includes(SIGNATURE)) yield cosignTag(digest, 'sig');
  if (types.some((type) => type !== SIGNATURE)) yield cosignTag(digest, 'att');
  for (const referrer of await repository.referrers(digest, signal)) {
    // Some registries report the type of the empty config in place of the artifact's.
    if (/sigstore|cosign|\.empty\.|^$/.test(referrer.artifactType ?? '')) yield referrer.digest;
  }
}
