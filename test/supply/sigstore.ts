// A private Sigstore in miniature: a CA, a certificate log and a signature log, and what cosign attaches with them.
import { createHash, generateKeyPairSync, KeyObject, sign, webcrypto } from 'node:crypto';
import 'reflect-metadata';
import { X509Certificate } from '@sigstore/core';
import * as x509 from '@peculiar/x509';

const ECDSA = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const MINUTE = 60_000;
/** Long enough ago for every certificate to have expired, as real ones have by the time that they are checked. */
export const SIGNED_AT = Date.UTC(2024, 0, 1);

const sha256 = (bytes: Buffer | string) => createHash('sha256').update(bytes).digest();
const newKeys = () => webcrypto.subtle.generateKey(ECDSA, true, ['sign', 'verify']);

function integer(value: number, bytes: number): Buffer {
  return Buffer.from(value.toString(16).padStart(bytes * 2, '0'), 'hex');
}

function sized(bytes: Buffer, width: number): Buffer {
  return Buffer.concat([integer(bytes.length, width), bytes]);
}

function createLog() {
  const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const der = publicKey.export({ type: 'spki', format: 'der' });
  const validFor = { start: new Date(0).toISOString() };
  return {
    id: sha256(der),
    sign: (bytes: Buffer | string) => sign('sha256', Buffer.from(bytes), privateKey),
    trusted: {
      baseUrl: 'https://log.test',
      hashAlgorithm: 'SHA2_256',
      publicKey: { rawBytes: der.toString('base64'), keyDetails: 'PKIX_ECDSA_P256_SHA_256', validFor },
      logId: { keyId: sha256(der).toString('base64') },
    },
  };
}

export interface Identity {
  readonly key: KeyObject;
  /** Of the certificate, or of the public key. */
  readonly pem: string;
}

export interface Attachment {
  readonly mediaType: string;
  readonly bytes: Buffer;
  readonly annotations?: Readonly<Record<string, string>>;
}

export function envelopeOf(key: KeyObject, digest: string, predicateType: string, predicate?: unknown) {
  const payload = JSON.stringify({
    subject: [{ digest: { sha256: digest.slice('sha256:'.length) } }],
    predicateType,
    predicate,
  });
  const payloadType = 'application/vnd.in-toto+json';
  const signed = `DSSEv1 ${payloadType.length} ${payloadType} ${payload.length} ${payload}`;
  const sig = sign('sha256', Buffer.from(signed), key).toString('base64');
  return { envelope: { payload: btoa(payload), payloadType, signatures: [{ sig }] }, payload, signed, sig };
}

