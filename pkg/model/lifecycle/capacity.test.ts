import { expect } from 'chai';
import { OWNER_LABEL, RECORDED_META } from '../../../apis/metadata.ts';
import { revisionOf } from '../../../test/support/runtime.ts';
import { crdOf, providerOf, stateWith } from '../../../test/support/state.ts';
import { MIB } from '../../util/limits.ts';
import { decideCapacity, MEMORY_ESTIMATE, PACKAGE_SIZE, packageSize } from './capacity.ts';

describe('decideCapacity', () => {
  const LIMIT = 256 * MIB;
  /** How many kinds one package may have if it takes this share of the limit together with the manager. */
  const kindsUpTo = (share) =>
    Math.floor((share * LIMIT - MEMORY_ESTIMATE.manager - MEMORY_ESTIMATE.package) / MEMORY_ESTIMATE.kind);
  const [FULL, OVERFULL] = [kindsUpTo(0.96), kindsUpTo(2)];
  const sized = (name, size, annotations = {}, number = 1) =>
    revisionOf(name, { number, metadata: { annotations: { [PACKAGE_SIZE]: String(size), ...annotations } } });
  const decide = (size, objects, { admitted = [], memoryLimit = LIMIT } = {}) =>
    decideCapacity(providerOf('s3'), size, stateWith({ objects }, { xfam: { memoryLimit } }), new Map(admitted));
  const dependencies = [{ kind: 'Provider', package: 'r.example.com/acme/s3', constraint: '>=v1' }];
  const needsS3 = { [RECORDED_META]: JSON.stringify({ dependencies, capabilities: [] }) };
  const labelled = { ...crdOf('a.s3.io'), metadata: { name: 'a.s3.io', labels: { [OWNER_LABEL]: 's3' } } };
  const objectRefs = Array.from({ length: FULL }, () => ({ apiVersion: 'v1', kind: 'Kind', name: 'it' }));

  const cases = [
    ['admits a package that just fits', FULL, [], true],
    ['refuses one kind more', FULL + 1, [], false],
    ['refuses a newcomer to a full cluster', 0, [sized('ec2', FULL)], false],
    ["counts Crossplane's revisions", 0, [revisionOf('ec2', { status: { objectRefs } })], false],
    ['counts a package once, whatever its revisions', 1, [1, 2].map((n) => sized('ec2', FULL - 100, {}, n)), true],
    ['admits a dependency to a full cluster', 5, [sized('ec2', FULL, needsS3)], true],
    ['refuses a dependency past the limit', 5, [sized('ec2', OVERFULL, needsS3)], false],
    ['admits an ordinary upgrade past the limit', 110, [sized('ec2', OVERFULL), sized('s3', 100)], true],
    ['admits a larger upgrade to a full cluster', 200, [sized('ec2', FULL - 200), sized('s3', 100)], true],
    ['refuses a larger upgrade past the limit', 200, [sized('ec2', OVERFULL), sized('s3', 100)], false],
    ['admits a package whose revision was deleted', 1, [sized('ec2', OVERFULL), labelled], true],
  ];
  for (const [title, size, objects, fits] of cases) {
    it(title, () => expect(decide(size, objects)?.reason).to.equal(fits ? undefined : 'MemoryLimitReached'));
  }

  it('counts the packages that are being admitted', () => {
    expect(decide(1, [], { admitted: [['Provider/ec2', FULL]] })).to.not.equal(undefined);
  });

  it('refuses nothing without a limit', () => {
    expect(decideCapacity(providerOf('s3'), OVERFULL, stateWith({}), new Map())).to.equal(undefined);
  });

  it("keeps room for a large download in the chart's limit", () => {
    const refusals = [FULL, FULL + 1].map((size) => decide(size, [], { memoryLimit: 384 * MIB })?.reason);
    expect(refusals).to.eql([undefined, 'MemoryLimitReached']);
  });

  it('advises a limit that has room', () => {
    const [, advised] = /resources\.limits\.memory .* (\d+)Mi or more/.exec(decide(19_990, []).message);
    expect(decide(19_990, [], { memoryLimit: advised * MIB })).to.equal(undefined);
  });

  it("has room for every service of AWS in the chart's limit", () => {
    const others = Array.from({ length: 176 }, (_, at) => sized(`service${at}`, 11));
    expect(decide(111, others)).to.equal(undefined);
  });

  it('counts large metadata as kinds', () => {
    expect(packageSize({ objects: [{}], summaryBytes: MIB })).to.equal(1024);
  });
});
