// xfam inside Crossplane, from the chart and with its accounts. The test plays Crossplane's part, under its account.
// Each test starts where the one before ended.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { MRDS } from '../../apis/activation-policy.ts';
import {
  ADMISSION_POLICIES,
  ADMISSION_POLICY_BINDINGS,
  CLUSTER_ROLE_BINDINGS,
  CRDS,
  DEPLOYMENTS,
} from '../../apis/builtin.ts';
import { conditionOf, isConditionTrue } from '../../apis/conditions.ts';
import { FAMILIES } from '../../apis/family.ts';
import { LOCK_NAME, LOCKS } from '../../apis/lock.ts';
import {
  annotationOf,
  isAnchored,
  hasProtectionFinalizer,
  MANAGED_LABEL,
  PAUSED,
  XFAM_PAUSED,
} from '../../apis/metadata.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { PROVIDER_REVISIONS } from '../../apis/revision.ts';
import { FENCE, LABEL_FENCE } from '../../pkg/model/sharing/fence.ts';
import { initCrossplane, installAsCrossplane, put } from '../doctor/crossplane.ts';
import { provider as manifestOf, stream } from '../plan/manifests.ts';
import { accessIn } from '../support/access.ts';
import { ChartRelease } from '../support/chart.ts';
import { crd, packagesIn } from '../support/packages.ts';
import { startTestSandbox, until, type TestSandbox } from '../support/sandbox.ts';

const CONFIG = 'provider-family-acme';
const [CONFIGS, BUCKETS, USERS] = ['providerconfigs.acme.io', 'buckets.s3.acme.io', 'users.sql.acme.io'];
const FAMILY = { inFamily: true, siblingKinds: [CONFIGS, BUCKETS], shape: 'mrd' } as const;
const ACCOUNT = 'system:serviceaccount:crossplane-system';

