// What differs between Crossplane's versions. The test plays Crossplane, whose Deployment it moves from tag to tag.
// Each test starts where the one before ended.
import { expect } from 'chai';
import { ADMISSION_POLICIES, DEPLOYMENTS, SERVICES } from '../../apis/builtin.ts';
import { conditionOf, isConditionTrue } from '../../apis/conditions.ts';
import { annotationOf, hasProtectionFinalizer, MANAGED_LABEL, PAUSED, PROVIDER_LABEL } from '../../apis/metadata.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { PROVIDER_REVISIONS } from '../../apis/revision.ts';
import { CONTROLLER_CONFIGS, initCrossplane, installAsCrossplane, put } from '../doctor/crossplane.ts';
import { writesOf } from '../support/audit.ts';
import { packagesIn } from '../support/packages.ts';
import { startTestSandbox, until } from '../support/sandbox.ts';

const BUCKETS = 'buckets.s3.acme.io';

describe("Crossplane's versions", () => {
  let box, manager, revision;
  const place = () => ({ namespace: box.namespace });
  const provider = (name) => box.kube.objects(PROVIDERS).get(name);
  const label = (name, value) =>
    box.kube.objects(PROVIDERS).patch(name, { metadata: { labels: { [MANAGED_LABEL]: value } } });
  const deployment = (name) => box.kube.objects(DEPLOYMENTS).get(name, place());
  const runtime = async (name) => deployment(name).then(({ metadata, spec }) => [metadata.uid, spec.template]);
  const podSpec = (tag) => ({ containers: [{ name: 'core', image: `crossplane:${tag}`, args: ['core', 'start'] }] });
  const says = (name, type, words) =>
    until(words, async () => expect(conditionOf(await provider(name), type)?.message).to.contain(words));

  /** Resolves once the manager has restarted its jobs for the new version. */
  async function runCrossplane(tag) {
    const starts = () => manager.log().split('"Running"').length;
    const before = starts();
    await box.kube.objects(DEPLOYMENTS).patch('crossplane', { spec: { template: { spec: podSpec(tag) } } }, place());
    await until('the jobs to restart', () => starts() > before);
  }

  async function acknowledgePause(resource, name) {
    const objects = box.kube.objects(resource);
    await until('the pause', async () => annotationOf(await objects.get(name), PAUSED));
    const synced = { type: 'Synced', status: 'False', reason: 'ReconcilePaused' };
    await until('the report', async () => {
      const { metadata, status } = await objects.get(name);
      const conditions = [...(status?.conditions ?? []), { ...synced, lastTransitionTime: '2025-01-01T00:00:00Z' }];
      const patch = { metadata: { resourceVersion: metadata.resourceVersion }, status: { conditions } };
      return objects.patch(name, patch, { subresource: 'status' });
    });
  }

  before(async () => {
    box = await startTestSandbox();
    await initCrossplane(box);
    const labels = { app: 'crossplane' };
    const template = { metadata: { labels }, spec: podSpec('v1.13.2') };
    await put(box, DEPLOYMENTS, { name: 'crossplane' }, { spec: { selector: { matchLabels: labels }, template } });
    const install = (name, options) => installAsCrossplane(box, 'acme', name, { shape: '1.20', ...options });
    revision = (await install('storage', { repository: 's3', kinds: [BUCKETS] })).revision.metadata.name;
    await put(box, CONTROLLER_CONFIGS, { name: 'cloud' }, { spec: { args: ['--poll=5m'] } });
    await install('sql', { spec: { controllerConfigRef: { name: 'cloud' } } });
    await label('storage', 'true');
  });
  after(() => box.stop());

  it('writes nothing under 1.13, and says why', async () => {
    manager = await box.startManager();
    await until('the reason', () => manager.log().includes('needs Crossplane 1.14 or later'));
    const { code, stderr } = await box.cli(['doctor', '--fix', '--offline', '--yes']);
    expect(stderr).to.contain('the cluster runs v1.13.2');
    expect(code).to.equal(1);
    expect(writesOf([...box.audited('cli'), ...box.audited()]).filter((it) => !/review|namespaces/.test(it))).to.eql(
      [],
    );
    expect((await box.cli(['status'])).stdout).to.contain('storage');
  });

  it('refuses a handover under 1.19 before anything is paused', async () => {
    await runCrossplane('v1.19.1');
    await says('storage', 'HandedOver', 'needs Crossplane 1.20 or later');
    expect(annotationOf(await provider('storage'), PAUSED)).to.equal(undefined);
    expect(await box.kube.metadata(ADMISSION_POLICIES).list()).to.eql([]);
  });

  it('takes a Provider from 1.20 with its pod, though it is not named as its package', async () => {
    const before = await runtime(revision);
    await runCrossplane('v1.20.4-up.1');
    await acknowledgePause(PROVIDER_REVISIONS, revision);
    await until('the handover', async () => isConditionTrue(await provider('storage'), 'Ready'));
    expect(await runtime(revision)).to.eql(before);
    expect(isConditionTrue(await box.kube.objects(PROVIDER_REVISIONS).get(revision), 'Healthy')).to.equal(true);
  });

  it("gives a new revision 1.20's selector, which a hand-back could not change", async () => {
    await packagesIn(box).publish('s3', 'v1.1.0', [BUCKETS]);
    await packagesIn(box).change('storage', 'v1.1.0');
    revision = (await packagesIn(box).healthy('storage', 'v1.1.0')).metadata.name;
    const service = await box.kube.objects(SERVICES).get('storage', place());
    for (const selector of [(await deployment(revision)).spec.selector.matchLabels, service.spec.selector])
      expect(selector[PROVIDER_LABEL]).to.equal('s3');
  });

  it('refuses a Provider with a ControllerConfig, and leaves it to Crossplane', async () => {
    await label('sql', 'true');
    await says('sql', 'HandedOver', 'uses ControllerConfig cloud');
    expect(annotationOf(await provider('sql'), PAUSED)).to.equal(undefined);
    await until('the deletion to be allowed', async () => {
      return (await box.kubectl(['delete', '--dry-run=server', 'provider.pkg', 'sql'])).code === 0;
    });
    await label('sql', 'false');
  });

  it('writes nothing to the pod when Crossplane goes to 2', async () => {
    const before = await runtime(revision);
    await runCrossplane('v2.3.4');
    await until('the condition of version 1 to go', async () => {
      return !conditionOf(await box.kube.objects(PROVIDER_REVISIONS).get(revision), 'Healthy');
    });
    expect(await runtime(revision)).to.eql(before);
  });

  it('notes an untested version, and takes nothing from it until it reports the pause', async () => {
    await runCrossplane('v9.0.0');
    expect(manager.log()).to.contain('Crossplane v9.0.0 is newer than');
    const { name } = (await installAsCrossplane(box, 'acme', 'dns')).revision.metadata;
    await label('dns', 'true');
    await acknowledgePause(PROVIDER_REVISIONS, name);
    await says('dns', 'Ready', 'pause of dns. xfam was not tested');
    expect(hasProtectionFinalizer(await provider('dns'))).to.equal(false);
    await acknowledgePause(PROVIDERS, 'dns');
    await until('the handover', async () => isConditionTrue(await provider('dns'), 'Ready'));
  });
});
