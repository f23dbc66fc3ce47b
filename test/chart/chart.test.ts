import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import yaml from 'js-yaml';
import { CLUSTER_ROLES, CRDS, NAMESPACES, NODES, PODS, type Deployment } from '../../apis/builtin.ts';
import type { KubeObject } from '../../apis/kubernetes.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { VERSION } from '../../apis/version.ts';
import { GATE_NAMES } from '../../pkg/controller/gates.ts';
import { put } from '../doctor/crossplane.ts';
import { CHART, ChartRelease } from '../support/chart.ts';
import { run } from '../support/commands.ts';
import { crd, packagesIn, resourceNamed } from '../support/packages.ts';
import { startTestSandbox, tool, until, type TestSandbox } from '../support/sandbox.ts';

const namespace = 'crossplane-system';

describe('the chart, rendered', () => {
  const template = async (...sets: string[]) =>
    run(await tool('helm'), ['template', 'crossplane', CHART, ...sets.flatMap((it) => ['--set', it])]);
  const objects = async (...sets: string[]) => yaml.loadAll((await template(...sets)).stdout) as KubeObject[];

  it('has the version and the gates of this release', () => {
    expect(yaml.load(readFileSync(`${CHART}/Chart.yaml`, 'utf8'))).to.include({
      version: VERSION,
      appVersion: VERSION,
    });
    const schema = JSON.parse(readFileSync(`${CHART}/values.schema.json`, 'utf8'));
    expect(schema.properties.featureGates.properties).to.have.all.keys(GATE_NAMES);
  });

  it("shares no object with Crossplane's chart unless told to, and feeds none of its roles", async () => {
    for (const mode of ['replicas=1', 'besideCrossplane=true', 'aggregatedRoles=false']) {
      const rendered = await objects(mode);
      expect(rendered).to.have.length.above(10);
      for (const { metadata } of rendered) {
        expect(metadata.name).to.contain('xfam');
        expect(Object.keys(metadata.labels ?? {}).join()).to.not.contain('rbac.crossplane.io');
      }
    }
  });

  it('keeps the roles that users are bound to when it is uninstalled', async () => {
    const shared = (await objects('aggregatedRoles=true')).filter(({ metadata }) => !metadata.name.includes('xfam'));
    expect(shared.map(({ metadata }) => metadata.name)).to.include('crossplane-admin');
    for (const { metadata } of shared) expect(metadata.annotations).to.eql({ 'helm.sh/resource-policy': 'keep' });
  });

  it('passes on the CA bundle, the proxy and the gates', async () => {
    const sets = ['registryCaBundleConfig.name=ca', 'proxy.https=http://me:hush@proxy.example:3128', 'replicas=2'];
    const rendered = await objects(...sets, 'featureGates.KindPruning=true', 'featureGates.DependencyUpgrades=false');
    const { spec } = rendered.find(({ kind }) => kind === 'Deployment') as Deployment;
    const container = spec?.template.spec?.containers[0];
    expect(spec?.replicas).to.equal(2);
    expect(JSON.stringify(spec)).to.not.contain('hush');
    expect(atob(rendered.find(({ metadata }) => metadata.name.endsWith('-proxy')).data.HTTPS_PROXY)).to.contain(
      'me:hush@',
    );
    expect(container?.args).to.include('--ca-bundle-path=/certs/ca-bundle.crt');
    expect(container?.env).to.deep.include.members([
      { name: 'HTTPS_PROXY', valueFrom: { secretKeyRef: { name: 'crossplane-xfam-proxy', key: 'HTTPS_PROXY' } } },
      { name: 'XFAM_FEATURE_GATES', value: '-DependencyUpgrades,+KindPruning' },
    ]);
    expect(container?.resources).to.nested.include({ 'requests.memory': '128Mi', 'limits.memory': '384Mi' });
  });

  it('refuses wrong values', async () => {
    const wrong = ['replica=2', 'featureGates.Nonsense=true', 'provider.packages={provider-aws}'];
    for (const set of wrong) expect((await template(set)).stderr, set).to.contain('schema');
    const beside = await template('besideCrossplane=true', 'provider.packages={r.example/a/b:v1}');
    expect(beside.stderr).to.contain('Crossplane installs packages');
  });
});

