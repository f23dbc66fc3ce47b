// `xfam plan` and `xfam apply` as a user runs them.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'chai';
import { CRDS } from '../../apis/builtin.ts';
import { PROVIDERS } from '../../apis/package.ts';
import type { Plan } from '../../pkg/command/plan/model.ts';
import { writesOf } from '../support/audit.ts';
import { XFAM } from '../support/commands.ts';
import { crd, packagesIn } from '../support/packages.ts';
import { startTestSandbox, until, type TestSandbox } from '../support/sandbox.ts';
import { family, provider, runtimeConfig, schemaWith, stream } from './manifests.ts';

describe('xfam plan and xfam apply', () => {
  let box: TestSandbox;
  before(async () => (box = await startTestSandbox()));
  after(() => box.stop());

  const run = (command: string, objects: readonly object[], ...flags: string[]) =>
    box.cli([command, '-f', '-', ...flags], { stdin: stream(objects) });
  const names = async () => (await box.kube.objects(PROVIDERS).list()).map(({ metadata }) => metadata.name);
  const writes = () => writesOf(box.audited('cli'));

  async function planOf(objects: readonly object[], ...flags: string[]) {
    const { code, stdout, stderr } = await run('plan', objects, '-o', 'json', ...flags);
    expect(stdout, stderr).to.match(/^\{/);
    const plan: Plan = JSON.parse(stdout);
    return { code, plan, notices: plan.notices.map(({ severity, code: what }) => `${severity} ${what}`) };
  }

  async function applied(objects: readonly object[], ...flags: string[]) {
    const result = await run('apply', objects, '--yes', ...flags);
    expect(result.code, result.stdout + result.stderr).to.equal(0);
    return result;
  }

  async function saved(name: string, objects: readonly object[]): Promise<string> {
    await writeFile(join(box.dir, name), stream(objects));
    return join(box.dir, name);
  }

  it('plans for a cluster that has no package kinds yet, and does not apply there', async () => {
    const p = packagesIn(box, 'bare');
    await p.publishFamily('v1.0.0', 's3');
    const files = [provider('bare-s3', p.reference('s3', 'v1.0.0'))];
    const { plan, code } = await planOf(files, '--exit-code');
    expect([code, plan.cluster.manager]).to.deep.equal([1, 'none']);
    expect(plan.packages.map(({ reason }) => reason)).to.deep.equal(['bare-s3 needs >=v1.0.0', 'declared']);
    expect(plan.totals.crds).to.deep.equal({ before: 0, after: 2, budget: 500 });
    expect(await run('apply', files, '--yes'))
      .to.include({ code: 1 })
      .and.property('stderr')
      .match(/Nothing was changed/);
    expect(writes()).to.deep.equal([]);
  });

  describe('under xfam', () => {
    before(() => box.startManager());

    it('names the stored objects that an upgrade would break, and writes nothing', async () => {
      const p = packagesIn(box, 'hold');
      await p.publish('db', 'v1.0.0', [crd('dbs.hold.io', { schema: schemaWith('size', 'zone') })]);
      await p.publish('db', 'v2.0.0', [crd('dbs.hold.io', { schema: schemaWith('tier') }), 'logs.hold.io']);
      await applied([provider('hold-db', p.reference('db', 'v1.0.0'))], '--set', 'hold');
      await p.keep('dbs.hold.io', 'v1', { spec: { size: 'L' } });
      const before = writes().length;

      const next = [provider('hold-db', p.reference('db', 'v2.0.0'))];
      const { code, plan } = await planOf(next);
      expect([code, plan.packages[0]?.outcome, plan.crds]).to.deep.equal([1, 'held', []]);
      expect(plan.schemaChanges.map(({ field, touched }) => [field, touched?.names])).to.have.deep.members([
        ['spec.size', ['precious']],
        ['spec.zone', []],
      ]);
      const asCrossplane = await planOf(next, '--manager', 'crossplane', '--set', 'hold');
      expect([asCrossplane.code, asCrossplane.notices]).to.deep.equal([1, ['warning UpgradeHeld']]);
      expect((await run('apply', next, '--yes')).stderr).to.include('--keep-going');

      const allowed = [provider('hold-db', p.reference('db', 'v2.0.0'), {}, { 'xfam.dev/allow-upgrade': 'v2.0.0' })];
      const tight = await planOf(allowed, '--set', 'hold', '--max-crds', String(plan.totals.crds.before));
      expect([tight.code, tight.notices]).to.deep.equal([1, ['refusal OverBudget', 'warning HoldOverridden']]);
      expect((await run('apply', allowed, '--yes')).stderr).to.include('--accept-breaks');
      expect(writes()).to.have.length(before);
      await applied(allowed, '--set', 'hold', '--accept-breaks');
    });

    it('changes nothing the second time, nor for what kubectl prints or what --pin has pinned', async () => {
      const p = packagesIn(box, 'twice');
      await p.publishFamily('v1.0.0', 's3', 'ec2');
      const spec = {
        package: p.source('{service}'),
        version: '~v1.0',
        services: ['s3'],
        runtimeConfigRef: { name: 'twice' },
      };
      const files = [
        provider('twice-ec2', p.reference('ec2', 'v1.0.0')),
        family('twice', spec),
        runtimeConfig('twice', 1, '64Mi'),
      ];
      await applied(files, '--set', 'twice', '--server-dry-run');
      await p.publishFamily('v1.0.1', 's3');
      const before = writes().length;
      expect((await applied(files, '--set', 'twice', '--prune')).stdout).to.include('No changes.');
      const exported = await box.kubectl(['get', 'providers,providerfamilies,deploymentruntimeconfigs', '-o', 'yaml']);
      expect(await box.cli(['plan', '-f', '-', '--exit-code'], { stdin: exported.stdout })).to.include({ code: 0 });
      expect(writes()).to.have.length(before);

      const { stdout } = await run('plan', files, '--pin');
      expect(stdout.match(/:v1\.0\.0@sha256:[0-9a-f]{64}$/gm)).to.have.length(3);
      const labelled = {
        ...family('twice', spec),
        metadata: { name: 'twice', labels: { 'xfam.dev/managed': 'true' } },
      };
      expect(
        (await run('plan', [labelled, files[2]], '--offline', '--pin')).stdout.match(/xfam.dev\/managed: .true./g),
      ).to.have.length(2);
    });

    it('installs exactly what was pinned, although the tags have moved', async () => {
      const p = packagesIn(box, 'pin');
      await p.publishFamily('v1.0.0', 's3');
      const { stdout } = await run('plan', [provider('pin-s3', p.reference('s3', 'v1.0.0'))], '--offline', '--pin');
      await p.publish(p.family, 'v1.0.0', ['intruders.pin.io']);
      await p.publishFamily('v1.1.0');
      const result = await box.cli(['apply', '-f', '-', '--yes', '--set', 'pin'], { stdin: stdout });
      expect(result.code, result.stderr).to.equal(0);
      expect((await names()).filter((name) => name.startsWith('pin-'))).to.deep.equal([
        'pin-provider-family-pin',
        'pin-s3',
      ]);
      const crds = (await box.kube.metadata(CRDS).list()).map(({ metadata }) => metadata.name);
      expect(crds.filter((name) => name.endsWith('.pin.io'))).to.deep.equal([
        'providerconfigs.pin.io',
        'things.s3.pin.io',
      ]);
    });

    it('prunes only what its set created, and destroys objects only with the flag for that', async () => {
      const p = packagesIn(box, 'prune');
      const all = ['adopted', 'exempt', 'empty', 'full'];
      await Promise.all(all.map((name) => p.publish(name, 'v1.0.0', [`things.${name}.prune.io`])));
      const declare = (name: string, annotations?: object) =>
        provider(name, p.reference(name, 'v1.0.0'), {}, annotations);
      await p.install('adopted', 'v1.0.0');
      const old = [
        declare('adopted', { note: 'x' }),
        declare('exempt', { 'xfam.dev/prune': 'disabled' }),
        declare('empty'),
        declare('full'),
      ];
      await applied(old, '--set', 'prune');
      const isIntact = await p.keep('things.full.prune.io');
      const prune = ['--set', 'prune', '--prune', '--allow-empty'];

      expect((await run('apply', [], '--yes', '--set', 'prune', '--prune')).stderr).to.include('--allow-empty');
      const base = await planOf([declare('empty')], '--base', await saved('old.yaml', old), '--manager', 'crossplane');
      expect(base.plan.packages.map(({ action, name }) => `${action} ${name}`)).to.deep.equal([
        'remove adopted',
        'remove exempt',
        'remove full',
      ]);
      expect(base.notices).to.deep.equal(['destruction ObjectsDestroyed']);
      expect((await planOf([], ...prune)).notices).to.deep.equal(['hold DeletionWaiting', 'note PruneExempt']);

      await box.kube
        .objects(PROVIDERS)
        .patch('full', { metadata: { annotations: { 'xfam.dev/on-delete': 'Delete' } } });
      const refused = await run('apply', [], '--yes', '--keep-going', ...prune);
      expect([refused.code, refused.stderr.includes('--destroy-objects')]).to.deep.equal([1, true]);
      await isIntact();
      expect(await names()).to.include.members(all);

      await applied([], '--destroy-objects', ...prune);
      expect((await names()).filter((name) => all.includes(name))).to.deep.equal(['adopted', 'exempt']);
      expect(await box.kube.metadata(CRDS).get('things.full.prune.io')).to.equal(undefined);
    });

    it('plans again when the cluster changes while it asks', async () => {
      const p = packagesIn(box, 'again');
      await Promise.all(['v1.0.0', 'v2.0.0'].map((tag) => p.publish('again', tag, ['things.again.io'])));
      const file = await saved('again.yaml', [provider('again', p.reference('again', 'v2.0.0'))]);
      // `script` gives the command a terminal to ask on.
      const env = {
        ...process.env,
        KUBECONFIG: box.kubeconfigOf('cli'),
        XFAM_CACHE_DIR: join(box.dir, 'cli-cache'),
        FILE: file,
        NODE: process.execPath,
        XFAM,
      };
      const child = spawn('script', ['-qec', '"$NODE" "$XFAM" apply -f "$FILE"', '/dev/null'], { env });
      const closed = once(child, 'close');
      let screen = '';
      child.stdout.on('data', (chunk) => (screen += String(chunk)));
      const asked = (times: number) => until(`question ${times}`, async () => screen.split('[y/N]').length > times);
      try {
        await asked(1);
        await p.install('again', 'v1.0.0');
        await p.healthy('again', 'v1.0.0');
        child.stdin.write('y\n');
        await asked(2);
        expect(screen).to.match(/\+ again +v2\.0\.0[^]*cluster has changed[^]*~ again +v1\.0\.0 → v2\.0\.0/);
        expect((await box.kube.objects(PROVIDERS).get('again'))?.spec.package).to.match(/v1\.0\.0$/);
        child.stdin.write('y\n');
        await closed;
        expect(child.exitCode, screen).to.equal(0);
        await p.healthy('again', 'v2.0.0');
      } finally {
        child.kill();
      }
    });

    it('says what is not healthy when its time is up', async () => {
      const p = packagesIn(box, 'slow');
      await p.publish('slow', 'v1.0.0', ['things.slow.io']);
      box.keepUnavailable(({ metadata }) => metadata.name.startsWith('slow-'));
      const { code, stderr } = await run(
        'apply',
        [provider('slow', p.reference('slow', 'v1.0.0'))],
        '--yes',
        '--timeout',
        '1s',
      );
      expect(code).to.equal(1);
      expect(stderr).to.match(/1 of 1 not ready in time:\n {2}slow: /);
    });
  });
});
