import { expect } from 'chai';
import { KEPT_ACCOUNT } from '../../../apis/metadata.ts';
import { podTemplate, revisionOf, runtimeConfig } from '../../../test/support/runtime.ts';
import { providerOf, stateWith } from '../../../test/support/state.ts';
import { keptAccountObstacle } from './kept-account.ts';

describe('handing back a provider with a kept ServiceAccount', () => {
  const role = { 'eks.amazonaws.com/role-arn': 'arn:aws:iam::111122223333:role/s3' };
  const binding = (kind, name, subject = {}) => ({
    kind,
    metadata: { name, namespace: kind === 'RoleBinding' ? 'system' : undefined },
    subjects: [{ kind: 'ServiceAccount', name: 's3-1', ...subject }],
  });
  function obstacle({ annotations, config, bindings = [], kept = 's3-1' }) {
    const revision = revisionOf('s3', { number: 2, metadata: { annotations: kept ? { [KEPT_ACCOUNT]: kept } : {} } });
    const account = { kind: 'ServiceAccount', metadata: { name: 's3-1', namespace: 'system', annotations } };
    const provider = providerOf('s3');
    const state = stateWith({ packages: [provider], revisions: [revision] }, { manager: 'xfam' });
    return keptAccountObstacle(state.with([account, runtimeConfig('default', config), ...bindings]), provider);
  }

  for (const [what, given, words] of [
    ['an account that nothing names', {}],
    ["an account with its revision's name", { annotations: role, kept: '' }],
    [
      'an account that the config names',
      { annotations: role, config: { serviceAccountTemplate: { metadata: { name: 's3-1' } } } },
    ],
    [
      "the provider's own role",
      { bindings: [binding('ClusterRoleBinding', 'crossplane:provider:s3-2:system', { namespace: 'system' })] },
    ],
    ['a binding of a namesake elsewhere', { bindings: [binding('RoleBinding', 'other', { namespace: 'other' })] }],
    ['a cloud identity', { annotations: role }, 'role/s3'],
    [
      "a user's ClusterRoleBinding",
      { bindings: [binding('ClusterRoleBinding', 'admin', { namespace: 'system' })] },
      'ClusterRoleBinding admin',
    ],
    ["a user's RoleBinding", { bindings: [binding('RoleBinding', 'reader')] }, 'RoleBinding reader'],
  ]) {
    it(`${words ? 'waits' : 'does not wait'} for ${what}`, () => {
      if (words) expect(obstacle(given)).to.contain(words).and.contain('name: s3-1');
      else expect(obstacle(given)).to.equal(undefined);
    });
  }

  it("does not print the config's variables", () => {
    const config = podTemplate({ containers: [{ name: 'package-runtime', env: [{ name: 'KEY', value: 'hunter2' }] }] });
    expect(obstacle({ annotations: role, config }))
      .to.contain('deploymentTemplate of')
      .and.not.contain('hunter2');
  });
});
