// The package manager with no RBAC manager, where an administrator applies the roles.
import { expect } from 'chai';
import { CLUSTER_ROLE_BINDINGS, DEPLOYMENTS } from '../../apis/builtin.ts';
import { conditionOf } from '../../apis/conditions.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { RUNTIME_CONFIGS } from '../../apis/runtime-config.ts';
import { packagesIn } from '../support/packages.ts';
import { runtimeConfig } from '../support/runtime.ts';
import { startTestSandbox, until } from '../support/sandbox.ts';

describe('with no RBAC manager', () => {
  let box;
  before(async () => {
    box = await startTestSandbox();
    await box.startManager({ args: ['--only', 'packages'] });
  });
  after(() => box.stop());

  const reason = (expected) =>
    until(expected, async () => conditionOf(await box.kube.objects(PROVIDERS).get('s3'), 'Ready').reason === expected);
  const grant = async () => box.kubectl(['apply', '-f', '-'], { stdin: (await box.cli(['rbac'])).stdout });
  const accounts = async () =>
    (await box.kube.objects(DEPLOYMENTS).list({ namespace: box.namespace })).map(
      ({ spec }) => spec.template.spec.serviceAccountName,
    );

  it('a Provider is Ready only while its account has its permissions, and its pod moves to no account without them', async () => {
    const p = packagesIn(box);
    await p.publish('s3', 'v1.0.0', ['things.s3.acme.io']);
    await p.install('s3', 'v1.0.0');
    await reason('PermissionsMissing');
    expect(await p.complaints('s3')).to.contain('xfam rbac');
    await grant();
    const { name } = (await p.healthy('s3')).metadata;

    await box.kube
      .objects(RUNTIME_CONFIGS)
      .create(runtimeConfig('irsa', { serviceAccountTemplate: { metadata: { name: 'irsa' } } }));
    await p.change('s3', undefined, { runtimeConfigRef: { name: 'irsa' } });
    await until('the complaint', async () => (await p.complaints('s3')).includes('ServiceAccount irsa may not'));
    expect(await accounts()).to.eql([name]);
    await grant();
    await reason('Available');
    expect(await accounts()).to.eql(['irsa']);

    await box.kube.objects(CLUSTER_ROLE_BINDINGS).delete(`crossplane:provider:${name}:system`);
    await until('the complaint', async () => (await p.complaints('s3')).includes('ServiceAccount irsa may not'));
  });
});
