// The steps of docs/tasks/backup.md as they stand, from one cluster to another, and the accidents that the page lists.
import { readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { expect } from 'chai';
import { marked } from 'marked';
import { CONFIG_MAPS, CRDS } from '../../apis/builtin.ts';
import { conditionOf } from '../../apis/conditions.ts';
import { namesOf } from '../../apis/kubernetes.ts';
import { isAnchored, ON_DELETE } from '../../apis/metadata.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { isActive } from '../../apis/revision.ts';
import { run } from '../support/commands.ts';
import { crd, packagesIn, resourceNamed } from '../support/packages.ts';
import { startTestSandbox, until } from '../support/sandbox.ts';

const [BUCKETS, QUEUES, ORPHANS] = ['buckets.s3.acme.io', 'queues.sqs.acme.io', 'orphans.gone.acme.io'];
const RECORDS = ['xfam-migration.aws', 'xfam-objects-0.aws'];
const withFields = (...names) => ({
  schema: { type: 'object', properties: Object.fromEntries(names.map((name) => [name, { type: 'string' }])) },
});

describe('a backup and its restore', () => {
  let [old, box, p] = [];
  const reasonOf = async ({ kube }, name) => conditionOf(await kube.objects(PROVIDERS).get(name), 'Ready')?.reason;
  const running = async (name) =>
    (await p.revisions(name)).filter(isActive).map(({ spec }) => spec.image.split(':').at(-1));
  const stored = (name) => box.kube.objects(resourceNamed(name)).get('precious');

  async function follow(sandbox, block) {
    const blocks = marked.lexer(readFileSync('docs/tasks/backup.md', 'utf8')).filter(({ lang }) => lang === 'sh');
    const env = {
      PATH: `${dirname(sandbox.kubectlPath)}:${process.env['PATH']}`,
      KUBECONFIG: sandbox.kubeconfig,
      KUBECACHEDIR: `${sandbox.dir}/kubectl-cache`,
    };
    const { code, stderr } = await run('bash', ['-eo', 'pipefail', '-c', blocks[block].text], { cwd: old.dir, env });
    expect(code, stderr).to.equal(0);
  }

  before(async () => {
    old = await startTestSandbox();
    const manager = await old.startManager();
    p = packagesIn(old);
    await p.publish('s3', 'v1.0.0', [crd(BUCKETS, withFields('tier'))]);
    await p.publish('s3', 'v2.0.0', [crd(BUCKETS, withFields('class'))]);
    for (const tag of ['v1.0.0', 'v2.0.0']) await p.publish('sqs', tag, [QUEUES]);
    await p.publish('gone', 'v1.0.0', [ORPHANS]);
    for (const name of ['s3', 'sqs', 'gone']) await p.install(name, 'v1.0.0').then(() => p.healthy(name));
    await Promise.all([p.keep(BUCKETS, 'v1', { tier: 'gold' }), p.keep(QUEUES), p.keep(ORPHANS)]);
    await p.change('s3', 'v2.0.0');
    await p.change('sqs', 'v2.0.0', { revisionActivationPolicy: 'Manual' });
    await old.kube.objects(PROVIDERS).patch('gone', { metadata: { annotations: { [ON_DELETE]: 'Orphan' } } });
    await old.kube.objects(PROVIDERS).delete('gone');
    await until('the states to save', async () =>
      expect(await Promise.all(['s3', 'sqs', 'gone'].map((name) => reasonOf(old, name)))).to.eql([
        'UpgradeHeld',
        'Staged',
        undefined,
      ]),
    );
    await p.publish('halted', 'v1.0.0', ['things.halted.acme.io']);
    await p.install('halted', 'v1.0.0').then(() => p.healthy('halted'));
    expect((await old.cli(['stop', 'halted', '--yes'])).code).to.equal(0);
    for (const name of [...RECORDS, 'unrelated']) await old.kubectl(['create', 'configmap', '-n', old.namespace, name]);
    await follow(old, 0);
    await manager.kill();

    box = await startTestSandbox({ controllers: true });
    await box.startManager();
    p = packagesIn({ kube: box.kube, registry: old.registry });
    await follow(box, 1);
  });
  after(() => Promise.all([old?.stop(), box?.stop()]));

  it('keeps what ran running, and an upgrade held or staged', async () => {
    await until('the reasons', async () =>
      expect([await reasonOf(box, 's3'), await reasonOf(box, 'sqs')]).to.eql(['UpgradeHeld', 'Staged']),
    );
    expect([await running('s3'), await running('sqs')]).to.eql([['v1.0.0'], ['v1.0.0']]);
    expect((await stored(BUCKETS)).tier).to.equal('gold');
  });

  it("keeps a provider stopped, and brings a migration's records", async () => {
    await until('the stop', async () => expect(await reasonOf(box, 'halted')).to.equal('Stopped'));
    const names = namesOf(await box.kube.metadata(CONFIG_MAPS).list({ namespace: box.namespace }));
    expect(names).to.include.members(RECORDS).and.not.include('unrelated');
  });

  it('keeps the objects of a CRD that no package owns', async () => {
    expect(await stored(ORPHANS)).to.not.equal(undefined);
  });

  it('brings the CRD of Providers back, and loses no object meanwhile', async () => {
    const [before, { metadata }] = [
      await stored(QUEUES),
      await box.kube.metadata(CRDS).get('providers.pkg.crossplane.io'),
    ];
    await box.kube.metadata(CRDS).delete(metadata.name);
    await until('the CRD', async () => {
      const now = await box.kube.metadata(CRDS).get(metadata.name);
      return now && now.metadata.uid !== metadata.uid;
    });
    await until('Providers to be served', () => p.install('sqs', 'v1.0.0'));
    await p.healthy('sqs');
    expect(isAnchored(await box.kube.metadata(CRDS).get(QUEUES))).to.equal(true);
    expect((await stored(QUEUES)).metadata)
      .to.include({ uid: before.metadata.uid })
      .and.not.have.property('deletionTimestamp');
  });
});
