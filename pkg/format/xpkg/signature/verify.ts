// Whether one signature or attestation satisfies one authority. Pure: no log is ever looked up.
import { createHash, createPublicKey, verify, type KeyObject } from 'node:crypto';
import { EXTENSION_OID_SCT, type X509Certificate } from '@sigstore/core';
import { TrustedRoot } from '@sigstore/protobuf-specs';
import { toSignedEntity, toTrustMaterial, Verifier, type SignedEntity, type TrustMaterial } from '@sigstore/verify';
import { RE2JS } from 're2js';
import type { CosignAuthority } from '../../../../apis/image-config.ts';
import { excerpt } from '../../../client/oci/errors.ts';
import { messageOf } from '../../../util/errors.ts';
import { SIGNATURE, type ImageSignature } from './parse.ts';

/** An authority, with its key read from its Secret. */
export interface SigningAuthority extends CosignAuthority {
  readonly pem?: string;
}

export interface Trust {
  readonly material: TrustMaterial;
  readonly allowUnlogged: boolean;
}

type Keyless = NonNullable<CosignAuthority['keyless']>;

const HASHES = ['sha224', 'sha256', 'sha384', 'sha512'];

/** cosign's short names. */
const PREDICATE_TYPES = new Map([
  ['custom', 'https://cosign.sigstore.dev/attestation/v1'],
  ['slsaprovenance', 'https://slsa.dev/provenance/v0.2'],
  ['slsaprovenance02', 'https://slsa.dev/provenance/v0.2'],
  ['slsaprovenance1', 'https://slsa.dev/provenance/v1'],
  ['spdx', 'https://spdx.dev/Document'],
  ['spdxjson', 'https://spdx.dev/Document'],
  ['cyclonedx', 'https://cyclonedx.org/bom'],
  ['link', 'https://in-toto.io/Link/v1'],
  ['vuln', 'https://cosign.sigstore.dev/attestation/vuln/v1'],
  ['openvex', 'https://openvex.dev/ns'],
]);

/** From the JSON of a Sigstore trusted root. Throws when it is none. */
export function trustMaterialOf(root: unknown): TrustMaterial {
  const parsed = TrustedRoot.fromJSON(root);
  if (!parsed.mediaType.includes('sigstore.trustedroot')) throw new TypeError('it has the wrong mediaType');
  return toTrustMaterial(parsed);
}

/** The predicate types that an authority accepts: those of its attestations, or else that of a plain signature. */
export function wantedTypes({ attestations }: SigningAuthority): string[] {
  const types = attestations?.map(({ predicateType }) => PREDICATE_TYPES.get(predicateType) ?? predicateType) ?? [];
  return types.length > 0 ? types : [SIGNATURE];
}

/** Why `authority` does not accept `attached` as a signature of `digest`. Undefined if the authority accepts it. */
export function rejectionOf(
  attached: ImageSignature,
  digest: string,
  authority: SigningAuthority,
  trust: Trust,
): string | undefined {
  if (!wantedTypes(authority).includes(attached.predicateType)) return 'it is of another type';
  if (!attached.subjects.includes(digest)) return 'it is for another image';
  try {
    if (authority.key) return keyRejection(attached, authority.pem ?? '', authority.key.hashAlgorithm, trust);
    if (authority.keyless) return keylessRejection(attached, authority.keyless, trust);
    return 'the authority has neither key nor keyless';
  } catch (error) {
    return excerpt(messageOf(error));
  }
}

function keyRejection(attached: ImageSignature, pem: string, hashAlgorithm: string, trust: Trust): string | undefined {
  const hash = hashAlgorithm.trim().toLowerCase();
  if (!HASHES.includes(hash)) return `hashAlgorithm must be one of ${HASHES.join(', ')}`;
  const publicKey = parsePublicKey(pem);
  if (!publicKey) return 'the Secret holds no PEM public key';
  const signature = signatureVerifier(attached, [hash]);
  if (!signature.verifySignature(publicKey)) return 'it was not made with this key';
  if (trust.allowUnlogged) return undefined;

  const { tlogEntries } = attached.bundle.verificationMaterial;
  if (tlogEntries.length === 0) return 'it has no transparency log entry (--allow-unlogged-signatures accepts that)';
  const material = { ...trust.material, publicKey: () => ({ publicKey, validFor: () => true }) };
  const key = { $case: 'public-key', hint: '' } as const;
  new Verifier(material, { timestampThreshold: 0 }).verify({ signature, key, tlogEntries, timestamps: [] });
  return undefined;
}