describe('the chart, beside Crossplane', () => {
  let box: TestSandbox;
  let release: ChartRelease;
  let intact: () => Promise<void>;
  const revisions: Record<string, string> = {};

  const p = () => packagesIn(box);
  const provider = (name: string) => box.kube.objects(PROVIDERS).get(name);
  const edit = (name: string, metadata: object) => box.kube.objects(PROVIDERS).patch(name, { metadata });
  const label = (value: string | null) => edit('s3', { labels: { [MANAGED_LABEL]: value } });
  const isKept = async (name: string) => isAnchored(await box.kube.metadata(CRDS).get(name));
  const lock = async () => (await box.kube.objects(LOCKS).get(LOCK_NAME))?.packages ?? [];
  const runtime = async (name: string) => {
    const found = await box.kube.objects(DEPLOYMENTS).get(revisions[name], { namespace: box.namespace });
    return [found.metadata.uid, found.spec.template];
  };
  const reason = (name: string, type: string, wanted: string) =>
    until(`${name} to be ${wanted}`, async () =>
      expect(conditionOf(await provider(name), type)?.reason).to.equal(wanted),
    );
  const asCrossplane = (args: string[], stdin?: object) =>
    box.kubectl([`--as=${ACCOUNT}:crossplane`, ...args], { stdin: JSON.stringify(stdin) });
  const patchAsCrossplane = (name: string, patch: object, ...more: string[]) =>
    asCrossplane(['patch', 'providerrevision', revisions[name], '--type=merge', '-p', JSON.stringify(patch), ...more]);

  before(async () => {
    box = await startTestSandbox({ controllers: true });
    release = new ChartRelease(box);
    await initCrossplane(box);
    for (const [name, command] of Object.entries({ crossplane: 'core', 'crossplane-rbac-manager': 'rbac' })) {
      const containers = [{ name: 'crossplane', image: 'crossplane:v2.1.0', args: [command, 'start'] }];
      const template = { metadata: { labels: { app: name } }, spec: { serviceAccountName: 'crossplane', containers } };
      await put(box, DEPLOYMENTS, { name }, { spec: { selector: { matchLabels: { app: name } }, template } });
    }
    await put(
      box,
      CLUSTER_ROLE_BINDINGS,
      { name: 'crossplane' },
      {
        roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'cluster-admin' },
        subjects: [{ kind: 'ServiceAccount', name: 'crossplane', namespace: box.namespace }],
      },
    );
    const installed = {
      [CONFIG]: { ...FAMILY, kinds: [CONFIGS] },
      s3: { ...FAMILY, kinds: [BUCKETS] },
      sql: { kinds: [USERS] },
    };
    for (const [name, options] of Object.entries(installed))
      revisions[name] = (await installAsCrossplane(box, 'acme', name, options)).revision.metadata.name;
    intact = await p().keep(BUCKETS);
    await release.install('besideCrossplane=true');
  });
  after(() => box.stop());

  it('serves a ProviderFamily whose Providers it leaves to Crossplane', async () => {
    const packages = packagesIn(box, 'acmeleft');
    await packages.publishFamily('v1.0.0', 'sqs');
    const spec = { package: packages.source('{service}'), version: '>=v1.0.0', services: ['sqs'] };
    await put(box, FAMILIES, { name: 'left' }, { spec });
    const members = () => box.kube.objects(PROVIDERS).list({ labelSelector: 'xfam.dev/family=left' });
    const [member] = await until('a member', async () => (await members()).length > 0 && members());
    expect([hasProtectionFinalizer(member), annotationOf(member, PAUSED)]).to.eql([false, undefined]);
    expect(await box.kube.metadata(ADMISSION_POLICIES).get(FENCE)).to.equal(undefined);
  });

  it('keeps Crossplane and deletions off a Provider from the write that labels it, even with xfam down', async () => {
    await until('the policy', () => box.kube.metadata(ADMISSION_POLICY_BINDINGS).get(LABEL_FENCE));
    await release.stop();
    const deactivate = (name) => patchAsCrossplane(name, { spec: { desiredState: 'Inactive' } }, '--dry-run=server');
    const deletion = (name) => box.kubectl(['delete', '--dry-run=server', 'provider.pkg', name]);
    for (const name of ['s3', CONFIG, 'sql']) {
      const status = { currentRevision: revisions[name] };
      await box.kube.objects(PROVIDERS).patch(name, { status }, { subresource: 'status' });
    }
    await label('true');
    await until('the refusal', async () => expect((await deactivate('s3')).stderr).to.contain('waits for xfam'));
    expect((await deactivate(CONFIG)).stderr, 'of its family').to.contain('waits for xfam');
    expect((await deletion('s3')).stderr).to.contain('has not finished taking this Provider over');
    for (const { code, stderr } of [await deactivate('sql'), await deletion('sql')]) expect(code, stderr).to.equal(0);
    await label('false');
    await until('the end of the refusal', async () => (await deactivate('s3')).code === 0);
    await release.start();
  });

  it('takes a labelled family in place, once Crossplane has seen the pause', async () => {
    const before = [await runtime('s3'), await runtime(CONFIG), await lock()];
    await label('true');
    for (const name of ['s3', CONFIG]) {
      const revision = () => box.kube.objects(PROVIDER_REVISIONS).get(revisions[name]);
      await until('the pause', async () => annotationOf(await revision(), PAUSED));
    }
    await sleep(1000);
    expect([await isKept(BUCKETS), await isKept(CONFIGS)]).to.eql([false, false]);
    const deletion = await box.kubectl(['delete', '--dry-run=server', 'provider.pkg', CONFIG]);
    expect(deletion.stderr).to.contain('has not finished taking this Provider over');

    const synced = {
      type: 'Synced',
      status: 'False',
      reason: 'ReconcilePaused',
      lastTransitionTime: '2025-01-01T00:00:00Z',
    };
    for (const name of ['s3', CONFIG]) {
      const { code, stderr } = await patchAsCrossplane(
        name,
        { status: { conditions: [synced] } },
        '--subresource=status',
      );
      expect(code, stderr).to.equal(0);
    }
    await until('the handover', async () => {
      const allowed = await Promise.all(
        [BUCKETS, CONFIGS].map((kind) => accessIn(box)(revisions['s3'], 'update', kind)),
      );
      if (allowed.includes(false)) return 'lapsed';
      return isConditionTrue(await provider('s3'), 'Ready') && isConditionTrue(await provider(CONFIG), 'Ready');
    }).then((outcome) => expect(outcome).to.equal(true));
    await until('the MRDs to go', async () => (await box.kube.metadata(MRDS).list()).length === 0);
    expect([await isKept(BUCKETS), await isKept(CONFIGS), await isKept(USERS)]).to.eql([true, true, false]);
    expect([await runtime('s3'), await runtime(CONFIG), await lock()]).to.eql(before);
    await intact();
  });

  it('shows who manages what, and finds nothing wrong', async () => {
    const { stdout } = await box.cli(['status']);
    expect(stdout)
      .to.match(/ s3 .* Healthy +xfam /)
      .and.match(/ sql .* Crossplane /);
    const { findings } = JSON.parse((await box.cli(['doctor', '--offline', '-o', 'json'])).stdout);
    expect(findings.map(({ code }) => code))
      .to.include('SharedProviders')
      .and.not.include('Handover');
  });

  it('writes nothing when settled, nor after a restart', async () => {
    const restart = async () => {
      const runs = () => release.pods.map((pod) => pod.log().split('"Running"').length);
      const before = runs();
      await release.stop();
      await release.start();
      await until('the restart', () => runs().every((count, at) => count > before[at]));
    };
    const [own, roles] = await Promise.all([
      box.writesDuring(2000, restart, `${ACCOUNT}:xfam`),
      box.writesDuring(6000, undefined, `${ACCOUNT}:xfam-rbac-manager`),
    ]);
    expect([own, roles]).to.eql([[], []]);
  });

  it('keeps Crossplane off a Provider that is replaced while xfam is down, and off no other', async () => {
    await release.stop();
    await p().publish('s3', 'v2.0.0', [crd(BUCKETS, { scope: 'Namespaced' })], { family: CONFIG });
    const upgrade = {
      ...manifestOf('s3', p().reference('s3', 'v2.0.0')),
      metadata: { name: 's3', labels: { [MANAGED_LABEL]: 'true' } },
    };
    expect((await box.kubectl(['replace', '-f', '-'], { stdin: stream([upgrade]) })).code).to.equal(0);
    expect(annotationOf(await provider('s3'), PAUSED)).to.equal(undefined);

    const successor = (name: string) => ({
      apiVersion: 'pkg.crossplane.io/v1',
      kind: 'ProviderRevision',
      metadata: { name: `${name}-next`, labels: { 'pkg.crossplane.io/package': name } },
      spec: { image: p().reference(name, 'v2.0.0'), desiredState: 'Active', revision: 2 },
    });
    const attempts = (name: string) =>
      Promise.all([
        asCrossplane(['create', '--dry-run=server', '-f', '-'], successor(name)),
        patchAsCrossplane(name, { spec: { desiredState: 'Inactive' } }, '--dry-run=server'),
        asCrossplane(['delete', '--dry-run=server', 'providerrevision', revisions[name]]),
      ]);
    for (const { stderr } of await attempts('s3')) expect(stderr).to.match(/xfam manages this Provider|waits for xfam/);
    for (const { code, stderr } of await attempts('sql')) expect(code, stderr).to.equal(0);
    const unpause = await box.kubectl(['annotate', 'providerrevision', revisions['s3'], `${PAUSED}-`]);
    expect(unpause.stderr).to.contain(XFAM_PAUSED);
    await box.kubectl([
      'create',
      'clusterrole',
      'editor',
      '--verb=get,patch',
      '--resource=providerrevisions.pkg.crossplane.io',
    ]);
    await box.kubectl(['create', 'clusterrolebinding', 'editor', '--clusterrole=editor', '--user=editor']);
    const asEditor = ['--as=editor', '--field-manager=xfam', 'providerrevision', revisions['s3'], `${PAUSED}-`];
    await until("the refusal, whatever the field manager's name", async () =>
      expect((await box.kubectl(['annotate', ...asEditor])).stderr).to.contain(XFAM_PAUSED),
    );

    await release.start();
    await reason('s3', 'Ready', 'UpgradeHeld');
    expect([annotationOf(await provider('s3'), PAUSED), hasProtectionFinalizer(await provider('s3'))]).to.eql([
      'true',
      true,
    ]);
  });

  it('says what stands in the way when the label is false', async () => {
    await label('false');
    await reason(CONFIG, 'HandedOver', 'HandbackBlocked');
    expect(conditionOf(await provider(CONFIG), 'HandedOver').message).to.contain('upgrade of Provider s3 is held');
    // From here on the family has no label, and stays with xfam.
    await label(null);
    await until('the condition to go', async () => !conditionOf(await provider(CONFIG), 'HandedOver'));
  });

  it('goes by the Crossplane that runs, as a plan foretells', async () => {
    await p().publish('s3', 'v1.2.0', [BUCKETS], { family: CONFIG, spec: { crossplane: { version: '>=v2.2.0' } } });
    const stdin = stream([manifestOf('s3', p().reference('s3', 'v1.2.0'))]);
    const { packages } = JSON.parse((await box.cli(['plan', '-f', '-', '-o', 'json'], { stdin })).stdout);
    expect(packages.find(({ name }) => name === 's3')).to.include({ manager: 'xfam', outcome: 'held' });
    await p().change('s3', 'v1.2.0');
    await reason('s3', 'Ready', 'IncompatibleCrossplane');
  });

  it("lists each source once in the Lock, and leaves Crossplane's entries as they are", async () => {
    const own = { name: 'fn-1', type: 'Function', source: p().source('fn'), version: 'v1.0.0', dependencies: [] };
    await box.kube.objects(LOCKS).patch(LOCK_NAME, { packages: [...(await lock()), own] });
    await p().publish('s3', 'v1.1.0', [BUCKETS], { family: CONFIG });
    await p().change('s3', 'v1.1.0');
    revisions['s3'] = (await p().healthy('s3', 'v1.1.0')).metadata.name;
    await p().install('s3', 'v1.1.0', { called: 'twin' });
    await reason('twin', 'Ready', 'DuplicatePackage');
    const names = [revisions[CONFIG], revisions['s3'], revisions['sql'], 'fn-1'];
    await until('the Lock', async () => expect((await lock()).map(({ name }) => name)).to.eql(names));
    expect((await lock()).at(-1)).to.eql(own);
    await box.kube.objects(PROVIDERS).delete('twin');
    await until('the twin to go', async () => !(await provider('twin')));
  });

  it("hands the family back in place, with a user's pause", async () => {
    const before = await runtime('s3');
    await edit(CONFIG, { annotations: { [XFAM_PAUSED]: 'true' } });
    await reason(CONFIG, 'Ready', 'Paused');
    await label('false');
    await until('the policy to go', async () => !(await box.kube.metadata(ADMISSION_POLICIES).get(FENCE)));
    const [s3, config] = [await provider('s3'), await provider(CONFIG)];
    expect([annotationOf(s3, PAUSED), annotationOf(config, PAUSED)]).to.eql([undefined, 'true']);
    expect([hasProtectionFinalizer(s3), await isKept(BUCKETS), await isKept(CONFIGS)]).to.eql([false, false, false]);
    expect(await runtime('s3')).to.eql(before);
    expect(await accessIn(box)(revisions['s3'], 'get', CONFIGS)).to.equal(true);
    await intact();
  });

  it('installs a labelled ProviderFamily, whose deletion waits, and is refused nothing', async () => {
    await box.kube.objects(FAMILIES).patch('left', { metadata: { labels: { [MANAGED_LABEL]: 'true' } } });
    await until('the family', async () => isConditionTrue(await box.kube.objects(FAMILIES).get('left'), 'Ready'));
    const kept = await packagesIn(box, 'acmeleft').keep('things.sqs.acmeleft.io');
    const members = await box.kube.objects(PROVIDERS).list({ labelSelector: 'xfam.dev/family=left' });
    const { name } = members.find(({ spec }) => spec.package.includes('/sqs:')).metadata;
    await box.kube.objects(FAMILIES).delete('left');
    await box.kube.objects(PROVIDERS).delete(name);
    await until('the deletion to wait', async () => /1 object|\(1\)/.test(await p().complaints(name)));
    await kept();
    expect(release.forbidden('acme')).to.eql([]);
  });
});
