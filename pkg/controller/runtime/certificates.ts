// Writes the CA's Secret and each package's two TLS Secrets. pkg/model/runtime/certificates.ts describes a rotation.
import pLimit from 'p-limit';
import { SECRETS, type Secret } from '../../../apis/builtin.ts';
import { isBeingCollected, type OwnerReference } from '../../../apis/kubernetes.ts';
import type { ProviderRevision } from '../../../apis/revision.ts';
import type { Cache } from '../../client/kube/api.ts';
import {
  AUTHORITY_SECRET,
  buildCaBundle,
  encodeChanges,
  authorityRenewalTime,
  isManagedByOtherController,
  hasLastingCertificate,
  readKeyPair,
  readPem,
  promoteNextCertificate,
  parseTlsSecret,
  renewalTime,
  removeExpiredPrevious,
  type TlsChanges,
  type TlsState,
  generateAuthorityKey,
  generateLeafKey,
  privateKeyPem,
  OWN_AUTHORITY_SECRET,
} from '../../model/runtime/certificates.ts';
import { ownersWithController } from '../../model/runtime/metadata.ts';
import { secretNames } from '../../model/runtime/settings.ts';
import {
  type CertificateAuthority,
  type CertificateRequest,
  expiryTime,
  signAuthority,
  signCertificate,
} from '../../model/runtime/x509.ts';
import { UserError } from '../../util/errors.ts';
import { sameJson } from '../../util/hash.ts';
import type { Context } from '../context.ts';
import type { RuntimeInput } from '../ports.ts';

const DAY_MS = 24 * 3_600_000;

interface Authority extends CertificateAuthority {
  readonly renewalTime: number;
}

interface DesiredCertificate {
  readonly name: string;
  readonly usage: CertificateRequest['usage'];
  readonly hosts: readonly string[];
}

export class Certificates {
  readonly #context: Context;
  readonly #secrets: Cache<Secret>;
  /** By Secret name: the summary of its certificates, which are slow to parse, and the data that it is a summary of. */
  readonly #summaries = new Map<string, { readonly data: Secret['data']; readonly state: TlsState }>();
  readonly #authorityLock = pLimit(1);
  /** The CA, as parsed from this version of its Secret. */
  #authority: (Authority & { readonly secret: Secret }) | undefined;

  constructor(context: Context) {
    this.#context = context;
    this.#secrets = context.cluster.cacheOf(SECRETS);
    this.#secrets.subscribe((after, before) => after ?? this.#summaries.delete(before?.metadata.name ?? ''));
  }

  /** Creates the CA if there is none, so that the first package need not wait for its key to be generated. */
  async ensureAuthority(): Promise<void> {
    await this.#authorityLock(() => this.#loadOrCreateAuthority());
  }

  /** Fills or renews the revision's server and client Secrets. Returns the caBundle that its webhooks need. */
  async prepare(subject: RuntimeInput, hosts: readonly string[]): Promise<string> {
    const { revision } = subject;
    const names = secretNames(revision);
    const server = await this.#ensureSecret(subject, { name: names.server, usage: 'serverAuth', hosts });
    await this.#ensureSecret(subject, { name: names.client, usage: 'clientAuth', hosts: [revision.metadata.name] });

    if (!server || readPem(server, 'tls.crt') === '') {
      throw new UserError(`Secret ${names.server} holds no tls.crt yet. Check the controller that owns that Secret.`);
    }
    return buildCaBundle(server);
  }

