import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import yaml from 'js-yaml';
import { CLUSTER_ROLES, CRDS, DEPLOYMENTS, NAMESPACES, PODS, type Deployment } from '../../apis/builtin.ts';
import { holds } from '../../apis/conditions.ts';
import { FAMILIES, ProviderFamily } from '../../apis/family.ts';
import type { KubeObject } from '../../apis/kubernetes.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { VERSION } from '../../apis/version.ts';
import { GATE_NAMES } from '../../pkg/controller/gates.ts';
import type { Process } from '../../pkg/sandbox/processes.ts';
import { readAudit } from '../support/audit.ts';
import { run } from '../support/commands.ts';
import { crd, packagesIn, resourceNamed } from '../support/packages.ts';
import { startTestSandbox, tool, until, type TestSandbox } from '../support/sandbox.ts';

const CHART = 'charts/xfam';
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

  it("shares no object with Crossplane's chart when beside it, and feeds none of its roles", async () => {
    for (const mode of ['besideCrossplane=true', 'aggregatedRoles=false']) {
      const rendered = await objects(mode);
      expect(rendered).to.have.length.above(10);
      for (const { metadata } of rendered) {
        expect(metadata.name).to.contain('xfam');
        expect(Object.keys(metadata.labels ?? {}).join()).to.not.contain('rbac.crossplane.io');
      }
    }
  });

  it('passes on the CA bundle, the proxy and the gates', async () => {
    const sets = ['registryCaBundleConfig.name=ca', 'proxy.https=http://proxy.example:3128', 'replicas=2'];
    const rendered = await objects(...sets, 'featureGates.KindPruning=true', 'featureGates.DependencyUpgrades=false');
    const { spec } = rendered.find(({ kind }) => kind === 'Deployment') as Deployment;
    const container = spec?.template.spec?.containers[0];
    expect(spec?.replicas).to.equal(2);
    expect(container?.args).to.include('--ca-bundle-path=/certs/ca-bundle.crt');
    expect(container?.env).to.deep.include.members([
      { name: 'HTTPS_PROXY', value: 'http://proxy.example:3128' },
      { name: 'XFAM_FEATURE_GATES', value: '-DependencyUpgrades,+KindPruning' },
    ]);
    expect(container?.resources).to.nested.include({ 'requests.memory': '128Mi', 'limits.memory': '256Mi' });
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
  let pods: Process[] = [];
  before(async () => (box = await startTestSandbox({ controllers: true })));
  after(() => box.stop());

  const stopPods = () => Promise.all(pods.map((pod) => pod.kill('SIGTERM')));
  const ownDeployments = () =>
    box.kube.objects(DEPLOYMENTS).list({ namespace, labelSelector: 'app.kubernetes.io/name=xfam' });

  async function helm(...args: string[]): Promise<void> {
    const env = { KUBECONFIG: box.kubeconfig, HELM_CACHE_HOME: box.dir, KUBECACHEDIR: join(box.dir, 'helm') };
    const { code, stderr } = await run(await tool('helm'), [...args, '--namespace', namespace], { env });
    expect(code, stderr).to.equal(0);
  }

  /** Runs a Deployment's container as a process: with its arguments and variables, and its account's token. */
  async function runPod({ metadata, spec }: Deployment): Promise<Process> {
    const { serviceAccountName: account = '', containers = [] } = spec?.template.spec ?? {};
    const fields: Record<string, string> = { 'metadata.namespace': namespace, 'spec.serviceAccountName': account };
    const variables = containers[0]?.env?.map((it) => [
      it.name,
      it.value ?? fields[it.valueFrom?.fieldRef?.fieldPath ?? ''],
    ]);
    const token = (await box.kubectl(['create', 'token', account, '--namespace', namespace])).stdout.trim();
    const env = { ...Object.fromEntries(variables ?? []), KUBECONFIG: box.kubeconfigWith(account, token) };
    const args = containers[0]?.args?.slice(1).map((it) => it.replace('=/cache', `=${box.dir}/cache`)) ?? [];
    const noPorts = ['--metrics-port=0', '--health-probe-port=0'];
    return box.startManager({ name: metadata.name, args: [...args, ...noPorts], env, wait: false });
  }

  async function release(...sets: string[]): Promise<void> {
    await stopPods();
    await helm('upgrade', '--install', 'xfam', CHART, '--reset-values', ...sets.flatMap((it) => ['--set', it]));
    pods = await Promise.all((await ownDeployments()).map(runPod));
  }

  /** A list of a provider's kind may come a moment before its role has been aggregated. */
  function forbidden(): string[] {
    const refused = readAudit(box.dir).filter(({ status, uri }) => status === 403 && !/^\/apis\/[^/]*chart/.test(uri));
    const complaints = pods
      .flatMap((pod) => pod.log().split('\n'))
      .filter((line) => /Cannot watch|"error","message"/.test(line));
    return [...refused.map(({ user, verb, uri }) => `${user} ${verb} ${uri}`), ...complaints];
  }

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
    await release(`provider.packages={${packages.reference('s3', 'v1.0.0')}}`, 'featureGates.ActivationRules=true');
    expect(pods).to.have.length(2);
    await upgradeAndDelete('chart', 'chart-s3');
    expect(forbidden()).to.deep.equal([]);
    expect(JSON.stringify((await box.kube.objects(CLUSTER_ROLES).get('crossplane-view'))?.rules)).to.contain(
      'chart.io',
    );
    const asManager = `--as=system:serviceaccount:${namespace}:xfam`;
    expect((await box.kubectl(['auth', 'can-i', 'create', 'clusterrolebindings', asManager])).stdout).to.equal('no\n');
  });

  it('meets the restricted Pod Security Standard', async () => {
    const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
    await box.kube.objects(NAMESPACES).patch(namespace, { metadata: { labels } });
    const admit = (spec: unknown) =>
      box.kube
        .objects(PODS)
        .create({ apiVersion: 'v1', kind: 'Pod', metadata: { name: 'p', namespace }, spec }, { dryRun: true });
    const specs = (await ownDeployments()).map(({ spec }) => spec?.template.spec);
    await until('enforcement', async () =>
      /PodSecurity/.test(await admit({ ...specs[0], securityContext: {} }).then(() => '', String)),
    );
    for (const spec of specs) await admit(spec);
  });

  it('has them with the RBAC manager off too', async () => {
    const packages = packagesIn(box, 'chartoff');
    await packages.publishFamily('v1.0.0', 's3');
    await release('rbacManager.deploy=false');
    expect(pods).to.have.length(1);
    await packages.install('s3', 'v1.0.0');
    await upgradeAndDelete('chartoff', 's3');
    expect(forbidden()).to.deep.equal([]);
  });

  it('has them for a family beside Crossplane', async () => {
    const packages = packagesIn(box, 'chartbeside');
    await packages.publishFamily('v1.0.0', 'sqs');
    await release('besideCrossplane=true');
    // An administrator's xfam stands in for Crossplane's package manager.
    const crossplane = await box.startManager({
      args: ['--only=packages', '--metrics-port=0', '--health-probe-port=0'],
    });
    const spec = { package: packages.source('{service}'), version: '>=v1.0.0', services: ['sqs'] };
    const family = { apiVersion: 'xfam.dev/v1alpha1', kind: 'ProviderFamily', metadata: { name: 'beside' }, spec };
    await box.kube.objects(FAMILIES).create(ProviderFamily.parse(family));
    await until('the family', async () => holds(await box.kube.objects(FAMILIES).get('beside'), 'Ready'));
    await crossplane.kill();
    expect(await box.kube.objects(PROVIDERS).list({ labelSelector: 'xfam.dev/family' })).to.have.length(2);
    expect(forbidden()).to.deep.equal([]);
  });

  it('deletes no package and no CRD when it is uninstalled', async () => {
    const inventory = async () => {
      const objects = [...(await box.kube.metadata(CRDS).list()), ...(await box.kube.metadata(PROVIDERS).list())];
      return objects.map(({ metadata }) => `${metadata.uid} ${metadata.deletionTimestamp}`);
    };
    await stopPods();
    const before = await inventory();
    await helm('uninstall', 'xfam');
    expect(await ownDeployments()).to.deep.equal([]);
    expect(await inventory()).to.deep.equal(before);
  });
});
