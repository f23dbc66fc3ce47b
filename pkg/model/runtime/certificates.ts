// Reads a TLS Secret and decides what it needs.
//
// A webhook's caBundle pins the server certificate, so that one is replaced in steps, each a single write:
//   1. The successor is stored as `next.crt` and `next.key`, which no pod mounts. The bundle holds both certificates.
//   2. Once the CRDs carry that bundle, it moves to `tls.crt` and the old one to `previous.crt`. The bundle stays.
//   3. `previous.crt` goes when it has expired: until then, a pod that has not reloaded may still be serving it.
import { createPrivateKey, X509Certificate, type KeyObject } from 'node:crypto';
import type { Secret } from '../../../apis/builtin.ts';
import { controllerOf } from '../../../apis/kubernetes.ts';
import { annotationOf } from '../../../apis/metadata.ts';

export const AUTHORITY_SECRET = 'crossplane-root-ca';
export const TLS_KEYS = ['tls.crt', 'tls.key', 'ca.crt', 'next.crt', 'next.key', 'previous.crt'] as const;

const RENEW_BEFORE_MS = 90 * 24 * 3_600_000;

type TlsKey = (typeof TLS_KEYS)[number];

/** PEM text by key. Null removes a key. */
export type TlsChanges = Partial<Record<TlsKey, string | null>>;

export interface KeyPair {
  readonly certificate: X509Certificate;
  readonly key: KeyObject;
}

/** What is readable in a Secret. */
export interface TlsState {
  readonly current?: KeyPair;
  readonly next?: KeyPair;
  readonly previous?: X509Certificate;
  readonly authority?: X509Certificate;
}

export function pemIn(secret: Secret | undefined, key: TlsKey): string {
  return Buffer.from(secret?.data?.[key] ?? '', 'base64').toString();
}

export function readTls(secret: Secret | undefined): TlsState {
  const certificateAt = (key: TlsKey) => attempt(() => new X509Certificate(pemIn(secret, key)));
  const pairAt = (stem: 'tls' | 'next') => {
    const certificate = certificateAt(`${stem}.crt`);
    const key = certificate && attempt(() => createPrivateKey(pemIn(secret, `${stem}.key`)));
    return key && certificate.checkPrivateKey(key) ? { certificate, key } : undefined;
  };
  return {
    current: pairAt('tls'),
    next: pairAt('next'),
    previous: certificateAt('previous.crt'),
    authority: certificateAt('ca.crt'),
  };
}

function attempt<T>(parse: () => T): T | undefined {
  try {
    return parse();
  } catch {
    return undefined;
  }
}

/** A Secret that cert-manager or another controller fills is used as it is. */
export function isManagedElsewhere(secret: Secret): boolean {
  const controller = controllerOf(secret);
  if (controller && !controller.apiVersion.startsWith('pkg.crossplane.io/')) return true;
  return annotationOf(secret, 'cert-manager.io/certificate-name') !== undefined;
}

function isDue(certificate: X509Certificate, now: Date): boolean {
  return renewalTime(certificate) <= now.getTime();
}

export function renewalTime(certificate: X509Certificate): number {
  return Date.parse(certificate.validTo) - RENEW_BEFORE_MS;
}

/** Only a self-signed authority can be renewed here. */
export function isAuthorityDue(certificate: X509Certificate, now: Date): boolean {
  return isDue(certificate, now) && certificate.verify(certificate.publicKey);
}

/** Whether the Secret has a certificate for `hosts` that will last, in use or waiting to be. */
export function isValidFor({ current, next, authority }: TlsState, hosts: readonly string[], now: Date): boolean {
  if (!current || !authority || isAuthorityDue(authority, now)) return false;
  const { certificate } = next ?? current;
  return !isDue(certificate, now) && hosts.every((host) => certificate.checkHost(host, { subject: 'never' }));
}

/** Step 3. */
export function retirement({ previous }: TlsState, now: Date): TlsChanges {
  return previous && Date.parse(previous.validTo) < now.getTime() ? { 'previous.crt': null } : {};
}

/** Step 2. Empty when no successor waits. */
export function promotion(secret: Secret, { next }: TlsState): TlsChanges {
  if (!next) return {};
  return {
    'previous.crt': pemIn(secret, 'tls.crt'),
    'tls.crt': pemIn(secret, 'next.crt'),
    'tls.key': pemIn(secret, 'next.key'),
    'next.crt': null,
    'next.key': null,
  };
}

/** Every certificate that a pod may be serving, or soon will. Base64, and oldest first, so that step 2 keeps it. */
export function bundleOf(secret: Secret): string {
  const parts = (['previous.crt', 'tls.crt', 'next.crt'] as const).map((key) => pemIn(secret, key)).filter(Boolean);
  const text = parts.reduce((all, part) => (all === '' || all.endsWith('\n') ? all + part : `${all}\n${part}`), '');
  return Buffer.from(text).toString('base64');
}
