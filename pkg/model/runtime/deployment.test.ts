import { expect } from 'chai';
import { ImageConfig } from '../../../apis/image-config.ts';
import { DIGEST, VERIFIED_IMAGES } from '../../../apis/metadata.ts';
import { podTemplate, revisionOf, runtimeConfig, settingsOf } from '../../../test/support/runtime.ts';
import { ClusterState } from '../state/cluster-state.ts';
import { ObjectIndex } from '../state/object-index.ts';
import { renderDeployment } from './deployment.ts';
import { unverifiedImages } from './images.ts';
import { accountName, managesAccount, runtimeSettings, serviceName, type RuntimeSettings } from './settings.ts';

const SHA = `sha256:${'a'.repeat(64)}`;
const revision = revisionOf('s3');

const podOf = (settings: RuntimeSettings) => renderDeployment(settings, 'ns').spec?.template;
const containerOf = (settings: RuntimeSettings) => podOf(settings)?.spec?.containers[0];
const names = (items?: readonly { name?: string }[]) => items?.map(({ name }) => name);
const imageConfig = (spec: object) =>
  ImageConfig.parse({
    apiVersion: 'pkg.crossplane.io/v1beta1',
    kind: 'ImageConfig',
    metadata: { name: 'config' },
    spec: { matchImages: [{ prefix: 'r.example.com' }], ...spec },
  });

describe('renderDeployment', () => {
  it("appends to the runtime config's lists in Crossplane's order, and moves the runtime container first", () => {
    const runtime = { name: 'package-runtime', env: [{ name: 'MINE' }], volumeMounts: [{ name: 'mine' }] };
    const pod = podOf(
      settingsOf(revision, podTemplate({ containers: [{ name: 'proxy' }, runtime], volumes: [{ name: 'mine' }] })),
    );
    expect(names(pod?.spec?.containers)).to.eql(['package-runtime', 'proxy']);
    expect(names(pod?.spec?.volumes)).to.eql(['mine', 'tls-client-certs', 'tls-server-certs']);
    expect(names(pod?.spec?.containers[0]?.volumeMounts)).to.eql(['mine', 'tls-client-certs', 'tls-server-certs']);
    expect(names(pod?.spec?.containers[0]?.env)?.join(' ')).to.equal(
      'MINE TLS_CLIENT_CERTS_DIR TLS_SERVER_CERTS_DIR POD_NAMESPACE PROVIDER_NAME REVISION_NAME REVISION_UID WEBHOOK_TLS_CERT_DIR',
    );
  });

  it('lets the config win for the image, ports and whole security contexts, but not for pulling', () => {
    const given = {
      image: 'debug',
      imagePullPolicy: 'Never',
      securityContext: {},
      ports: [{ name: 'metrics', containerPort: 1 }],
    };
    const spec = {
      containers: [{ name: 'package-runtime', ...given }],
      securityContext: { fsGroup: 5 },
      imagePullSecrets: [{ name: 'lost' }],
    };
    const pulling = revisionOf('s3', { spec: { packagePullSecrets: [{ name: 'own' }] } });
    const login = imageConfig({ registry: { authentication: { pullSecretRef: { name: 'login' } } } });
    const pod = podOf(settingsOf(pulling, podTemplate(spec), [login]));
    expect(pod?.spec?.containers[0]).to.deep.include({
      image: 'debug',
      imagePullPolicy: 'IfNotPresent',
      securityContext: {},
    });
    expect(pod?.spec?.containers[0]?.ports?.map(({ containerPort }) => containerPort)).to.eql([1, 9443]);
    expect(pod?.spec).to.deep.include({
      securityContext: { fsGroup: 5 },
      imagePullSecrets: [{ name: 'own' }, { name: 'login' }],
    });
    expect(pod?.metadata?.annotations).to.include({ 'prometheus.io/port': '1' });
  });

  it('adds no scrape annotation once the config has decided on scraping', () => {
    const annotations = { 'prometheus.io/scrape': 'false' };
    expect(podOf(settingsOf(revision, podTemplate({}, { annotations })))?.metadata?.annotations).to.eql(annotations);
  });

  for (const [why, image, configs, expected] of [
    ['pins a tag to the digest that was checked', 'r.example.com/a/b:v1', [], `r.example.com/a/b:v1@${SHA}`],
    ['spells out Docker Hub', 'docker.io/a/b:v1', [], `index.docker.io/a/b:v1@${SHA}`],
    [
      'follows a mirror',
      'r.example.com/a/b:v1',
      [{ rewriteImage: { prefix: 'm.example.com' } }],
      `m.example.com/a/b:v1@${SHA}`,
    ],
    [
      'pins what was verified',
      'r.example.com/a/b:v1',
      [{ verification: { provider: 'Cosign' } }],
      `r.example.com/a/b:v1@${SHA}`,
    ],
  ] as const) {
    it(why, () => {
      const subject = revisionOf('s3', { spec: { image }, metadata: { annotations: { [DIGEST]: SHA } } });
      expect(containerOf(settingsOf(subject, {}, configs.map(imageConfig)))?.image).to.equal(expected);
    });
  }

  it('leaves the tag alone under packagePullPolicy Never', () => {
    const subject = revisionOf('s3', {
      spec: { packagePullPolicy: 'Never' },
      metadata: { annotations: { [DIGEST]: SHA } },
    });
    expect(containerOf(settingsOf(subject))?.image).to.equal('r.example.com/acme/s3:v1');
  });

  it("pins a runtime config's images that a policy covers, and verifies them again under another policy", () => {
    const containers = [
      { name: 'package-runtime', image: 'elsewhere.example.com/fork:v1' },
      { name: 'proxy', image: 'elsewhere.example.com/proxy:v1' },
    ];
    const config = podTemplate({ containers, initContainers: [{ name: 'init', image: 'r.example.com/init:v1' }] });
    const policy = (cosign?) => [imageConfig({ verification: { provider: 'Cosign', cosign } })];
    const unverified = unverifiedImages(settingsOf(revision, config, policy()).images);
    expect(unverified.map(({ settings }) => settings.image)).to.eql([containers[0].image, 'r.example.com/init:v1']);

    const record = JSON.stringify(Object.fromEntries(unverified.map(({ key }) => [key, SHA])));
    const verified = revisionOf('s3', { metadata: { annotations: { [VERIFIED_IMAGES]: record } } });
    const { spec } = podOf(settingsOf(verified, config, policy()));
    expect([...spec.containers, ...spec.initContainers].map(({ image }) => image.endsWith(SHA))).to.eql([
      true,
      false,
      true,
    ]);
    expect(unverifiedImages(settingsOf(verified, config, policy({ authorities: [] })).images)).to.have.length(2);
  });
});

