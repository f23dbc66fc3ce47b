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
 * The PEM certificates of the system's store, Node's own store and NODE_EXTRA_CA_CERTS. The last two are included
 * because Node stops using them for a connection that is given its own CAs. Unreadable files are skipped.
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

/**
 * Splits PEM texts into single certificates, without repeats. Node stops reading a text at its first damaged
 * certificate, so each is passed separately.
 */
export function distinctCertificates(texts: readonly string[]): string[] {
  return [...new Map(texts.flatMap(certificatesIn).map((pem) => [pem.replace(/\s/g, ''), pem])).values()];
}

/**
 * The system's certificates on macOS and Windows, which keep them outside files. Node can read these stores from 22.15
 * on.
 */
function platformStore(): string[] {
  const { getCACertificates } = tls as { getCACertificates?: (type: 'system') => string[] };
  return process.platform === 'linux' ? [] : (getCACertificates?.('system') ?? []);
}
