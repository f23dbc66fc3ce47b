// The commands on what different versions of Crossplane leave in a cluster. No Crossplane runs.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'chai';
import { MRDS } from '../../apis/activation-policy.ts';
import { CRDS, DEPLOYMENTS } from '../../apis/builtin.ts';
import { LOCK_NAME, LOCKS } from '../../apis/lock.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { PROVIDER_REVISIONS } from '../../apis/revision.ts';
import { readClusterState } from '../../pkg/cluster/read.ts';
import { activateProvider } from '../../pkg/command/migrate/actions.ts';
import { failed, succeeded } from '../migrate/fixture.ts';
import { crd, packagesIn } from '../support/packages.ts';
import { startTestSandbox, type TestSandbox } from '../support/sandbox.ts';
import { CONTROLLER_CONFIGS, initCrossplane, installAsCrossplane, put } from './crossplane.ts';

describe('commands under each version of Crossplane', function () {
  this.timeout(180_000);
  let box: TestSandbox;
  const install = (name: string, options = {}) =>
    installAsCrossplane(box, name, name, { kinds: [`things.${name}.io`], shape: '1.20', ...options });
  const lockEntries = async () => (await box.kube.objects(LOCKS).get(LOCK_NAME))?.packages ?? [];
  const addToLock = async (entry: object) =>
    box.kube.objects(LOCKS).patch(LOCK_NAME, { packages: [...(await lockEntries()), entry] });
  const fix = async () => JSON.parse((await box.cli(['doctor', '--fix', '--yes', '--offline', '-o', 'json'])).stdout);

  async function runCrossplane(version: string) {
    const labels = { app: 'crossplane' };
    const containers = [
      {
        name: 'crossplane',
        image: `r.example.com/crossplane:${version}`,
        args: ['core', 'start', `--registry=${box.registry}`],
      },
    ];
    await box.kube.metadata(DEPLOYMENTS).delete('crossplane', { namespace: box.namespace });
    await put(
      box,
      DEPLOYMENTS,
      { name: 'crossplane' },
      { spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: { containers } } } },
    );
  }

  /** Installs the monolith `name` with one object, and returns the arguments that migrate it. */
  async function monolith(name: string, options = {}) {
    const packages = packagesIn(box, name);
    await install(name, { kinds: [`things.s3.${name}.io`], ...options });
    await packages.keep(`things.s3.${name}.io`);
    await packages.publish(`${name}-s3`, 'v1.0.0', [`things.s3.${name}.io`]);
    return [
      'migrate',
      name,
      '--to',
      packages.reference(`${name}-{service}`, 'v1.0.0'),
      '--backup-dir',
      join(box.dir, 'backups'),
      '--gitops',
      join(box.dir, name),
    ];
  }

  before(async () => {
    box = await startTestSandbox();
    await initCrossplane(box);
  });
  after(() => box.stop());

  it('1.14: reads Functions at v1beta1, and keeps their Lock entries', async () => {
    await runCrossplane('v1.14.9');
    const image = 'r.example.com/acme/fn:v1.0.0';
    const objects = {
      Function: [{ name: 'fn' }, { package: image }],
      FunctionRevision: [
        { name: 'fn-1', labels: { 'pkg.crossplane.io/package': 'fn' } },
        { image, desiredState: 'Active', revision: 1 },
      ],
    };
    for (const [kind, [metadata = {}, spec]] of Object.entries(objects)) {
      const [group, plural] = ['pkg.crossplane.io', `${kind.toLowerCase()}s`];
      const definition = crd(`${plural}.${group}`, { versions: ['v1beta1'] });
      await put(box, CRDS, definition.metadata, { spec: { ...definition.spec, names: { plural, kind } } });
      await put(box, { group, version: 'v1beta1', kind, plural, namespaced: false }, metadata, { spec });
    }
    await addToLock({
      name: 'fn-1',
      type: 'Function',
      source: 'r.example.com/acme/fn',
      version: 'v1.0.0',
      dependencies: [],
    });
    expect((await box.cli(['status', '-o', 'json'])).stdout).to.include('Function/fn');
    await fix();
    expect((await lockEntries()).map(({ name }) => name)).to.include('fn-1');
  });

  it('1.20: adds the registry to a short name and to its Lock entry, unless a package depends on the short name', async () => {
    await runCrossplane('v1.20.4-up.1');
    for (const name of ['free', 'needed']) await install(name, { spec: { package: `${name}/${name}:v1.0.0` } });
    await install('user');
    const packages = (await lockEntries()).map((entry) =>
      entry.name.startsWith('user')
        ? { ...entry, dependencies: [{ package: 'needed/needed', type: 'Provider', constraints: '*' }] }
        : entry,
    );
    await box.kube.objects(LOCKS).patch(LOCK_NAME, { packages });
    const { findings } = await fix();
    expect((await lockEntries()).map(({ source }) => source)).to.include.members([
      `${box.registry}/free/free`,
      'needed/needed',
    ]);
    expect((await box.kube.objects(PROVIDERS).get('needed'))?.spec.package).to.equal('needed/needed:v1.0.0');
    expect(findings.find(({ code }) => code === 'MissingRegistry').remedy).to.include('First upgrade user-');
  });

  it('1.20: prints the change for Git where Flux would revert a repair, and ends the repair after the commit', async () => {
    await put(box, CONTROLLER_CONFIGS, { name: 'tuning' }, { spec: { args: ['--debug'] } });
    const { revision } = await install('synced', { spec: { controllerConfigRef: { name: 'tuning' } } });
    const providers = box.kube.objects(PROVIDERS);
    await providers.patch('synced', { metadata: { labels: { 'kustomize.toolkit.fluxcd.io/name': 'platform' } } });
    const finding = (await fix()).findings.find(({ subject }) => subject === 'synced');
    expect(finding).to.include({ code: 'ControllerConfig', repairable: false });
    expect(finding.gitChange).to.match(/kind: DeploymentRuntimeConfig[^]*--debug[^]*controllerConfigRef: null/);
    expect((await providers.get('synced'))?.spec.controllerConfigRef).to.eql({ name: 'tuning' });

    await providers.patch('synced', { spec: { controllerConfigRef: null } });
    await fix();
    expect((await box.kube.objects(PROVIDER_REVISIONS).get(revision.metadata.name))?.spec).not.to.have.property(
      'controllerConfigRef',
    );
  });

  it("1.20: records the registry of a monolith's short name, for a rollback", async () => {
    succeeded(
      await box.cli([
        ...(await monolith('brief', { spec: { package: 'brief/brief:v1.0.0' } })),
        '--accept',
        'service-accounts',
      ]),
    );
    expect(await readFile(join(box.dir, 'brief', '1-services', 'record.yaml'), 'utf8')).to.include(
      `${box.registry}/brief/brief:v1.0.0`,
    );
  });

  it('2.3: refuses a family that changes the immutable names of a ManagedResourceDefinition', async () => {
    await runCrossplane('v2.3.4');
    const words = [...(await monolith('renamed', { shape: 'mrd' })), '--dry-run'];
    const { metadata, spec } = crd('things.s3.renamed.io');
    const setNames = (names: object) => box.kube.objects(MRDS).patch(metadata.name, { spec: { names } });
    await setNames(spec.names);
    succeeded(await box.cli(words));
    await setNames({ categories: ['older'] });
    failed(await box.cli(words), 'spec.names', metadata.name, 'xfam.dev/managed=true');
  });

  it("2.4: asks for a named account, and leaves the monolith's spec alone while staging", async () => {
    await runCrossplane('v2.4.0');
    const words = await monolith('next', { shape: '2.3' });
    failed(await box.cli(words), 'next-s3-*', 'spec.serviceAccountTemplate.metadata.name');
    succeeded(await box.cli([...words, '--accept', 'service-accounts']));
    expect(await readFile(join(box.dir, 'next', '1-services', 'monolith.yaml'), 'utf8')).not.to.include('Manual');
    expect(await readFile(join(box.dir, 'next', '1-services', 'family.yaml'), 'utf8')).to.include(
      'revisionActivationPolicy: Manual',
    );
  });

  it('2.4: deactivates the staged revision that the activation superseded', async () => {
    const { revision } = await install('member', { staged: true });
    const { labels, name } = revision.metadata;
    const revisions = box.kube.objects(PROVIDER_REVISIONS);
    const { image } = (await revisions.get(name))?.spec ?? {};
    await box.kube.objects(PROVIDERS).patch('member', { spec: { revisionActivationPolicy: 'Automatic' } });
    await put(
      box,
      PROVIDER_REVISIONS,
      { name: 'member-2', labels },
      { spec: { image, desiredState: 'Active', revision: 2 } },
    );
    const receiver = { provider: { metadata: { name: 'member' } }, inherits: [], runs: false };
    await activateProvider({ kube: box.kube, state: await readClusterState(box) }, receiver, 'Automatic');
    const states = await Promise.all(
      [name, 'member-2'].map(async (one) => (await revisions.get(one))?.spec.desiredState),
    );
    expect(states).to.eql(['Inactive', 'Active']);
  });
});
