// Holds, storage migration and ActivationRules, with the built manager.
import { expect } from 'chai';
import { ACTIVATION_RULES, ActivationRule } from '../../apis/activation-rule.ts';
import { CONFIG_MAPS, CRDS, DEPLOYMENTS, PODS, SERVICES } from '../../apis/builtin.ts';
import { conditionOf, isConditionTrue } from '../../apis/conditions.ts';
import type { CrdVersion, JsonSchema } from '../../apis/crd.ts';
import { ALLOW_UPGRADE, MIGRATE_STORAGE, PACKAGE_LABEL, REVISION_LABEL } from '../../apis/metadata.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { startActivationRules } from '../../pkg/controller/activation/index.ts';
import { messageOf } from '../../pkg/util/errors.ts';
import { crd, packagesIn, resourceNamed } from '../support/packages.ts';
import { startTestSandbox, until, type TestSandbox } from '../support/sandbox.ts';
import { bucketCrd, object, TEXT, version, WEBHOOK } from '../support/schemas.ts';

const WIDE = object({ size: TEXT, tier: TEXT });
const NARROW = object({ size: TEXT });
const at = (name: string, spec: JsonSchema = WIDE) => version(name, { spec });

describe('upgrades and their guards', () => {
  let box: TestSandbox;
  before(async () => {
    box = await startTestSandbox();
    await box.startManager({ gates: '+ActivationRules' });
  });
  after(() => box.stop());

  /** One package called `name`, with one kind. Each release is a list of its versions. */
  async function service(name: string, releases: Record<string, CrdVersion[]>, spec: object = {}) {
    const packages = packagesIn(box, name);
    const crdOf = (versions: CrdVersion[]) => bucketCrd(versions, { group: `${name}.io`, ...spec });
    for (const [tag, versions] of Object.entries(releases)) await packages.publish(name, tag, [crdOf(versions)]);
    return { ...packages, kind: `buckets.${name}.io` };
  }

  const annotate = (name: string, annotations: object) =>
    box.kube.objects(PROVIDERS).patch(name, { metadata: { annotations } });

  function reason(name: string, expected: string): Promise<string> {
    return until(`${name} to be ${expected}`, async () => {
      const provider = await box.kube.objects(PROVIDERS).get(name);
      const ready = conditionOf(provider, 'Ready');
      expect(ready, ready?.message).to.include({ reason: expected, observedGeneration: provider?.metadata.generation });
      return ready?.message;
    });
  }

  const replicasOf = async ({ metadata }: { metadata: { name: string } }) =>
    (await box.kube.objects(DEPLOYMENTS).get(metadata.name, { namespace: box.namespace }))?.spec?.replicas;

  describe('the check before cutover', () => {
    it('holds with the old revision running, clears on going back, and yields to an override of that version', async () => {
      const p = await service('held', { 'v1.0.0': [at('v1')], 'v2.0.0': [at('v1', NARROW)] });
      await p.install('held', 'v1.0.0');
      const old = await p.healthy('held');
      const intact = await p.keep(p.kind, 'v1', { spec: { tier: 'cold' } });

      await p.change('held', 'v2.0.0');
      expect(await reason('held', 'UpgradeHeld')).to.match(/spec\.tier is removed.*Bucket precious.*allow-upgrade/);
      expect(await replicasOf(old)).to.equal(1);
      const { stdout } = await box.cli(['status']);
      expect(stdout)
        .to.match(/held +v1\.0\.0, not v2\.0\.0 +UpgradeHeld +1 +1 +declared/)
        .and.include('Next: ');

      await p.change('held', 'v1.0.0');
      expect((await p.healthy('held', 'v1.0.0')).metadata.uid).to.equal(old.metadata.uid);

      await annotate('held', { [ALLOW_UPGRADE]: 'v3.0.0' });
      await p.change('held', 'v2.0.0');
      await reason('held', 'UpgradeHeld');
      await annotate('held', { [ALLOW_UPGRADE]: 'v2.0.0' });
      await p.healthy('held', 'v2.0.0');
      await intact();
    });

    it('holds for a new default in forProvider, a dropped kind with objects and a Composition that would break', async () => {
      const parameters = (fields: Record<string, JsonSchema>) => [at('v1', object({ forProvider: object(fields) }))];
      const p = await service('used', {
        'v1.0.0': parameters({ size: TEXT, tier: TEXT }),
        'v2.0.0': parameters({ size: TEXT, tier: { ...TEXT, default: 'hot' } }),
        'v4.0.0': parameters({ size: TEXT }),
      });
      await p.publish('used', 'v3.0.0', ['others.used.io']);
      await p.install('used', 'v1.0.0');
      await p.healthy('used');
      const intact = await p.keep(p.kind, 'v1', { spec: { forProvider: { size: 'large' } } });
      await box.kube.objects(CRDS).create(crd('compositions.apiextensions.crossplane.io'));
      const base = { apiVersion: 'used.io/v1', kind: 'Bucket', spec: { forProvider: { tier: 'cold' } } };
      await p.keep('compositions.apiextensions.crossplane.io', 'v1', { spec: { resources: [{ base }] } });

      const causes = {
        'v2.0.0': /spec\.forProvider\.tier defaults to "hot", which would change .* Bucket precious/,
        'v3.0.0': /no longer in the package.*1 object.*Composition precious would break/,
        'v4.0.0': /Composition precious would break, as spec\.forProvider\.tier is removed/,
      };
      for (const [tag, cause] of Object.entries(causes)) {
        await p.change('used', tag);
        expect(await reason('used', 'UpgradeHeld')).to.match(cause);
      }
      await box.kube.objects(resourceNamed('compositions.apiextensions.crossplane.io')).delete('precious');
      await p.healthy('used', 'v4.0.0');
      await intact();
    });

    it('runs the old revision again if an object is written while its pod ends', async () => {
      const p = await service('late', { 'v1.0.0': [at('v1')], 'v2.0.0': [at('v1', NARROW)] });
      await p.install('late', 'v1.0.0');
      const old = await p.healthy('late');
      const pods = box.kube.objects(PODS);
      const metadata = { name: 'ending', namespace: box.namespace, labels: { [REVISION_LABEL]: old.metadata.name } };
      const containers = [{ name: 'a', image: 'a' }];
      const spec = { containers, serviceAccountName: old.metadata.name };
      await pods.create({ apiVersion: 'v1', kind: 'Pod', metadata, spec });
      await p.change('late', 'v2.0.0');
      await until('the old pod to be stopped', async () => !(await replicasOf(old)));

      await p.keep(p.kind, 'v1', { spec: { tier: 'cold' } });
      await pods.delete('ending', metadata);
      expect(await reason('late', 'UpgradeHeld')).to.match(/spec\.tier is removed.*Bucket precious/);
      await until('the old revision to run', async () => (await replicasOf(old)) === 1);
      expect(await box.kube.objects(resourceNamed(p.kind)).get('precious')).to.nested.include({ 'spec.tier': 'cold' });
    });

    it('migrates storage when asked, and never takes an override for what the API server refuses', async () => {
      const p = await service('moved', { 'v1.0.0': [at('v2'), at('v1')], 'v2.0.0': [at('v2')] });
      await p.install('moved', 'v1.0.0');
      await p.healthy('moved');
      await p.keep(p.kind, 'v1', { spec: { tier: 'cold' } });
      const read = () => box.kube.objects(resourceNamed(p.kind, 'v2')).get('precious');
      const uid = (await read())?.metadata.uid;

      await annotate('moved', { [ALLOW_UPGRADE]: 'v2.0.0' });
      await p.change('moved', 'v2.0.0');
      expect(await reason('moved', 'UpgradeHeld'))
        .to.include(MIGRATE_STORAGE)
        .and.not.include(ALLOW_UPGRADE);
      await annotate('moved', { [MIGRATE_STORAGE]: 'true', [ALLOW_UPGRADE]: null });
      await p.healthy('moved', 'v2.0.0');
      expect((await box.kube.objects(CRDS).get(p.kind))?.status?.storedVersions).to.eql(['v2']);
      expect(await read()).to.nested.include({ 'metadata.uid': uid, 'spec.tier': 'cold' });
    });

    it('rolls back while the conversion webhook is dead', async () => {
      const releases = { 'v1.0.0': [at('v2', NARROW), at('v1')], 'v2.0.0': [at('v2'), at('v1')] };
      const p = await service('dead', releases, WEBHOOK);
      // A Service with no address leaves the API server nowhere to send a review, so v2 cannot be read.
      const services = box.kube.objects(SERVICES);
      const metadata = { name: 'dead', namespace: box.namespace };
      const headless = { clusterIP: 'None', ipFamilyPolicy: 'SingleStack' };
      await services.create({ apiVersion: 'v1', kind: 'Service', metadata, spec: headless });
      await p.install('dead', 'v1.0.0');
      await p.healthy('dead');
      expect((await services.get('dead', metadata))?.spec?.clusterIP).to.equal('None');
      const intact = await p.keep(p.kind);
      await p.change('dead', 'v2.0.0');
      await p.healthy('dead', 'v2.0.0');
      await p.change('dead', 'v1.0.0');
      await p.healthy('dead', 'v1.0.0');
      expect(conditionOf(await box.kube.objects(PROVIDERS).get('dead'), 'Warnings')?.message).to.include(
        'cannot be read',
      );
      await intact();
    });
  });

  describe('an ActivationRule', () => {
    const rules = () => box.kube.objects(ACTIVATION_RULES);
    const needs = (name: string) => ({ apiVersion: 'v1', kind: 'ConfigMap', name });
    const provide = (name: string) =>
      box.kube
        .objects(CONFIG_MAPS)
        .create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name, namespace: box.namespace } });
    const withdraw = (name: string) => box.kube.objects(CONFIG_MAPS).delete(name, { namespace: box.namespace });
    const stateIn = async (name: string) => (await rules().get(name))?.status?.revisions?.map(({ state }) => state);

    function declare(name: string, spec: object, selected = name) {
      const head = { apiVersion: 'xfam.dev/v1alpha1', kind: 'ActivationRule', metadata: { name } };
      const selector = { matchLabels: { [PACKAGE_LABEL]: selected } };
      return rules().create(ActivationRule.parse({ ...head, spec: { selector, ...spec } }));
    }

    it('holds each revision once, even for a kind that comes later, and releases when it is deleted', async () => {
      const p = await service('boot', { 'v1.0.0': [at('v1')], 'v2.0.0': [at('v1')] });
      const vaults = box.kube.objects(resourceNamed('vaults.late.io'));
      const open = (status: string) =>
        vaults.patch('precious', { status: { conditions: [{ type: 'Open', status }] } }, { subresource: 'status' });
      await declare('boot', {
        requires: [{ apiVersion: 'late.io/v1', kind: 'Vault', name: 'precious', condition: 'Open' }],
      });
      await p.install('boot', 'v1.0.0');
      expect(await reason('boot', 'WaitingForActivationRule')).to.include('Vault precious');
      expect(await box.kube.objects(CRDS).get(p.kind)).to.equal(undefined);

      await box.kube.objects(CRDS).create(crd('vaults.late.io'));
      await p.keep('vaults.late.io');
      await open('True');
      const first = await p.healthy('boot');
      await open('False');
      await until('the rule to notice', async () => !isConditionTrue(await rules().get('boot'), 'Satisfied'));
      await p.change('boot', 'v2.0.0');
      await reason('boot', 'WaitingForActivationRule');
      await until('both revisions to be listed', async () =>
        expect(await stateIn('boot')).to.have.members(['Released', 'Held']),
      );
      expect(await replicasOf(first)).to.equal(1);

      await rules().delete('boot');
      await p.healthy('boot', 'v2.0.0');
    });

    it('scales a runtime to zero and back under Continuous, after a dry run that only reports', async () => {
      const p = await service('kept', { 'v1.0.0': [at('v2'), at('v1')] }, WEBHOOK);
      await declare('kept', { requires: [needs('kept')], enforcement: 'Continuous', gracePeriod: '1s', dryRun: true });
      await p.install('kept', 'v1.0.0');
      const revision = await p.healthy('kept');
      await until('the report', async () => expect(await stateIn('kept')).to.eql(['WouldSuspend']));
      expect(await replicasOf(revision)).to.equal(1);
      await until('the warning', async () => isConditionTrue(await rules().get('kept'), 'Warnings'));
      const definition = await box.kube.objects(CRDS).get(p.kind);

      await provide('kept');
      await rules().patch('kept', { spec: { dryRun: false } });
      await until('the rule to be met', async () => isConditionTrue(await rules().get('kept'), 'Satisfied'));
      await withdraw('kept');
      await until('the runtime to stop', async () => (await replicasOf(revision)) === 0);
      await reason('kept', 'WaitingForActivationRule');

      // A restarted manager gives the same answer at once, with no new grace period. With the gate off, it gives none.
      const [on, off] = [box.context({ gates: '+ActivationRules' }), box.context({ gates: '-ActivationRules' })];
      const writes = await box.writesDuring(500, async () => {
        expect((await startActivationRules(on)).suspension(revision)).to.include('ConfigMap kept');
        expect((await startActivationRules(off)).suspension(revision)).to.equal(undefined);
      });
      for (const context of [on, off]) context.stop();
      expect(writes.filter((write) => write.includes('activationrules'))).to.eql([]);

      await provide('kept');
      await until('the runtime to start', async () => (await replicasOf(revision)) === 1);
      await p.healthy('kept');
      expect(await box.kube.objects(CRDS).get(p.kind)).to.eql(definition);
    });

    it('is rejected when it contradicts itself, and reported on both when it contradicts another', async () => {
      const wants = (status: string) => ({ ...needs('a'), condition: 'Open', status });
      const requirement = (operator: string, ...values: string[]) => ({ key: 'a', operator, values });
      const selecting = (selector: object) => ({ requires: [needs('a')], selector });
      const invalid = [
        [{ requires: [wants('True'), wants('False')] }, 'different statuses'],
        [{ requires: [{ ...needs('a'), status: 'False' }] }, 'needs a condition'],
        [selecting({ matchLabels: { a: 'x' }, matchExpressions: [requirement('NotIn', 'x')] }), 'rule out what'],
        [selecting({ matchLabels: { a: 'x' }, matchExpressions: [requirement('DoesNotExist')] }), 'rule out what'],
        [selecting({ matchExpressions: [requirement('In', 'x'), requirement('In', 'y')] }), 'each other out'],
        [selecting({ matchExpressions: [requirement('In', 'x'), requirement('DoesNotExist')] }), 'each other out'],
        [selecting({ matchExpressions: [requirement('In')] }), 'need values'],
      ] as const;
      for (const [spec, complaint] of invalid)
        expect(await declare('bad', spec).then(String, messageOf)).to.include(complaint);

      const selector = {
        matchLabels: { a: 'x' },
        matchExpressions: [requirement('In', 'x', 'y'), requirement('NotIn', 'y'), requirement('Exists')],
      };
      await declare('yes', { selector, requires: [wants('True'), { ...wants('False'), namespace: 'default' }] });
      await declare('no', { selector, requires: [wants('False')] });
      const ready = async (name: string) => conditionOf(await rules().get(name), 'Ready')?.reason;
      await until('both to say so', async () =>
        expect([await ready('yes'), await ready('no')]).to.eql(Array(2).fill('Contradiction')),
      );
      await rules().delete('no');
      await until('the other to recover', async () => (await ready('yes')) === 'Enforced');
    });
  });
});
