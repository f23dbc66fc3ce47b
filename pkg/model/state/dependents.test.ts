import { expect } from 'chai';
import { DIGEST, LAST_APPLIED, MEMBER_LABEL, RECORDED_META } from '../../../apis/metadata.ts';
import { revisionOf } from '../../../test/support/runtime.ts';
import { providerOf, stateWith } from '../../../test/support/state.ts';
import { buildReport } from '../report/report.ts';
import { automaticPackage, toInstallations } from '../solver/installations.ts';
import { dependencyGraph, isActiveOrRequested, packageOrigin } from './dependents.ts';

const CONFIG = 'r.example.com/acme/config';

function revisionNeedingConfig(name, { number = 1, constraint = '>=v1', spec = {} } = {}) {
  const dependencies = [{ kind: 'Provider', package: CONFIG, constraint }];
  const annotations = { [DIGEST]: 'sha256:1', [RECORDED_META]: JSON.stringify({ dependencies, capabilities: [] }) };
  return revisionOf(name, { number, spec, metadata: { annotations } });
}

describe('the origin of a package', () => {
  const writtenBy = (...managers) => ({
    managedFields: managers.map((manager) => ({ manager, fieldsV1: { 'f:spec': {} } })),
  });
  const config = (metadata, name = 'acme-config') =>
    providerOf(name, { metadata: { creationTimestamp: '2025', ...metadata }, spec: { package: `${CONFIG}:v1` } });
  const marked = automaticPackage({
    kind: 'Provider',
    name: 'acme-config',
    reference: `${CONFIG}:v1`,
    pullSecrets: [],
  });

  const table = {
    'installed by xfam': [marked, 'dependency'],
    'installed by xfam, then edited': [{ ...marked, spec: { ...marked.spec, package: `${CONFIG}:v2` } }, 'declared'],
    'installed by xfam, then applied unchanged': [
      config({ ...marked.metadata, ...writtenBy('xfam', 'flux') }),
      'declared',
    ],
    'installed by Crossplane': [config(writtenBy('crossplane')), 'dependency'],
    'installed by Helm under the default dependency name': [config(writtenBy('helm')), 'declared'],
    'installed by provider-kubernetes': [config(writtenBy('crossplane-kubernetes-provider')), 'declared'],
    'written by Crossplane under another name': [config(writtenBy('crossplane'), 'mine'), 'declared'],
    'older than its dependent': [config({ ...writtenBy('crossplane'), creationTimestamp: '2023' }), 'declared'],
    'applied with kubectl': [config({ ...writtenBy('crossplane'), annotations: { [LAST_APPLIED]: '{}' } }), 'declared'],
    'listed in a chart': [config(writtenBy('crossplane')), 'declared', { listedProviders: [`${CONFIG}:v0`] }],
    'a member of a ProviderFamily': [config({ labels: { [MEMBER_LABEL]: 'acme' } }), 'family'],
  };
  for (const [name, [pkg, origin, environment]] of Object.entries(table)) {
    it(`is ${origin} for status and for the solver when it is ${name}`, () => {
      const s3 = providerOf('s3', { metadata: { creationTimestamp: '2024' } });
      const family = { kind: 'ProviderFamily', metadata: { name: 'acme' }, spec: { services: [] } };
      const state = stateWith({ pkg, s3, family, revision: revisionNeedingConfig('s3') }, environment);
      expect(packageOrigin(pkg, state)).to.equal(origin);
      expect(buildReport(state).packages.find((entry) => entry.name !== 's3').origin).to.equal(origin);
      expect(toInstallations([pkg], state, () => undefined)[0].automatic).to.equal(origin === 'dependency');
    });
  }
});

describe('the dependency graph', () => {
  const config = providerOf('config');
  const state = stateWith({
    packages: [config, providerOf('s3', { spec: { package: 'r.example.com/acme/s3:v3' } }), providerOf('ec2')],
    revisions: [
      revisionNeedingConfig('s3', { number: 1, constraint: 'old', spec: { desiredState: 'Inactive' } }),
      revisionNeedingConfig('s3', { number: 2, constraint: 'running' }),
      revisionNeedingConfig('s3', { number: 3, constraint: 'requested', spec: { desiredState: 'Inactive' } }),
      revisionNeedingConfig('ec2', { constraint: 'skipped', spec: { skipDependencyResolution: true } }),
    ],
  });
  const constraints = (edges) => edges.map(({ constraint }) => constraint);

  it('has the revisions that the Lock lists, by default', () => {
    expect(constraints(dependencyGraph(state).dependentsOf(config))).to.eql(['running']);
  });

  it('has the revisions that a filter selects, in both directions', () => {
    const graph = dependencyGraph(state, isActiveOrRequested);
    expect(constraints(graph.dependentsOf(config))).to.eql(['skipped', 'running', 'requested']);
    expect(constraints(graph.dependenciesOf('Provider/s3'))).to.eql(['running', 'requested']);
    expect(graph.dependenciesOf('Provider/s3')[0].dependencyKey).to.equal('Provider/config');
  });
});
