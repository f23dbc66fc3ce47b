import { expect } from 'chai';
import { SingleFlight } from './single-flight.ts';

describe('shared work', () => {
  it('runs once for all who wait, and is cancelled only by the last to leave', async () => {
    const flights = new SingleFlight<never>();
    const runs: AbortSignal[] = [];
    const join = () => {
      const caller = new AbortController();
      const left = flights.run('key', caller.signal, (signal) => new Promise(() => runs.push(signal))).catch(() => {});
      return () => Promise.resolve(caller.abort()).then(() => left);
    };
    const [first, second] = [join(), join()];
    await first();
    expect(runs.map(({ aborted }) => aborted)).to.deep.equal([false]);
    await second();
    join();
    expect(runs.map(({ aborted }) => aborted)).to.deep.equal([true, false]);
  });
});
