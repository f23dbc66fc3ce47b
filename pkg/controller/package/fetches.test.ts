import { setImmediate } from 'node:timers/promises';
import { expect } from 'chai';
import { SignatureError } from '../../format/xpkg/signature/policy.ts';
import { Fetches } from './fetches.ts';

describe('Fetches', () => {
  const request = { reference: 'r.io/a/b:v1', pullSecrets: [], pullPolicy: 'IfNotPresent' };

  function setUp() {
    const loads = [];
    const source = { load: () => new Promise((resolve, reject) => loads.push({ resolve, reject })) };
    const fetches = new Fetches({ source, now: () => new Date(1), wake() {} });
    return { loads, fetches, state: () => fetches.get(request).state };
  }

  it('does not use a first fetch during which a key has changed', async () => {
    const { loads, fetches, state } = setUp();
    state();
    fetches.expire();
    loads[0].resolve({});
    await setImmediate();
    expect(state()).to.equal('pending');
    loads[1].reject(new SignatureError('no signature of the new key'));
    await setImmediate();
    expect(fetches.get(request).problem.reason).to.equal('VerificationFailed');
  });

  it('repeats a fetch that is under way only once that has ended', async () => {
    const { loads, fetches, state } = setUp();
    state();
    loads[0].resolve({});
    await setImmediate();
    for (const _ of [1, 2]) {
      fetches.expire();
      expect([state(), loads.length]).to.deep.equal(['ready', 2]);
    }
    loads[1].resolve({});
    await setImmediate();
    expect([state(), loads.length]).to.deep.equal(['ready', 3]);
  });
});
