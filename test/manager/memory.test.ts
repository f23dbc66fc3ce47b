import { expect } from 'chai';
import { ACTIVATION_POLICIES } from '../../apis/activation-policy.ts';
import { conditionOf } from '../../apis/conditions.ts';
import { apiVersionOf } from '../../apis/kubernetes.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { MEMORY_ESTIMATE } from '../../pkg/model/lifecycle/capacity.ts';
import { provider, stream } from '../plan/manifests.ts';
import { packagesIn } from '../support/packages.ts';
import { startTestSandbox, until } from '../support/sandbox.ts';

describe('a manager with a memory limit', () => {
  let box;
  before(async () => (box = await startTestSandbox()));
  after(() => box.stop());

  it('refuses the packages that do not fit, as plan foresees, and keeps the others at any limit', async () => {
    const p = packagesIn(box, 'full');
    const kinds = (name, amount) => Array.from({ length: amount }, (_, at) => `kind${at}s.${name}.full.io`);
    const racers = ['racer1', 'racer2', 'racer3'];
    const safeStart = { spec: { capabilities: ['safe-start'] } };
    for (const name of racers) await p.publish(name, 'v1.0.0', kinds(name, 1000), safeStart);
    for (const tag of ['v1.0.0', 'v1.1.0']) await p.publish('small', tag, kinds('small', 1), { annotations: { tag } });
    await box.installCrds();
    const none = { metadata: { name: 'none' }, spec: { activate: ['nothing'] } };
    const policyType = { apiVersion: apiVersionOf(ACTIVATION_POLICIES), kind: ACTIVATION_POLICIES.kind };
    await until('a policy', () => box.kube.objects(ACTIVATION_POLICIES).create({ ...policyType, ...none }));
    const ready = async (name) => conditionOf(await box.kube.objects(PROVIDERS).get(name), 'Ready');
    const reasons = async () => (await Promise.all(racers.map(ready))).map((one) => String(one?.reason)).sort();
    let manager;
    const restartWith = async (bytes) => {
      await manager?.kill('SIGTERM');
      manager = await box.startManager({ args: [`--memory-limit=${Math.round(bytes)}`] });
    };

    await restartWith((MEMORY_ESTIMATE.manager + 1900 * MEMORY_ESTIMATE.kind) / 0.96);
    await p.install('small', 'v1.0.0');
    await p.healthy('small');
    const stdin = stream(racers.map((name) => provider(name, p.reference(name, 'v1.0.0'))));
    const { notices } = JSON.parse((await box.cli(['plan', '-f', '-', '-o', 'json'], { stdin })).stdout);
    expect(notices.filter(({ code }) => code === 'MemoryLimitReached')).to.have.length(2);

    await Promise.all(racers.map((name) => p.install(name, 'v1.0.0')));
    await until('one to fit', async () =>
      expect(await reasons()).to.eql(['Available', 'MemoryLimitReached', 'MemoryLimitReached']),
    );
    expect((await Promise.all(racers.map(p.revisions))).flat()).to.have.length(1);

    await restartWith(MEMORY_ESTIMATE.manager / 2);
    await p.change('small', 'v1.1.0');
    await p.healthy('small', 'v1.1.0');
    expect(await reasons()).to.eql(['Available', 'MemoryLimitReached', 'MemoryLimitReached']);

    await restartWith(MEMORY_ESTIMATE.manager * 2);
    for (const name of racers) await p.healthy(name);
  });
});
