// Signs certificates as RFC 5280 lays them out. Node.js can only parse them, and a general ASN.1 library would take an
// eighth of the manager's CPU time when it installs a large family.
import { createPublicKey, type KeyObject, randomBytes, sign } from 'node:crypto';

const LIFETIME_YEARS = 10;
/** The API server's clock may be behind the manager's. */
const CLOCK_SKEW_MS = 3_600_000;

const TAG = {
  boolean: 0x01,
  integer: 0x02,
  bitString: 0x03,
  octetString: 0x04,
  null: 0x05,
  objectId: 0x06,
  utf8String: 0x0c,
  utcTime: 0x17,
  generalizedTime: 0x18,
  sequence: 0x30,
  set: 0x31,
  dnsName: 0x82,
  version: 0xa0,
  extensions: 0xa3,
} as const;

/** Object identifiers, as the hex of their DER contents. */
const OID = {
  commonName: '550403',
  keyUsage: '551d0f',
  subjectAltName: '551d11',
  basicConstraints: '551d13',
  extendedKeyUsage: '551d25',
  serverAuth: '2b06010505070301',
  clientAuth: '2b06010505070302',
  sha256WithRsa: '2a864886f70d01010b',
} as const;

/** The contents of the keyUsage bit string: the number of unused bits, and then the bits. */
const KEY_USAGE = { digitalSignature: [7, 0x80], certificateAndCrlSigning: [1, 0x06] } as const;

export interface CertificateAuthority {
  /** PEM. */
  readonly certificate: string;
  /** An RSA key. */
  readonly key: KeyObject;
}

export interface CertificateRequest {
  readonly usage: 'serverAuth' | 'clientAuth';
  readonly hosts: readonly string[];
  readonly key: KeyObject;
}

/**
 * Signs a self-signed CA certificate, as PEM. A renewal keeps the subject of `previous`, so that certificates issued
 * earlier stay valid.
 */
export function signAuthority(key: KeyObject, now: Date, previous?: string): string {
  const name = previous ? readSubject(previous) : commonName('crossplane-root-ca');
  return signFields({ subject: name, issuer: name, key, signingKey: key, now }, [
    extension('basicConstraints', true, sequence(element(TAG.boolean, [0xff]))),
    extension('keyUsage', true, element(TAG.bitString, KEY_USAGE.certificateAndCrlSigning)),
  ]);
}

/** Issues a server or client certificate for `request.hosts`, as PEM. */
export function signCertificate(authority: CertificateAuthority, request: CertificateRequest, now: Date): string {
  const { usage, hosts, key } = request;
  const issuer = readSubject(authority.certificate);
  return signFields({ subject: commonName(hosts[0] ?? ''), issuer, key, signingKey: authority.key, now }, [
    extension('basicConstraints', true, sequence()),
    extension('keyUsage', true, element(TAG.bitString, KEY_USAGE.digitalSignature)),
    extension('extendedKeyUsage', false, sequence(objectId(usage))),
    extension('subjectAltName', false, sequence(...hosts.map((host) => element(TAG.dnsName, Buffer.from(host))))),
  ]);
}

/** When a certificate that is signed at `now` expires, in milliseconds since the epoch. */
export function expiryTime(now: Date): number {
  return new Date(now).setUTCFullYear(now.getUTCFullYear() + LIFETIME_YEARS);
}

interface Fields {
  readonly subject: Buffer;
  readonly issuer: Buffer;
  readonly key: KeyObject;
  readonly signingKey: KeyObject;
  readonly now: Date;
}

function signFields({ subject, issuer, key, signingKey, now }: Fields, extensions: readonly Buffer[]): string {
  const algorithm = sequence(objectId('sha256WithRsa'), element(TAG.null, []));
  const signed = sequence(
    element(TAG.version, element(TAG.integer, [2])),
    // The first byte keeps the serial number positive.
    element(TAG.integer, [1, ...randomBytes(16)]),
    algorithm,
    issuer,
    sequence(time(new Date(now.getTime() - CLOCK_SKEW_MS)), time(new Date(expiryTime(now)))),
    subject,
    createPublicKey(key).export({ type: 'spki', format: 'der' }),
    element(TAG.extensions, sequence(...extensions)),
  );
  const der = sequence(signed, algorithm, element(TAG.bitString, [0, ...sign('sha256', signed, signingKey)]));
  return `-----BEGIN CERTIFICATE-----\n${der.toString('base64').replace(/.{1,64}/g, '$&\n')}-----END CERTIFICATE-----\n`;
}

function extension(name: keyof typeof OID, isCritical: boolean, value: Buffer): Buffer {
  const critical = isCritical ? [element(TAG.boolean, [0xff])] : [];
  return sequence(objectId(name), ...critical, element(TAG.octetString, value));
}

function commonName(name: string): Buffer {
  return sequence(element(TAG.set, sequence(objectId('commonName'), element(TAG.utf8String, Buffer.from(name)))));
}

/** A date before 2050 must be written with a two-digit year. */
function time(date: Date): Buffer {
  const text = date.toISOString().replace(/[-:T]|\.\d+/g, '');
  return date.getUTCFullYear() < 2050
    ? element(TAG.utcTime, Buffer.from(text.slice(2)))
    : element(TAG.generalizedTime, Buffer.from(text));
}

function objectId(name: keyof typeof OID): Buffer {
  return element(TAG.objectId, Buffer.from(OID[name], 'hex'));
}

function sequence(...elements: readonly Buffer[]): Buffer {
  return element(TAG.sequence, Buffer.concat(elements));
}

/** One DER element. A length from 128 on is preceded by the number of bytes that it takes. */
function element(tag: number, contents: Buffer | readonly number[]): Buffer {
  const digits: number[] = [];
  for (let rest = contents.length; rest > 0; rest >>= 8) digits.unshift(rest & 0xff);
  const length = contents.length < 0x80 ? [contents.length] : [0x80 | digits.length, ...digits];
  return Buffer.concat([Buffer.from([tag, ...length]), Buffer.from(contents)]);
}

/** The subject of a valid PEM certificate, in its original encoding, because verifiers compare names byte by byte. */
function readSubject(pem: string): Buffer {
  const [, base64 = ''] = /CERTIFICATE-----([^-]+)/.exec(pem) ?? [];
  const [signed = Buffer.of()] = readSequence(Buffer.from(base64, 'base64'));
  const [_serial, _algorithm, _issuer, _validity, subject = Buffer.of()] = readSequence(signed).filter(
    ([tag]) => tag !== TAG.version,
  );
  return subject;
}

/** The elements of a DER sequence that is known to be well-formed. */
function readSequence(der: Buffer): Buffer[] {
  const readHeader = (at: number) => {
    const first = der.readUInt8(at + 1);
    const digits = first < 0x80 ? 0 : first & 0x7f;
    return { start: at + 2 + digits, length: digits === 0 ? first : der.readUIntBE(at + 2, digits) };
  };
  const elements: Buffer[] = [];
  for (let at = readHeader(0).start; at < der.length;) {
    const { start, length } = readHeader(at);
    elements.push(der.subarray(at, (at = start + length)));
  }
  return elements;
}
