import { expect } from 'chai';
import { ACTIVATION_POLICIES } from '../../apis/activation-policy.ts';
import { CRDS, DEPLOYMENTS } from '../../apis/builtin.ts';
import { KINDS } from '../../apis/kinds.ts';
import { leaseHolder, LEASES } from '../../apis/lease.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { VERSION } from '../../apis/version.ts';
import { Election } from '../../pkg/client/kube/election.ts';
import { whenAborted } from '../../pkg/client/kube/timing.ts';
import { readPresence } from '../../pkg/cluster/read.ts';
import type { Process } from '../../pkg/command/sandbox/processes.ts';
import { freePorts } from '../../pkg/command/sandbox/waiting.ts';
import { managerOf, observeManagers } from '../../pkg/model/state/managers.ts';
import { SILENT } from '../../pkg/util/logger.ts';
import { pushImage } from '../support/images.ts';
import { crd, packagesIn, resourceNamed } from '../support/packages.ts';
import { startTestSandbox, until, type ManagerOptions, type TestSandbox } from '../support/sandbox.ts';

interface Replica extends Process {
  page(path: string): Promise<string>;
  /** Waits until /readyz gives this answer. */
  becomes(answer: string): Promise<unknown>;
}

describe('xfam run', () => {
  const namespace = 'crossplane-system';
  let box: TestSandbox;
  let started: Process[] = [];
  let names = 0;
  before(async () => (box = await startTestSandbox()));
  after(() => box.stop());
  afterEach(async () => {
    await Promise.all(started.map((manager) => manager.kill('SIGTERM')));
    started = [];
  });

  async function start({ args = [], ...options }: ManagerOptions = {}): Promise<Replica> {
    const [health, metrics] = await freePorts(2);
    const ports = [`--health-probe-port=${health}`, `--metrics-port=${metrics}`];
    const manager = await box.startManager({ ...options, name: `m${++names}`, args: [...args, ...ports], wait: false });
    started.push(manager);
    async function page(path: string): Promise<string> {
      const response = await fetch(`http://127.0.0.1:${path === '/metrics' ? metrics : health}${path}`);
      return `${response.status} ${(await response.text()).trim()}`;
    }
    const becomes = (answer: string) =>
      until(answer, async () => expect(await page('/readyz'), manager.log()).to.equal(answer));
    return { ...manager, page, becomes };
  }

  const crdNames = async () => (await box.kube.metadata(CRDS).list()).map(({ metadata }) => metadata.name);

  async function eventsOf(name: string): Promise<string[]> {
    const output = 'jsonpath={range .items[*]}{.reason}: {.message}{"\\n"}{end}';
    const { stdout } = await box.kubectl([
      'get',
      'events',
      `--field-selector=involvedObject.name=${name}`,
      '-o',
      output,
    ]);
    return stdout.split('\n').filter(Boolean);
  }

  it("stands by while Crossplane's Deployment wants replicas, touching none of its kinds, also when it returns", async () => {
    const deployments = box.kube.objects(DEPLOYMENTS);
    const labels = { app: 'renamed' };
    const containers = [{ name: 'crossplane', image: 'crossplane', args: ['core', 'start'] }];
    const spec = { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: { containers } } };
    await deployments.create({
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { name: 'renamed', namespace },
      spec,
    });
    const manager = await start();
    const packagesJob = (value: number) =>
      until(`job ${value}`, async () => (await manager.page('/metrics')).includes(`{task="packages"} ${value}`));

    await packagesJob(0);
    expect(await crdNames()).to.have.members(['packagealiases.xfam.dev', 'providerfamilies.xfam.dev']);
    expect(manager.log()).to.contain('its Deployment renamed wants replicas');
    const presence = await readPresence(box);
    expect([managerOf('packages', presence), managerOf('rbac', presence)]).to.deep.equal(['crossplane', 'xfam']);

    await deployments.patch('renamed', { spec: { replicas: 0 } }, { namespace });
    await packagesJob(1);
    expect(await crdNames()).to.have.length(KINDS.length);

    await deployments.patch('renamed', { spec: { replicas: 1 } }, { namespace });
    await packagesJob(0);
    await deployments.delete('renamed', { namespace });
  });

  it("stands by until Crossplane's lease lapses, even in another namespace", async () => {
    const leases = box.kube.objects(LEASES);
    const metadata = { name: 'crossplane-leader-election-rbac', namespace: 'default' };
    const renewTime = new Date().toISOString().replace('Z', '000Z');
    const spec = { holderIdentity: 'crossplane', leaseDurationSeconds: 3600, renewTime };
    await leases.create({ apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata, spec });
    const manager = await start({ args: ['--only=rbac'] });
    await manager.becomes('200 standing by');
    const last = { leaseDurationSeconds: 1, renewTime: new Date().toISOString().replace('Z', '000Z') };
    await leases.patch(metadata.name, { spec: last }, { namespace: 'default' });
    await manager.becomes('200 running');
  });

  it('names the cause of bad input, goes on with other packages, and recovers', async () => {
    const packages = packagesIn(box, 'bad');
    const manager = await start({ args: ['--max-concurrent-package-establishers=1'] });
    const causes = {
      missing: /missing:v1.*(not exist|not found|no tag)/i,
      bare: /meta/,
      torn: /YAML/,
      role: /ClusterRole/,
    };
    const role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name: 'admin' } };
    await pushImage(packages.reference('bare', 'v1'), [crd('things.bare.bad.io')]);
    await pushImage(packages.reference('torn', 'v1'), ['kind: [Provider']);
    await packages.publish('role', 'v1', [role]);
    await packages.publish('good', 'v1', ['things.good.bad.io', 'others.good.bad.io']);
    for (const name of [...Object.keys(causes), 'good']) await packages.install(name, 'v1');

    await packages.healthy('good');
    for (const [name, cause] of Object.entries(causes)) {
      await until(`the cause for ${name}`, async () => expect(await packages.complaints(name)).to.match(cause));
    }
    for (const name of Object.keys(causes)) await packages.publish(name, 'v1', []);
    for (const name of Object.keys(causes)) await packages.healthy(name);
    expect(manager.log()).to.not.contain('"stack"');
  });

  it('has conditions that kubectl wait and kstatus read, and an Event for each change alone', async () => {
    const packages = packagesIn(box, 'wait');
    const conditions = async () => {
      const { metadata, status } = (await box.kube.objects(PROVIDERS).get('waited')) ?? {};
      const observed = [status, ...(status?.conditions ?? [])].map((it) => it?.observedGeneration);
      expect([...new Set(observed)]).to.deep.equal([metadata?.generation]);
      return status?.conditions?.filter((it) => it.status === 'True').map(({ type }) => type);
    };
    const wait = async (timeout: string) =>
      (await box.kubectl(['wait', '--for=condition=Ready', 'provider/waited', `--timeout=${timeout}`])).code;
    await packages.publish('waited', 'v1', ['things.wait.io']);
    await packages.publish('waited', 'v2', ['things.wait.io'], { spec: { crossplane: { version: '>=v99' } } });
    await packages.install('waited', 'v1');
    const first = await start();
    expect(await wait('60s')).to.equal(0);
    expect(await conditions()).to.have.members(['Installed', 'Healthy', 'Ready', 'RuntimeActive']);
    await until('the Events', async () => (await eventsOf('waited')).length === 2);

    await first.kill('SIGTERM');
    await packages.change('waited', 'v3');
    expect(await wait('0s'), 'Ready speaks of an earlier generation').to.equal(1);
    await start();
    await until('Reconciling', async () => expect(await conditions()).to.include('Reconciling'));
    await until('its Event', async () => (await eventsOf('waited')).length === 3);
    await packages.change('waited', 'v2');
    await until('Stalled', async () =>
      expect(await conditions())
        .to.include('Stalled')
        .and.not.include('Reconciling'),
    );
    const reasons = async () => (await eventsOf('waited')).map((event) => event.split(':')[0]);
    const expected = ['Activated', 'Available', 'PackageUnavailable', 'IncompatibleCrossplane'];
    await until('the Events', async () => expect(await reasons()).to.have.members(expected));
    await packages.change('waited', 'v1');
    expect(await wait('60s')).to.equal(0);
  });

  it('installs what its flags name, reports on it, and writes nothing at a restart', async () => {
    const packages = packagesIn(box, 'seed');
    await packages.publishFamily('v1.0.0', 's3');
    const args = ['--provider', packages.reference('s3', 'v1.0.0'), '--activation', '*.seed.io'];
    const first = await start({ args, gates: '+KindPruning' });
    await packages.healthy('seed-s3');
    await packages.healthy(`seed-${packages.family}`);
    expect((await box.kube.objects(ACTIVATION_POLICIES).get('default'))?.spec.activate).to.deep.equal(['*.seed.io']);

    const metrics = await first.page('/metrics');
    for (const sample of [
      'xfam_feature_enabled{name="KindPruning",stage="alpha"} 1',
      'xfam_package_healthy{kind="Provider",name="seed-s3"} 1',
      'xfam_crds{origin="package"} 5',
      'xfam_watches_failing{resource="providers.pkg.crossplane.io"} 0',
      'xfam_reconciles_total{',
      'xfam_registry_requests_total{',
      'xfam_cache_events_total{',
    ]) {
      expect(metrics).to.contain(sample);
    }
    await until("the policy's status", async () =>
      expect((await box.kube.objects(ACTIVATION_POLICIES).get('default'))?.status?.activated).to.have.length(1),
    );
    await until('quiet', async () => (await box.writesDuring(500)).length === 0);
    expect(await first.kill('SIGTERM')).to.equal(0);
    for (const line of first.log().trim().split('\n'))
      expect(JSON.parse(line)).to.include.keys('time', 'level', 'message');

    const restart = async () => (await start({ args })).becomes('200 running');
    expect(await box.writesDuring(1000, restart)).to.deep.equal([]);
  });

  it('updates a CRD that an earlier release installed, moves a named provider, and warns of Compositions', async () => {
    const name = 'imageconfigs.pkg.crossplane.io';
    const earlier = {
      metadata: { annotations: { 'state.xfam.dev/definition': 'earlier/2' } },
      spec: { names: { shortNames: ['old'] } },
    };
    await box.kube.objects(CRDS).patch(name, earlier);
    const packages = packagesIn(box, 'moved');
    await packages.install('s3', 'v1.0.0', { called: 'mine' });
    const manager = await start({ args: ['--provider', packages.reference('s3', 'v2.0.0')] });
    await until('the move', async () =>
      (await box.kube.objects(PROVIDERS).get('mine'))?.spec.package.endsWith(':v2.0.0'),
    );
    expect((await box.kube.objects(CRDS).get(name))?.spec.names.shortNames).to.equal(undefined);

    const compositions = 'compositions.apiextensions.crossplane.io';
    await box.kube.objects(CRDS).create(crd(compositions));
    await packages.keep(compositions);
    await until('the warning', () => manager.log().includes('1 Composition, which xfam does not run'));
    await box.kube.objects(resourceNamed(compositions)).delete('precious');
  });

  it('keeps a pause that kubectl set on a Provider which Flux applies', async () => {
    const packages = packagesIn(box, 'flux');
    const providers = box.kube.objects(PROVIDERS);
    const metadata = { name: 'synced', labels: { 'kustomize.toolkit.fluxcd.io/name': 'providers' } };
    const spec = { package: packages.reference('synced', 'v1') };
    const inGit = { apiVersion: 'pkg.crossplane.io/v1', kind: 'Provider', metadata, spec };
    const apply = (more = {}) =>
      providers.apply({ ...inGit, metadata: { ...metadata, ...more } }, { fieldManager: 'kustomize-controller' });
    await (await start()).becomes('200 running');
    await apply();
    await box.kubectl(['annotate', 'provider.pkg', 'synced', 'xfam.dev/paused=true', 'team=storage']);
    const managers = async () => (await providers.get('synced')).metadata.managedFields;
    await until('a second owner', async () => (await managers()).some(({ manager }) => manager === 'xfam-keep'));

    // Flux gives kubectl's fields to its own field manager, and then applies what Git has.
    await apply({ annotations: { 'xfam.dev/paused': 'true', team: 'storage' } });
    await until("kubectl's entry to go", async () => {
      const { resourceVersion, managedFields: all } = (await providers.get('synced')).metadata;
      const managedFields = all.filter(({ manager }) => !manager.startsWith('kubectl'));
      return providers.patch('synced', { metadata: { resourceVersion, managedFields } });
    });
    expect((await apply()).metadata.annotations)
      .to.include({ 'xfam.dev/paused': 'true' })
      .and.not.have.property('team');
    await box.kubectl(['annotate', 'provider.pkg', 'synced', 'xfam.dev/paused-']);
    expect((await apply()).metadata.annotations ?? {}).to.not.have.property('xfam.dev/paused');
  });

  it('waits for the lease of a live manager without --leader-election, but not for a dead one here', async () => {
    const first = await start({ gates: '+KindPruning' });
    await first.becomes('200 running');
    const { xfam } = observeManagers(await readPresence(box));
    expect([xfam.version, xfam.gates.KindPruning]).to.deep.equal([VERSION, true]);
    const second = await start();
    await until('the wait', () => second.log().includes('Waiting for the lease'));
    expect([await first.page('/readyz'), await second.page('/readyz')]).to.deep.equal(['200 running', '200 candidate']);
    await second.kill('SIGTERM');
    await first.kill('SIGKILL');
    const third = await start();
    await third.becomes('200 running');
    expect(third.log()).to.not.contain('Waiting for the lease');
  });

  it('lets one replica work, hands over on SIGTERM, and stops when its lease is taken', async () => {
    const first = await start({ args: ['--leader-election'] });
    await first.becomes('200 running');
    const second = await start({ env: { LEADER_ELECTION: 'true' } });
    await second.becomes('200 candidate');
    const leases = box.kube.objects(LEASES);
    const leader = leaseHolder(await leases.get('xfam-packages', { namespace }));
    expect(await first.kill('SIGTERM')).to.equal(0);
    expect(leaseHolder(await leases.get('xfam-packages', { namespace })), 'released').to.not.equal(leader);
    await second.becomes('200 running');

    const thief = { holderIdentity: 'thief', leaseDurationSeconds: 3600 };
    await leases.patch('xfam-packages', { spec: thief }, { namespace });
    await second.becomes('200 candidate');
    expect(await box.writesDuring(500, () => packagesIn(box, 'idle').install('idle', 'v1.0.0'))).to.deep.equal([]);
    await leases.delete('xfam-packages', { namespace });
  });

  it('has a leader that cannot renew stop before the next one starts', async () => {
    const happened: string[] = [];
    const [cutOff, other] = [box.context(), box.context()];
    const stop = new AbortController();
    const campaign = async ({ caches }: typeof other, identity: string) => {
      const leases = await caches.objects(LEASES, { namespace });
      await new Election({ leases, name: 'test', identity, log: SILENT, durationSeconds: 3 }).lead(
        stop.signal,
        async (leadership) => {
          happened.push(`${identity} starts`);
          await whenAborted(leadership);
          happened.push(`${identity} stops`);
        },
      );
    };
    const campaigns = [campaign(cutOff, 'a')];
    await until('a leader', () => happened.length > 0);
    campaigns.push(campaign(other, 'b'));
    cutOff.stop();
    await until('the next leader', () => happened.includes('b starts'));
    expect(happened.slice(0, 3)).to.deep.equal(['a starts', 'a stops', 'b starts']);
    stop.abort();
    await Promise.all(campaigns);
    other.stop();
  });

  it('stays up while the cluster is unreachable, and makes its namespace once it is back', async () => {
    let manager: Replica | undefined;
    await box.restartApiServer(async () => {
      manager = await start({ args: ['--only=families', '--namespace=fresh'] });
      await manager.becomes('503 cannot reach the cluster');
      expect(await manager.page('/healthz')).to.equal('200 ok');
      expect(manager.log()).to.contain(`Cannot reach the cluster at ${box.kube.server}`);
    });
    await manager?.becomes('200 running');
    expect((await box.kubectl(['get', 'namespace', 'fresh'])).code).to.equal(0);
  });

  it('stops at a wrong gate with status 2', async () => {
    const { code, stderr } = await box.cli(['run'], { env: { XFAM_FEATURE_GATES: '+Nonsense' } });
    expect({ code, listed: stderr.includes('KindPruning (alpha)') }).to.deep.equal({ code: 2, listed: true });
  });
});
