// Looks through what is attached to an image for evidence that some authority accepts.
import { cosignTag } from '../../oci/attachments.ts';
import { excerpt } from '../../oci/errors.ts';
import { collect, enforce, LimitError } from '../../oci/limits.ts';
import { parseManifest, type Descriptor } from '../../oci/manifest.ts';
import type { Repository } from '../../oci/repository.ts';
import { messageOf } from '../../util/errors.ts';
import { PACKAGE_LIMITS } from '../limits.ts';
import { evidenceOf, mayBeEvidence, SIGNATURE, type Evidence } from './evidence.ts';
import { objection, trustMaterialOf, wantedTypes, type Authority } from './judge.ts';
import PUBLIC_TRUST_ROOT from './public-trust-root.json' with { type: 'json' };

export interface Search {
  readonly repository: Repository;
  readonly digest: string;
  readonly authorities: readonly Authority[];
  /** Sigstore's public one unless given. */
  readonly trustedRoot?: unknown;
  readonly allowUnlogged: boolean;
  readonly signal?: AbortSignal;
}

/** The authority that vouches for the digest, or else a clause on each that says why not. */
export async function findVoucher(search: Search): Promise<{ voucher?: Authority; problems: string[] }> {
  const { digest, authorities, trustedRoot = PUBLIC_TRUST_ROOT, allowUnlogged } = search;
  const trust = { material: trustMaterialOf(trustedRoot), allowUnlogged };
  const objections = new Map(authorities.map((authority) => [authority, new Set<string>()]));
  for await (const layer of attachedLayers(search)) {
    const evidence = await readEvidence(search, layer);
    for (const [authority, reasons] of objections) {
      if (typeof evidence !== 'string' && !wantedTypes(authority).includes(evidence.predicateType)) continue;
      const reason = typeof evidence === 'string' ? evidence : objection(evidence, digest, authority, trust);
      if (reason === undefined) return { voucher: authority, problems: [] };
      reasons.add(reason);
    }
  }
  return { problems: [...objections].map(([authority, reasons]) => problemOf(authority, [...reasons])) };
}

function problemOf({ name, attestations = [] }: Authority, reasons: readonly string[]): string {
  const types = attestations.map(({ predicateType }) => predicateType).join(' or ');
  const wanted = types ? `attestation of type ${types}` : 'signature';
  if (reasons.length === 0) return `authority ${name} finds no ${wanted}`;
  return `authority ${name} accepts no ${wanted}: ${reasons.slice(0, 3).join(', or ')}`;
}

/** Text says why it cannot be read. Anyone who can push can attach junk, which must not hide a good signature. */
async function readEvidence({ repository, signal }: Search, layer: Descriptor): Promise<Evidence | string> {
  if (layer.size > PACKAGE_LIMITS.signature.max) return new LimitError(PACKAGE_LIMITS.signature).message;
  const blob = await collect(repository.blob(layer, signal), PACKAGE_LIMITS.signature);
  try {
    return evidenceOf(layer, blob);
  } catch (error) {
    return excerpt(messageOf(error));
  }
}

async function* attachedLayers(search: Search): AsyncGenerator<Descriptor> {
  let seen = 0;
  for await (const version of attachedManifests(search)) {
    const manifest = await search.repository.manifest(version, search.signal);
    for (const layer of (manifest && parseManifest(manifest.bytes).layers?.filter(mayBeEvidence)) ?? []) {
      enforce(PACKAGE_LIMITS.signatures, ++seen);
      yield layer;
    }
  }
}

async function* attachedManifests({ repository, digest, authorities, signal }: Search): AsyncGenerator<string> {
  const types = authorities.flatMap(wantedTypes);
  if (types.includes(SIGNATURE)) yield cosignTag(digest, 'sig');
  if (types.some((type) => type !== SIGNATURE)) yield cosignTag(digest, 'att');
  for (const referrer of await repository.referrers(digest, signal)) {
    // Some registries report the type of the empty config in place of the artifact's.
    if (/sigstore|cosign|\.empty\.|^$/.test(referrer.artifactType ?? '')) yield referrer.digest;
  }
}
