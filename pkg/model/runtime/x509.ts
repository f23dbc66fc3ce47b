// Signs certificates. The library is large and most runs sign nothing, so import this file on first use.
import 'reflect-metadata';
import { createPublicKey, webcrypto, type KeyObject } from 'node:crypto';
import * as x509 from '@peculiar/x509';

const ALGORITHM = { name: 'RSASSA-PKCS1-v1_5', hash: 'SHA-256' };
const LIFETIME_YEARS = 10;
/** The API server's clock may be behind the manager's. */
const CLOCK_SKEW_MS = 3_600_000;

export interface CertificateAuthority {
  /** PEM. */
  readonly certificate: string;
  readonly key: KeyObject;
}

export interface CertificateRequest {
  readonly usage: 'serverAuth' | 'clientAuth';
  readonly hosts: readonly string[];
  readonly key: KeyObject;
}

/**
 * Signs a self-signed CA certificate. A renewal keeps the subject of `previous`, so that certificates issued earlier
 * stay valid.
 */
export function signAuthority(key: KeyObject, now: Date, previous?: string): Promise<string> {
  const name = previous ? new x509.X509Certificate(previous).subjectName : commonName('crossplane-root-ca');
  return sign({ subject: name, issuer: name, key, signingKey: key, now }, [
    new x509.BasicConstraintsExtension(true, undefined, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.cRLSign, true),
  ]);
}

/** Issues a server or client certificate for `request.hosts`, as PEM. */
export function signCertificate(
  authority: CertificateAuthority,
  request: CertificateRequest,
  now: Date,
): Promise<string> {
  const { usage, hosts, key } = request;
  const issuer = new x509.X509Certificate(authority.certificate).subjectName;
  return sign({ subject: commonName(hosts[0] ?? ''), issuer, key, signingKey: authority.key, now }, [
    new x509.BasicConstraintsExtension(false, undefined, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
    new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage[usage]]),
    new x509.SubjectAlternativeNameExtension(hosts.map((value) => ({ type: 'dns', value }))),
  ]);
}

interface Signing {
  readonly subject: x509.Name;
  readonly issuer: x509.Name;
  readonly key: KeyObject;
  readonly signingKey: KeyObject;
  readonly now: Date;
}

async function sign({ subject, issuer, key, signingKey, now }: Signing, extensions: x509.Extension[]): Promise<string> {
  const notAfter = new Date(now);
  notAfter.setUTCFullYear(now.getUTCFullYear() + LIFETIME_YEARS);
  const pkcs8 = signingKey.export({ type: 'pkcs8', format: 'der' });
  const certificate = await x509.X509CertificateGenerator.create({
    subject,
    issuer,
    notBefore: new Date(now.getTime() - CLOCK_SKEW_MS),
    notAfter,
    extensions,
    publicKey: createPublicKey(key).export({ type: 'spki', format: 'der' }),
    signingKey: await webcrypto.subtle.importKey('pkcs8', pkcs8, ALGORITHM, false, ['sign']),
    signingAlgorithm: ALGORITHM,
  });
  return `${certificate.toString('pem')}\n`;
}

function commonName(name: string): x509.Name {
  return new x509.Name([{ CN: [name] }]);
}
