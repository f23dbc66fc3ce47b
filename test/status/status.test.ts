// `xfam status` as a user runs it.
import { expect } from 'chai';
import { PROVIDERS } from '../../apis/package.ts';
import type { StatusReport } from '../../pkg/model/report/report.ts';
import { schemaWith } from '../plan/manifests.ts';
import { XFAM } from '../support/commands.ts';
import { crd, packagesIn, resourceNamed } from '../support/packages.ts';
import { startTestSandbox, until, type TestSandbox } from '../support/sandbox.ts';

describe('xfam status', () => {
  let box: TestSandbox;
  before(async () => (box = await startTestSandbox()));
  afterEach('it only reads', () => {
    const writes = box.audited('cli').filter(({ verb }) => verb !== 'get' && verb !== 'list');
    expect(writes.filter(({ resource }) => resource !== 'subjectaccessreviews')).to.deep.equal([]);
  });
  after(() => box.stop());

  async function status(...args: string[]): Promise<string> {
    const { code, stdout, stderr } = await box.cli(['status', ...args]);
    expect(code, stderr).to.equal(0);
    expect(stderr).not.to.include('(node:');
    return stdout;
  }

  /** With its line breaks undone, so that a sentence can be looked for. */
  const prose = async (...args: string[]) => (await status(...args)).replace(/\s+/g, ' ');
  const report = async (...args: string[]): Promise<StatusReport> => JSON.parse(await status('-o', 'json', ...args));

  it('watches a cluster from before it has a package manager, until Ctrl-C', async () => {
    const watcher = box.spawn('status', process.execPath, [XFAM, 'status', '--watch'], {
      KUBECONFIG: box.kubeconfigOf('cli'),
    });
    await until('the first frame', () => watcher.log().startsWith('No packages are installed.'));
    await box.startManager();
    const p = packagesIn(box, 'tree');
    await p.publishFamily('v1.0.0', 's3');
    await p.install('s3', 'v1.0.0');
    await until('the tree', () =>
      /└─ tree-provider-family-tree +v1\.0\.0 +Healthy .* dependency\n +└─ s3 +v1\.0\.0 +Healthy/.test(watcher.log()),
    );
    expect(await watcher.kill('SIGINT')).to.equal(0);
    expect(watcher.log()).to.not.include('\u001b');
  });

  it('says why a package is installed, and which of its kinds are in use', async () => {
    await packagesIn(box, 'tree').keep('providerconfigs.tree.io');
    expect(await prose('tree-provider-family-tree')).to.include(
      'Why: It came as a dependency. Needed by: Provider/s3 (>=v1.0.0) CRDs: 1 installed, 1 in use ' +
        'In use: providerconfigs.tree.io',
    );
    const { packages } = await report('provider/s3');
    expect(packages).to.have.length(1);
    expect(packages[0]).to.deep.include({ origin: 'declared', crds: { installed: 1, inUse: [] } });
  });

  it('counts the resources that are not Synced, as doctor does, until they are gone', async () => {
    const things = box.kube.objects(resourceNamed('things.s3.tree.io'));
    for (const [name, status] of Object.entries({ a: 'True', b: 'False', c: 'False' })) {
      await things.create({ apiVersion: 's3.tree.io/v1', kind: 'Thing', metadata: { name } });
      const conditions = [{ type: 'Synced', status, message: 'cannot get the Secret' }];
      await things.patch(name, { status: { conditions } }, { subresource: 'status' });
    }
    const sentence = '2 of its 3 resources are not Synced, most often with "cannot get the Secret".';
    expect(await prose())
      .to.match(/s3 v1\.0\.0 Healthy 1 1 2\/3 declared/)
      .and.include(`s3: ${sentence}`);
    const { findings } = JSON.parse((await box.cli(['doctor', '--offline', '-o', 'json'])).stdout);
    expect(findings.find(({ code }) => code === 'UnsyncedResources')).to.include({ subject: 's3', cause: sentence });
    for (const name of ['a', 'b', 'c']) await things.delete(name);
    expect((await report('s3')).packages[0].resources).to.eql({ synced: 0, notSynced: 0 });
  });

  it('warns as the cluster nears its CRD budget', async () => {
    const { crds, notices } = await report();
    expect([crds.budget, crds.packages, notices]).to.deep.equal([500, 2, []]);
    expect(await prose('--crd-budget', String(crds.cluster))).to.include(`near its budget of ${crds.cluster}.`);
    expect(await prose('--crd-budget', '5')).to.include(`has ${crds.cluster} CRDs, above its budget of 5.`);
  });

  it('gives the cause and the next step for each package that is not healthy', async () => {
    const p = packagesIn(box, 'sick');
    await p.publish('held', 'v1.0.0', [crd('dbs.sick.io', { schema: schemaWith('size') })]);
    await p.publish('held', 'v2.0.0', [crd('dbs.sick.io', { schema: schemaWith('tier') })]);
    await p.publish('full', 'v1.0.0', ['logs.sick.io']);
    await Promise.all(['held', 'full', 'absent'].map((name) => p.install(name, 'v1.0.0')));
    await Promise.all([p.healthy('held'), p.healthy('full')]);
    await Promise.all([p.keep('dbs.sick.io', 'v1', { spec: { size: 'L' } }), p.keep('logs.sick.io')]);
    await Promise.all([p.change('held', 'v2.0.0'), box.kube.objects(PROVIDERS).delete('full')]);

    await until('all three to settle', async () => {
      const { ready, packages } = await report('absent', 'full', 'held');
      const states = packages.map(({ state }) => state);
      return expect([ready, ...states]).to.deep.equal([false, 'PackageUnavailable', 'DeletionWaiting', 'UpgradeHeld']);
    });
    expect(await prose())
      .to.match(/held v1\.0\.0, not v2\.0\.0 UpgradeHeld/)
      .and.match(/absent: PackageUnavailable .*not found.* Next: Check spec\.package/)
      .and.match(/full: DeletionWaiting .*logs\.sick\.io.* Next: If this was a mistake/)
      .and.match(
        /held: UpgradeHeld .*spec\.size is removed.* Next: To go back, set spec\.package to \S+held:v1\.0\.0\./,
      );
    const { findings } = JSON.parse((await box.cli(['doctor', '--offline', '-o', 'json'])).stdout);
    const notReady = findings.filter(({ code }) => code === 'PackageNotReady');
    expect(notReady.map(({ subject }) => subject)).to.have.members(['full', 'held']);
  });

  it('points out version skew, a member that its family leaves out, and a dependency that nothing needs', async () => {
    const [home, fork] = [packagesIn(box, 'home'), packagesIn(box, 'fork')];
    await home.publishFamily('v1.0.0', 'ec2');
    await home.publishFamily('v1.1.0');
    await fork.publish('outsider', 'v1.0.0', ['things.fork.io'], { family: home.family });
    await Promise.all([home.install('ec2', 'v1.0.0'), fork.install('outsider', 'v1.0.0')]);
    await Promise.all([home.healthy('ec2'), home.healthy('home-provider-family-home'), fork.healthy('outsider')]);
    expect(await prose())
      .to.include('Version skew in provider-family-home: v1.0.0 (ec2) and v1.1.0 (home-provider-family-home).')
      .and.match(/outsider: It has the label of family provider-family-home, .* PackageAlias/);

    await box.kube.objects(PROVIDERS).delete('ec2');
    await until('ec2 to go', async () => !(await box.kube.objects(PROVIDERS).get('ec2')));
    expect(await prose()).to.include(
      'no package needs it any more. To remove it: kubectl delete provider.pkg home-provider-family-home',
    );
  });

  it('looks into many CRDs at once', async () => {
    const p = packagesIn(box, 'many');
    const crds = Array.from({ length: 16 }, (_, index) => `kind${index}s.many.io`);
    await p.publish('many', 'v1.0.0', crds);
    await p.install('many', 'v1.0.0');
    await p.healthy('many');
    await p.keep('kind15s.many.io');
    expect((await report('many')).packages[0]?.crds).to.deep.equal({ installed: 16, inUse: ['kind15s.many.io'] });
  });

  it('answers bad input with one line', async () => {
    const [typo, context, budget] = await Promise.all([
      box.cli(['status', 's4']),
      box.cli(['status', '--context', 'nowhere']),
      box.cli(['status', '--crd-budget', 'many']),
    ]);
    expect(typo).to.deep.equal({
      code: 1,
      stdout: '',
      stderr: 'error: There is no package called s4. The closest is s3.\n',
    });
    expect([context.code, budget.code]).to.deep.equal([1, 2]);
    expect(context.stderr).to.match(/^error: .*nowhere.*\n$/);
  });
});
