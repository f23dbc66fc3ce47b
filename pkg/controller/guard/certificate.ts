// Keeps a TLS certificate in the guard's Secret, and the caBundle of its webhooks in step with that certificate.
// Every replica runs this. All writes are conditional, so the first replica to write wins and the others use its result.
import { type Secret, SECRETS, VALIDATING_WEBHOOKS } from '../../../apis/builtin.ts';
import { GUARD_NAME, GuardWebhooks } from '../../../apis/guard.ts';
import { patchIfUnchanged } from '../../cluster/patch.ts';
import {
  buildCaBundle,
  encodeChanges,
  generateAuthorityKey,
  generateLeafKey,
  hasLastingCertificate,
  isManagedByOtherController,
  parseTlsSecret,
  privateKeyPem,
  promoteNextCertificate,
  readPem,
  type TlsChanges,
} from '../../model/runtime/certificates.ts';
import { signAuthority, signCertificate } from '../../model/runtime/x509.ts';
import { UserError } from '../../util/errors.ts';
import { sameJson } from '../../util/hash.ts';
import type { Context } from '../context.ts';

const DAY_MS = 24 * 3_600_000;

/** Calls `serve` with the certificate and its key, as PEM, once the webhooks trust it, and again after each renewal. */
export async function maintainCertificate(
  context: Context,
  serve: (pair: { readonly cert: string; readonly key: string }) => void,
): Promise<void> {
  const { caches, namespace } = context;
  const fieldSelector = `metadata.name=${GUARD_NAME}`;
  const [secrets, configurations] = await Promise.all([
    caches.objects(SECRETS, { namespace, fieldSelector }),
    caches.objects(VALIDATING_WEBHOOKS, { fieldSelector }),
  ]);
  const host = `${GUARD_NAME}.${namespace}.svc`;

  const store = (secret: Secret, changes: TlsChanges) =>
    patchIfUnchanged(secrets, { object: secret, patch: { data: encodeChanges(changes) } });

  const trust = async (caBundle: string) => {
    const configuration = configurations.get(GUARD_NAME);
    if (!configuration) return;
    const present = GuardWebhooks.parse(configuration).webhooks;
    const webhooks = present.map((webhook) => ({ ...webhook, clientConfig: { ...webhook.clientConfig, caBundle } }));
    if (!sameJson(present, webhooks))
      await patchIfUnchanged(configurations, { object: configuration, patch: { webhooks } });
  };

  const queue = context.queue('guard-certificate', async () => {
    let secret = secrets.get(GUARD_NAME);
    if (!secret) throw new UserError(`Secret ${GUARD_NAME} is missing. Upgrade the chart again to create it.`);
    const isOwn = !isManagedByOtherController(secret);
    const stored = parseTlsSecret(secret);
    if (isOwn && !hasLastingCertificate(stored, [host], context.now()))
      secret = await store(secret, await issueCertificate(host, stored.current ? 'next' : 'tls', context.now()));
    await trust(buildCaBundle(secret));
    const tls = parseTlsSecret(secret);
    if (isOwn && tls.next) secret = await store(secret, promoteNextCertificate(secret, tls));
    if (tls.current) serve({ cert: readPem(secret, 'tls.crt'), key: readPem(secret, 'tls.key') });
    return { retryAfterMs: DAY_MS };
  });
  for (const cache of [secrets, configurations]) cache.subscribe(() => queue.add(GUARD_NAME));
  queue.add(GUARD_NAME);
}

/**
 * The caBundle holds this certificate itself, so the key of the CA that signs it is discarded.
 */
async function issueCertificate(host: string, slot: 'tls' | 'next', now: Date): Promise<TlsChanges> {
  const [authorityKey, key] = await Promise.all([generateAuthorityKey(), generateLeafKey()]);
  const authority = { key: authorityKey, certificate: signAuthority(authorityKey, now) };
  const certificate = signCertificate(authority, { usage: 'serverAuth', hosts: [host], key }, now);
  return { [`${slot}.crt`]: certificate, [`${slot}.key`]: privateKeyPem(key), 'ca.crt': authority.certificate };
}
