import { expect } from 'chai';
import { crossplaneTraits, untestedCrossplaneNote } from '../../../apis/crossplane-versions.ts';
import { findCrossplane, managerOf, observeManagers, presenceAt, SETTINGS_ANNOTATION } from './managers.ts';

const NOW = Date.parse('2026-01-01T00:01:00Z');
const SETTINGS = {
  version: '0.2.0',
  jobs: ['packages'],
  gates: { KindPruning: true },
  manageProviders: 'all',
  besideCrossplane: false,
  familyAccess: 'write',
  externalRuntime: false,
};

function deployment(name, args, { replicas = 1, app = name, image = 'image' } = {}) {
  const template = { spec: { containers: [{ name, image, args: args.split(' ') }] } };
  const metadata = { name, labels: { 'app.kubernetes.io/name': app } };
  return { apiVersion: 'apps/v1', kind: 'Deployment', metadata, spec: { replicas, selector: {}, template } };
}

function lease(name, { age = 0, holderIdentity = 'someone', ...settings } = {}) {
  const annotations = { [SETTINGS_ANNOTATION]: JSON.stringify({ ...SETTINGS, ...settings }) };
  const renewTime = new Date(NOW - 1000 * age).toISOString();
  return { metadata: { name, annotations }, spec: { holderIdentity, renewTime, leaseDurationSeconds: 15 } };
}

describe('who does the jobs packages and rbac', () => {
  const [crossplane, xfam] = [deployment('crossplane', ''), deployment('crossplane', 'run', { app: 'xfam' })];
  const cases = [
    ['an empty namespace', [], [], 'none none'],
    ['a renamed Crossplane between two leases', [deployment('uxp', 'core start')], [], 'crossplane none'],
    ['a stopped Crossplane', [deployment('crossplane', 'core start', { replicas: 0 })], [], 'none none'],
    ['one that is leaving', [], [lease('crossplane-leader-election-rbac'), lease('xfam-rbac')], 'none crossplane'],
    ['xfam outside the cluster', [], [lease('xfam-packages'), lease('xfam-rbac')], 'xfam xfam'],
    ['a killed xfam outside the cluster', [], [lease('xfam-packages', { age: 20 })], 'none none'],
    ['a restarting xfam under the name crossplane', [xfam], [lease('xfam-packages', { age: 20 })], 'xfam none'],
    ['a stopped job', [xfam], [lease('xfam-packages', { holderIdentity: '' }), lease('xfam-rbac')], 'none xfam'],
    ['both', [crossplane], [lease('xfam-rbac')], 'crossplane xfam'],
    ['--beside-crossplane', [], [lease('xfam-packages', { besideCrossplane: true })], 'crossplane none'],
  ];
  for (const [what, deployments, leases, expected] of cases) {
    it(`is "${expected}" for ${what}`, () => {
      const presence = presenceAt(NOW, deployments, leases);
      expect(`${managerOf('packages', presence)} ${managerOf('rbac', presence)}`).to.equal(expected);
    });
  }

  it("gives the running manager's settings, with the family access of the RBAC job", () => {
    const leases = [lease('xfam-packages'), lease('xfam-rbac', { familyAccess: 'read' })];
    expect(observeManagers(presenceAt(NOW, [crossplane], leases))).to.deep.include({
      manageProviders: 'all',
      xfam: { ...SETTINGS, familyAccess: 'read' },
    });
    const later = observeManagers(presenceAt(NOW + 60_000, [crossplane], leases));
    expect(later).to.include({ manageProviders: undefined, xfam: undefined });
  });
});

describe("Crossplane's version", () => {
  const tags = {
    'v2.3.4-fips': ['v2.3.4', '2.0'],
    'v1.20.4-up.1': ['v1.20.4-up.1', '1.20'],
    'v1.20.4-up.1-fips': ['v1.20.4-up.1', '1.20'],
    'v2.4.0-rc.0': ['v2.4.0-rc.0', '2.4'],
    '1.9.1': ['1.9.1', '1.0'],
    'v1.16.2': ['v1.16.2', '1.15'],
    'v3.0.0-upstream': ['v3.0.0', '2.4'],
  };
  for (const [tag, expected] of Object.entries(tags)) {
    it(`is ${expected[0]} for the tag ${tag}`, () => {
      const { version } = findCrossplane([deployment('crossplane', 'core start', { image: `r.io/xp:${tag}` })]);
      expect([version, crossplaneTraits(version).since]).to.deep.equal(expected);
    });
  }

  it('gets a note only when it is newer than any tested', () => {
    expect([undefined, 'v1.20.0', 'v2.4.9'].map(untestedCrossplaneNote).filter(Boolean)).to.deep.equal([]);
    expect(untestedCrossplaneNote('v2.10.0')).to.contain('v2.10.0 is newer than 2.4');
  });
});
