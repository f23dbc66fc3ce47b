import { expect } from 'chai';
import { podTemplate, runtimeConfig } from '../../test/support/runtime.ts';
import { convertControllerConfig } from './controller-config.ts';

const POD = 'deploymentTemplate.spec.template.spec';
const convert = (spec, metadata = {}, base) =>
  convertControllerConfig({ metadata: { name: 'old', ...metadata }, spec }, base, 'new').spec;

describe('converting a ControllerConfig', () => {
  const cases = [
    ['replicas', 0, 'deploymentTemplate.spec.replicas'],
    ['metadata', { labels: { a: 'b' }, annotations: { c: 'd' } }, 'deploymentTemplate.spec.template.metadata'],
    ['serviceAccountName', 'irsa', `${POD}.serviceAccountName`],
    ['serviceAccountName', 'irsa', 'serviceAccountTemplate.metadata.name'],
    ['podSecurityContext', { fsGroup: 2000 }, `${POD}.securityContext`],
    ['nodeSelector', { pool: 'system' }, `${POD}.nodeSelector`],
    ['tolerations', [{ operator: 'Exists' }], `${POD}.tolerations`],
    ['priorityClassName', 'high', `${POD}.priorityClassName`],
    ['volumes', [{ name: 'ca' }], `${POD}.volumes`],
    ['securityContext', { runAsUser: 1 }, `${POD}.containers[0].securityContext`],
    ['resources', { limits: { memory: '1Gi' } }, `${POD}.containers[0].resources`],
    ['args', ['--debug'], `${POD}.containers[0].args`],
    ['env', [{ name: 'A', value: 'b' }], `${POD}.containers[0].env`],
    ['envFrom', [{ secretRef: { name: 'proxy' } }], `${POD}.containers[0].envFrom`],
    ['volumeMounts', [{ name: 'ca', mountPath: '/ca' }], `${POD}.containers[0].volumeMounts`],
  ];
  for (const [field, value, path] of cases) {
    it(`puts ${field} at ${path}`, () => expect(convert({ [field]: value })).to.have.deep.nested.property(path, value));
  }

  it('gives its own annotations to the account and the Deployment, but not those of deployment tools', () => {
    const role = { 'eks.amazonaws.com/role-arn': 'arn:aws:iam::1:role/provider' };
    const annotations = { ...role, 'kubectl.kubernetes.io/last-applied-configuration': '{}' };
    const spec = convert({}, { annotations, labels: { 'kustomize.toolkit.fluxcd.io/name': 'providers' } });
    expect(spec.serviceAccountTemplate.metadata).to.deep.equal({ annotations: role });
    expect(spec.deploymentTemplate.metadata).to.deep.equal({ annotations: role });
  });

  it('wins over a runtime config, but adds to its lists', () => {
    const runtime = { name: 'package-runtime', args: ['-a'], env: [{ name: 'A' }] };
    const base = runtimeConfig('default', podTemplate({ hostNetwork: true, containers: [{ name: 'proxy' }, runtime] }));
    expect(convert({ args: ['-b'], env: [{ name: 'B' }] }, {}, base)).to.have.deep.nested.property(POD, {
      hostNetwork: true,
      containers: [{ name: 'package-runtime', args: ['-b'], env: [{ name: 'A' }, { name: 'B' }] }, { name: 'proxy' }],
    });
  });
});
