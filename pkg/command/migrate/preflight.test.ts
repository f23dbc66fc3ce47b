import { expect } from 'chai';
import { referenceTo } from '../../../apis/kubernetes.ts';
import { PROTECTION_FINALIZER } from '../../../apis/metadata.ts';
import { Provider } from '../../../apis/package.ts';
import { ORG } from '../../../test/support/catalog.ts';
import { MemorySource } from '../../../test/support/memory-source.ts';
import { revisionOf } from '../../../test/support/runtime.ts';
import { lockOf, stateWith } from '../../../test/support/state.ts';
import { parseTemplate } from '../../format/family/template.ts';
import { identities } from '../../model/solver/identity.ts';
import { checkDeleted, checkRunning, checkStaged, checkStopped } from './checks.ts';
import { planMembers } from './members.ts';
import { checkMembers } from './preflight.ts';
import { findServices } from './search.ts';

const [CONFIGS, BUCKETS] = ['providerconfigs.aws.io', 'buckets.s3.aws.io'];
const DELETING = { deletionTimestamp: '2025-01-01T00:00:00Z' };
const isTrue = (...types) => ({
  conditions: types.map((type) => ({ type, status: 'True', reason: type, lastTransitionTime: '2025-01-01T00:00:00Z' })),
});

/** A Provider, its revision, and its Deployment if the revision is Active. */
function installed(name, desiredState, { image = `${name}:v1.0.0`, metadata, status } = {}) {
  const spec = { package: `${ORG}/${image}`, revisionActivationPolicy: desiredState ? 'Automatic' : 'Manual' };
  const head = { apiVersion: 'pkg.crossplane.io/v1', kind: 'Provider', metadata: { name, uid: name, ...metadata } };
  const pkg = Provider.parse({ ...head, spec, status });
  const ownerReferences = [referenceTo(pkg, true)];
  const revision = revisionOf(name, {
    status: isTrue('RevisionHealthy'),
    metadata: { ownerReferences },
    spec: { image: spec.package, desiredState },
  });
  const deployment = {
    kind: 'Deployment',
    metadata: { name, ownerReferences: [referenceTo(revision, true)] },
    status: isTrue('Available'),
  };
  return { pkg, revision, deployments: desiredState === 'Active' ? [deployment] : [] };
}

function ownedCrd(name, controller, coOwners = [], metadata = {}) {
  const control = controller ? [referenceTo(controller.revision, true)] : [];
  const ownerReferences = [...control, ...coOwners.map(({ revision }) => referenceTo(revision))];
  return { kind: 'CustomResourceDefinition', metadata: { name, uid: name, ownerReferences, ...metadata } };
}

function state(all, crds, more = {}) {
  const [packages, revisions] = [all.map(({ pkg }) => pkg), all.map(({ revision }) => revision)];
  const deployments = all.flatMap((one) => one.deployments);
  return stateWith({ packages, revisions, deployments, crds, ...more });
}

const aws = installed('aws', 'Active', { metadata: { finalizers: [PROTECTION_FINALIZER] } });

describe('proving that a family can be staged', () => {
  async function prove({ others = [], crds, publish = () => {}, keep = ['s3'] }) {
    const source = new MemorySource()
      .publish('family:v1.0.0', [CONFIGS])
      .publish('aws-s3:v1.0.0', [BUCKETS], { family: '>=v1.0.0' });
    publish(source);
    const owned = crds ?? [ownedCrd(CONFIGS, aws), ownedCrd(BUCKETS, aws)];
    const known = identities([], []);
    const found = { state: state([aws, ...others], owned), identities: known, monolith: aws.pkg, crds: owned };
    const template = parseTemplate(`${ORG}/aws-{service}:v1.0.0`);
    const options = { template, source, identities: known, installed: new Map(), kinds: [], keep };
    const { planned, problems } = planMembers((await findServices([], options)).layers, found, { spec: {} }, []);
    const kube = { objects: () => ({ get: async () => undefined }), metadata: () => ({ create: async () => {} }) };
    const checked = problems.length > 0 ? { problems } : await checkMembers({ kube, source }, found, planned);
    return { members: planned.map(({ member }) => member), problems: checked.problems };
  }

  const namings = [
    ['names a dependency as Crossplane would', [], ['acme-family', 'aws-s3']],
    ['avoids a name that is taken', [installed('aws-s3', 'Active', { image: 'x:v1' })], ['acme-family', 'acme-aws-s3']],
    ['adopts a staged member', [installed('mine', '', { image: 'aws-s3:v1.0.0' })], ['acme-family', 'mine (adopted)']],
  ];
  for (const [name, others, expected] of namings) {
    it(name, async () => {
      const { members, problems } = await prove({ others });
      const label = ({ provider, adopted }) => `${provider.metadata.name}${adopted ? ' (adopted)' : ''}`;
      expect([members.map(label), problems]).to.deep.equal([expected, []]);
      expect(members.map(({ inherits }) => inherits)).to.deep.equal([[CONFIGS], [BUCKETS]]);
    });
  }

  const other = installed('rival', 'Active');
  const s3With = (needs, meta) => ({ publish: (source) => source.publish('aws-s3:v1.0.0', [BUCKETS], needs, meta) });
  const refusals = [
    ['an active member', { others: [installed('aws-s3', 'Active')] }, 'aws-s3 is active, and competes'],
    ['a member at another version', { others: [installed('s3', '', { image: 'aws-s3:v2' })] }, 'Change or delete it'],
    ['a member that is going', { others: [installed('aws-s3', '', { metadata: DELETING })] }, 'being deleted'],
    [
      'two config providers',
      { others: [installed('family', ''), installed('twin', '', { image: 'family:v1.0.0' })] },
      'family and twin install the same package',
    ],
    [
      'members that hold one CRD',
      { keep: ['s3', 'all'], publish: (source) => source.publish('aws-all:v1.0.0', [BUCKETS]) },
      `each hold ${BUCKETS}`,
    ],
    ["a third package's CRD", { others: [other], crds: [ownedCrd(BUCKETS, other)] }, 'rival-1 controls'],
    ['a terminating CRD', { crds: [ownedCrd(BUCKETS, aws, [], DELETING)] }, `waiting for ${BUCKETS} to go`],
    ['a Configuration for a member', s3With({}, { kind: 'Configuration' }), 'it is a Configuration package'],
    ['a member for a later Crossplane', s3With({}, { crossplaneConstraint: '>=v9' }), 'needs Crossplane version'],
    [
      'members that disagree on a dependency',
      { keep: ['s3', 'ec2'], publish: (source) => source.publish('aws-ec2:v1.0.0', [], { family: '<v1.0.0' }) },
      '<v1.0.0',
    ],
  ];
  for (const [name, situation, words] of refusals) {
    it(`refuses ${name}`, async () => expect((await prove(situation)).problems.join('\n')).to.include(words));
  }
});