function keylessRejection(attached: ImageSignature, keyless: Keyless, trust: Trust): string | undefined {
  const entity = toSignedEntity(attached.bundle, attached.payload);
  if (entity.key.$case !== 'certificate') return 'it has no certificate';
  const lenient = keyless.insecureIgnoreSCT === true;
  if (lenient) ignoreScts(entity.key.certificate);

  const verifier = new Verifier(trust.material, { ctlogThreshold: lenient ? 0 : 1 });
  const { identity } = verifier.verify({
    ...entity,
    signature: signatureVerifier(attached, ['sha256', 'sha384', 'sha512']),
  });
  const [issuer, subject] = [identity?.extensions?.issuer ?? '', identity?.subjectAlternativeName ?? ''];
  const isListed = keyless.identities.some(
    (wanted) =>
      // An identity that asks for nothing would let in anyone with a certificate.
      Object.values(wanted).some(Boolean) &&
      matchesIdentity(issuer, wanted.issuer, wanted.issuerRegExp) &&
      matchesIdentity(subject, wanted.subject, wanted.subjectRegExp),
  );
  return isListed ? undefined : `it is by ${excerpt(subject)} of ${excerpt(issuer)}, which is no listed identity`;
}

/**
 * Hides a certificate's signed certificate timestamps from the Sigstore library, which otherwise fails on one from an
 * unknown log even when none is required. The library reads them from a clone, and checks the chain on the original.
 */
function ignoreScts(certificate: X509Certificate): void {
  const bare = certificate.clone();
  const index = bare.extensions.findIndex((extension) => extension.subs[0]?.toOID() === EXTENSION_OID_SCT);
  if (index >= 0) bare.extensions.splice(index, 1);
  certificate.clone = () => bare;
}

function parsePublicKey(pem: string): KeyObject | undefined {
  try {
    return createPublicKey(pem);
  } catch {
    return undefined;
  }
}

/**
 * How the Sigstore library is to verify this signature. The library's own implementation supports only SHA-256 for
 * envelopes, and no Ed25519 for messages.
 */
function signatureVerifier(
  { payload, signed, signature }: ImageSignature,
  hashes: readonly string[],
): SignedEntity['signature'] {
  return {
    signature,
    compareSignature: (logged) => logged.equals(signature),
    // Of an envelope, Rekor v1 logs the digest of the payload, and v2 that of the bytes under the signature.
    compareDigest: (logged) =>
      [payload, signed].some((bytes) => HASHES.some((hash) => createHash(hash).update(bytes).digest().equals(logged))),
    verifySignature: (key) =>
      (key.asymmetricKeyType === 'ed25519' ? [null] : hashes).some((hash) => verify(hash, signed, key, signature)),
  };
}

/**
 * Compares a certificate's issuer or subject with a policy's. As in cosign, an RE2 expression takes precedence over the
 * exact text. Unlike in cosign, an expression without an anchor must match the whole text, because a stranger can choose
 * an identity that merely contains the wanted one.
 */
function matchesIdentity(actual: string, exact: string | undefined, expression: string | undefined): boolean {
  if (!expression) return !exact || actual === exact;
  const anchorsStart = /^(\((\?[a-zA-Z-]*[:)])?)*(\^|\\A)/.test(expression);
  const anchorsEnd = /((?<!\\)\$|\\z)\)*$/.test(expression);
  if (!anchorsStart && !anchorsEnd) return RE2JS.compile(expression).matches(actual);
  // The group extends the anchor to every alternative, as in `^a|b`.
  return RE2JS.compile(anchorsStart ? `^(?:${expression})` : `(?:${expression})$`).test(actual);
}
