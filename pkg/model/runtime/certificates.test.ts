import 'reflect-metadata';
import { X509Certificate, KeyObject } from 'node:crypto';
import { expect } from 'chai';
import { secretOf } from '../../../test/support/runtime.ts';
import {
  buildCaBundle,
  hasLastingCertificate,
  promoteNextCertificate,
  parseTlsSecret,
  readKeyPair,
  removeExpiredPrevious,
  generateAuthorityKey,
  generateLeafKey,
  privateKeyPem,
} from './certificates.ts';
import { signAuthority, signCertificate } from './x509.ts';
import * as x509 from '@peculiar/x509';

const ISSUED = new Date('2030-01-01');

describe('certificates', () => {
  let authority: { certificate: string; key: KeyObject };
  let filled: Record<string, string>;
  let successor: Record<string, string>;

  before(async () => {
    const [authorityKey, key] = await Promise.all([generateAuthorityKey(), generateLeafKey()]);
    authority = { certificate: signAuthority(authorityKey, ISSUED), key: authorityKey };
    const sign = (host: string) => signCertificate(authority, { usage: 'serverAuth', hosts: [host], key }, ISSUED);
    filled = { 'tls.crt': sign('s3'), 'tls.key': privateKeyPem(key), 'ca.crt': authority.certificate };
    successor = { 'next.crt': sign('renamed'), 'next.key': privateKeyPem(key) };
  });

  for (const [what, changes, host, date, sound] of [
    ['a fresh one', () => ({}), 's3', '2030-01-01', true],
    ['one with four months left', () => ({}), 's3', '2039-09-01', true],
    ['one with two months left', () => ({}), 's3', '2039-11-01', false],
    ['one for another name', () => ({}), 'renamed', '2030-01-01', false],
    ['one whose successor has that name', () => successor, 'renamed', '2030-01-01', true],
    ['one with another key', () => ({ 'tls.key': privateKeyPem(authority.key) }), 's3', '2030-01-01', false],
    ['garbage', () => ({ 'tls.crt': 'garbage' }), 's3', '2030-01-01', false],
    ['one without the ca.crt that pods mount', () => ({ 'ca.crt': null }), 's3', '2030-01-01', false],
  ] as const) {
    it(`${sound ? 'keeps' : 'replaces'} ${what}`, () => {
      expect(
        hasLastingCertificate(parseTlsSecret(secretOf('s', { ...filled, ...changes() })), [host], new Date(date)),
      ).to.equal(sound);
    });
  }

  it('has an RSA authority in PKCS#1, and P-256 leaves', () => {
    expect(privateKeyPem(authority.key)).to.match(/^-----BEGIN RSA PRIVATE KEY-----/);
    expect(readKeyPair(secretOf('s', filled), 'tls')?.key.asymmetricKeyDetails).to.eql({
      namedCurve: 'prime256v1',
    });
  });

  it('keeps a certificate for an RSA key', () => {
    const { key } = authority;
    const certificate = signCertificate(authority, { usage: 'serverAuth', hosts: ['s3'], key }, ISSUED);
    const secret = secretOf('s', { ...filled, 'tls.crt': certificate, 'tls.key': privateKeyPem(key) });
    expect(hasLastingCertificate(parseTlsSecret(secret), ['s3'], ISSUED)).to.equal(true);
  });

  it('keeps the bundle across the swap, and the old certificate in it until that has expired', () => {
    const staged = secretOf('s', { ...filled, ...successor });
    const swapped = secretOf('s', { ...filled, ...promoteNextCertificate(staged, parseTlsSecret(staged)) });
    expect(atob(buildCaBundle(secretOf('s', filled)))).to.equal(filled['tls.crt']);
    expect(atob(buildCaBundle(staged))).to.equal(`${filled['tls.crt']}${successor['next.crt']}`);
    expect(buildCaBundle(swapped)).to.equal(buildCaBundle(staged));
    expect(removeExpiredPrevious(parseTlsSecret(swapped), new Date('2039-12-31'))).to.eql({});
    expect(removeExpiredPrevious(parseTlsSecret(swapped), new Date('2040-01-02'))).to.eql({ 'previous.crt': null });
  });

  it('writes what an ASN.1 library reads back, also for long names and dates after 2049', () => {
    const hosts = ['a'.repeat(63), ...Array.from({ length: 9 }, (_, index) => `${'b'.repeat(60)}.${index}`)];
    const request = { usage: 'clientAuth', hosts, key: authority.key };
    const leaf = new x509.X509Certificate(signCertificate(authority, request, new Date('2045-06-01T12:00:00Z')));
    expect([leaf.subject, leaf.issuer]).to.eql([`CN=${hosts[0]}`, 'CN=crossplane-root-ca']);
    expect([leaf.notBefore, leaf.notAfter]).to.eql([new Date('2045-06-01T11:00Z'), new Date('2055-06-01T12:00Z')]);
    expect(leaf.getExtension(x509.SubjectAlternativeNameExtension).names.items.map(({ value }) => value)).to.eql(hosts);
    expect([...leaf.getExtension(x509.ExtendedKeyUsageExtension).usages]).to.eql([x509.ExtendedKeyUsage.clientAuth]);
    expect(leaf.getExtension(x509.KeyUsagesExtension).usages).to.equal(x509.KeyUsageFlags.digitalSignature);
    expect(leaf.getExtension(x509.BasicConstraintsExtension)).to.include({ ca: false, critical: true });
  });

  it("names another issuer's CA exactly as that CA's certificate does", async () => {
    const algorithm = { name: 'RSASSA-PKCS1-v1_5', hash: 'SHA-256', modulusLength: 2048 };
    const publicExponent = Uint8Array.of(1, 0, 1);
    const keys = await crypto.subtle.generateKey({ ...algorithm, publicExponent }, true, ['sign', 'verify']);
    const name = `CN=Crossplane, O=${'Ä'.repeat(64)}, C=DE`;
    const foreign = await x509.X509CertificateGenerator.createSelfSigned({ name, keys, signingAlgorithm: algorithm });
    const issuer = { certificate: foreign.toString('pem'), key: KeyObject.from(keys.privateKey) };
    const pem = signCertificate(issuer, { usage: 'serverAuth', hosts: ['s3'], key: authority.key }, ISSUED);
    expect(new x509.X509Certificate(pem).issuerName.toArrayBuffer()).to.eql(foreign.subjectName.toArrayBuffer());
    expect(new X509Certificate(pem).verify(KeyObject.from(keys.publicKey))).to.equal(true);
  });

  it('renews an authority so that it still vouches for what it signed', () => {
    const renewed = new X509Certificate(signAuthority(authority.key, new Date('2039-11-01'), authority.certificate));
    const leaf = new X509Certificate(filled['tls.crt'] ?? '');
    expect([leaf.checkIssued(renewed), leaf.verify(renewed.publicKey), renewed.ca]).to.eql([true, true, true]);
    expect(renewed.validTo).to.contain('2049');
  });
});
