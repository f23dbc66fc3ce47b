// Parses a provider's TLS Secret and decides which of its keys must change.
//
// A webhook's caBundle holds the server certificate itself, so that certificate is rotated in steps of one write each:
//   1. The new certificate is stored as `next.crt` and `next.key`, which no pod mounts. The caBundle gets both.
//   2. Once every CRD has that caBundle, `next.crt` becomes `tls.crt`, and the old certificate `previous.crt`.
//   3. `previous.crt` is removed when it has expired. Until then, a pod that has not reloaded may still serve it.
import { generateKeyPair, type KeyObject, createPrivateKey, X509Certificate } from 'node:crypto';
import { promisify } from 'node:util';
import type { Secret } from '../../../apis/builtin.ts';
import { controllerOf } from '../../../apis/kubernetes.ts';
import { annotationOf } from '../../../apis/metadata.ts';

export const AUTHORITY_SECRET = 'crossplane-root-ca';
/** Beside Crossplane, the CA that xfam uses if Crossplane has none. Helm refuses to install over a Secret that xfam made. */
export const OWN_AUTHORITY_SECRET = 'xfam-root-ca';
export const TLS_KEYS = ['tls.crt', 'tls.key', 'ca.crt', 'next.crt', 'next.key', 'previous.crt'] as const;

const RENEW_BEFORE_MS = 90 * 24 * 3_600_000;

type TlsKey = (typeof TLS_KEYS)[number];

/** PEM text by key. Null removes a key. */
export type TlsChanges = Partial<Record<TlsKey, string | null>>;

export interface KeyPair {
  readonly certificate: X509Certificate;
  readonly key: KeyObject;
}

/** The certificates and key pairs in a Secret. A field is undefined if it is missing or does not parse. */
export interface TlsState {
  readonly current?: KeyPair;
  readonly next?: KeyPair;
  readonly previous?: X509Certificate;
  readonly authority?: X509Certificate;
}

/** The PEM text under one key of the Secret, or an empty string. */
export function readPem(secret: Secret | undefined, key: TlsKey): string {
  return Buffer.from(secret?.data?.[key] ?? '', 'base64').toString();
}

/** Parses the Secret's certificates. A key pair counts only if its private key matches its certificate. */
export function parseTlsSecret(secret: Secret | undefined): TlsState {
  const certificateAt = (key: TlsKey) => parseOrUndefined(() => new X509Certificate(readPem(secret, key)));
  const pairAt = (stem: 'tls' | 'next') => {
    const certificate = certificateAt(`${stem}.crt`);
    const key = certificate && parseOrUndefined(() => createPrivateKey(readPem(secret, `${stem}.key`)));
    return key && certificate.checkPrivateKey(key) ? { certificate, key } : undefined;
  };
  return {
    current: pairAt('tls'),
    next: pairAt('next'),
    previous: certificateAt('previous.crt'),
    authority: certificateAt('ca.crt'),
  };
}

function parseOrUndefined<T>(parse: () => T): T | undefined {
  try {
    return parse();
  } catch {
    return undefined;
  }
}

/** Whether cert-manager or another controller fills the Secret. xfam then never writes it. */
export function isManagedByOtherController(secret: Secret): boolean {
  const controller = controllerOf(secret);
  if (controller && !controller.apiVersion.startsWith('pkg.crossplane.io/')) return true;
  return annotationOf(secret, 'cert-manager.io/certificate-name') !== undefined;
}

function needsRenewal(certificate: X509Certificate, now: Date): boolean {
  return renewalTime(certificate) <= now.getTime();
}

/** When the certificate is due for renewal, 90 days before it expires, in milliseconds since the epoch. */
export function renewalTime(certificate: X509Certificate): number {
  return Date.parse(certificate.validTo) - RENEW_BEFORE_MS;
}

/** Whether the CA certificate is due for renewal and is self-signed. xfam cannot renew one that another CA issued. */
export function authorityNeedsRenewal(certificate: X509Certificate, now: Date): boolean {
  return needsRenewal(certificate, now) && certificate.verify(certificate.publicKey);
}

/** Whether the Secret's newest certificate covers `hosts`, and neither it nor its CA is due for renewal. */
export function hasLastingCertificate(
  { current, next, authority }: TlsState,
  hosts: readonly string[],
  now: Date,
): boolean {
  if (!current || !authority || authorityNeedsRenewal(authority, now)) return false;
  const { certificate } = next ?? current;
  return !needsRenewal(certificate, now) && hosts.every((host) => certificate.checkHost(host, { subject: 'never' }));
}

/** Step 3 of a rotation: the change that removes `previous.crt` once it has expired. */
export function removeExpiredPrevious({ previous }: TlsState, now: Date): TlsChanges {
  return previous && Date.parse(previous.validTo) < now.getTime() ? { 'previous.crt': null } : {};
}

/** Step 2 of a rotation: the changes that make `next.crt` the served certificate. Empty if there is no `next.crt`. */
export function promoteNextCertificate(secret: Secret, { next }: TlsState): TlsChanges {
  if (!next) return {};
  return {
    'previous.crt': readPem(secret, 'tls.crt'),
    'tls.crt': readPem(secret, 'next.crt'),
    'tls.key': readPem(secret, 'next.key'),
    'next.crt': null,
    'next.key': null,
  };
}

/**
 * The base64 caBundle for webhooks: every certificate that a pod may serve now or next. The oldest comes first, so that
 * step 2 of a rotation leaves the bundle unchanged.
 */
export function buildCaBundle(secret: Secret): string {
  const parts = (['previous.crt', 'tls.crt', 'next.crt'] as const).map((key) => readPem(secret, key)).filter(Boolean);
  const text = parts.reduce((all, part) => (all === '' || all.endsWith('\n') ? all + part : `${all}\n${part}`), '');
  return Buffer.from(text).toString('base64');
}

const generate = promisify(generateKeyPair);

/**
 * Generates the CA's key. It is RSA, as Crossplane reads no other kind and must be able to manage the cluster again.
 */
export async function generateAuthorityKey(): Promise<KeyObject> {
  return (await generate('rsa', { modulusLength: 2048 })).privateKey;
}

export async function generateLeafKey(): Promise<KeyObject> {
  return (await generate('ec', { namedCurve: 'P-256' })).privateKey;
}

/** Encodes a key as PEM: PKCS#1 for RSA, which Crossplane requires, and PKCS#8 otherwise. */
export function privateKeyPem(key: KeyObject): string {
  return key.export({ type: key.asymmetricKeyType === 'rsa' ? 'pkcs1' : 'pkcs8', format: 'pem' }).toString();
}