describe('proving that a step has taken effect', () => {
  const healthy = { status: isTrue('Installed', 'Healthy') };
  const [staged, active] = [installed('s3', '', healthy), installed('s3', 'Active', healthy)];
  const stopped = installed('aws', 'Inactive');
  const receiver = { provider: staged.pkg, inherits: [BUCKETS], runs: true };
  const lock = lockOf({ name: 's3-1' });
  const mrd = { ...ownedCrd(BUCKETS, aws, [staged]), apiVersion: 'x/v1', kind: 'ManagedResourceDefinition' };
  mrd.metadata.uid = 'mrd';
  const ofMrd = ownedCrd(BUCKETS, aws, [{ revision: mrd }]);
  const pods = [{ kind: 'Pod', metadata: { name: 'aws', labels: { 'pkg.crossplane.io/revision': 'aws-1' } } }];
  const buckets = (...owners) => [ownedCrd(BUCKETS, ...owners)];
  const cases = [
    [checkStaged, state([aws], buckets(aws)), 's3 does not exist'],
    [checkStaged, state([aws, staged], buckets(aws), { lock }), `s3 does not own ${BUCKETS}`],
    [checkStaged, state([aws, staged], buckets(aws, [staged])), 's3 is not in the Lock'],
    [checkStaged, state([aws, staged], buckets(aws, [staged]), { lock }), undefined, 'a co-owner'],
    [checkStaged, state([aws, staged], [ofMrd], { lock, mrds: [mrd] }), undefined, 'a co-owner of the MRD'],
    [checkRunning, state([staged], buckets(undefined, [staged])), 's3 is not active'],
    [checkRunning, state([aws, active], buckets(aws, [active])), `s3 does not control ${BUCKETS}`],
    [checkRunning, state([active], buckets(active), { deployments: [] }), 's3 has no available Deployment'],
    [checkRunning, state([installed('s3', 'Active')], buckets(active)), 's3 is not healthy'],
    [checkRunning, state([active], buckets(active)), undefined, 'a member that runs'],
    [checkStopped, state([aws], buckets(aws)), 'aws is still active'],
    [checkStopped, state([stopped], buckets(aws)), `aws still controls ${BUCKETS}`],
    [checkStopped, state([stopped], [], { deployments: aws.deployments }), 'aws still has a Deployment'],
    [checkStopped, state([stopped], [], { pods }), 'aws still has 1 pod'],
    [checkStopped, state([stopped], buckets(undefined, [stopped])), undefined, 'a monolith that has stopped'],
    [checkDeleted, state([stopped], []), 'aws still exists'],
    [checkDeleted, state([stopped], [], { packages: [] }), 'aws still has revisions'],
    [checkDeleted, state([active], buckets(active)), undefined, 'a monolith that is gone'],
  ];
  for (const [unmetFor, seen, unmet, what] of cases) {
    it(unmet ? `waits while ${unmet}` : `accepts ${what}`, () => {
      const subject = [checkStaged, checkRunning].includes(unmetFor) ? receiver : 'aws';
      expect(unmetFor(seen, subject)).to.deep.equal(unmet ? [unmet] : []);
    });
  }
});
