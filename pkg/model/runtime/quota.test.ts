import { expect } from 'chai';
import { podMemoryRequest } from './quota.ts';

const asking = (memory: string, more: object = {}) => ({ name: 'c', resources: { requests: { memory } }, ...more });

describe("a pod's memory request", () => {
  for (const [quantity, bytes] of Object.entries({
    '128Mi': 2 ** 27,
    '1.5Gi': 1.5 * 2 ** 30,
    '1G': 1e9,
    '5k': 5000,
    '1e6': 1e6,
    '1500m': 2,
    lots: 0,
  })) {
    it(`reads ${quantity}`, () => expect(podMemoryRequest({ containers: [asking(quantity)] })).to.equal(bytes));
  }

  it('is the limit where only that is given', () => {
    expect(
      podMemoryRequest({ containers: [{ name: 'c', resources: { limits: { memory: '7' } } }, asking('1')] }),
    ).to.equal(8);
  });

  it('adds sidecars, and takes other init containers one at a time', () => {
    const sidecar = asking('10', { restartPolicy: 'Always' });
    expect(podMemoryRequest({ initContainers: [sidecar, asking('3')], containers: [asking('5')] })).to.equal(15);
    expect(podMemoryRequest({ initContainers: [sidecar, asking('30')], containers: [asking('5')] })).to.equal(40);
  });
});
