// What stands between a package and its pod: admission, quotas, permissions and names.
import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import { load } from 'js-yaml';
import { marked } from 'marked';
import { DEPLOYMENTS, NAMESPACES, PODS } from '../../apis/builtin.ts';
import { RUNTIME_CONFIGS } from '../../apis/runtime-config.ts';
import { packagesIn } from '../support/packages.ts';
import { podTemplate, runtimeConfig } from '../support/runtime.ts';
import { startTestSandbox, until } from '../support/sandbox.ts';

const QUOTAS = { group: '', version: 'v1', kind: 'ResourceQuota', plural: 'resourcequotas', namespaced: true };

describe('the way to a pod', () => {
  let [box, here] = [];
  const deploymentOf = ({ metadata }) => box.kube.objects(DEPLOYMENTS).get(metadata.name, here);
  const complains = (p, name, words) => until(words, async () => expect(await p.complaints(name)).to.contain(words));
  async function running(org, spec = {}) {
    const p = packagesIn(box, org);
    for (const tag of ['v1.0.0', 'v2.0.0']) await p.publish(org, tag, [`things.${org}.io`]);
    await p.install(org, 'v1.0.0', spec);
    return [p, await p.healthy(org)];
  }

  before(async () => {
    box = await startTestSandbox();
    here = { namespace: box.namespace };
    await box.startManager({ args: ['--only', 'packages', '--wait-for-rbac'] });
  });
  after(() => box.stop());

  it('makes no Deployment until an RBAC manager in another process has granted the permissions', async () => {
    const p = packagesIn(box, 'late');
    await p.publish('late', 'v1.0.0', ['things.late.io']);
    await p.install('late', 'v1.0.0');
    await complains(p, 'late', 'RBAC manager');
    expect(await box.kube.objects(DEPLOYMENTS).list(here)).to.eql([]);
    await box.startManager({ name: 'rbac', args: ['--only', 'rbac'], wait: false });
    await p.healthy('late');
  });

  it("gives a new dependency its dependent's runtime config, less its names and image", async () => {
    const p = packagesIn(box, 'tainted');
    const { deploymentTemplate } = podTemplate({
      nodeSelector: { pool: 'infra' },
      containers: [{ name: 'package-runtime', image: 'r.example.com/own:v1' }],
    });
    const spec = { deploymentTemplate: { ...deploymentTemplate, metadata: { name: 'fixed' } } };
    await box.kube.objects(RUNTIME_CONFIGS).create(runtimeConfig('infra', spec));
    await p.publishFamily('v1.0.0', 's3');
    await p.install('s3', 'v1.0.0', { runtimeConfigRef: { name: 'infra' } });
    await p.healthy('s3');
    const pod = (await deploymentOf(await p.healthy(`tainted-${p.family}`))).spec.template.spec;
    expect([pod.nodeSelector, pod.containers[0].image.split('@')[0]]).to.eql([
      { pool: 'infra' },
      p.reference(p.family, 'v1.0.0'),
    ]);
  });

  it('installs names that differ only at their end, and refuses one that no label holds', async () => {
    const p = packagesIn(box, 'long');
    const names = { a: 'n'.repeat(62) + 'a', b: 'n'.repeat(62) + 'b', c: 'n'.repeat(70) };
    for (const [name, called] of Object.entries(names)) {
      await p.publish(name, 'v1.0.0', [`${name}s.long.io`]);
      await p.install(name, 'v1.0.0', { called });
    }
    await Promise.all([p.healthy(names.a), p.healthy(names.b)]);
    const { stdout } = await until('the refusal', async () => {
      const result = await box.kubectl(['get', 'provider.pkg', names.c, '-o', 'yaml']);
      return result.stdout.includes('PackageUnavailable') && result;
    });
    expect(stdout).to.match(/shorter\s+one/);
  });

  it('holds an upgrade whose pod a quota would refuse, until the quota has gone', async () => {
    const [p, old] = await running('quota');
    const quotas = box.kube.objects(QUOTAS);
    await quotas.create({ metadata: { name: 'none' }, spec: { hard: { pods: '0' } } }, here);
    await box.kubectl([
      '-n',
      box.namespace,
      'patch',
      'quota',
      'none',
      '--subresource=status',
      '-p',
      '{"status":{"hard":{"pods":"0"},"used":{"pods":"1"}}}',
    ]);
    await p.change('quota', 'v2.0.0');
    await complains(p, 'quota', 'exceeded quota');
    expect((await deploymentOf(old)).spec.replicas).to.equal(1);
    await quotas.delete('none', here);
    await p.healthy('quota', 'v2.0.0');
  });

  it("gives pods that the restricted standard admits with the manual's runtime configs", async () => {
    const configs = marked
      .lexer(readFileSync('docs/tasks/runtime.md', 'utf8'))
      .filter(({ lang }) => lang === 'yaml')
      .map(({ text }) => load(text));
    const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
    await box.kube.objects(NAMESPACES).patch(box.namespace, { metadata: { labels } });
    const podWith = async (name) => {
      const config = configs.find(({ metadata }) => metadata.name === name);
      if (config) await box.kube.objects(RUNTIME_CONFIGS).create(config);
      const [, revision] = await running(`with-${name}`, { runtimeConfigRef: { name } });
      const { spec } = (await deploymentOf(revision)).spec.template;
      return box.kube.objects(PODS).create({ metadata: { name }, spec }, { ...here, dryRun: true });
    };
    expect(await podWith('default').catch(String)).to.contain('violates PodSecurity');
    expect((await podWith('restricted')).spec.securityContext.runAsUser).to.equal(2000);
    expect(JSON.stringify((await podWith('openshift')).spec)).to.not.match(/runAsUser|runAsGroup|fsGroup/);
  });
});