describe('the chart, installed', () => {
  let box: TestSandbox;
  let release: ChartRelease;
  before(async () => {
    box = await startTestSandbox({ controllers: true });
    release = new ChartRelease(box);
  });
  after(() => box.stop());

  async function upgradeAndDelete(org: string, name: string): Promise<void> {
    const packages = packagesIn(box, org);
    const things = `things.s3.${org}.io`;
    await packages.healthy(name, 'v1.0.0');
    const intact = await packages.keep(things);

    // A stricter schema makes the upgrade check read the stored objects.
    const schema = {
      type: 'object',
      properties: { spec: { type: 'object', required: ['size'], properties: { size: { type: 'integer' } } } },
    };
    await packages.publish('s3', 'v2.0.0', [crd(things, { schema })], { family: packages.family });
    await packages.change(name, 'v2.0.0');
    await packages.healthy(name, 'v2.0.0');

    await box.kube.objects(PROVIDERS).delete(name);
    await until('the deletion to wait', async () => /1 object|\(1\)/.test(await packages.complaints(name)));
    await intact();
    await box.kube.objects(resourceNamed(things)).delete('precious');
    await until('the deletion', async () => !(await box.kube.objects(PROVIDERS).get(name)));
    await until('its CRD to go', async () => !(await box.kube.metadata(CRDS).get(things)));
  }

  it('has the permissions for an install, an upgrade and a deletion', async () => {
    const packages = packagesIn(box, 'chart');
    await packages.publishFamily('v1.0.0', 's3');
    await release.install(
      `provider.packages={${packages.reference('s3', 'v1.0.0')}}`,
      'featureGates.ActivationRules=true',
    );
    expect(release.pods).to.have.length(2);
    await upgradeAndDelete('chart', 'chart-s3');
    expect(release.forbidden('chart')).to.deep.equal([]);
    expect(JSON.stringify((await box.kube.objects(CLUSTER_ROLES).get('crossplane-view'))?.rules)).to.contain(
      'chart.io',
    );
    const asManager = `--as=system:serviceaccount:${namespace}:xfam`;
    const may = async (...what) => (await box.kubectl(['auth', 'can-i', ...what, asManager])).stdout === 'yes\n';
    expect(await may('create', 'clusterrolebindings')).to.equal(false);
    expect(await may('list', 'secrets', '-A')).to.equal(false);
    expect(await may('patch', 'providerconfigs.chart.io')).to.equal(true);
    expect(await may('delete', 'providerconfigs.chart.io')).to.equal(false);
  });

  it("has them to try an upgrade's image, where there is a node", async () => {
    const packages = packagesIn(box, 'charttry');
    for (const tag of ['v1.0.0', 'v2.0.0']) await packages.publish('tried', tag, ['things.charttry.io']);
    await packages.install('tried', 'v1.0.0');
    await packages.healthy('tried');
    await box.kube.objects(NODES).create({ apiVersion: 'v1', kind: 'Node', metadata: { name: 'node' } });
    const trials = () => box.kube.objects(PODS).list({ namespace });
    await packages.change('tried', 'v2.0.0');
    await until('the pod of the start check', async () => (await trials()).length > 0);
    await packages.change('tried', 'v1.0.0');
    await until('that pod to go', async () => (await trials()).length === 0);
    await box.kube.objects(NODES).delete('node');
    expect(release.forbidden('chart')).to.deep.equal([]);
  });

  it('meets the restricted Pod Security Standard', async () => {
    const enforce = 'pod-security.kubernetes.io/enforce';
    const labels = { [enforce]: 'restricted' };
    await box.kube.objects(NAMESPACES).patch(namespace, { metadata: { labels } });
    const admit = (spec: unknown) =>
      box.kube
        .objects(PODS)
        .create({ apiVersion: 'v1', kind: 'Pod', metadata: { name: 'p', namespace }, spec }, { dryRun: true });
    const specs = (await release.deployments()).map(({ spec }) => spec?.template.spec);
    await until('enforcement', async () =>
      /PodSecurity/.test(await admit({ ...specs[0], securityContext: {} }).then(() => '', String)),
    );
    for (const spec of specs) await admit(spec);
    await box.kube.objects(NAMESPACES).patch(namespace, { metadata: { labels: { [enforce]: null } } });
  });

  it('has them with the RBAC manager off too', async () => {
    const packages = packagesIn(box, 'chartoff');
    await packages.publishFamily('v1.0.0', 's3');
    await release.install('rbacManager.deploy=false', 'rbacManager.listGroupsWhenOff={s3.chartoff.io}');
    expect(release.pods).to.have.length(1);
    // An administrator's own grant, as no Provider is Ready while its account may not watch its kinds.
    const rules = [{ apiGroups: ['chartoff.io', 's3.chartoff.io'], resources: ['*'], verbs: ['watch'] }];
    await put(box, CLUSTER_ROLES, { name: 'chartoff' }, { rules });
    const accounts = `--group=system:serviceaccounts:${namespace}`;
    await box.kubectl(['create', 'clusterrolebinding', 'chartoff', '--clusterrole=chartoff', accounts]);
    await packages.install('s3', 'v1.0.0');
    await upgradeAndDelete('chartoff', 's3');
    expect(release.forbidden('chart')).to.deep.equal([]);
  });

  it('replaces its pod, instead of rolling, once the cache is on a claim', async () => {
    await release.helm('upgrade', 'xfam', CHART, '--reuse-values', '--set', 'packageCache.pvc=cache');
    expect((await release.deployments())[0].spec.strategy).to.eql({ type: 'Recreate' });
  });

  it('deletes no package and no CRD when it is uninstalled', async () => {
    const inventory = async () => {
      const objects = [...(await box.kube.metadata(CRDS).list()), ...(await box.kube.metadata(PROVIDERS).list())];
      return objects.map(({ metadata }) => `${metadata.uid} ${metadata.deletionTimestamp}`);
    };
    await release.stop();
    const before = await inventory();
    await release.helm('uninstall', 'xfam');
    expect(await release.deployments()).to.deep.equal([]);
    expect(await inventory()).to.deep.equal(before);
  });
});
