import { expect } from 'chai';
import { compareEntries, inventoryEntry } from './inventory.ts';
import fc from 'fast-check';

const entry = (uid, synced = true) => ({ crd: 'as.x.io', name: `a-${uid}`, uid: String(uid), synced });

async function* stream(entries) {
  yield* entries;
}

describe('the inventory', () => {
  const statuses = [
    [{ conditions: [{ type: 'Synced', status: 'True' }] }, true],
    [{ conditions: [{ type: 'Synced', status: 'False' }, null, { type: 'Ready', status: 'True' }] }, false],
    [{ conditions: 'Synced' }, false],
    [undefined, false],
  ];
  for (const [status, synced] of statuses) {
    it(`takes the status ${JSON.stringify(status)} as ${synced ? '' : 'not '}Synced`, () => {
      expect(inventoryEntry('as.x.io', { metadata: { name: 'a-1', uid: '1' }, status })).to.deep.equal(
        entry(1, synced),
      );
    });
  }

  it('misses an object that was made anew under its name', async () => {
    const { missing } = await compareEntries(stream([entry(1)]), stream([{ ...entry(1), uid: 'other' }]));
    expect(missing).to.deep.equal({ count: 1, names: ['as.x.io a-1'] });
  });

  it('counts what is gone and what is no longer Synced, in any order, and keeps few names', () => {
    const entries = fc.uniqueArray(fc.tuple(fc.nat(30), fc.boolean()), { selector: ([uid]) => uid, maxLength: 25 });
    const property = fc.asyncProperty(entries, entries, async (before, after) => {
      const now = new Map(after);
      const { missing, unsynced } = await compareEntries(
        ...[before, after].map((list) => stream(list.map((pair) => entry(...pair)))),
      );
      expect(missing.count).to.equal(before.filter(([uid]) => !now.has(uid)).length);
      expect(unsynced.count).to.equal(before.filter(([uid, synced]) => synced && now.get(uid) === false).length);
      expect(missing.names).to.have.length(Math.min(5, missing.count));
    });
    return fc.assert(property, { seed: 1 });
  });
});
