// What `xfam plan --base` says about the composites, managed resources and definitions that a commit prunes.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'chai';
import { CRDS, NAMESPACES } from '../../apis/builtin.ts';
import { XRDS } from '../../apis/installed.ts';
import { referenceTo } from '../../apis/kubernetes.ts';
import { initCrossplane, installAsCrossplane } from '../doctor/crossplane.ts';
import { crd, packagesIn } from '../support/packages.ts';
import { startTestSandbox, until, type TestSandbox } from '../support/sandbox.ts';
import { provider, stream } from './manifests.ts';

const object = (apiVersion, kind, metadata, spec = {}) => ({ apiVersion, kind, metadata, spec });
const bucket = (name, spec = {}, more = {}) => object('s3.cloud.io/v1', 'Bucket', { name, ...more }, spec);
const store = (name, spec) => object('platform.io/v1', 'Store', { name }, spec);
const refTo = ({ apiVersion, kind, metadata }) => ({ apiVersion, kind, name: metadata.name });

const xrd = object(
  'apiextensions.crossplane.io/v1',
  XRDS.kind,
  { name: 'stores.platform.io' },
  { group: 'platform.io' },
);
const compositionOf = (name) =>
  object(
    'apiextensions.crossplane.io/v1',
    'Composition',
    { name },
    { compositeTypeRef: { apiVersion: 'platform.io/v1', kind: 'Store' } },
  );
const [small, large] = ['small', 'large'].map(compositionOf);
const config = object('cloud.io/v1', 'ProviderConfig', { name: 'prod' });
const unusedConfig = object('cloud.io/v1', 'ProviderConfig', { name: 'unused' });
const ledger = bucket('ledger', { providerConfigRef: { name: 'prod' } });
const orphan = bucket('orphan', { deletionPolicy: 'Orphan' });
const exempt = bucket('exempt', {}, { annotations: { 'kustomize.toolkit.fluxcd.io/prune': 'disabled' } });
const main = store('main', { compositionRef: { name: 'small' }, resourceRefs: [refTo(ledger), refTo(orphan)] });
const archive = store('archive', { crossplane: { resourceRefs: [refTo(orphan)] } });
const team = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'team' } };
const claim = object('platform.io/v1', 'Claim', { name: 'db', namespace: 'team' });

describe('xfam plan --base', () => {
  let box: TestSandbox;
  before(async () => {
    box = await startTestSandbox();
    await initCrossplane(box);
    await installAsCrossplane(box, 'cloud', 's3', { kinds: ['buckets.s3.cloud.io', 'providerconfigs.cloud.io'] });
    const xrds = crd(`${XRDS.plural}.${XRDS.group}`);
    const names = { plural: XRDS.plural, kind: XRDS.kind };
    if (!(await box.kube.metadata(CRDS).get(xrds.metadata.name)))
      await box.kube.objects(CRDS).create({ ...xrds, spec: { ...xrds.spec, names } });
    const owner = await until('XRDs to be served', () => box.kube.objects(XRDS).create(xrd));
    for (const [name, scope] of [
      ['stores', 'Cluster'],
      ['claims', 'Namespaced'],
    ]) {
      const { metadata, spec, ...type } = crd(`${name}.platform.io`);
      const ownerReferences = [{ ...referenceTo(owner), controller: true }];
      await box.kube
        .objects(CRDS)
        .create({ ...type, metadata: { ...metadata, ownerReferences }, spec: { ...spec, scope } });
    }
    await box.kube.objects(NAMESPACES).create(team);
    await writeFile(
      join(box.dir, 'live.yaml'),
      stream([small, large, config, unusedConfig, ledger, orphan, exempt, main, archive, claim]),
    );
    await until('the objects', async () => (await box.kubectl(['apply', '-f', join(box.dir, 'live.yaml')])).code === 0);
  });
  after(() => box.stop());

  async function plan(base, files) {
    await writeFile(join(box.dir, 'base.yaml'), stream(base));
    const { code, stdout, stderr } = await box.cli(
      ['plan', '-f', '-', '--base', join(box.dir, 'base.yaml'), '-o', 'json'],
      { stdin: stream(files) },
    );
    expect(stdout, stderr).to.match(/^\{/);
    const { notices } = JSON.parse(stdout);
    return {
      code,
      notices,
      lines: notices.map(({ severity, harm, subject }) => `${harm ? 'breaks' : severity} ${subject}`),
    };
  }

  const { namespace: _namespace, ...unplaced } = claim.metadata;
  const moved = store('main', { compositionRef: { name: 'large' } });
  const cases = [
    [
      'a managed resource, a composite and a claim',
      [ledger, main, { ...claim, metadata: unplaced }],
      [],
      ['destruction Bucket/ledger', 'destruction Store/main', 'destruction Claim/team/db'],
    ],
    ['an XRD with composites', [xrd], [], [`destruction ${XRDS.kind}/stores.platform.io`]],
    ['a Namespace with a claim', [team], [], ['destruction Namespace/team']],
    [
      'a Composition and a ProviderConfig that are in use',
      [small, config],
      [],
      ['breaks Composition/small', 'breaks ProviderConfig/prod'],
    ],
    [
      'what is orphaned or exempt',
      [orphan, archive, exempt],
      [],
      ['note Bucket/orphan', 'note Store/archive', 'note Bucket/exempt'],
    ],
    ['what is unused, or was never applied', [large, unusedConfig, bucket('absent')], [], []],
    [
      'what the same commit stops using',
      [small, main, config, ledger],
      [moved, bucket('ledger', { providerConfigRef: { name: 'unused' } })],
      [],
    ],
    ['a manifest that only gains its namespace', [{ ...claim, metadata: unplaced }], [claim], []],
  ];
  for (const [title, base, files, expected] of cases) {
    const isHarmful = expected.some((line) => !line.startsWith('note'));
    it(`${isHarmful ? 'fails' : 'passes'} a commit that prunes ${title}`, async () => {
      const { code, lines } = await plan(base, files);
      expect(lines).to.have.members(expected);
      expect(code).to.equal(isHarmful ? 1 : 0);
    });
  }

  it('fails a commit that replaces an XRD by the Configuration that holds it, and says how to do that safely', async () => {
    const p = packagesIn(box, 'cloud');
    await p.publish('platform', 'v1.0.0', [xrd], { kind: 'Configuration' });
    const { code, notices } = await plan(
      [xrd],
      [{ ...provider('platform', p.reference('platform', 'v1.0.0')), kind: 'Configuration' }],
    );
    expect([code, notices[0].severity]).to.deep.equal([1, 'destruction']);
    expect(notices[0].message).to.include('stores.platform.io (2 objects').and.include('Prune=false');
  });
});
