import { setImmediate } from 'node:timers/promises';
import { expect } from 'chai';
import { until } from '../../../test/support/until.ts';
import { UserError } from '../../util/errors.ts';
import { SILENT, type LogFields } from '../../util/logger.ts';
import type { Reconciler } from './api.ts';
import { ApiError } from './errors.ts';
import { createQueue } from './queue.ts';
import { backoff } from './timing.ts';

describe('the work queue', () => {
  let stop: AbortController;
  let warnings: unknown[];
  beforeEach(() => ((stop = new AbortController()), (warnings = [])));
  afterEach(() => stop.abort());

  function queueOf(reconcile: Reconciler, concurrency = 2) {
    const log = { ...SILENT, warn: (_: string, fields?: LogFields) => warnings.push(fields?.['error']) };
    return createQueue('test', reconcile, { concurrency, signal: stop.signal, log });
  }

  function held() {
    const started: string[] = [];
    const finish = new Map<string, () => void>();
    const queue = queueOf((key) => new Promise<void>((resolve) => (started.push(key), finish.set(key, resolve))));
    return { queue, started, finish };
  }

  it('merges repeats, bounds its workers, and runs a key again if it was added while it ran', async () => {
    const { queue, started, finish } = held();
    for (const key of ['a', 'a', 'b', 'c', 'a']) queue.add(key);
    await setImmediate();
    expect(started).to.deep.equal(['a', 'b']);
    queue.add('a');
    finish.get('b')?.();
    await until('c', () => finish.get('c'));
    finish.get('c')?.();
    await setImmediate().then(setImmediate);
    expect(started, 'a is still running').to.deep.equal(['a', 'b', 'c']);
    finish.get('a')?.();
    await until('a again', () => started.join('') === 'abca');
  });

  it('retries a failure aloud and a conflict in silence, and comes back when asked', async () => {
    const script: Reconciler[] = [
      () => Promise.reject(new ApiError(409, 'Conflict', 'stale')),
      () => Promise.reject(new UserError('registry down')),
      () => Promise.resolve({ retryAfterMs: 5 }),
      () => Promise.resolve(),
    ];
    queueOf(async (key) => script.shift()?.(key)).add('a');
    await until('all four runs', () => script.length === 0);
    expect(warnings).to.deep.equal(['registry down']);
  });

  it('takes the earliest of two delays, and does not overflow on a very long one', async () => {
    const { queue, started } = held();
    queue.add('next year', 365 * 86_400_000);
    queue.add('soon', 3_600_000);
    queue.add('soon', 20);
    queue.add('soon', 3_600_000);
    await until('the early run', () => started.length > 0);
    expect(started).to.deep.equal(['soon']);
  });

  it('starts nothing after its signal', async () => {
    const { queue, started } = held();
    queue.add('a');
    stop.abort();
    queue.add('b');
    await setImmediate().then(setImmediate);
    expect(started).to.deep.equal([]);
  });

  it('backs off to 20 s at most', () => {
    expect(backoff(3, 250)).to.be.within(800, 1000);
    expect(backoff(5000, 250)).to.be.within(16_000, 20_000);
  });
});
