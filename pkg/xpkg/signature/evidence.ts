// Reads a signature or attestation, in cosign's tag format or as a Sigstore bundle, into one form. Checks nothing.
import { BUNDLE_V01_MEDIA_TYPE, bundleFromJSON, type Bundle } from '@sigstore/bundle';
import { dsse } from '@sigstore/core';
import { z } from 'zod';
import { ContentError, jsonAs } from '../../oci/errors.ts';
import type { Descriptor } from '../../oci/manifest.ts';

/** The predicate type that stands for a plain signature. */
export const SIGNATURE = 'https://sigstore.dev/cosign/sign/v1';

export interface Evidence {
  readonly predicateType: string;
  /** The digests that it speaks of. */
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
const Statement = z.object({
  predicateType: z.string(),
  subject: z.array(z.object({ digest: z.object({ sha256: z.string().optional() }) })),
});
const LogPromise = z.object({
  SignedEntryTimestamp: z.string(),
  Payload: z.object({ body: z.string(), integratedTime: z.number(), logIndex: z.number(), logID: z.string() }),
});
const LogBody = z.object({ kind: z.string(), apiVersion: z.string() });
const Timestamp = z.object({ SignedRFC3161Timestamp: z.string() });

export function mayBeEvidence({ mediaType }: Descriptor): boolean {
  return mediaType === SIMPLE_SIGNING || mediaType === ENVELOPE || mediaType.startsWith(BUNDLE_PREFIX);
}

/** Throws on anything malformed. */
export function evidenceOf(layer: Descriptor, blob: Buffer): Evidence {
  if (layer.mediaType === SIMPLE_SIGNING) return fromSimpleSigning(layer, blob);
  const json = required(z.unknown(), blob);
  return fromEnvelope(layer.mediaType === ENVELOPE ? bundleOf(layer, { dsseEnvelope: json }) : bundleFromJSON(json));
}

function required<T>(schema: z.ZodType<T>, json: Buffer | string): T {
  const value = jsonAs(schema, json);
  if (value === undefined) throw new ContentError('it is malformed');
  return value;
}

function fromSimpleSigning(layer: Descriptor, payload: Buffer): Evidence {
  const signature = layer.annotations?.['dev.cosignproject.cosign/signature'] ?? '';
  const digest = Buffer.from(layer.digest.replace(/^\w+:/, ''), 'hex').toString('base64');
  return {
    predicateType: SIGNATURE,
    subjects: [required(SimpleSigning, payload).critical.image['docker-manifest-digest']],
    payload,
    signed: payload,
    signature: Buffer.from(signature, 'base64'),
    bundle: bundleOf(layer, { messageSignature: { messageDigest: { algorithm: 'SHA2_256', digest }, signature } }),
  };
}

function fromEnvelope(bundle: Bundle): Evidence {
  const envelope = bundle.content.$case === 'dsseEnvelope' ? bundle.content.dsseEnvelope : undefined;
  const signature = envelope?.signatures[0]?.sig;
  if (!envelope || !signature || envelope.payloadType !== IN_TOTO) throw new ContentError('it is no in-toto statement');
  const { payload } = envelope;
  const { predicateType, subject } = required(Statement, payload);
  const subjects = subject.map(({ digest }) => `sha256:${digest.sha256 ?? ''}`);
  return { predicateType, subjects, payload, signed: dsse.preAuthEncoding(IN_TOTO, payload), signature, bundle };
}

/** The tag format spreads over a layer's annotations what a bundle holds in one place. */
function bundleOf({ annotations }: Descriptor, content: object): Bundle {
  const [pem, promise, stamp] = ['certificate', 'bundle', 'rfc3161timestamp'].map(
    (name) => annotations?.[`dev.sigstore.cosign/${name}`],
  );
  const rawBytes = pem?.split('-----')[2]?.replace(/\s/g, '');
  const timestamps = stamp ? [{ signedTimestamp: required(Timestamp, stamp).SignedRFC3161Timestamp }] : [];
  return bundleFromJSON({
    mediaType: BUNDLE_V01_MEDIA_TYPE,
    verificationMaterial: {
      ...(rawBytes ? { x509CertificateChain: { certificates: [{ rawBytes }] } } : { publicKey: { hint: '' } }),
      tlogEntries: promise ? [logEntryOf(required(LogPromise, promise))] : [],
      timestampVerificationData: { rfc3161Timestamps: timestamps },
    },
    ...content,
  });
}

function logEntryOf({ Payload: entry, SignedEntryTimestamp }: z.infer<typeof LogPromise>): object {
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
