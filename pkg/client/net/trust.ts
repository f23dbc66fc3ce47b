// The certificate authorities that this machine trusts, found where Go programs such as kubectl and Crossplane look.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import tls from 'node:tls';

/** Of Debian, Fedora, openSUSE, RHEL and Alpine. The first that exists counts. */
const SYSTEM_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem',
  '/etc/ssl/cert.pem',
];
const SYSTEM_FOLDERS = ['/etc/ssl/certs', '/etc/pki/tls/certs'];

export function certificatesIn(pem: string): string[] {
  return pem.match(/-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g) ?? [];
}

/**
 * PEM: the system's store, Node's own and NODE_EXTRA_CA_CERTS. Node leaves out the last two as soon as a connection is
 * given any others. What cannot be read is skipped.
 */
export function systemAuthorities(env: NodeJS.ProcessEnv): string {
  const read = (file = '') => orElse(() => readFileSync(file, 'utf8'), '');
  const bundle = env['SSL_CERT_FILE'] || SYSTEM_BUNDLES.find(existsSync);
  const folders = env['SSL_CERT_DIR'] ? env['SSL_CERT_DIR'].split(delimiter) : SYSTEM_FOLDERS;
  const files = folders.flatMap((folder) => orElse(() => readdirSync(folder), []).map((name) => join(folder, name)));
  const texts = [bundle, env['NODE_EXTRA_CA_CERTS'], ...files].map(read);
  return distinctCertificates([...tls.rootCertificates, ...texts, ...platformStore()]).join('\n');
}

function orElse<T>(read: () => T, fallback: T): T {
  try {
    return read();
  } catch {
    return fallback;
  }
}

/** Each by itself, as Node stops reading a text at its first damaged certificate. Stores repeat most of theirs. */
export function distinctCertificates(texts: readonly string[]): string[] {
  return [...new Map(texts.flatMap(certificatesIn).map((pem) => [pem.replace(/\s/g, ''), pem])).values()];
}

/** macOS and Windows keep no files. Node reads their stores from 22.15 on. */
function platformStore(): string[] {
  const { getCACertificates } = tls as { getCACertificates?: (type: 'system') => string[] };
  return process.platform === 'linux' ? [] : (getCACertificates?.('system') ?? []);
}
