import { expect } from 'chai';
import { orderSteps } from './steps.ts';
import fc from 'fast-check';

const member = (name, synced = 0, more = {}) => ({
  name,
  synced,
  needs: ['config'],
  isShared: false,
  isCanary: false,
  ...more,
});
const config = member('config', 0, { needs: [], isShared: true });
const order = (members) => orderSteps(members).map(({ kind, members }) => `${kind} ${members.join(',')}`);

describe('the steps of a rollout', () => {
  const table = {
    'the service with the fewest resources is the canary': [
      [member('ec2', 900), member('s3', 40), member('sqs', 2), member('iam'), config],
      ['shared config', 'canary sqs', 'wave ec2,iam,s3'],
    ],
    'waves double': [
      [...'abcdefghi'].map((name) => member(name, 1)),
      ['canary a', 'wave b,c', 'wave d,e,f,g', 'wave h,i'],
    ],
    'services with no resources move together': [
      [config, member('ec2'), member('s3')],
      ['shared config', 'wave ec2,s3'],
    ],
    'a named canary goes first': [
      [member('ec2', 900, { isCanary: true }), member('s3', 40), member('sqs', 2)],
      ['canary ec2', 'wave s3,sqs'],
    ],
    'a named canary with no resources is followed by one that has some': [
      [member('iam', 0, { isCanary: true }), member('s3', 40), member('sqs', 2)],
      ['canary iam', 'canary sqs', 'wave s3'],
    ],
    'a core with resources follows the config provider, and serves as the canary': [
      [member('eks', 1, { needs: ['core'] }), member('s3', 1), member('core', 5, { isShared: true }), config],
      ['shared config', 'shared core', 'wave eks,s3'],
    ],
  };
  for (const [name, [members, expected]] of Object.entries(table))
    it(name, () => expect(order(members)).to.eql(expected));

  it('moves every member once, and at most one with resources before another has passed', () => {
    const members = fc.array(
      fc.record({
        synced: fc.nat(2),
        needs: fc.array(fc.nat(9).map(String), { maxLength: 2 }),
        isShared: fc.boolean(),
        isCanary: fc.boolean(),
      }),
      { maxLength: 10 },
    );
    const property = fc.property(members, (sketches) => {
      const all = sketches.map((sketch, at) => ({ ...sketch, name: String(at) }));
      const steps = orderSteps(all);
      expect(steps.flatMap((step) => step.members)).to.have.members(all.map(({ name }) => name));
      const exposed = steps.map((step) => step.members.filter((name) => all[name].synced > 0).length);
      expect(exposed.find((amount) => amount > 0) ?? 1).to.equal(1);
    });
    fc.assert(property, { seed: 5, numRuns: 300 });
  });
});