export async function createSigstore() {
  const [certificateLog, signatureLog, caKeys] = [createLog(), createLog(), await newKeys()];
  const ca = await x509.X509CertificateGenerator.createSelfSigned({
    name: 'CN=test',
    keys: caKeys,
    signingAlgorithm: ECDSA,
    notBefore: new Date(0),
    notAfter: new Date(Date.UTC(2049, 0)),
    extensions: [new x509.BasicConstraintsExtension(true), new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign)],
  });

  /** RFC 6962, section 3.2. */
  function sctFor(precertificate: x509.X509Certificate): x509.Extension {
    const tbs = X509Certificate.parse(precertificate.toString()).tbsCertificate.toDER();
    const [time, issuer, none] = [integer(SIGNED_AT, 8), sha256(Buffer.from(ca.publicKey.rawData)), integer(0, 2)];
    const signature = certificateLog.sign(Buffer.concat([none, time, integer(1, 2), issuer, sized(tbs, 3), none]));
    const sct = Buffer.concat([integer(0, 1), certificateLog.id, time, none, integer(0x0403, 2), sized(signature, 2)]);
    const octets = Buffer.concat([integer(4, 1), sized(sized(sized(sct, 2), 2), 1)]);
    return new x509.Extension('1.3.6.1.4.1.11129.2.4.2', false, new Uint8Array(octets));
  }

  async function certify(subject: string, issuer: string): Promise<Identity> {
    const keys = await newKeys();
    const issue = (...more: x509.Extension[]) =>
      x509.X509CertificateGenerator.create({
        serialNumber: '01',
        issuer: ca.subject,
        notBefore: new Date(SIGNED_AT - MINUTE),
        notAfter: new Date(SIGNED_AT + 10 * MINUTE),
        signingAlgorithm: ECDSA,
        publicKey: keys.publicKey,
        signingKey: caKeys.privateKey,
        extensions: [
          new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature),
          new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.codeSigning]),
          new x509.SubjectAlternativeNameExtension([{ type: 'url', value: subject }], true),
          new x509.Extension('1.3.6.1.4.1.57264.1.1', false, new TextEncoder().encode(issuer)),
          ...more,
        ],
      });
    return { key: KeyObject.from(keys.privateKey), pem: (await issue(sctFor(await issue()))).toString() };
  }

  function log(kind: string, spec: object, at: number) {
    const body = Buffer.from(JSON.stringify({ apiVersion: '0.0.1', kind, spec })).toString('base64');
    const entry = { body, integratedTime: at / 1000, logID: signatureLog.id.toString('hex'), logIndex: 0 };
    return { entry, promise: signatureLog.sign(JSON.stringify(entry)).toString('base64') };
  }

  function tagSignature({ key, pem }: Identity, digest: string, { at = SIGNED_AT, hash = 'sha256' } = {}): Attachment {
    const critical = { image: { 'docker-manifest-digest': digest }, type: 'cosign container image signature' };
    const bytes = Buffer.from(JSON.stringify({ critical }));
    const content = sign(key.asymmetricKeyType === 'ed25519' ? null : hash, bytes, key).toString('base64');
    const data = { hash: { algorithm: 'sha256', value: sha256(bytes).toString('hex') } };
    const { entry, promise } = log(
      'hashedrekord',
      { data, signature: { content, publicKey: { content: btoa(pem) } } },
      at,
    );
    const annotations = {
      'dev.cosignproject.cosign/signature': content,
      'dev.sigstore.cosign/bundle': JSON.stringify({ SignedEntryTimestamp: promise, Payload: entry }),
      ...(pem.includes('CERTIFICATE') && { 'dev.sigstore.cosign/certificate': pem }),
    };
    return { mediaType: 'application/vnd.dev.cosign.simplesigning.v1+json', bytes, annotations };
  }

  function bundleSignature({ key, pem }: Identity, digest: string): Attachment {
    const { envelope, payload, sig } = envelopeOf(key, digest, 'https://sigstore.dev/cosign/sign/v1');
    const spec = { payloadHash: { value: sha256(payload).toString('hex') }, signatures: [{ signature: sig }] };
    const { entry, promise } = log('dsse', spec, SIGNED_AT);
    const logged = {
      logId: signatureLog.trusted.logId,
      kindVersion: { kind: 'dsse', version: '0.0.1' },
      integratedTime: entry.integratedTime,
      inclusionPromise: { signedEntryTimestamp: promise },
      canonicalizedBody: entry.body,
    };
    const certificates = [{ rawBytes: pem.replace(/-----[A-Z ]+-----|\s/g, '') }];
    const bundle = {
      mediaType: 'application/vnd.dev.sigstore.bundle+json;version=0.1',
      verificationMaterial: { x509CertificateChain: { certificates }, tlogEntries: [logged] },
      dsseEnvelope: envelope,
    };
    return { mediaType: bundle.mediaType, bytes: Buffer.from(JSON.stringify(bundle)) };
  }

  /** As Rekor v2 logs an envelope: by the digest of what was signed, with a proof and no time. */
  function attestationV2({ key }: Identity, digest: string, predicateType: string, logged?: string): Attachment {
    const { envelope, signed, sig } = envelopeOf(key, digest, predicateType);
    const data = { algorithm: 'SHA2_256', digest: sha256(logged ?? signed).toString('base64') };
    const spec = { hashedRekordV002: { data, signature: { content: sig } } };
    const body = Buffer.from(JSON.stringify({ apiVersion: '0.0.2', kind: 'hashedrekord', spec }));
    const rootHash = sha256(Buffer.concat([integer(0, 1), body])).toString('base64');
    const note = `log.test\n1\n${rootHash}\n`;
    const noteSignature = Buffer.concat([signatureLog.id.subarray(0, 4), signatureLog.sign(note)]).toString('base64');
    const checkpoint = { envelope: `${note}\n\u2014 log.test ${noteSignature}\n` };
    const entry = {
      logId: signatureLog.trusted.logId,
      kindVersion: { kind: 'hashedrekord', version: '0.0.2' },
      inclusionProof: { logIndex: '0', treeSize: '1', rootHash, hashes: [], checkpoint },
      canonicalizedBody: body.toString('base64'),
    };
    const mediaType = 'application/vnd.dev.sigstore.bundle.v0.3+json';
    const verificationMaterial = { publicKey: { hint: '' }, tlogEntries: [entry] };
    return {
      mediaType,
      bytes: Buffer.from(JSON.stringify({ mediaType, verificationMaterial, dsseEnvelope: envelope })),
    };
  }

  const certChain = { certificates: [{ rawBytes: ca.toString('base64') }] };
  const trustedRoot = {
    mediaType: 'application/vnd.dev.sigstore.trustedroot+json;version=0.1',
    certificateAuthorities: [{ certChain, validFor: signatureLog.trusted.publicKey.validFor }],
    tlogs: [signatureLog.trusted],
    ctlogs: [certificateLog.trusted],
  };
  return { trustedRoot, certify, tagSignature, bundleSignature, attestationV2 };
}
