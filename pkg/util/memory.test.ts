import { setImmediate } from 'node:timers/promises';
import { expect } from 'chai';
import { Budget } from './memory.ts';

describe('Budget', () => {
  it('lets what fits pass what waits, and runs what is too large alone', async () => {
    const budget = new Budget(10);
    const running = new Map<number, () => void>();
    const after = async (ended?: number) => {
      running.get(ended ?? 0)?.();
      running.delete(ended ?? 0);
      await setImmediate();
      return [...running.keys()];
    };
    for (const amount of [6, 50, 5, 4]) void budget.take(amount).then((giveBack) => running.set(amount, giveBack));
    expect([await after(), await after(6), await after(4), await after(5)]).to.eql([[6, 4], [4, 5], [5], [50]]);
  });
});
