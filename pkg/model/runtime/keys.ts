// Private keys for the certificate authority and for the certificates that it signs.
import { generateKeyPair, type KeyObject } from 'node:crypto';
import { promisify } from 'node:util';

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
