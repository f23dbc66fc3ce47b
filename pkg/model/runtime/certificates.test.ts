import { X509Certificate, type KeyObject } from 'node:crypto';
import { expect } from 'chai';
import { secretOf } from '../../../test/support/runtime.ts';
import {
  buildCaBundle,
  hasLastingCertificate,
  promoteNextCertificate,
  parseTlsSecret,
  removeExpiredPrevious,
  generateAuthorityKey,
  generateLeafKey,
  privateKeyPem,
} from './certificates.ts';
import { signAuthority, signCertificate } from './x509.ts';

const ISSUED = new Date('2030-01-01');

describe('certificates', () => {
  let authority: { certificate: string; key: KeyObject };
  let filled: Record<string, string>;
  let successor: Record<string, string>;

  before(async () => {
    const [authorityKey, key] = await Promise.all([generateAuthorityKey(), generateLeafKey()]);
    authority = { certificate: await signAuthority(authorityKey, ISSUED), key: authorityKey };
    const sign = (host: string) => signCertificate(authority, { usage: 'serverAuth', hosts: [host], key }, ISSUED);
    filled = { 'tls.crt': await sign('s3'), 'tls.key': privateKeyPem(key), 'ca.crt': authority.certificate };
    successor = { 'next.crt': await sign('renamed'), 'next.key': privateKeyPem(key) };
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
    expect(parseTlsSecret(secretOf('s', filled)).current?.key.asymmetricKeyDetails).to.eql({
      namedCurve: 'prime256v1',
    });
  });

  it('keeps a certificate for an RSA key', async () => {
    const { key } = authority;
    const certificate = await signCertificate(authority, { usage: 'serverAuth', hosts: ['s3'], key }, ISSUED);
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

  it('renews an authority so that it still vouches for what it signed', async () => {
    const renewed = new X509Certificate(
      await signAuthority(authority.key, new Date('2039-11-01'), authority.certificate),
    );
    const leaf = new X509Certificate(filled['tls.crt'] ?? '');
    expect([leaf.checkIssued(renewed), leaf.verify(renewed.publicKey), renewed.ca]).to.eql([true, true, true]);
    expect(renewed.validTo).to.contain('2049');
  });
});
