// Reads a signature or attestation, in cosign's tag format or as a Sigstore bundle, into one form. Checks nothing.
import { BUNDLE_V01_MEDIA_TYPE, bundleFromJSON, type Bundle } from '@sigstore/bundle';
import { z } from 'zod';
import { ContentError } from '../../../client/oci/errors.ts';
import type { Descriptor } from '../../../client/oci/manifest.ts';
import { jsonAt } from '../../../util/json-scan.ts';
import { jsonAs } from '../../../util/json.ts';

/** The predicate type that stands for a plain signature. */
export const SIGNATURE = 'https://sigstore.dev/cosign/sign/v1';

export interface ImageSignature {
  readonly predicateType: string;
  /** The digests of the images that it signs. */
  readonly subjects: readonly string[];
  readonly payload: Buffer;
  /** The bytes under the signature: the payload, or its DSSE encoding. */
  readonly signed: Buffer;
  readonly signature: Buffer;
  /** Holds the certificate, log entries and timestamps. */
  readonly bundle: Bundle;
}

const SIMPLE_SIGNING = 'application/vnd.dev.cosign.simplesigning.v1+json';
const ENVELOPE = 'application/vnd.dsse.envelope.v1+json';
const BUNDLE_PREFIX = 'application/vnd.dev.sigstore.bundle';
const IN_TOTO = 'application/vnd.in-toto+json';

const SimpleSigning = z.object({ critical: z.object({ image: z.object({ 'docker-manifest-digest': z.string() }) }) });
const Subjects = z.array(z.object({ digest: z.object({ sha256: z.string().optional() }) }));
const LogPromise = z.object({
  SignedEntryTimestamp: z.string(),
  Payload: z.object({ body: z.string(), integratedTime: z.number(), logIndex: z.number(), logID: z.string() }),
});
const LogBody = z.object({ kind: z.string(), apiVersion: z.string() });
const Timestamp = z.object({ SignedRFC3161Timestamp: z.string() });

export function mayBeSignature({ mediaType }: Descriptor): boolean {
  return mediaType === SIMPLE_SIGNING || mediaType === ENVELOPE || mediaType.startsWith(BUNDLE_PREFIX);
}

/** Parses one layer of a signature or attestation. Throws if the layer is malformed. */
export function parseSignature(layer: Descriptor, blob: Buffer): ImageSignature {
  if (layer.mediaType === SIMPLE_SIGNING) return fromSimpleSigning(layer, blob);
  // An SBOM may take many megabytes, so the payload is decoded once, and nothing else of that size is ever made.
  const isEnvelope = layer.mediaType === ENVELOPE;
  const encoded = jsonAt(blob, ...(isEnvelope ? [] : ['dsseEnvelope']), 'payload');
  if (!encoded) throw new ContentError('it is malformed, or no in-toto statement');
  const start = encoded.byteOffset - blob.byteOffset;
  const outline = [blob.subarray(0, start), Buffer.from('"AA=="'), blob.subarray(start + encoded.length)];
  const json = required(z.unknown(), Buffer.concat(outline));
  return fromEnvelope(
    isEnvelope ? bundleFromAnnotations(layer, { dsseEnvelope: json }) : bundleFromJSON(json),
    encoded,
  );
}

function required<T>(schema: z.ZodType<T>, json: Buffer | string): T {
  const value = jsonAs(schema, json);
  if (value === undefined) throw new ContentError('it is malformed');
  return value;
}

function fromSimpleSigning(layer: Descriptor, payload: Buffer): ImageSignature {
  const signature = layer.annotations?.['dev.cosignproject.cosign/signature'] ?? '';
  const digest = Buffer.from(layer.digest.replace(/^\w+:/, ''), 'hex').toString('base64');
  return {
    predicateType: SIGNATURE,
    subjects: [required(SimpleSigning, payload).critical.image['docker-manifest-digest']],
    payload,
    signed: payload,
    signature: Buffer.from(signature, 'base64'),
    bundle: bundleFromAnnotations(layer, {
      messageSignature: { messageDigest: { algorithm: 'SHA2_256', digest }, signature },
    }),
  };
}

/** Reads an in-toto statement from a DSSE envelope. `encoded` is the JSON text of the envelope's payload. */
function fromEnvelope(bundle: Bundle, encoded: Buffer): ImageSignature {
  const envelope = bundle.content.$case === 'dsseEnvelope' ? bundle.content.dsseEnvelope : undefined;
  const signature = envelope?.signatures[0]?.sig;
  if (!envelope || !signature || envelope.payloadType !== IN_TOTO) throw new ContentError('it is no in-toto statement');
  const { payload, signed } = decodePayload(encoded);
  const predicateType = required(z.string(), jsonAt(payload, 'predicateType') ?? '');
  const subjects = required(Subjects, jsonAt(payload, 'subject') ?? '').map(
    ({ digest }) => `sha256:${digest.sha256 ?? ''}`,
  );
  return { predicateType, subjects, payload, signed, signature, bundle };
}

/**
 * Decodes an envelope's base64 payload. DSSE's signed encoding is a header followed by the payload, so one buffer holds
 * both.
 */
function decodePayload(encoded: Buffer): Pick<ImageSignature, 'payload' | 'signed'> {
  const headerOf = (length: number) => `DSSEv1 ${IN_TOTO.length} ${IN_TOTO} ${length} `;
  const text = encoded.includes('\\') ? required(z.string(), encoded) : encoded.toString('latin1').trim().slice(1, -1);
  const start = headerOf(text.length).length;
  const bytes = Buffer.alloc(start + Buffer.byteLength(text, 'base64'));
  const end = start + bytes.write(text, start, 'base64');
  const header = headerOf(end - start);
  bytes.write(header, start - header.length);
  return { payload: bytes.subarray(start, end), signed: bytes.subarray(start - header.length, end) };
}

/**
 * Builds a Sigstore bundle from the certificate, log entry and timestamp that cosign's tag format keeps in a layer's
 * annotations.
 */
function bundleFromAnnotations({ annotations }: Descriptor, content: object): Bundle {
  const [pem, promise, stamp] = ['certificate', 'bundle', 'rfc3161timestamp'].map(
    (name) => annotations?.[`dev.sigstore.cosign/${name}`],
  );
  const rawBytes = pem?.split('-----')[2]?.replace(/\s/g, '');
  const timestamps = stamp ? [{ signedTimestamp: required(Timestamp, stamp).SignedRFC3161Timestamp }] : [];
  return bundleFromJSON({
    mediaType: BUNDLE_V01_MEDIA_TYPE,
    verificationMaterial: {
      ...(rawBytes ? { x509CertificateChain: { certificates: [{ rawBytes }] } } : { publicKey: { hint: '' } }),
      tlogEntries: promise ? [toLogEntry(required(LogPromise, promise))] : [],
      timestampVerificationData: { rfc3161Timestamps: timestamps },
    },
    ...content,
  });
}

function toLogEntry({ Payload: entry, SignedEntryTimestamp }: z.infer<typeof LogPromise>): object {
  const { kind, apiVersion } = required(LogBody, Buffer.from(entry.body, 'base64'));
  return {
    logIndex: String(entry.logIndex),
    logId: { keyId: Buffer.from(entry.logID, 'hex').toString('base64') },
    kindVersion: { kind, version: apiVersion },
    integratedTime: String(entry.integratedTime),
    inclusionPromise: { signedEntryTimestamp: SignedEntryTimestamp },
    canonicalizedBody: entry.body,
  };
}