describe('runtimeSettings', () => {
  it("prefers an ImageConfig's runtime config to the package's", () => {
    const settings = settingsOf(revision, {}, [imageConfig({ runtime: { configRef: { name: 'fleet' } } })]);
    expect(settings.config.metadata.name).to.equal('fleet');
  });

  for (const [why, spec, config, words] of [
    ['a missing config', {}, undefined, 'DeploymentRuntimeConfig default does not exist'],
    ['another kind', { runtimeConfigRef: { name: 'x', kind: 'ControllerConfig' } }, {}, 'names a ControllerConfig'],
    [
      'a malformed template',
      {},
      podTemplate({ containers: 'one' }),
      'spec.deploymentTemplate.spec.template.spec.containers',
    ],
  ] as const) {
    it(`explains ${why}`, () => {
      const sources = new ClusterState(new ObjectIndex(config ? [runtimeConfig('default', config)] : []));
      expect(runtimeSettings(revisionOf('s3', { spec }), sources)).to.contain(words);
    });
  }

  for (const [why, spec, account, managed] of [
    ['the revision', {}, 's3-1', true],
    ['the account template', { serviceAccountTemplate: { metadata: { name: 'irsa' } } }, 'irsa', true],
    ["the pod template, as the user's own", podTemplate({ serviceAccountName: 'mine' }), 'mine', false],
  ] as const) {
    it(`names the account after ${why}`, () => {
      const settings = settingsOf(revision, spec);
      expect([accountName(settings), managesAccount(settings)]).to.eql([account, managed]);
    });
  }

  it('derives a valid Service name from any package name', () => {
    const derived = ['s3', 'aws.s3.prod', '3scale'].map((name) => serviceName({ revision: revisionOf(name) }));
    expect(derived).to.eql(['s3', 'aws-s3-prod', 'provider-3scale']);
  });
});
