import { expect } from 'chai';
import type { ServiceAccount } from '../../../apis/builtin.ts';
import { revisionOf, runtimeConfig, settingsOf } from '../../../test/support/runtime.ts';
import { describeAccountConflict, nextAccount } from './account.ts';

const template = (role: string) => ({
  serviceAccountTemplate: { metadata: { name: 'irsa', annotations: { role, [role]: 'x' } } },
});
const configs = [runtimeConfig('b', template('second')), runtimeConfig('a', template('first'))];

function sharer(pkg: string, config: string, role: string) {
  const spec = { runtimeConfigRef: { name: config }, packagePullSecrets: [{ name: pkg }] };
  return { settings: settingsOf(revisionOf(pkg, { spec }), template(role)), configs, managerAccount: undefined };
}

describe('nextAccount', () => {
  const [s3, ec2] = [sharer('s3', 'a', 'first'), sharer('ec2', 'b', 'second')];

  it('settles on one account that all sharers own, even when their configs disagree', () => {
    const shared = nextAccount(nextAccount(undefined, s3), ec2);
    expect(nextAccount(shared, s3)).to.eql(shared);
    expect(nextAccount(shared, ec2)).to.eql(shared);
    expect(shared.metadata.ownerReferences?.map(({ name, controller }) => [name, controller])).to.eql([
      ['s3-1', true],
      ['ec2-1', false],
    ]);
    expect(shared.metadata.annotations).to.include({ role: 'first', first: 'x', second: 'x' });
    expect(shared.imagePullSecrets).to.eql([{ name: 's3' }, { name: 'ec2' }]);
  });

  it('tells the sharer whose value lost', () => {
    expect(describeAccountConflict(s3)).to.equal(undefined);
    expect(describeAccountConflict(ec2)).to.contain('a, b disagree on role');
  });

  it("does not own an account that the user made, and adds the manager's pull secrets to those there", () => {
    const own: ServiceAccount = {
      apiVersion: 'v1',
      kind: 'ServiceAccount',
      metadata: { name: 'irsa' },
      imagePullSecrets: [{ name: 'theirs' }],
    };
    const next = nextAccount(own, { ...s3, managerAccount: { ...own, imagePullSecrets: [{ name: 'manager' }] } });
    expect(next.metadata.ownerReferences).to.equal(undefined);
    expect(next.imagePullSecrets?.map(({ name }) => name)).to.eql(['theirs', 's3', 'manager']);
  });
});
