import { expect } from 'chai';
import { gapOf, medians } from './figures.ts';

const request = (verb: string, name: string, at: number, more = {}) => {
  return { user: 'manager', verb, resource: 'deployments', name, uri: '', status: 200, dryRun: false, at, ...more };
};

describe("the benchmark's figures", () => {
  it('measures the gap between writes that took effect', () => {
    const requests = [
      request('get', 'old', 0),
      request('create', 'new', 100, { dryRun: true }),
      request('delete', 'old', 200, { status: 409 }),
      request('delete', 'old', 1000),
      request('create', 'new', 3500),
      request('patch', 'new', 9000, { resource: 'providerrevisions' }),
    ];
    expect(gapOf(requests, ['old', 'new'])).to.equal(2.5);
    expect(() => gapOf(requests, ['old', 'other'])).to.throw('does not show');
  });

  it('takes the median of each figure', () => {
    expect(medians([{ a: 10 }, { a: 1 }, { a: 2 }])).to.eql({ a: 2 });
    expect(medians([{ a: 1 }, { a: 2 }])).to.eql({ a: 1.5 });
  });
});
