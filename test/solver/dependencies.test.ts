// Dependencies under a running manager. The rig shows the plain cases.
import { expect } from 'chai';
import { ALIASES } from '../../apis/alias.ts';
import { CRDS } from '../../apis/builtin.ts';
import { conditionOf, isConditionTrue } from '../../apis/conditions.ts';
import { controllerOf } from '../../apis/kubernetes.ts';
import { LOCK_NAME, LOCKS } from '../../apis/lock.ts';
import { LOCK_FINALIZER } from '../../apis/metadata.ts';
import { PROVIDERS } from '../../apis/package.ts';
import type { Process } from '../../pkg/command/sandbox/processes.ts';
import { packagesIn, resourceNamed, type Packages } from '../support/packages.ts';
import { startTestSandbox, until, type TestSandbox } from '../support/sandbox.ts';

describe('dependencies', () => {
  let box: TestSandbox;
  let manager: Process;

  before(async () => {
    box = await startTestSandbox();
    manager = await box.startManager();
  });
  after(() => box.stop());

  const provider = (name: string) => box.kube.objects(PROVIDERS).get(name);
  const stalled = (name: string, reason: string) =>
    until(`${name} to report ${reason}`, async () => {
      const ready = conditionOf(await provider(name), 'Ready');
      return ready?.reason === reason && ready.message;
    });

  /** s3 runs v1.0.0 with an automatic config provider, whose name this gives. */
  async function running(packages: Packages, org: string): Promise<string> {
    await packages.publishFamily('v1.0.0', 's3');
    await packages.install('s3', 'v1.0.0', { called: `${org}-s3` });
    await packages.healthy(`${org}-s3`);
    await packages.publishFamily('v2.0.0', 's3');
    return `${org}-${packages.family}`;
  }

  it('moves the config provider of a pinned family once every service is bumped, and first', async () => {
    const packages = packagesIn(box, 'pinned');
    const { family } = packages;
    const services = ['a1', 'a2', 'a3'];
    for (const tag of ['v1.0.0', 'v2.0.0']) {
      await packages.publishFamily(tag);
      for (const name of services)
        await packages.publish(name, tag, [`things.${name}.pinned.io`], { family, needs: { [family]: tag } });
    }
    for (const name of services) await packages.install(name, 'v1.0.0');
    for (const name of services) await packages.healthy(name);

    await packages.change('a2', 'v2.0.0');
    expect(await stalled('a2', 'DependencyConflict')).to.contain('Provider/a1 v1.0.0 needs');
    expect(isConditionTrue(await provider('a1'), 'Healthy')).to.equal(true);
    await packages.change('a3', 'v2.0.0');
    await packages.change('a1', 'v2.0.0');

    await packages.healthy('a3', 'v2.0.0');
    expect(
      (await packages.revisions(`pinned-${family}`)).find(({ spec }) => spec.desiredState === 'Active')?.spec.image,
    ).to.match(/v2.0.0$/);
    for (const name of services) await packages.healthy(name, 'v2.0.0');
    const configs = (await box.kube.objects(PROVIDERS).list()).filter(({ spec }) => spec.package.includes(family));
    expect(
      configs.map(({ metadata }) => metadata.generation),
      'one config provider, moved once',
    ).to.deep.equal([2]);
  });

  it("hands the config provider's CRDs to an aliased publisher when its service is repointed", async () => {
    const [old, fork] = [packagesIn(box, 'old'), packagesIn(box, 'fork')];
    const config = await running(old, 'old');
    const intact = await old.keep('providerconfigs.old.io');
    const { family } = old;
    await fork.publish(family, 'v1.0.1', ['providerconfigs.old.io'], { family });
    await fork.publish('s3', 'v1.0.1', ['things.s3.old.io'], { family, needs: { [family]: '>=v1.0.0' } });
    const prefixes = [`${box.registry}/old`, `${box.registry}/fork`];
    await box.kube.objects(ALIASES).create({
      apiVersion: 'xfam.dev/v1alpha1',
      kind: 'PackageAlias',
      metadata: { name: 'fork' },
      spec: { prefixes },
    });

    await old.change('old-s3', undefined, { package: fork.reference('s3', 'v1.0.1') });
    const revision = await old.healthy(config, fork.reference(family, 'v1.0.1'));
    await old.healthy('old-s3', 'v1.0.1');
    const crd = await box.kube.metadata(CRDS).get('providerconfigs.old.io');
    expect(crd && controllerOf(crd)?.name).to.equal(revision.metadata.name);
    expect(await provider(`fork-${family}`)).to.equal(undefined);
    await intact();
  });

  it('reports a cycle on its members and in the Lock, and recovers when it is broken', async () => {
    const packages = packagesIn(box, 'loop');
    await packages.publish('hen', 'v1.0.0', [], { needs: { egg: '*' } });
    await packages.publish('egg', 'v1.0.0', [], { needs: { hen: '*' } });
    await packages.publish('hen', 'v2.0.0', []);
    await packages.install('hen', 'v1.0.0');
    for (const name of ['hen', 'loop-egg'])
      expect(await stalled(name, 'DependencyCycle')).to.contain('Provider/hen and Provider/loop-egg');
    await until('the Lock to say so', async () =>
      conditionOf(await box.kube.objects(LOCKS).get(LOCK_NAME), 'Resolved')?.message?.includes('cycle'),
    );
    await packages.change('hen', 'v2.0.0');
    await packages.healthy('loop-egg');
  });

  it('never moves a dependency that a user has edited, or has applied as it is', async () => {
    const ways = {
      edited: (packages: Packages, name: string) => packages.change(name, undefined, { revisionHistoryLimit: 3 }),
      async applied(packages: Packages, name: string) {
        const spec = { package: packages.reference(packages.family, 'v1.0.0') };
        const stdin = JSON.stringify({
          apiVersion: 'pkg.crossplane.io/v1',
          kind: 'Provider',
          metadata: { name },
          spec,
        });
        expect(await box.kubectl(['apply', '--server-side', '-f', '-'], { stdin })).to.include({ code: 0 });
      },
    };
    const attempt = async ([org, claim]: [string, (packages: Packages, name: string) => Promise<unknown>]) => {
      const packages = packagesIn(box, org);
      const config = await running(packages, org);
      await claim(packages, config);
      await packages.change(`${org}-s3`, 'v2.0.0');
      expect(await stalled(`${org}-s3`, 'DependencyConflict')).to.contain(`Provider/${config} is at v1.0.0`);
      await packages.healthy(config, 'v1.0.0');
    };
    await Promise.all(Object.entries(ways).map(attempt));
  });

  it('installs a dependency as soon as it is published', async () => {
    const packages = packagesIn(box, 'late');
    await packages.publish('early', 'v1.0.0', [], { needs: { lib: '>=v1.0.0' } });
    await packages.install('early', 'v1.0.0');
    expect(await stalled('early', 'DependencyConflict')).to.contain('no released version');
    await packages.publish('lib', 'v1.0.0', []);
    await packages.healthy('early');
  });

  it('makes a deleted Lock again, with the entries of Functions', async () => {
    const locks = box.kube.objects(LOCKS);
    const fn = {
      name: 'fn-1',
      type: 'Function',
      source: 'registry.example.com/o/fn',
      version: 'v1.0.0',
      dependencies: [],
    };
    await locks.patch(LOCK_NAME, { packages: [fn] });
    const before = await until('the entries to return', async () => {
      const lock = await locks.get(LOCK_NAME);
      return (lock?.packages?.length ?? 0) > 1 && lock;
    });
    await locks.delete(LOCK_NAME);
    const after = await until('a new Lock', async () => {
      const lock = await locks.get(LOCK_NAME);
      return lock?.metadata.uid !== before.metadata.uid && lock;
    });
    expect(after.packages).to.deep.equal(before.packages).and.deep.include(fn);
    expect(after.metadata.finalizers).to.deep.equal([LOCK_FINALIZER]);
  });

  describe('with DependencyPruning on and DependencyUpgrades off', () => {
    const [idle, used] = ['idle-provider-family-idle', 'used-provider-family-used'];

    before(async () => {
      await Promise.all(['idle', 'used'].map((org) => running(packagesIn(box, org), org)));
      await packagesIn(box, 'used').keep('providerconfigs.used.io');
      for (const name of ['idle-s3', 'used-s3']) await box.kube.objects(PROVIDERS).delete(name);
      await until('the services to go', async () => !(await provider('idle-s3')) && !(await provider('used-s3')));
      expect(await box.writesDuring(1000)).not.to.satisfy((writes: string[]) => writes.some((it) => it.includes(idle)));
      expect(await provider(idle), 'nothing is pruned by default').not.to.have.nested.property(
        'metadata.deletionTimestamp',
      );
      await manager.kill();
      manager = await box.startManager({ gates: '+DependencyPruning,-DependencyUpgrades' });
    });

    it('removes an unneeded dependency only when it holds no objects', async () => {
      await until('the empty one to go', async () => !(await provider(idle)));
      const counted = () => box.audited().some((request) => JSON.stringify(request).includes('used.io'));
      await until('the other to be counted', counted);
      expect(await provider(used)).not.to.have.nested.property('metadata.deletionTimestamp');
      expect(await box.kube.objects(resourceNamed('providerconfigs.used.io')).list()).to.have.length(1);
    });

    it('explains a conflict instead of moving a dependency', async () => {
      await packagesIn(box, 'used').install('s3', 'v2.0.0', { called: 'used-s3' });
      expect(await stalled('used-s3', 'DependencyConflict')).to.contain('DependencyUpgrades is off');
      expect((await provider(used))?.spec.package).to.match(/v1.0.0$/);
    });
  });
});
