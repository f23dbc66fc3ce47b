import { setImmediate } from 'node:timers/promises';
import { expect } from 'chai';
import { createWriteLimits, createWriter } from './writer.ts';

describe('createWriter', () => {
  it("lets a write for a provider with no pod pass the backlog of others' preparations", async () => {
    const limits = createWriteLimits(4);
    const started = [];
    const write = (name) => () => setImmediate(started.push(name));
    const backlog = ['ec2', 'rds', 'iam', 's3'].flatMap((name) => {
      const writer = createWriter({}, limits);
      return Array.from({ length: 5 }, () => writer.limited(write(name), true));
    });
    await setImmediate();
    const before = started.length;
    await Promise.all([...backlog, createWriter({}, limits).limited(write('sqs'))]);
    expect(started).to.have.length(21);
    expect(started.indexOf('sqs') - before).to.be.within(0, 4);
  });
});