  /**
   * Makes `next.crt` the served certificate, provided that it is in `trusted`, the caBundle that the live CRDs have.
   */
  async promote(revision: ProviderRevision, trusted: string): Promise<void> {
    const { server } = secretNames(revision);
    const live = this.#secrets.get(server);
    if (!live || !this.#parse(live).next || isManagedByOtherController(live) || buildCaBundle(live) !== trusted) return;
    await this.#writeSecret(server, live, promoteNextCertificate(live, this.#parse(live)));
    this.#context.events.normal(revision, 'CertificateRenewed', `Secret ${server} holds a new certificate.`);
  }

  /** The time until a certificate of the revision is due for renewal. At most a day, in case the clock jumps. */
  nextCheckMs(revision: ProviderRevision): number {
    const now = this.#context.now().getTime();
    const waits = Object.values(secretNames(revision))
      .flatMap((name) => this.#parse(this.#secrets.get(name)).current ?? [])
      .map((certificate) => renewalTime(certificate) - now);
    return Math.min(DAY_MS, ...waits.filter((wait) => wait > 0));
  }

  /** Issues a certificate if the Secret lacks a lasting one, and makes the revision the Secret's controller. */
  async #ensureSecret(
    { state: cluster, revision, provider }: RuntimeInput,
    desired: DesiredCertificate,
  ): Promise<Secret | undefined> {
    const live = cluster.get(SECRETS, desired.name);
    if (live && (isManagedByOtherController(live) || isBeingCollected(revision))) return live;

    const state = this.#parse(live);
    const now = this.#context.now();
    // A client certificate names the revision that it was issued for, but later revisions can use it too.
    const valid = hasLastingCertificate(state, desired.usage === 'serverAuth' ? desired.hosts : [], now);
    const changes = {
      ...removeExpiredPrevious(state, now),
      ...(valid ? {} : await this.#issueCertificate(desired, state)),
    };
    const owners = ownersWithController(live, revision, provider);
    if (Object.keys(changes).length === 0 && sameJson(owners, live?.metadata.ownerReferences)) return live;
    return this.#writeSecret(desired.name, live, changes, owners);
  }

  /** Signs a new certificate. It goes to `next.crt` if the Secret already has a server certificate in use. */
  async #issueCertificate({ name, usage, hosts }: DesiredCertificate, { current }: TlsState): Promise<TlsChanges> {
    const [authority, key] = await Promise.all([
      this.#authorityLock(() => this.#loadOrCreateAuthority()),
      generateLeafKey(),
    ]);
    const now = this.#context.now();
    const certificate = signCertificate(authority, { usage, hosts, key }, now);
    const pair: TlsChanges =
      usage === 'serverAuth' && current
        ? { 'next.crt': certificate, 'next.key': privateKeyPem(key) }
        : { 'tls.crt': certificate, 'tls.key': privateKeyPem(key), 'next.crt': null, 'next.key': null };
    const changes = { ...pair, 'ca.crt': authority.certificate };
    // A new Secret will hold just this certificate, so it need not be parsed.
    const state = { current: { expiresAt: expiryTime(now), hosts }, authorityRenewalTime: authority.renewalTime };
    if (!this.#secrets.get(name)) this.#summaries.set(name, { data: newSecretData(changes), state });
    return changes;
  }

  /** Returns the CA, creating or renewing its Secret if needed. An existing key is never replaced. */
  async #loadOrCreateAuthority(): Promise<Authority> {
    const hasCrossplanesKey = readPem(this.#secrets.get(AUTHORITY_SECRET), 'tls.key') !== '';
    const name =
      this.#context.cluster.state.mode === 'beside' && !hasCrossplanesKey ? OWN_AUTHORITY_SECRET : AUTHORITY_SECRET;
    const live = this.#secrets.get(name);
    const now = this.#context.now();
    const known = this.#authority;
    if (known && known.secret === live && now.getTime() < known.renewalTime) return known;

    const current = readKeyPair(live, 'tls');
    const stored = readPem(live, 'tls.crt');
    if (stored !== '' && readPem(live, 'tls.key') !== '' && current?.key.asymmetricKeyType !== 'rsa') {
      throw new UserError(
        `Secret ${name} does not hold a certificate and its RSA key. Correct it, or delete it to get a new one.`,
      );
    }
    const renewAt = current ? authorityRenewalTime(current.certificate) : 0;
    if (live && current && now.getTime() < renewAt) {
      this.#authority = { certificate: stored, key: current.key, secret: live, renewalTime: renewAt };
      return this.#authority;
    }

    const key = current?.key ?? (await generateAuthorityKey());
    const certificate = signAuthority(key, now, current && stored);
    await this.#writeSecret(name, live, { 'tls.crt': certificate, 'tls.key': privateKeyPem(key) });
    return { certificate, key, renewalTime: renewalTime({ expiresAt: expiryTime(now) }) };
  }

  /** Creates or patches the Secret. An update would lose data, as the cache holds only the Secret's TLS keys. */
  #writeSecret(
    name: string,
    live: Secret | undefined,
    changes: TlsChanges,
    owners?: OwnerReference[],
  ): Promise<Secret> {
    const secrets = this.#secrets;
    if (!live) {
      const metadata = { name, ownerReferences: owners };
      return secrets.create({ apiVersion: 'v1', kind: 'Secret', metadata, data: newSecretData(changes) });
    }
    const metadata = { resourceVersion: live.metadata.resourceVersion, ownerReferences: owners };
    return secrets.patch(name, { metadata, data: encodeChanges(changes) });
  }

  #parse(secret: Secret | undefined): TlsState {
    if (!secret) return {};
    const { metadata, data } = secret;
    const known = this.#summaries.get(metadata.name);
    const state = known && sameJson(known.data, data) ? known.state : parseTlsSecret(secret);
    this.#summaries.set(metadata.name, { data, state });
    return state;
  }
}

function newSecretData(changes: TlsChanges): Secret['data'] {
  return Object.fromEntries(
    Object.entries(encodeChanges(changes)).flatMap(([key, text]) => (text ? [[key, text]] : [])),
  );
}
