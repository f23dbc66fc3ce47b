// Keeps the certificate authority and each package's two TLS Secrets. pkg/model/runtime/certificates.ts has the steps.
import pLimit from 'p-limit';
import { SECRETS, type Secret } from '../../../apis/builtin.ts';
import { isBeingCollected, type OwnerReference } from '../../../apis/kubernetes.ts';
import type { ProviderRevision } from '../../../apis/revision.ts';
import type { Cache } from '../../client/kube/api.ts';
import {
  AUTHORITY_SECRET,
  bundleOf,
  isAuthorityDue,
  isManagedElsewhere,
  isValidFor,
  pemIn,
  promotion,
  readTls,
  renewalTime,
  retirement,
  type TlsChanges,
  type TlsState,
} from '../../model/runtime/certificates.ts';
import { generateAuthorityKey, generateLeafKey, privateKeyPem } from '../../model/runtime/keys.ts';
import { controlledBy } from '../../model/runtime/metadata.ts';
import { secretNames } from '../../model/runtime/settings.ts';
import type { CertificateAuthority, CertificateRequest } from '../../model/runtime/x509.ts';
import { UserError } from '../../util/errors.ts';
import { sameJson } from '../../util/hash.ts';
import type { Context } from '../context.ts';
import type { RuntimeInput } from '../ports.ts';

const DAY_MS = 24 * 3_600_000;

interface DesiredCertificate {
  readonly name: string;
  readonly usage: CertificateRequest['usage'];
  readonly hosts: readonly string[];
}

export class Certificates {
  readonly #context: Context;
  readonly #secrets: Cache<Secret>;
  readonly #states = new WeakMap<Secret, TlsState>();
  readonly #authorityLock = pLimit(1);

  constructor(context: Context) {
    this.#context = context;
    this.#secrets = context.cluster.cacheOf(SECRETS);
  }

  /** Makes the authority if there is none, so that the first package need not wait for it. */
  async ensureAuthority(): Promise<void> {
    await this.#authorityLock(() => this.#authority());
  }

  /** Fills or renews both Secrets, and gives the bundle that webhooks must trust. */
  async prepare(subject: RuntimeInput, hosts: readonly string[]): Promise<string> {
    const { revision } = subject;
    const names = secretNames(revision);
    const server = await this.#ensureSecret(subject, { name: names.server, usage: 'serverAuth', hosts });
    await this.#ensureSecret(subject, { name: names.client, usage: 'clientAuth', hosts: [revision.metadata.name] });

    if (!server || pemIn(server, 'tls.crt') === '') {
      throw new UserError(
        `Secret ${names.server} holds no tls.crt yet. It is waiting for the controller that owns it.`,
      );
    }
    return bundleOf(server);
  }

  /** Puts a waiting server certificate to use. It must be in `trusted`, the bundle that the installed objects carry. */
  async promote(revision: ProviderRevision, trusted: string): Promise<void> {
    const { server } = secretNames(revision);
    const live = this.#secrets.get(server);
    if (!live || !this.#stateOf(live).next || isManagedElsewhere(live) || bundleOf(live) !== trusted) return;
    await this.#write(server, live, promotion(live, this.#stateOf(live)));
    this.#context.events.normal(revision, 'CertificateRenewed', `Secret ${server} holds a new certificate.`);
  }

  /** When to look again. At most a day, which also covers a clock that jumps. */
  nextCheckMs(revision: ProviderRevision): number {
    const now = this.#context.now().getTime();
    const waits = Object.values(secretNames(revision))
      .flatMap((name) => this.#stateOf(this.#secrets.get(name)).current ?? [])
      .map(({ certificate }) => renewalTime(certificate) - now);
    return Math.min(DAY_MS, ...waits.filter((wait) => wait > 0));
  }

  async #ensureSecret(
    { state: cluster, revision, provider }: RuntimeInput,
    desired: DesiredCertificate,
  ): Promise<Secret | undefined> {
    const live = cluster.get(SECRETS, desired.name);
    if (live && (isManagedElsewhere(live) || isBeingCollected(revision))) return live;

    const state = this.#stateOf(live);
    const now = this.#context.now();
    // A client certificate names the revision that it was made for, and serves the later ones as well.
    const valid = isValidFor(state, desired.usage === 'serverAuth' ? desired.hosts : [], now);
    const changes = { ...retirement(state, now), ...(valid ? {} : await this.#issue(desired, state)) };
    const owners = controlledBy(live, revision, provider);
    if (Object.keys(changes).length === 0 && sameJson(owners, live?.metadata.ownerReferences)) return live;
    const written = await this.#write(desired.name, live, changes, owners);
    // Only its owner has changed, as at every upgrade, and keys are slow to parse.
    if (Object.keys(changes).length === 0) this.#states.set(written, state);
    return written;
  }

  async #issue({ usage, hosts }: DesiredCertificate, { current }: TlsState): Promise<TlsChanges> {
    const [authority, key, { signCertificate }] = await Promise.all([
      this.#authorityLock(() => this.#authority()),
      generateLeafKey(),
      import('../../model/runtime/x509.ts'),
    ]);
    const certificate = await signCertificate(authority, { usage, hosts, key }, this.#context.now());
    const pair: TlsChanges =
      usage === 'serverAuth' && current
        ? { 'next.crt': certificate, 'next.key': privateKeyPem(key) }
        : { 'tls.crt': certificate, 'tls.key': privateKeyPem(key), 'next.crt': null, 'next.key': null };
    return { ...pair, 'ca.crt': authority.certificate };
  }

  /** Never replaced while it holds one that someone may rely on. */
  async #authority(): Promise<CertificateAuthority> {
    const live = this.#secrets.get(AUTHORITY_SECRET);
    const { current } = this.#stateOf(live);
    const stored = pemIn(live, 'tls.crt');
    if (stored !== '' && pemIn(live, 'tls.key') !== '' && current?.key.asymmetricKeyType !== 'rsa') {
      throw new UserError(
        `Secret ${AUTHORITY_SECRET} does not hold a certificate and its RSA key. Correct it, or delete it to get a new one.`,
      );
    }
    const now = this.#context.now();
    if (current && !isAuthorityDue(current.certificate, now)) return { certificate: stored, key: current.key };

    const [key, { signAuthority }] = await Promise.all([
      current?.key ?? generateAuthorityKey(),
      import('../../model/runtime/x509.ts'),
    ]);
    const certificate = await signAuthority(key, now, current && stored);
    await this.#write(AUTHORITY_SECRET, live, { 'tls.crt': certificate, 'tls.key': privateKeyPem(key) });
    return { certificate, key };
  }

  /** A patch, as the cache holds only some of a Secret's keys. */
  #write(name: string, live: Secret | undefined, changes: TlsChanges, owners?: OwnerReference[]): Promise<Secret> {
    const secrets = this.#secrets;
    const entries = Object.entries(changes).map(
      ([key, pem]) => [key, pem && Buffer.from(pem).toString('base64')] as const,
    );
    if (live) {
      const metadata = { resourceVersion: live.metadata.resourceVersion, ownerReferences: owners };
      return secrets.patch(name, { metadata, data: Object.fromEntries(entries) });
    }
    const data = Object.fromEntries(entries.flatMap(([key, value]) => (value ? [[key, value] as const] : [])));
    return secrets.create({ apiVersion: 'v1', kind: 'Secret', metadata: { name, ownerReferences: owners }, data });
  }

  #stateOf(secret: Secret | undefined): TlsState {
    if (!secret) return {};
    const state = this.#states.get(secret) ?? readTls(secret);
    this.#states.set(secret, state);
    return state;
  }
}
