import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'chai';
import { CRDS } from '../../apis/builtin.ts';
import { conditionOf, isConditionTrue } from '../../apis/conditions.ts';
import { FAMILIES, type ProviderFamily } from '../../apis/family.ts';
import { ALLOW_UPGRADE, FAMILY_LABEL, MEMBER_LABEL, ON_DELETE } from '../../apis/metadata.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { isActive } from '../../apis/revision.ts';
import type { Process } from '../../pkg/command/sandbox/processes.ts';
import { pushImage } from '../support/images.ts';
import { crd, packagesIn, resourceNamed } from '../support/packages.ts';
import { startTestSandbox, until, type TestSandbox } from '../support/sandbox.ts';

describe('a ProviderFamily', () => {
  let box: TestSandbox;
  let manager: Process;

  before(async () => {
    box = await startTestSandbox();
    manager = await box.startManager();
  });
  after(() => box.stop());

  function familyIn(org: string) {
    const families = box.kube.objects(FAMILIES);
    const members = () => box.kube.objects(PROVIDERS).list({ labelSelector: `${MEMBER_LABEL}=${org}` });
    return {
      ...packagesIn(box, org),
      members,
      /** Such as `s3:v1.0.0`. */
      images: async () => (await members()).map(({ spec }) => spec.package.replace(/.*\//, '')).sort(),
      declare(spec: Partial<ProviderFamily['spec']>) {
        const whole = { package: `${box.registry}/${org}/{service}`, version: '^v1', services: ['s3'], ...spec };
        return families.create({
          apiVersion: 'xfam.dev/v1alpha1',
          kind: 'ProviderFamily',
          metadata: { name: org },
          spec: whole,
        });
      },
      patch: (patch: Record<string, unknown>) => families.patch(org, patch),
      reaches: (reason: string) =>
        until(`${org} to report ${reason}`, async () => {
          const family = await families.get(org);
          const ready = conditionOf(family, 'Ready');
          if (ready?.reason !== reason || ready.observedGeneration !== family?.metadata.generation)
            throw new Error(JSON.stringify(ready));
          return { ...family?.status, message: ready.message, family };
        }),
      async remove() {
        await families.delete(org);
        await until(`${org} to go`, async () => !(await families.get(org)));
      },
    };
  }

  it('takes the highest complete release, adopts what is there, and hands its settings to every member', async () => {
    const family = familyIn('full');
    await family.publishFamily('v1.0.0', 's3', 'ec2');
    await family.install(family.family, 'v1.0.0', { called: 'my-config' });
    await family.install('s3', 'v1.0.0', { called: 'my-s3', revisionHistoryLimit: 4 });
    const revision = await family.healthy('my-s3');
    await family.publishFamily('v1.1.0', 's3');
    for (const name of ['s3', 'ec2']) {
      await family.publish(name, 'v1.2.0', [], { family: family.family, needs: { [family.family]: '>=v1.0.0' } });
    }

    const created = await family.declare({ services: ['s3', 'ec2'] });
    expect(created.status?.observedGeneration).to.equal(-1);
    const status = await family.reaches('Available');
    expect(status).to.include({ version: 'v1.0.0', crds: 3, healthyMembers: '3/3', observedGeneration: 1 });
    expect(status.members?.map(({ name }) => name)).to.deep.equal(['my-config', 'full-ec2', 'my-s3']);
    const adopted = await box.kube.objects(PROVIDERS).get('my-s3');
    expect(adopted?.metadata).to.include({ generation: 1 }).and.not.have.property('ownerReferences');
    expect((await family.healthy('my-s3')).metadata.uid).to.equal(revision.metadata.uid);

    await family.patch({ spec: { commonLabels: { team: 'data' } } });
    await family.reaches('Available');
    const config = await box.kube.metadata(CRDS).get('providerconfigs.full.io');
    expect(config?.metadata.labels).to.include({ team: 'data' });
    await family.patch({ spec: { commonLabels: null } });
    await family.reaches('Available');
    const specs = (await family.members()).map(({ spec }) => [spec.commonLabels, spec.revisionHistoryLimit]);
    expect(specs).to.deep.equal([
      [undefined, 1],
      [undefined, 1],
      [undefined, 4],
    ]);
  });

  it('keeps its version and writes nothing on a restart, and puts back a member that was changed or deleted', async () => {
    const family = familyIn('full');
    await family.publishFamily('v1.3.0', 's3', 'ec2');
    const writes = await box.writesDuring(3000, async () => {
      await manager.kill();
      manager = await box.startManager();
    });
    expect(writes.filter((write) => /provider/.test(write))).to.deep.equal([]);

    await box.kube.objects(PROVIDERS).delete('full-ec2');
    await family.change('my-s3', 'v1.1.0');
    await until('repair', async () =>
      (await family.members()).every(
        ({ metadata, spec }) => !metadata.deletionTimestamp && spec.package.endsWith('v1.0.0'),
      ),
    );
    await family.healthy('full-ec2', 'v1.0.0');
  });

  it('keeps its version through an edit, and moves once the range or a new service rules that version out', async () => {
    const family = familyIn('keep');
    await family.publishFamily('v1.0.0', 's3', 'ec2');
    await family.declare({ version: '^v1.0.0' });
    await family.reaches('Available');
    await family.publishFamily('v1.1.0', 's3', 'ec2', 'rds');

    await family.patch({ spec: { version: '>=v1.0.0', services: ['s3', 'ec2'] } });
    expect(await family.reaches('Available')).to.include({ version: 'v1.0.0', healthyMembers: '3/3' });
    await family.patch({ spec: { services: ['s3', 'ec2', 'rds'] } });
    expect(await family.reaches('Available')).to.include({ version: 'v1.1.0', healthyMembers: '4/4' });
    await family.publishFamily('v1.2.0', 's3', 'ec2', 'rds');
    await family.patch({ spec: { version: '^v1.2.0' } });
    expect(await family.reaches('Available')).to.include({ version: 'v1.2.0', healthyMembers: '4/4' });
  });

  it('deletes its members with their objects when it is deleted with on-delete=Delete', async () => {
    const family = familyIn('keep');
    await family.keep('things.s3.keep.io');
    await family.patch({ metadata: { annotations: { [ON_DELETE]: 'Delete' } } });
    await family.remove();
    expect(await family.members()).to.deep.equal([]);
    expect(await box.kube.metadata(CRDS).get('things.s3.keep.io')).to.equal(undefined);
  });

  it('changes no member while one would fail the upgrade check, and then moves a pinned family whole', async () => {
    const family = familyIn('held');
    const shaped = (type: string) => ({
      type: 'object',
      properties: { spec: { type: 'object', properties: { size: { type } } } },
    });
    for (const [tag, type] of Object.entries({ 'v1.0.0': 'string', 'v2.0.0': 'integer' })) {
      const options = { family: family.family, needs: { [family.family]: tag } };
      await family.publishFamily(tag);
      await family.publish('s3', tag, ['things.s3.held.io'], options);
      await family.publish('rds', tag, [crd('things.rds.held.io', { schema: shaped(type) })], options);
    }
    await family.declare({ services: ['s3', 'rds'] });
    await family.reaches('Available');
    const intact = await family.keep('things.rds.held.io', 'v1', { spec: { size: 'large' } });

    const { stdout } = await box.cli(['outdated', '--check', '-o', 'json']);
    const row = JSON.parse(stdout).packages.find(({ name }) => name === 'held');
    expect(row).to.include({ kind: 'ProviderFamily', current: 'v1.0.0', wanted: 'v1.0.0', latest: 'v2.0.0' });
    expect(`${row.check.verdict} ${row.check.findings}`).to.match(/^held held-rds: .*size/);

    await family.patch({ spec: { version: 'v2.0.0' } });
    const held = await family.reaches('UpgradeHeld');
    expect(held.message).to.contain('held-rds').and.contain('size');
    expect([held.version, isConditionTrue(held.family, 'Stalled')]).to.deep.equal(['v1.0.0', true]);
    expect(await family.images()).to.deep.equal(['provider-family-held:v1.0.0', 'rds:v1.0.0', 's3:v1.0.0']);

    await family.patch({ metadata: { annotations: { [ALLOW_UPGRADE]: 'v2.0.0' } } });
    expect(await family.reaches('Available')).to.include({ version: 'v2.0.0', healthyMembers: '3/3' });
    await intact();
  });

  it('rolls out in the steps that plan shows, and continues them after a restart', async () => {
    const family = familyIn('steps');
    for (const tag of ['v1.0.0', 'v1.1.0']) await family.publishFamily(tag, 's3', 'ec2', 'rds');
    const services = ['s3', 'ec2', 'rds'];
    const { apiVersion, kind, spec } = await family.declare({
      services,
      version: 'v1.0.0',
      rollout: { canary: 'rds', wait: '1h' },
    });
    await family.reaches('Available');
    for (const name of ['things.ec2.steps.io', 'things.rds.steps.io']) {
      await family.keep(name);
      const status = { conditions: [{ type: 'Synced', status: 'True' }] };
      await box.kube.objects(resourceNamed(name)).patch('precious', { status }, { subresource: 'status' });
    }

    const file = join(box.dir, 'steps.json');
    await writeFile(
      file,
      JSON.stringify({ apiVersion, kind, metadata: { name: 'steps' }, spec: { ...spec, version: 'v1.1.0' } }),
    );
    const { notices } = JSON.parse((await box.cli(['plan', '-f', file, '-o', 'json'])).stdout);
    expect(notices.find(({ code }) => code === 'RolloutOrder').message).to.contain(
      '1. the shared members (steps-provider-family-steps); 2. the canary (steps-rds); 3. a wave (steps-ec2 and steps-s3).',
    );

    await family.patch({ spec: { version: 'v1.1.0' } });
    await family.healthy('steps-rds', 'v1.1.0');
    await manager.kill();
    manager = await box.startManager();
    const canary = { version: 'v1.1.0', step: 2, kind: 'canary', members: ['steps-rds'], waiting: 2 };
    await until('the canary step', async () => expect((await family.reaches('RollingOut')).rollout).to.eql(canary));
    expect((await family.revisions('steps-ec2')).find(isActive).spec.image).to.match(/v1\.0\.0$/);

    await family.patch({ spec: { rollout: { wait: '1s' } } });
    expect(await family.reaches('Available'))
      .to.include({ version: 'v1.1.0', healthyMembers: '4/4' })
      .and.not.have.property('rollout');
  });

  describe('that changes publisher', () => {
    /** Publishes the family under `org`, and again under the organisation `<org>-fork`, whose path it gives. */
    async function publishTwice(org: string) {
      const [p, fork] = [packagesIn(box, org), `${box.registry}/${org}-fork`];
      await p.publishFamily('v1.0.0', 's3', 'ec2');
      await p.publish(`${fork}/${p.family}`, 'v1.0.0', [`providerconfigs.${org}.io`], {
        family: p.family,
        annotations: { fork },
      });
      const options = { family: p.family, needs: { [`${fork}/${p.family}`]: '>=v1.0.0' } };
      for (const name of ['s3', 'ec2'])
        await p.publish(`${fork}/${name}`, 'v1.0.0', [`things.${name}.${org}.io`], options);
      return fork;
    }

    it('repoints each member in place', async () => {
      const [family, fork] = [familyIn('whole'), await publishTwice('whole')];
      await family.declare({ services: ['s3', 'ec2'] });
      const before = await family.reaches('Available');
      const intact = await family.keep('providerconfigs.whole.io');
      await family.patch({ spec: { package: `${fork}/{service}` } });
      const { members } = await family.reaches('Available');
      expect(members.map(({ name }) => name)).to.eql(before.members.map(({ name }) => name));
      for (const member of members)
        await family.healthy(member.name, `${fork}/${member.service ?? family.family}:v1.0.0`);
      await intact();
    });

    it('holds a config provider that keeps its digest until its service has been repointed too', async () => {
      const [p, fork] = [packagesIn(box, 'same'), await publishTwice('same')];
      const metadata = { name: p.family, labels: { [FAMILY_LABEL]: p.family } };
      const documents = [
        { apiVersion: 'meta.pkg.crossplane.io/v1', kind: 'Provider', metadata, spec: {} },
        crd('providerconfigs.same.io'),
      ];
      for (const name of [p.family, `${fork}/${p.family}`])
        await pushImage(p.reference(name, 'v1.0.0'), documents, 'same');
      for (const name of [p.family, 's3']) {
        await p.install(name, 'v1.0.0', { called: `my-same-${name}` });
        await p.healthy(`my-same-${name}`);
      }
      const repoint = (name) => p.change(`my-same-${name}`, undefined, { package: `${fork}/${name}:v1.0.0` });
      await repoint(p.family);
      await until('the hold', async () =>
        expect(await p.complaints(`my-same-${p.family}`)).to.contain('repoint my-same-s3 too'),
      );
      await repoint('s3');
      for (const name of [p.family, 's3']) await p.healthy(`my-same-${name}`, `${fork}/${name}:v1.0.0`);
      expect(await p.revisions(`my-same-${p.family}`)).to.have.length(1);
    });

    it('moves plain Providers and their dependency once the last has been repointed', async () => {
      const [p, fork] = [packagesIn(box, 'turn'), await publishTwice('turn')];
      for (const name of ['s3', 'ec2']) await p.install(name, 'v1.0.0', { called: `turn-${name}` });
      for (const name of ['s3', 'ec2']) await p.healthy(`turn-${name}`);
      const intact = await p.keep('providerconfigs.turn.io');
      await p.change('turn-s3', undefined, { package: `${fork}/s3:v1.0.0` });
      await until('the hold', async () => expect(await p.complaints('turn-s3')).to.contain('repoint turn-ec2 too'));
      await p.change('turn-ec2', undefined, { package: `${fork}/ec2:v1.0.0` });
      for (const name of ['s3', 'ec2', p.family]) await p.healthy(`turn-${name}`, `${fork}/${name}:v1.0.0`);
      await intact();
    });
  });

  it('deletes a member only when its kinds are empty, and the config provider last', async () => {
    const family = familyIn('less');
    await family.publishFamily('v1.0.0', 's3', 'ec2', 'sqs');
    await family.declare({ services: ['s3', 'ec2', 'sqs'] });
    await family.reaches('Available');
    const intact = await family.keep('things.ec2.less.io');

    await family.patch({ spec: { services: ['s3'] } });
    expect((await family.reaches('DeletionWaiting')).message).to.contain('things.ec2.less.io (1 object)');
    await box.kube.objects(FAMILIES).delete('less');
    await until('the empty services to go', async () => (await family.members()).length === 2);
    expect((await family.members()).map(({ metadata }) => metadata.deletionTimestamp)).to.deep.equal([
      undefined,
      undefined,
    ]);
    await intact();

    await box.kube.objects(resourceNamed('things.ec2.less.io')).delete('precious');
    await family.remove();
    expect(
      (await box.kube.objects(PROVIDERS).list()).filter(({ spec }) => spec.package.includes('/less/')),
    ).to.deep.equal([]);
  });

  it('leaves behind a member that another package needs, and all of them when told to', async () => {
    const family = familyIn('left');
    await family.publishFamily('v1.0.0', 's3', 'ec2');
    await family.declare({});
    await family.reaches('Available');
    await family.install('ec2', 'v1.0.0', { called: 'outsider' });
    await family.healthy('outsider');
    await family.remove();
    await family.healthy('left-provider-family-left');

    await family.declare({});
    await family.reaches('Available');
    await family.patch({ metadata: { annotations: { [ON_DELETE]: 'Orphan' } } });
    await family.remove();
    await family.healthy('left-s3');
    expect(await family.members()).to.deep.equal([]);
  });

  it('names what is wrong with its spec', async () => {
    const family = familyIn('bad');
    await family.publishFamily('v1.0.0', 's3');
    for (const [spec, words] of [
      [{ package: `${box.registry}/bad/s3` }, 'with {service} in its path'],
      [{ package: `${box.registry}/bad/{service}:v1` }, 'no tag'],
      [{ rollout: { canary: 'ec2' } }, 'one of the services'],
      [{ rollout: { wait: 'soon' } }, 'spec.rollout.wait'],
      [{ services: ['s3', 's3'] }, 'Duplicate'],
      [{ services: ['../s3'] }, 'spec.services[0]'],
    ] as [Partial<ProviderFamily['spec']>, string][]) {
      expect(await family.declare(spec).catch((error: Error) => error.message)).to.contain(words);
    }
    await family.declare({ services: ['s3', 's4'] });
    expect((await family.reaches('NoMatchingVersion')).message).to.contain(`v1.0.0 lacks ${family.source('s4')}`);
    await family.patch({ spec: { version: 'newest' } });
    expect((await family.reaches('NoMatchingVersion')).message).to.contain('is no constraint');
    await family.patch({ spec: { package: `${box.registry}/held/{service}`, version: 'v2.0.0', services: ['s3'] } });
    expect((await family.reaches('MemberConflict')).message).to.contain('ProviderFamily held');
    expect(await family.members()).to.deep.equal([]);
  });
});
