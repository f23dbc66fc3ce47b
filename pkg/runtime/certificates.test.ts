import {
  constants,
  createPublicKey,
  generatePrimeSync,
  privateDecrypt,
  publicEncrypt,
  X509Certificate,
  type KeyObject,
} from 'node:crypto';
import { expect } from 'chai';
import { secretOf } from '../../test/support/runtime.ts';
import { bundleOf, isSound, promotion, readTls, retirement } from './certificates.ts';
import { generateKey, keyFromPrimes } from './rsa.ts';
import { signAuthority, signCertificate } from './x509.ts';

const ISSUED = new Date('2030-01-01');
const pem = (key: KeyObject) => key.export({ type: 'pkcs1', format: 'pem' }).toString();

describe('generateKey', () => {
  it('makes a 2048-bit key whose parts agree', async () => {
    const key = await generateKey();
    expect(key.asymmetricKeyDetails).to.eql({ modulusLength: 2048, publicExponent: 65_537n });
    const sealed = publicEncrypt(createPublicKey(key), Buffer.from('text'));
    expect(privateDecrypt({ key, padding: constants.RSA_PKCS1_OAEP_PADDING }, sealed).toString()).to.equal('text');

    // OpenSSL falls back on `d` when the shortcuts are wrong, so a round trip does not prove those.
    const jwk = key.export({ format: 'jwk' });
    const part = (name: string) => BigInt(`0x${Buffer.from(String(jwk[name]), 'base64url').toString('hex')}`);
    const [e, p, q] = [part('e'), part('p'), part('q')];
    expect([(e * part('dp')) % (p - 1n), (e * part('dq')) % (q - 1n), (q * part('qi')) % p]).to.eql([1n, 1n, 1n]);
    expect([part('d') % (p - 1n), part('d') % (q - 1n), p * q]).to.eql([part('dp'), part('dq'), part('n')]);
  });

  it('refuses primes that are close, short, or one above a multiple of the exponent', () => {
    const p = generatePrimeSync(1024, { bigint: true });
    expect(keyFromPrimes(p, p)).to.equal(undefined);
    expect(keyFromPrimes(p, generatePrimeSync(512, { bigint: true }))).to.equal(undefined);
    expect(keyFromPrimes(p, generatePrimeSync(1024, { bigint: true, add: 2n * 65_537n, rem: 1n }))).to.equal(undefined);
  });
});

describe('certificates', () => {
  let authority: { certificate: string; key: KeyObject };
  let filled: Record<string, string>;
  let successor: Record<string, string>;

  before(async () => {
    const [authorityKey, key] = await Promise.all([generateKey(), generateKey()]);
    authority = { certificate: await signAuthority(authorityKey, ISSUED), key: authorityKey };
    const sign = (host: string) => signCertificate(authority, { usage: 'serverAuth', hosts: [host], key }, ISSUED);
    filled = { 'tls.crt': await sign('s3'), 'tls.key': pem(key), 'ca.crt': authority.certificate };
    successor = { 'next.crt': await sign('renamed'), 'next.key': pem(key) };
  });

  for (const [what, changes, host, date, sound] of [
    ['a fresh one', () => ({}), 's3', '2030-01-01', true],
    ['one with four months left', () => ({}), 's3', '2039-09-01', true],
    ['one with two months left', () => ({}), 's3', '2039-11-01', false],
    ['one for another name', () => ({}), 'renamed', '2030-01-01', false],
    ['one whose successor has that name', () => successor, 'renamed', '2030-01-01', true],
    ['one with another key', () => ({ 'tls.key': pem(authority.key) }), 's3', '2030-01-01', false],
    ['garbage', () => ({ 'tls.crt': 'garbage' }), 's3', '2030-01-01', false],
    ['one without the ca.crt that pods mount', () => ({ 'ca.crt': null }), 's3', '2030-01-01', false],
  ] as const) {
    it(`${sound ? 'keeps' : 'replaces'} ${what}`, () => {
      expect(isSound(readTls(secretOf('s', { ...filled, ...changes() })), [host], new Date(date))).to.equal(sound);
    });
  }

  it('keeps the bundle across the swap, and the old certificate in it until that has expired', () => {
    const staged = secretOf('s', { ...filled, ...successor });
    const swapped = secretOf('s', { ...filled, ...promotion(staged, readTls(staged)) });
    expect(atob(bundleOf(secretOf('s', filled)))).to.equal(filled['tls.crt']);
    expect(atob(bundleOf(staged))).to.equal(`${filled['tls.crt']}${successor['next.crt']}`);
    expect(bundleOf(swapped)).to.equal(bundleOf(staged));
    expect(retirement(readTls(swapped), new Date('2039-12-31'))).to.eql({});
    expect(retirement(readTls(swapped), new Date('2040-01-02'))).to.eql({ 'previous.crt': null });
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
