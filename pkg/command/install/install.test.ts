import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect } from 'chai';
import { BASE_IMAGE, IMAGE_SETTINGS } from './artifacts.ts';
import { checkKubernetesVersion } from './checks.ts';
import { inheritFromCrossplane } from './crossplane-values.ts';
import { listDependencies } from './image-files.ts';
import { rolloutObstacle } from './wait.ts';

describe("install: xfam's image", () => {
  it("has the settings of the Dockerfile's last stage", () => {
    const stage = `FROM ${readFileSync('Dockerfile', 'utf8').split('\nFROM ').at(-1)}`;
    const all = (instruction) => [...stage.matchAll(new RegExp(`^${instruction} (.*)`, 'gm'))].map(([, rest]) => rest);
    expect(all('FROM')).to.eql([BASE_IMAGE]);
    expect({
      WorkingDir: all('WORKDIR').at(-1),
      User: all('USER')[0],
      Env: all('ENV').join(' ').split(' '),
      ExposedPorts: Object.fromEntries(
        all('EXPOSE')[0]
          .split(' ')
          .map((port) => [`${port}/tcp`, {}]),
      ),
      Entrypoint: JSON.parse(all('ENTRYPOINT')[0]),
      Cmd: JSON.parse(all('CMD')[0]),
    }).to.eql(IMAGE_SETTINGS);
  });

  // xfam needs a and b@1, and a needs b@2.
  const layouts = {
    'a checkout': { '.': 'xfam', 'node_modules/a': 'a', 'node_modules/b': 'b1', 'node_modules/a/node_modules/b': 'b2' },
    'a project that hoists the other version': {
      'node_modules/xfam': 'xfam',
      'node_modules/a': 'a',
      'node_modules/b': 'b2',
      'node_modules/xfam/node_modules/b': 'b1',
    },
  };
  const packages = {
    xfam: { name: 'xfam', version: '1', dependencies: { b: '1', a: '1' }, devDependencies: { absent: '1' } },
    a: { name: 'a', version: '1', dependencies: { b: '2' } },
    b1: {
      name: 'b',
      version: '1',
      peerDependencies: { absent: '1' },
      peerDependenciesMeta: { absent: { optional: true } },
    },
    b2: { name: 'b', version: '2', dependencies: { a: '1' } },
  };
  for (const [name, layout] of Object.entries(layouts)) {
    it(`lays the dependencies out alike from ${name}`, () => {
      const dir = mkdtempSync(join(tmpdir(), 'xfam-layout-'));
      try {
        for (const [path, which] of Object.entries(layout)) {
          mkdirSync(join(dir, path), { recursive: true });
          writeFileSync(join(dir, path, 'package.json'), JSON.stringify(packages[which]));
        }
        expect(listDependencies(join(dir, Object.keys(layout)[0])).map((it) => `${it.imagePath}@${it.version}`)).to.eql(
          ['app/node_modules/a@1', 'app/node_modules/b@1', 'app/node_modules/a/node_modules/b@2'],
        );
      } finally {
        rmSync(dir, { recursive: true });
      }
    });
  }
});

describe('install: the version of Kubernetes', () => {
  for (const [version, problems, warnings] of [
    ['v1.26.15', 1, 0],
    ['v1.29.3-eks-adc7111', 0, 1],
    ['v1.30.0+k3s1', 0, 0],
  ]) {
    it(`${version} gives ${problems} problems and ${warnings} warnings`, () => {
      expect(Object.values(checkKubernetesVersion(version)).map(({ length }) => length)).to.eql([problems, warnings]);
    });
  }
});

describe("install: Crossplane's settings", () => {
  const inherit = (container, pod = {}, account?) =>
    inheritFromCrossplane(
      { spec: { template: { spec: { containers: [{ args: ['core'], ...container }], ...pod } } } },
      account,
    );
  const bundle = { env: [{ name: 'CA_BUNDLE_PATH', value: '/certs/ca.pem' }] };
  const volumeMounts = [
    { name: 'other', mountPath: '/config' },
    { name: 'ca', mountPath: '/certs' },
  ];

  it('include the pull secrets of the account and the pod, and the key of the CA bundle', () => {
    const volumes = [
      { name: 'other', configMap: { name: 'other' } },
      { name: 'ca', configMap: { name: 'cas', items: [{ key: 'bundle', path: 'ca.pem' }] } },
    ];
    const pod = { volumes, imagePullSecrets: [{ name: 'a' }, { name: 'b' }] };
    expect(inherit({ ...bundle, volumeMounts }, pod, { imagePullSecrets: [{ name: 'a' }] })).to.eql({
      values: { imagePullSecrets: ['a', 'b'], registryCaBundleConfig: { name: 'cas', key: 'bundle' } },
      warnings: [],
    });
  });

  it('leave out a bundle that is in no ConfigMap, and say so', () => {
    const { values, warnings } = inherit({ ...bundle, volumeMounts }, { volumes: [{ name: 'ca', secret: {} }] });
    expect(values).to.not.have.property('registryCaBundleConfig');
    expect(warnings.join()).to.contain('--ca-bundle-path');
  });

  it('include a proxy, unless its URL has a password', () => {
    const env = [
      { name: 'https_proxy', value: 'http://proxy.example' },
      { name: 'HTTP_PROXY', value: 'http://me:hush@proxy.example' },
    ];
    const { values, warnings } = inherit({ env });
    expect(values.proxy).to.eql({ https: 'http://proxy.example' });
    expect(warnings.join()).to.contain('proxy.http').and.not.contain('hush');
  });
});

describe('install: a rollout', () => {
  const deployment = (status) => ({
    metadata: { name: 'xfam', generation: 2 },
    spec: { replicas: 1, selector: { matchLabels: { app: 'xfam' } } },
    status: { observedGeneration: 2, replicas: 1, updatedReplicas: 1, availableReplicas: 1, ...status },
  });
  const pod = (name, creationTimestamp, state) => ({
    metadata: { name, creationTimestamp, labels: { app: 'xfam' } },
    spec: { nodeName: 'node' },
    status: { containerStatuses: [{ name: 'xfam', state }] },
  });
  const pods = [
    pod('new', '2025-02', { waiting: { reason: 'ImagePullBackOff', message: 'denied' } }),
    pod('old', '2025-01', {}),
  ];

  for (const [what, status, expected] of [
    ['is done', {}, undefined],
    ['has not been seen by Kubernetes', { observedGeneration: 1 }, /not rolled out/],
    ['has only the old pod available', { replicas: 2 }, /Pod new .*ImagePullBackOff: denied/],
    [
      'is refused its pod',
      { replicas: 0, conditions: [{ type: 'ReplicaFailure', message: 'exceeded quota' }] },
      /quota/,
    ],
  ]) {
    it(`that ${what}`, () => {
      const obstacle = rolloutObstacle(deployment(status), pods);
      if (expected) expect(obstacle.message).to.match(expected);
      else expect(obstacle).to.equal(undefined);
    });
  }
});
