// `xfam install`, `xfam uninstall` and `npm run release`, with real Helm and cosign. There is no kubelet, so the test
// runs the chart's containers as processes. Each test starts where the one before ended.
import { mkdirSync, readFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { expect } from 'chai';
import { CLUSTER_ROLES, CRDS, DEPLOYMENTS, SERVICE_ACCOUNTS } from '../../apis/builtin.ts';
import { isConditionTrue } from '../../apis/conditions.ts';
import { FAMILIES } from '../../apis/family.ts';
import { PROVIDER_LABEL } from '../../apis/metadata.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { VERSION } from '../../apis/version.ts';
import { artifactOf, emptyImage, readImages } from '../../pkg/client/oci/image.ts';
import { publish } from '../../pkg/client/oci/publish.ts';
import { RegistryTarget } from '../../pkg/client/oci/push.ts';
import { parseReference } from '../../pkg/client/oci/reference.ts';
import { RegistryClient } from '../../pkg/client/oci/registry.ts';
import { put } from '../doctor/crossplane.ts';
import { createSigner } from '../supply/cosign.ts';
import { ChartRelease } from '../support/chart.ts';
import { run } from '../support/commands.ts';
import { packagesIn } from '../support/packages.ts';
import { startTestSandbox, tool, until, type TestSandbox } from '../support/sandbox.ts';
import yaml from 'js-yaml';

describe('installing and uninstalling xfam', () => {
  const registries = new RegistryClient();
  let box: TestSandbox;
  let release: ChartRelease;
  let env: Record<string, string>;
  let image: { repository: string; tag: string; digest: string };
  let intact: () => Promise<void>;

  const cli = (args: string[], options = {}) => box.cli(args, { env, ...options });
  const building = () => ['--image-repository', `${box.registry}/own/xfam`, '--base-image', `${box.registry}/node:26`];
  const ready = () => ['--image', `${image.repository}:${image.tag}`];
  const platforms = async (repository: string, version: string) =>
    (await readImages(registries.repository(parseReference(repository)), version)).map(({ platform }) => platform);
  const awake = async () =>
    (await box.kube.objects(DEPLOYMENTS).list({ namespace: box.namespace }))
      .flatMap(({ spec }) => (spec.replicas > 0 && spec.selector.matchLabels[PROVIDER_LABEL]) || [])
      .sort();

  before(async () => {
    box = await startTestSandbox({ controllers: true });
    release = new ChartRelease(box);
    const PATH = [dirname(await tool('helm')), process.env.PATH].join(delimiter);
    env = { PATH, HELM_CACHE_HOME: box.dir, HELM_CONFIG_HOME: box.dir, KUBECACHEDIR: join(box.dir, 'helm') };
    const artifact = artifactOf(['linux/amd64', 'linux/arm64', 'linux/s390x', 'windows/amd64'].map(emptyImage));
    const base = { reference: parseReference(`${box.registry}/node:26`), artifact };
    await publish(new RegistryTarget(registries), [base], { progress: () => {} });
  });
  after(() => box.stop());

  it('names every failed check, and changes nothing', async () => {
    await put(box, CLUSTER_ROLES, { name: 'xfam' }, {});
    const failed = await cli(['install', ...building(), '--base-image', `${box.registry}/node:99`, '--yes']);
    expect(failed.stderr).to.contain('no Linux image').and.contain('ClusterRole xfam exists');
    await box.kube.objects(CLUSTER_ROLES).delete('xfam');

    expect((await cli(['install', ...building(), '--set', 'replica=2'])).stderr).to.contain('schema');
    expect((await cli(['install', ...building()], { env: { PATH: '' } })).stderr).to.contain('helm is not on the PATH');
    await put(box, SERVICE_ACCOUNTS, { name: 'reader' }, {});
    await box.kubectl(['create', 'clusterrole', 'reader', '--verb=get,list', '--resource=*.*']);
    await box.kubectl([
      'create',
      'clusterrolebinding',
      'reader',
      '--clusterrole=reader',
      `--serviceaccount=${box.namespace}:reader`,
    ]);
    const token = (await box.kubectl(['create', 'token', 'reader', '-n', box.namespace])).stdout.trim();
    const asReader = await cli(['install', ...building(), '--kubeconfig', box.kubeconfigWith('reader', token)]);
    expect(asReader.stderr).to.match(/You may not .*escalate and bind clusterroles/);

    expect(await cli(['install', ...building(), '--dry-run'])).to.include({ code: 0 });
    expect(await release.deployments()).to.eql([]);
    expect(
      await registries
        .repository(parseReference(`${box.registry}/own/xfam`))
        .tags()
        .catch(() => []),
    ).to.eql([]);
  });

  it('exports a chart that Helm can pull, and values that pin an image for every Linux platform', async () => {
    const stdin = 'podSecurityContext: { runAsUser: null }';
    const { stdout, stderr } = await cli(['install', ...building(), '--export', '-f', '-', '--set', 'replicas=2'], {
      stdin,
    });
    const values = yaml.load(stdout);
    expect(values, stderr).to.deep.include({
      replicas: 2,
      aggregatedRoles: true,
      podSecurityContext: { runAsUser: null },
    });
    expect(stdout).to.contain('healthCheckExprs').and.contain('resource.customizations.health');
    image = values.image;
    expect(await platforms(image.repository, image.digest)).to.eql(['linux/amd64', 'linux/arm64', 'linux/s390x']);
    const chart = [`oci://${image.repository}-chart`, '--version', VERSION, '--plain-http'];
    const rendered = await run(await tool('helm'), ['template', ...chart, '-f', '-'], { env, stdin: stdout });
    expect(rendered.stdout, rendered.stderr).to.contain(`${image.repository}:${image.tag}@${image.digest}`);
    expect(await release.deployments()).to.eql([]);
  });

  it("installs the same digest, says that the manager does not run, and keeps a release's values", async () => {
    const first = await cli(['install', ...building(), '--set', 'priorityClassName=absent', '--timeout=0', '--yes']);
    expect(first.code).to.equal(1);
    expect(first.stderr).to.contain('The chart is installed, but xfam does not work');
    expect((await cli(['install', '--dry-run'])).stderr).to.contain(`will be pushed to ${image.repository}`);
    await cli(['install', ...ready(), '--timeout=0', '--yes']);
    const { spec } = await box.kube.objects(DEPLOYMENTS).get('xfam', { namespace: box.namespace });
    expect(spec.template.spec.containers[0].image).to.equal(`${image.repository}:${image.tag}@${image.digest}`);
    expect(spec.template.spec.priorityClassName).to.equal('absent');
    await cli(['install', ...ready(), '--reset-values', '--set=deletionGuard.enabled=false', '--timeout=0', '--yes']);
    expect((await release.deployments())[0].spec.template.spec).to.not.have.property('priorityClassName');
  });

  it("shows the manager's version", async () => {
    const packages = packagesIn(box);
    await release.start();
    await packages.publishFamily('v1.0.0', 's3', 'sqs', 'sns');
    const spec = { package: packages.source('{service}'), version: 'v1.0.0', services: ['s3', 'sqs', 'sns'] };
    await until('the kind', () => put(box, FAMILIES, { name: 'acme' }, { spec }));
    await until('the family', async () => isConditionTrue(await box.kube.objects(FAMILIES).get('acme'), 'Ready'));
    intact = await packages.keep('things.s3.acme.io');
    expect(JSON.parse((await cli(['version', '-o', 'json'])).stdout)).to.include({
      command: VERSION,
      manager: VERSION,
    });
  });

  it("lets a family's empty members sleep, with the chart's permissions", async () => {
    await box.kube.objects(FAMILIES).patch('acme', { spec: { sleepAfter: '1s' } });
    await until('only s3 to have a pod', async () => (await awake()).join() === 'acme-s3');
    await until('the family', async () => isConditionTrue(await box.kube.objects(FAMILIES).get('acme'), 'Ready'));
    expect(await cli(['stop', 'acme-sns', '--yes'])).to.include({ code: 0 });
  });

  it('scales the Deployments up again if another manager still runs', async () => {
    expect((await cli(['uninstall', '--yes'])).stderr).to.contain('xfam is running');
    expect((await release.deployments()).map(({ spec }) => spec.replicas)).to.eql([1, 1]);
  });

  it('finishes an uninstall that was killed, and leaves nothing in the way of a deletion or a reinstall', async () => {
    await release.stop();
    const { stdout } = await cli(['uninstall', '--yes'], { killAt: /Deleting xfam's own/ });
    expect(stdout).to.contain('ProviderFamily acme stays').and.contain('Start the pods of the providers that sleep');
    // The sleeper that was stopped stays at zero.
    expect(await awake()).to.eql(['acme-provider-family-acme', 'acme-s3', 'acme-sqs']);
    const { code, stderr } = await cli(['uninstall', '--yes']);
    expect(code, stderr).to.equal(0);

    const kinds =
      'deployments,leases,secrets,services,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings';
    const left = await box.kubectl(['get', '-A', '-o=name', `${kinds},validatingwebhookconfigurations`]);
    // The providers need their family's role.
    expect(left.stdout.split('\n').filter((name) => /xfam(?!:family:)/.test(name))).to.eql([]);
    expect(await box.kube.metadata(CLUSTER_ROLES).get('crossplane-admin')).to.not.equal(undefined);
    expect((await cli(['uninstall'])).stdout).to.contain('not installed');
    expect(await cli(['install', ...ready(), '--dry-run'])).to.include({ code: 0 });

    await box.kube.objects(FAMILIES).delete('acme');
    const providers = await box.kube.objects(PROVIDERS).list();
    expect(providers).to.have.length(4);
    for (const { metadata } of providers) await box.kube.objects(PROVIDERS).delete(metadata.name);
    expect([await box.kube.objects(FAMILIES).list(), await box.kube.objects(PROVIDERS).list()]).to.eql([[], []]);
    expect((await box.kube.metadata(CRDS).get('things.s3.acme.io')).metadata.deletionTimestamp).to.equal(undefined);
    await intact();
  });

  it('makes a release whose signatures and checksums verify', async () => {
    const [keys, out] = [join(box.dir, 'keys'), join(box.dir, 'release')];
    await createSigner('release', keys);
    mkdirSync(out);
    const flags = ['--registry', `${box.registry}/public`, '--base-image', `${box.registry}/node:26`, '--out', out];
    const args = ['--import=tsx', 'tools/release/main.ts', ...flags, '--key', join(keys, 'cosign.key')];
    const made = await run(process.execPath, args, { env: { COSIGN_PASSWORD: '' } });
    expect(made.code, made.stderr).to.equal(0);

    const [released, chart] = readFileSync(join(out, 'references.txt'), 'utf8').split('\n');
    expect(await platforms(released, VERSION)).to.eql(['linux/amd64', 'linux/arm64']);
    const offline = ['--key', 'cosign.pub', '--insecure-ignore-tlog', '--trusted-root', 'root.json'];
    for (const [verb, ...subject] of [
      ['verify', released, chart],
      ['verify-attestation', '--type', 'cyclonedx', released],
      ['verify-blob', '--bundle', join(out, 'SHA256SUMS.sigstore.json'), join(out, 'SHA256SUMS')],
    ]) {
      const verified = await run(await tool('cosign'), [verb, ...offline, ...subject], {
        cwd: keys,
        env: { HOME: keys },
      });
      expect(verified.code, verified.stderr).to.equal(0);
    }
    expect(await run('sha256sum', ['--check', 'SHA256SUMS'], { cwd: out })).to.include({ code: 0 });
    expect((await run('tar', ['-tf', `xfam-${VERSION}.tgz`], { cwd: out })).stdout).to.contain(
      'charts/xfam/Chart.yaml',
    );
    const rendered = await run(await tool('helm'), ['template', `xfam-chart-${VERSION}.tgz`], { cwd: out });
    expect(rendered.stdout).to.contain(released);
  });
});
