// RSA 2048 keys, made off the main thread.
import { createPrivateKey, generatePrime, type KeyObject } from 'node:crypto';

const EXPONENT = 65_537n;
const PRIME_BITS = 1024;

/**
 * Builds a key from two of OpenSSL's random primes, with the checks of FIPS 186-5, A.1.3. `generateKeyPair` gives the
 * same kind of key, but searches for auxiliary primes too and takes more than twice the time, for every package.
 */
export async function generateKey(): Promise<KeyObject> {
  for (;;) {
    const key = keyFromPrimes(await randomPrime(), await randomPrime());
    if (key) return key;
  }
}

/** Undefined for the rare primes that make no sound key. */
export function keyFromPrimes(p: bigint, q: bigint): KeyObject | undefined {
  const n = p * q;
  const totient = ((p - 1n) * (q - 1n)) / euclid(p - 1n, q - 1n).divisor;
  const farApart = (p > q ? p - q : q - p) > 1n << BigInt(PRIME_BITS - 100);
  if (!farApart || n >> BigInt(2 * PRIME_BITS - 1) !== 1n || totient % EXPONENT === 0n) return undefined;

  const d = euclid(EXPONENT, totient).inverse;
  if (d <= 1n << BigInt(PRIME_BITS)) return undefined;
  const parts = { n, e: EXPONENT, d, p, q, dp: d % (p - 1n), dq: d % (q - 1n), qi: euclid(q, p).inverse };
  const encoded = Object.fromEntries(Object.entries(parts).map(([name, value]) => [name, base64url(value)]));
  return createPrivateKey({ format: 'jwk', key: { kty: 'RSA', ...encoded } });
}

function randomPrime(): Promise<bigint> {
  return new Promise((resolve, reject) => {
    generatePrime(PRIME_BITS, { bigint: true }, (error, prime) => (error ? reject(error) : resolve(prime)));
  });
}

/** The greatest common divisor and, where that is 1, the inverse of `value` modulo `modulus`. */
function euclid(value: bigint, modulus: bigint): { divisor: bigint; inverse: bigint } {
  let [divisor, rest, inverse, next] = [value, modulus, 1n, 0n];
  while (rest !== 0n) [divisor, rest, inverse, next] = [rest, divisor % rest, next, inverse - (divisor / rest) * next];
  return { divisor, inverse: (inverse + modulus) % modulus };
}

function base64url(value: bigint): string {
  const hex = value.toString(16);
  return Buffer.from(hex.length % 2 === 0 ? hex : `0${hex}`, 'hex').toString('base64url');
}
