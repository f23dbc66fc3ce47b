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

/** What xfam remembers of a certificate. The parsed certificate and its key would take tens of kilobytes each. */
export interface CertificateSummary {
  /** In milliseconds since the epoch. */
  readonly expiresAt: number;
  /** Its DNS names, in lower case. */
  readonly hosts: readonly string[];
}

/** The certificates in a Secret. A field is undefined if it is missing, does not parse or lacks its private key. */
export interface TlsState {
  readonly current?: CertificateSummary;
  readonly next?: CertificateSummary;
  readonly previous?: CertificateSummary;
  /** When `ca.crt` is due for renewal, in milliseconds since the epoch. */
  readonly authorityRenewalTime?: number;
}

/** The PEM text under one key of the Secret, or an empty string. */
export function readPem(secret: Secret | undefined, key: TlsKey): string {
  return Buffer.from(secret?.data?.[key] ?? '', 'base64').toString();
}

/** The changes as a merge patch for a Secret's `data`. */
export function encodeChanges(changes: TlsChanges): Record<string, string | null> {
  return Object.fromEntries(
    Object.entries(changes).map(([key, pem]) => [key, pem && Buffer.from(pem).toString('base64')]),
  );
}

export function parseTlsSecret(secret: Secret | undefined): TlsState {
  const [current, next, previous] = [
    readKeyPair(secret, 'tls')?.certificate,
    readKeyPair(secret, 'next')?.certificate,
    readCertificate(secret, 'previous.crt'),
  ].map((certificate) => certificate && summarize(certificate));
  const authority = readCertificate(secret, 'ca.crt');
  return { current, next, previous, authorityRenewalTime: authority && authorityRenewalTime(authority) };
}

/** The certificate and the private key under `stem`. Undefined unless both parse and the key matches the certificate. */
export function readKeyPair(secret: Secret | undefined, stem: 'tls' | 'next') {
  const certificate = readCertificate(secret, `${stem}.crt`);
  const key = certificate && parseOrUndefined(() => createPrivateKey(readPem(secret, `${stem}.key`)));
  return key && certificate.checkPrivateKey(key) ? { certificate, key } : undefined;
}

function readCertificate(secret: Secret | undefined, key: TlsKey): X509Certificate | undefined {
  return secret?.data?.[key] ? parseOrUndefined(() => new X509Certificate(readPem(secret, key))) : undefined;
}

function summarize({ validTo, subjectAltName = '' }: X509Certificate): CertificateSummary {
  const names = subjectAltName.toLowerCase().split(', ');
  return { expiresAt: Date.parse(validTo), hosts: names.flatMap((name) => /^dns:(.+)/.exec(name)?.[1] ?? []) };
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

/** When the certificate is due for renewal, 90 days before it expires, in milliseconds since the epoch. */
export function renewalTime({ expiresAt }: Pick<CertificateSummary, 'expiresAt'>): number {
  return expiresAt - RENEW_BEFORE_MS;
}

/** When a CA certificate is due for renewal. Never if another CA issued it, because xfam cannot renew it then. */
export function authorityRenewalTime(certificate: X509Certificate): number {
  return certificate.verify(certificate.publicKey) ? renewalTime(summarize(certificate)) : Infinity;
}

/** Whether the Secret's newest certificate covers `hosts`, and neither it nor its CA is due for renewal. */
export function hasLastingCertificate(state: TlsState, hosts: readonly string[], now: Date): boolean {
  if (!state.current) return false;
  const newest = state.next ?? state.current;
  const isCovered = (host: string) => newest.hosts.includes(host) || newest.hosts.includes(host.replace(/^[^.]+/, '*'));
  return now.getTime() < Math.min(renewalTime(newest), state.authorityRenewalTime ?? 0) && hosts.every(isCovered);
}

/** Step 3 of a rotation: the change that removes `previous.crt` once it has expired. */
export function removeExpiredPrevious({ previous }: TlsState, now: Date): TlsChanges {
  return previous && previous.expiresAt < now.getTime() ? { 'previous.crt': null } : {};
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
