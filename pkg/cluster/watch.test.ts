import { expect } from 'chai';
import { FAMILY_LABEL } from '../../apis/metadata.ts';
import { PROVIDER_REVISIONS } from '../../apis/revision.ts';
import { ClusterWatch } from './watch.ts';

describe('a reader of a family', () => {
  const member = (name, image) => ({
    kind: PROVIDER_REVISIONS.kind,
    metadata: { name, uid: name, labels: { [FAMILY_LABEL]: 'aws' } },
    spec: { image },
  });
  const [s3, ec2] = [member('s3', 'r.io/acme/s3:v1'), member('ec2', 'r.io/acme/ec2:v1')];
  const fork = member('ec2', 'r.io/fork/ec2:v1');

  for (const [what, before, after, isWoken] of [
    ['a new member of its publisher', undefined, ec2, false],
    ['a new version from its publisher', ec2, member('ec2', 'r.io/acme/ec2:v2'), false],
    ['a new member of another publisher', undefined, fork, true],
    ['a member that comes over from another publisher', fork, ec2, true],
    ['the end of a member of another publisher', fork, undefined, true],
  ]) {
    it(`is ${isWoken ? '' : 'not '}woken by ${what}`, async () => {
      let change;
      const cache = { list: () => (before ? [s3, before] : [s3]), subscribe: (listener) => (change = listener) };
      const watch = new ClusterWatch({ objects: async () => cache }, 'crossplane-system');
      await watch.watch([PROVIDER_REVISIONS]);
      const woken = [];
      watch
        .track((reader) => woken.push(reader))
        .stateFor('s3')
        .revisionsInFamily('aws');
      change(after, before);
      expect(woken).to.eql(isWoken ? ['s3'] : []);
    });
  }
});
