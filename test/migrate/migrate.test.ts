import { execFileSync } from 'node:child_process';
import { mkdir, readdir, readFile, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'chai';
import { NODES, PODS, CONFIG_MAPS, CRDS, DEPLOYMENTS, SERVICE_ACCOUNTS } from '../../apis/builtin.ts';
import { isConditionTrue } from '../../apis/conditions.ts';
import { referenceTo } from '../../apis/kubernetes.ts';
import { LOCK_NAME, LOCKS } from '../../apis/lock.ts';
import { annotationOf } from '../../apis/metadata.ts';
import { Configuration, CONFIGURATIONS, PROVIDERS } from '../../apis/package.ts';
import { RUNTIME_CONFIGS } from '../../apis/runtime-config.ts';
import { buildRuntimeConfig } from '../../pkg/cluster/controller-config.ts';
import { resourceOfObject } from '../../pkg/cluster/kinds.ts';
import { COMPOSITIONS, put } from '../doctor/crossplane.ts';
import { crd, resourceNamed } from '../support/packages.ts';
import { startTestSandbox, until, type TestSandbox } from '../support/sandbox.ts';
import { failed, monolithIn, succeeded, type Monolith } from './fixture.ts';
import { holdRequest } from './hold-request.ts';
import { startSyncLoop, TRACKING_ID } from './sync-loop.ts';

const STEPS = 7;
const killedAfter = (step: number, of = STEPS) => ({ killAt: new RegExp(`\\[${step + 1}/${of}\\] [^(\\n]*\\n`) });

describe('xfam migrate', function () {
  this.timeout(300_000);
  let box: TestSandbox;

  before(async () => {
    box = await startTestSandbox();
    await box.startManager();
    await box.restartControllers();
    await box.kube.objects(CRDS).create(crd('compositions.apiextensions.crossplane.io'));
  });
  after(() => box.stop());

  async function expectMigrated(m: Monolith): Promise<void> {
    expect(await m.providers()).to.have.members(m.members);
    expect(await m.controller(m.crds.s3)).to.equal((await m.healthy(m.members[1] ?? '')).metadata.name);
    expect(await m.controller(m.crds.iot)).to.equal(null);
    await m.intact();
  }

  async function expectRestored(m: Monolith, org: string): Promise<void> {
    expect(await m.providers()).to.deep.equal([org]);
    await m.healthy(org);
    for (const name of Object.values(m.crds)) expect(await m.controller(name)).to.equal(m.revision.metadata.name);
    expect((await box.kube.objects(PROVIDERS).get(org))?.spec.revisionActivationPolicy).to.equal('Automatic');
    expect(await box.kube.objects(CONFIG_MAPS).get(`xfam-migration.${org}`, { namespace: box.namespace })).to.equal(
      undefined,
    );
    await m.intact();
  }

  it('resumes after being killed after each step', async () => {
    const m = await monolithIn(box, 'resumed');
    for (let step = 0; step < STEPS; step++) {
      expect((await m.migrate(['--finalize'], killedAfter(step))).code, `step ${step}`).to.equal(null);
      await m.intact();
    }
    const { stdout } = succeeded(await m.migrate(['--finalize']));
    expect(stdout)
      .to.match(/No controller was running for at most [\d.]+ s/)
      .and.include('resumed is deleted');
    await expectMigrated(m);

    const [file = ''] = (await readdir(m.backups)).filter((name) => name.endsWith('.json'));
    const saved = (await readFile(join(m.backups, file), 'utf8'))
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line).kind);
    expect(saved).to.include.members(['Provider', 'CustomResourceDefinition', 'ProviderConfig', 'Thing']);
    expect((await stat(join(m.backups, file))).mode & 0o777).to.equal(0o600);
    expect(
      box.audited('cli').filter(({ verb, resource }) => resource === 'things' && !/get|list/.test(verb)),
    ).to.deep.equal([]);
    expect(await box.writesDuring(0, async () => succeeded(await m.migrate(['--finalize'])), 'cli')).to.deep.equal([]);
  });

  it('rolls back after being killed after each step, and after the last', async () => {
    const steps = Array.from({ length: STEPS }, (_, index) => index + 1);
    await Promise.all(
      steps.map(async (step) => {
        const m = await monolithIn(box, `undone${step}`);
        expect((await m.migrate(['--finalize'], killedAfter(step))).code).to.equal(step === STEPS ? 0 : null);
        if (step > 4) await m.cli(['--rollback'], killedAfter(step - 4, 5));
        expect(succeeded(await m.cli(['--rollback'])).stdout).to.include(`undone${step} runs again`);
        await expectRestored(m, `undone${step}`);
      }),
    );
  });

  it('changes nothing when it wakes after a rollback', async () => {
    // Each is suspended just before this write is sent, which is after every check that it makes.
    const writes = [/PATCH .*providerrevisions/, /DELETE .*providers/];
    await Promise.all(
      writes.map(async (write, index) => {
        const org = `asleep${index}`;
        const m = await monolithIn(box, org);
        const held = await holdRequest(box, write);
        const forward = m.migrate(['--finalize'], { env: held.env });
        await held.arrived;
        succeeded(await m.cli(['--rollback']));
        held.release();
        failed(await forward.finally(held.close), 'Another xfam migrate');
        expect(await held.status).to.equal(409);
        await expectRestored(m, org);
      }),
    );
  });

  it('shows its plan, and refuses before any write', async () => {
    const m = await monolithIn(box, 'refused');
    const sized = {
      type: 'object',
      properties: { spec: { type: 'object', properties: { size: { type: 'integer' } } } },
    };
    await box.kube.objects(resourceNamed(m.crds.s3)).patch('precious', { spec: { size: 'large' } });
    await m.publishService('s3', [`others.s3.refused.io`], 'v2.0.0');
    await m.publishService('s3', [crd(m.crds.s3, { versions: ['v2'], schema: sized })], 'v3.0.0');

    const template = 'apiVersion: iot.refused.io/v1\nkind: Thing\nmetadata: {name: {{ .name }}}';
    const pipeline = [
      { step: 'render', functionRef: { name: 'function-go-templating' }, input: { inline: { template } } },
      { step: 'custom', functionRef: { name: 'function-ours' } },
    ];
    const composition = {
      apiVersion: 'apiextensions.crossplane.io/v1',
      kind: 'Composition',
      metadata: { name: 'fleet' },
      spec: { pipeline },
    };
    await until('Compositions to be served', () => box.kube.objects(resourceOfObject(composition)).create(composition));

    const writes = await box.writesDuring(
      0,
      async () => {
        const [plan, unacknowledged, unmet, dropping, misspelt] = await Promise.all([
          m.cli(['--to', m.template(), '--dry-run', '-o', 'json']),
          m.cli(['--to', m.template()]),
          m.cli(['--to', m.template('v2.0.0')]),
          m.publishService('iot', [m.crds.iot], 'v3.0.0').then(() => m.cli(['--to', m.template('v3.0.0')])),
          box.cli(['migrate', 'refusde', '--to', m.template()]),
        ]);
        const { members, crds, pods, unread, rollback } = JSON.parse(succeeded(plan).stdout);
        expect(members.map(({ name }: { name: string }) => name)).to.have.members([...m.members, 'refused-iot']);
        expect([crds.kept, crds.dropped, pods, rollback.possibleAfterActivation]).to.deep.equal([
          3,
          [],
          { before: 1, after: 3 },
          true,
        ]);
        expect(unread)
          .to.have.length(1)
          .and.match(/fleet, step custom/);
        failed(unacknowledged, m.revision.metadata.name, '--accept service-accounts');
        failed(unmet, `${m.crds.s3} (1 object)`, `${m.crds.iot} (Composition fleet)`);
        failed(dropping, 'upgrade check', m.crds.s3, 'v1');
        failed(misspelt, 'Did you mean refused?');
      },
      'cli',
    );
    expect(writes).to.deep.equal([]);
    await box.kube.objects(resourceOfObject(composition)).delete('fleet');
  });

  it('drops no kind on the strength of a Composition that it cannot read, without consent', async () => {
    const m = await monolithIn(box, 'unread');
    const compositions = box.kube.objects(COMPOSITIONS);
    const compose = (name: string, spec: object) => put(box, COMPOSITIONS, { name }, { spec });
    const opaque = { pipeline: [{ step: 'custom', functionRef: { name: 'function-ours' } }] };
    await compose('early', opaque);
    failed(await m.migrate(), 'Nothing was changed', 'early, step custom', '--accept unread-compositions');
    succeeded(await m.migrate(['--accept', 'unread-compositions']));

    await compose('late', opaque);
    await compose('sensors', { resources: [{ base: { apiVersion: 'iot.unread.io/v1', kind: 'Thing' } }] });
    const refusal = await m.cli(['--finalize']);
    failed(refusal, 'late, step custom', `${m.crds.iot} (Composition sensors)`);
    expect(refusal.stderr).not.to.include('early');
    for (const name of ['late', 'sensors']) await compositions.delete(name);
    succeeded(await m.cli(['--finalize']));
    await compositions.delete('early');
  });

  it('saves its backup outside a Git checkout, and restores it without owners, also from an older release', async () => {
    const m = await monolithIn(box, 'saved');
    const things = box.kube.objects(resourceNamed(m.crds.s3));
    const ownerReferences = [referenceTo(m.revision)];
    await things.patch('precious', { metadata: { ownerReferences } });
    const [checkout, stateHome] = [join(box.dir, 'checkout'), join(box.dir, 'state')];
    execFileSync('git', ['init', '--quiet', checkout]);
    failed(await m.migrate(['--backup-dir', checkout]), 'is in a Git checkout');
    succeeded(await box.cli(['migrate', 'saved', '--yes'], { env: { XDG_STATE_HOME: stateHome } }));
    const folder = join(stateHome, 'xfam', 'backups');
    const text = await readFile(join(folder, (await readdir(folder))[0] ?? ''), 'utf8');
    expect(text)
      .to.include('precious')
      .and.not.match(/"(ownerReferences|finalizers|uid)":/);

    // Another organisation's names stand for a new cluster. xfam 0.1 saved owners and finalizers.
    const metadata = { ownerReferences: [{ ...ownerReferences[0], uid: 'gone' }], finalizers: ['a.io/b'] };
    const old = text
      .replaceAll('saved', 'revived')
      .replaceAll('"name":"precious"', `"name":"precious",${JSON.stringify(metadata).slice(1, -1)}`);
    const file = join(box.dir, 'old-backup.json');
    const restore = () => box.cli(['migrate', 'revived', '--restore', file, '--yes']);
    await writeFile(file, `${old}{"apiVersion":`);
    failed(await restore(), 'line 6 is not a Kubernetes object');
    await writeFile(file, old);
    expect(succeeded(await restore()).stdout).to.include('Created 2 objects; 0 existed');
    const restored = await box.kube.objects(resourceNamed('things.s3.revived.io')).get('precious');
    expect(restored?.metadata).to.include.keys('uid').and.not.have.any.keys('ownerReferences', 'finalizers');
    expect(await box.kube.metadata(PROVIDERS).get('revived')).not.to.equal(undefined);
    expect(succeeded(await restore()).stdout).to.include('Created 0 objects; 2 existed');
  });

  it('stops the monolith only after a create in flight has ended', async () => {
    const m = await monolithIn(box, 'busy');
    const annotate = (key: string) =>
      box.kube.objects(resourceNamed(m.crds.s3)).patch('precious', {
        metadata: { annotations: { [`crossplane.io/external-create-${key}`]: new Date().toISOString() } },
      });
    await annotate('pending');
    expect((await m.migrate([], { killAt: /waiting: 1 create in flight/ })).code).to.equal(null);
    expect(await m.controller(m.crds.s3)).to.equal(m.revision.metadata.name);
    await annotate('succeeded');
    succeeded(await m.migrate(['--finalize']));
    await expectMigrated(m);
  });

  it('carries settings over, detaches a Configuration, and finalizes only when it is safe', async () => {
    const account = { serviceAccountTemplate: { metadata: { name: 'irsa' } } };
    await box.kube
      .objects(RUNTIME_CONFIGS)
      .create(buildRuntimeConfig('irsa', { ...account, deploymentTemplate: { metadata: { name: 'only-one' } } }));
    const m = await monolithIn(box, 'careful', {
      runtimeConfigRef: { name: 'irsa' },
      packagePullSecrets: [{ name: 'login' }],
    });
    await m.publish('platform', 'v1.0.0', [], { kind: 'Configuration', needs: { careful: '>=v0.1.0' } });
    const configurations = box.kube.objects(CONFIGURATIONS);
    const platform = { apiVersion: 'pkg.crossplane.io/v1', kind: 'Configuration', metadata: { name: 'platform' } };
    await configurations.create(
      Configuration.parse({ ...platform, spec: { package: m.reference('platform', 'v1.0.0') } }),
    );
    await until('the Configuration', async () => isConditionTrue(await configurations.get('platform'), 'Healthy'));
    await m.setSynced('True');
    const { namespace } = box;
    const accountUid = async () => (await box.kube.objects(SERVICE_ACCOUNTS).get('irsa', { namespace }))?.metadata.uid;
    const uid = await accountUid();

    expect(succeeded(await m.cli(['--to', m.template()])).stdout).to.include('careful is inactive');
    const s3 = await m.healthy('careful-s3');
    const pod = (await box.kube.objects(DEPLOYMENTS).get(s3.metadata.name, { namespace }))?.spec?.template.spec;
    expect(pod).to.deep.include({ serviceAccountName: 'irsa', imagePullSecrets: [{ name: 'login' }] });

    await m.setSynced('False');
    failed(await m.cli(['--finalize', '--timeout', '0s']), `${m.crds.s3} precious`, 'no longer Synced');
    await m.setSynced('True');
    const latecomer = await m.keep(m.crds.iot);
    failed(await m.cli(['--finalize']), `${m.crds.iot} (1 object): no family member provides this CRD`);

    succeeded(await m.cli(['--finalize', '--keep', 'iot']));
    expect(await m.providers()).to.have.members([...m.members, 'careful-iot']);
    expect((await configurations.get('platform'))?.spec.skipDependencyResolution).to.equal(true);
    expect(await accountUid()).to.equal(uid);
    await Promise.all([m.intact(), latecomer()]);
  });

  it('finalizes once a Configuration depends on the family, and not while another needs the monolith', async () => {
    const m = await monolithIn(box, 'onward');
    const configure = async (name: string, tag: string, needs: string) => {
      await m.publish(name, tag, [], { kind: 'Configuration', needs: { [needs]: '>=v0.1.0' } });
      const spec = { package: m.reference(name, tag), skipDependencyResolution: false };
      const written = { apiVersion: 'pkg.crossplane.io/v1', kind: 'Configuration', metadata: { name }, spec };
      await box.kube.objects(CONFIGURATIONS).apply(Configuration.parse(written));
      await until(`a revision of ${name}`, async () =>
        (await box.kube.objects(LOCKS).get(LOCK_NAME))?.packages?.some(
          (entry) => entry.name.startsWith(name) && entry.version === tag,
        ),
      );
    };
    await configure('early', 'v1.0.0', 'onward');
    succeeded(await m.migrate());
    await configure('early', 'v2.0.0', 'onward-s3');
    failed(await m.cli(['--rollback']), 'Configuration/early depends on onward-s3');
    await configure('late', 'v1.0.0', 'onward');
    failed(await m.cli(['--finalize', '--timeout', '0s']), 'Configuration/late still depends on onward');
    await box.kube.objects(CONFIGURATIONS).delete('late');
    succeeded(await m.cli(['--finalize']));
    await expectMigrated(m);
  });

  it('follows a split service, and refuses to roll back once storage has moved', async () => {
    const m = await monolithIn(box, 'moved');
    await m.publishService('s3-core', [crd(m.crds.s3, { versions: ['v1', 'v2'] })], 'v2.0.0');
    await m.publishService('s3', ['others.s3.moved.io'], 'v2.0.0', 'moved-s3-core');
    const { stdout } = succeeded(await m.cli(['--to', m.template('v2.0.0'), '--accept', 'service-accounts']));
    expect(stdout).to.include('NOT possible after activation');
    expect(await m.providers()).to.have.members(['moved', `moved-${m.family}`, 'moved-s3-core']);

    failed(await m.cli(['--rollback']), 'the family keeps running', m.crds.s3);
    await m.healthy('moved-s3-core');
    await m.intact();
  });

  it('goes through GitOps phases under a loop that heals and prunes in the foreground', async () => {
    const m = await monolithIn(box, 'synced');
    const [start, phases] = [join(box.dir, 'repository'), join(box.dir, 'phases')];
    const manifest = { apiVersion: 'pkg.crossplane.io/v1', kind: 'Provider', metadata: { name: 'synced' } };
    await mkdir(start);
    await writeFile(
      join(start, 'provider.json'),
      JSON.stringify({ ...manifest, spec: { package: m.reference('synced', 'v0.9.0') } }),
    );
    const loop = startSyncLoop(box.kube, start);
    await until('the first sync', async () =>
      annotationOf(await box.kube.objects(PROVIDERS).get('synced'), TRACKING_ID),
    );

    const writes = await box
      .writesDuring(
        0,
        async () => {
          failed(await m.migrate(), 'Argo CD Application providers', '--gitops');
          succeeded(await m.migrate(['--gitops', phases]));
          const names = (await readdir(phases)).sort();
          expect(names).to.deep.equal(['1-config', '2-services', '3-deactivate', '4-activate', '5-finalize']);
          const commit = async (name: string) => {
            loop.commit(join(phases, name));
            await until(`${name} to take effect`, async () => succeeded(await m.cli(['--verify', name])), 120_000);
            await m.intact();
          };
          for (const name of names) {
            failed(await m.cli(['--verify', name]));
            await commit(name);
            if (name !== '3-deactivate' && name !== '4-activate') continue;
            await commit('2-services');
            await until('the monolith', async () => (await m.controller(m.crds.s3)) === m.revision.metadata.name);
            await m.healthy('synced');
            for (const again of names.slice(2, names.indexOf(name) + 1)) await commit(again);
          }
        },
        'cli',
      )
      .finally(() => loop.stop());
    expect(writes).to.deep.equal([]);
    await expectMigrated(m);
  });

  it('keeps the monolith running when a member fails the start check', async () => {
    const m = await monolithIn(box, 'unstartable');
    await put(box, NODES, { name: 'node' });
    try {
      const result = m.migrate();
      const pods = box.kube.objects(PODS);
      const { namespace } = box;
      const { name } = await until('the pod of the start check', async () =>
        (await pods.list({ namespace }))
          .map(({ metadata }) => metadata)
          .find((pod) => pod.name.startsWith('unstartable-s3')),
      );
      await pods.patch(name, { status: { phase: 'Failed' } }, { namespace, subresource: 'status' });
      failed(await result, 'unstartable keeps running', 'unstartable-s3:v1.0.0', '--accept unchecked-start');
      expect(await m.controller(m.crds.s3)).to.equal(m.revision.metadata.name);
    } finally {
      await box.kube.metadata(NODES).delete('node');
    }
  });

  it('finds the services of manifests with no cluster', async () => {
    const m = await monolithIn(box, 'filed');
    const stdin = 'apiVersion: iot.filed.io/v1\nkind: Thing\n---\napiVersion: cert-manager.io/v1\nkind: Issuer\n';
    const run = (monolith: string, text: string) =>
      box.cli(['migrate', monolith, '--to', m.template(), '-o', 'json', '--from-files', '-'], {
        stdin: text,
        env: { KUBECONFIG: '/none' },
      });
    for (const result of await Promise.all([run('filed', stdin), run(m.reference('filed', 'v0.9.0'), stdin)])) {
      const { members } = JSON.parse(succeeded(result).stdout);
      expect(members.map(({ name }: { name: string }) => name)).to.deep.equal([`filed-${m.family}`, 'filed-iot']);
    }
    failed(
      await run('filed', `${stdin}---\napiVersion: sqs.filed.io/v1\nkind: Queue\n`),
      'Queue.sqs.filed.io (<stdin>:7)',
    );
  });
});
