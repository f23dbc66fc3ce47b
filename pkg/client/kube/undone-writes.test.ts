import { expect } from 'chai';
import { backingOff } from './undone-writes.ts';

describe('a write that keeps being undone', () => {
  function setUp() {
    const world = { now: 0, sent: 0 };
    const json = async ({ method }) => {
      if (method !== 'GET') world.sent++;
      const managedFields = [{ manager: 'xfam' }, { manager: 'helm' }, { manager: 'argocd', time: method }];
      return { metadata: { name: 's3', managedFields } };
    };
    const transport = backingOff({ json }, () => world.now);
    const write = (value) =>
      transport.json({ method: 'PATCH', path: '/apis/g/v1/providers/s3', body: JSON.stringify({ spec: { value } }) });
    return { world, write, transport };
  }

  it('is sent about once a minute, and the refusal names the other field manager', async () => {
    const { world, write } = setUp();
    let refusal;
    for (; world.now < 600_000; world.now += 100) await write('same').catch((error) => (refusal = error.message));
    expect(world.sent).to.be.within(15, 22);
    expect(refusal).to.contain("The field manager argocd keeps undoing xfam's write to providers/s3");
    await write('something else');
  });

  it('is not mistaken for a status that follows its spec', async () => {
    const { world, transport } = setUp();
    for (let observedGeneration = 1; observedGeneration <= 50; observedGeneration++) {
      const body = JSON.stringify({ status: { conditions: [{ type: 'Resolved', observedGeneration }] } });
      await transport.json({ method: 'PATCH', path: '/apis/g/v1/locks/lock/status', body });
    }
    expect(world.sent).to.equal(50);
  });

  it('is not mistaken for writes that differ', async () => {
    const { world, write } = setUp();
    for (let value = 0; value < 50; value++) await write(value);
    expect(world.sent).to.equal(50);
  });
});
