// What the check before cutover stops beyond schemas, a plan shows beforehand, in the words of the manager that runs.
import { expect } from 'chai';
import { crd, packagesIn } from '../support/packages.ts';
import { startTestSandbox, until, type TestSandbox } from '../support/sandbox.ts';
import { provider, runtimeConfig, schemaWith, stream } from './manifests.ts';

const WEBHOOK = { strategy: 'Webhook', webhook: { conversionReviewVersions: ['v1'] } };

describe('a plan of an upgrade that would cost the running pod or its kinds', () => {
  let box: TestSandbox;
  before(async () => {
    box = await startTestSandbox();
    await box.startManager();
  });
  after(() => box.stop());

  async function planOf(objects, manager) {
    const flags = ['-o', 'json', '--server-dry-run', '--fail-on', 'harm', '--manager', manager];
    const { code, stdout, stderr } = await box.cli(['plan', '-f', '-', ...flags], { stdin: stream(objects) });
    expect(stdout, stderr).to.match(/^\{/);
    const plan = JSON.parse(stdout);
    return { ...plan, code, said: plan.notices.map(({ message }) => message).join('\n') };
  }

  /** Runs v1.0.0 with `first`, and publishes `next` as v2.0.0. */
  async function running(org, first, next) {
    const p = packagesIn(box, org);
    await Promise.all([p.publish(org, 'v1.0.0', first), p.publish(org, 'v2.0.0', next)]);
    await p.install(org, 'v1.0.0');
    await p.healthy(org);
    return { p, upgrade: (spec = {}) => provider(org, p.reference(org, 'v2.0.0'), spec) };
  }

  const cases = {
    async 'a runtime config that does not exist'() {
      const { upgrade } = await running('absent', ['things.absent.io'], ['things.absent.io']);
      return { files: [upgrade({ runtimeConfigRef: { name: 'nowhere' } })], words: 'nowhere' };
    },
    async 'a Deployment that the API server refuses'() {
      const { upgrade } = await running('big', ['things.big.io'], ['things.big.io']);
      const config = runtimeConfig('big', 1, '2Gi');
      config.spec.deploymentTemplate.spec.template.spec.containers[0].resources.limits = { memory: '1Gi' };
      return { files: [config, upgrade({ runtimeConfigRef: { name: 'big' } })], words: 'memory limit' };
    },
    async 'a kind that gets another plural'() {
      const renamed = crd('policies.plural.io');
      renamed.spec.names.kind = 'Policy';
      const { p, upgrade } = await running('plural', ['policys.plural.io'], [renamed]);
      await p.keep('policys.plural.io');
      return { files: [upgrade()], words: 'policys' };
    },
    async 'a conversion webhook that is dropped'() {
      const differing = (conversion?) => {
        const definition = crd('things.hook.io', { versions: ['v2', 'v1'], schema: schemaWith('size'), conversion });
        definition.spec.versions[0].schema = { openAPIV3Schema: schemaWith('tier') };
        return definition;
      };
      const { p, upgrade } = await running('hook', [differing(WEBHOOK)], [differing()]);
      await p.keep('things.hook.io', 'v1', { spec: { size: 'L' } });
      return { files: [upgrade()], words: 'conversion webhook is dropped' };
    },
    async 'a move that leaves the family'() {
      const [p, other] = [packagesIn(box, 'home'), packagesIn(box, 'away')];
      await p.publishFamily('v1.0.0', 's3');
      await other.publish('s3', 'v2.0.0', ['things.s3.home.io'], {
        family: p.family,
        needs: { [p.source(p.family)]: '>=v1.0.0' },
      });
      await p.install('s3', 'v1.0.0');
      await p.healthy('s3');
      await until('the config provider', () => p.healthy(`home-${p.family}`));
      return { files: [provider('s3', other.reference('s3', 'v2.0.0'))], words: 'family' };
    },
  };
  for (const [title, prepare] of Object.entries(cases)) {
    it(`shows ${title}`, async () => {
      const { files, words } = await prepare();
      const [held, tried] = await Promise.all([planOf(files, 'xfam'), planOf(files, 'crossplane')]);
      expect([held.code, held.packages[0].outcome, held.pods], held.said).to.deep.equal([1, 'held', []]);
      expect(held.said).to.include(words);
      expect([tried.code, tried.packages[0].outcome === 'held'], tried.said).to.deep.equal([1, false]);
      expect(tried.said)
        .to.include(words)
        .and.not.match(/held back|xfam\.dev\/|PackageAlias/);
    });
  }

  it('passes an empty kind that changes its only version, and reports a new default', async () => {
    const defaulted = schemaWith('size');
    defaulted.properties.spec.properties.size.default = 'L';
    const { upgrade } = await running(
      'fine',
      [crd('olds.fine.io', { versions: ['v1alpha1'] }), crd('dbs.fine.io', { schema: schemaWith('size') })],
      [crd('olds.fine.io', { versions: ['v1beta1'] }), crd('dbs.fine.io', { schema: defaulted })],
    );
    const { code, schemaChanges, said } = await planOf([upgrade()], 'xfam');
    expect(code, said).to.equal(0);
    expect(schemaChanges.map((change) => change.code)).to.include('DefaultChanged');
  });
});
