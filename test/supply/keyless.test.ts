import { generateKeyPairSync } from 'node:crypto';
import { expect } from 'chai';
import { cosignTag } from '../../pkg/client/oci/attachments.ts';
import { RegistryError } from '../../pkg/client/oci/errors.ts';
import { policy } from './cosign.ts';
import { imageConfig, secret, sourceWith, type Surroundings } from './fixtures.ts';
import { failureOf, meta } from './images.ts';
import { TestRegistry } from './server.ts';
import { createSigstore, SIGNED_AT, type Attachment, type Identity } from './sigstore.ts';

const SUBJECT = 'https://git.test/acme/release.yaml@main';
const ISSUER = 'https://tokens.test';

describe('signatures from a private Sigstore', () => {
  let registry: TestRegistry;
  let sigstore: Awaited<ReturnType<typeof createSigstore>>;
  let workflow: Identity;
  let [image, digest] = ['', ''];

  beforeEach(async () => {
    [registry, sigstore] = await Promise.all([new TestRegistry().start(), createSigstore()]);
    workflow = await sigstore.certify(SUBJECT, ISSUER);
    image = await registry.publish('acme/s3:v1', meta());
    digest = registry.tags.get('acme/s3:v1') ?? '';
  });
  afterEach(() => registry.stop());

  const manifestOf = (attachments: readonly Attachment[]) =>
    registry.image(
      attachments.map(({ bytes, mediaType, annotations }) => registry.add(bytes, mediaType, { annotations })),
    );
  const attach = (...attachments: Attachment[]) =>
    registry.tags.set(`acme/s3:${cosignTag(digest, 'sig')}`, manifestOf(attachments).digest);
  const load = (authority: object, more: Surroundings = {}) => {
    const configs = [imageConfig('signed', registry.host, policy({ name: 'ci', ...authority }))];
    return sourceWith({ configs, trustedRoot: sigstore.trustedRoot, ...more }).load(image);
  };
  const keyless = (identity: object = { subject: SUBJECT, issuer: ISSUER }, more: object = {}) => ({
    keyless: { identities: [identity], ...more },
  });
  const refusal = async (...args: Parameters<typeof load>) => (await failureOf(load(...args))).message;

  it('matches identities exactly, or by an expression', async () => {
    attach(sigstore.tagSignature(workflow, digest));
    await load(keyless());
    for (const subjectRegExp of ['(?i)^https://GIT\\.test/acme/', '@main$', 'https://git\\.test/acme/.+']) {
      await load(keyless({ subjectRegExp, issuer: ISSUER }));
    }
    const partial = ['git\\.test/acme/', 'https://git\\.test/acme/', '^other|acme'].map((subjectRegExp) => ({
      subjectRegExp,
    }));
    for (const identity of [
      ...partial,
      { subject: 'https://git.test/acme' },
      { subject: SUBJECT, issuerRegExp: '^other' },
      {},
    ]) {
      expect(await refusal(keyless(identity))).to.include(`by ${SUBJECT} of ${ISSUER}`);
    }
    expect(await refusal(keyless({ subjectRegExp: '(' }))).to.include('regexp');
  });

  it('finds a bundle through the referrers API', async () => {
    const bundle = sigstore.bundleSignature(workflow, digest);
    const manifests = [{ ...manifestOf([bundle]), artifactType: bundle.mediaType }];
    registry.hook = ({ url }) =>
      url.pathname.includes('/referrers/') ? [200, {}, JSON.stringify({ manifests })] : undefined;
    expect((await load(keyless())).digest).to.equal(digest);
  });

  it('trusts nothing but the root, the public one unless told otherwise', async () => {
    attach(sigstore.tagSignature(workflow, digest));
    const foreign = (await createSigstore()).trustedRoot;
    const swapping = (part: keyof typeof foreign) => ({
      trustedRoot: { ...sigstore.trustedRoot, [part]: foreign[part] },
    });
    expect(await refusal(keyless(), { trustedRoot: undefined })).to.include('certificate chain');
    expect(await refusal(keyless(), swapping('certificateAuthorities'))).to.include('certificate chain');
    expect(await refusal(keyless(), { ...swapping('tlogs'), allowUnlogged: true })).to.include('inclusion promise');
    expect(await refusal(keyless(), swapping('ctlogs'))).to.include('SCT');
    await load(keyless(undefined, { insecureIgnoreSCT: true }), swapping('ctlogs'));
  });

  it('refuses a borrowed certificate and a late signature, and looks past them and past junk', async () => {
    const borrowed = { ...(await sigstore.certify('https://other.test', ISSUER)), pem: workflow.pem };
    const late = sigstore.tagSignature(workflow, digest, { at: SIGNED_AT + 3_600_000 });
    const bad = [sigstore.tagSignature(borrowed, digest), late, { ...late, bytes: Buffer.from('junk') }];
    attach(...bad);
    expect(await refusal(keyless())).to.match(/signature verification failed.*certificate chain.*malformed/);
    attach(...bad, sigstore.tagSignature(workflow, digest));
    await load(keyless());
  });

  it("checks a key's log entry, for each type of key and hash", async () => {
    const pairs = [
      [generateKeyPairSync('ec', { namedCurve: 'P-384' }), 'sha384'],
      [generateKeyPairSync('rsa', { modulusLength: 2048 }), 'sha512'],
      [generateKeyPairSync('ed25519'), 'sha256'],
    ] as const;
    for (const [{ publicKey, privateKey }, hash] of pairs) {
      const pem = publicKey.export({ type: 'spki', format: 'pem' }).toString();
      attach(sigstore.tagSignature({ key: privateKey, pem }, digest, { hash }));
      const authority = { key: { secretRef: { name: 'key', key: 'pub' }, hashAlgorithm: hash } };
      const secrets = [secret('key', 'pub', pem)];
      await load(authority, { secrets });
      expect(await refusal(authority, { secrets, trustedRoot: undefined })).to.include('inclusion promise');
    }
  });

  it('accepts an attestation that Rekor v2 logged, unless the entry is for other bytes', async () => {
    const { publicKey, privateKey: key } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    const pem = publicKey.export({ type: 'spki', format: 'pem' }).toString();
    const predicateType = 'https://spdx.dev/Document';
    const authority = {
      key: { secretRef: { name: 'key', key: 'pub' } },
      attestations: [{ name: 'sbom', predicateType }],
    };
    const secrets = [secret('key', 'pub', pem)];
    const refer = (logged?: string) => {
      const manifests = [manifestOf([sigstore.attestationV2({ key, pem }, digest, predicateType, logged)])];
      registry.hook = ({ url }) =>
        url.pathname.includes('/referrers/') ? [200, {}, JSON.stringify({ manifests })] : undefined;
    };
    refer('other bytes');
    expect(await refusal(authority, { secrets })).to.include('digest mismatch');
    refer();
    expect((await load(authority, { secrets })).digest).to.equal(digest);
  });

  it('downloads nothing while the signatures cannot be reached, and says that it is the registry', async () => {
    registry.hook = ({ url }) => (url.pathname.endsWith('.sig') ? [501] : undefined);
    expect(await failureOf(load(keyless()))).to.be.instanceOf(RegistryError);
    expect(registry.requestsFor('/blobs/')).to.deep.equal([]);
  });
});
