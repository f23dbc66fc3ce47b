import { expect } from 'chai';
import {
  ACTIVATION_POLICIES,
  type ActivationPolicy,
  NO_KINDS,
  REMOVE_INACTIVE,
} from '../../../apis/activation-policy.ts';
import { splitCrdName } from '../../../apis/crd.ts';
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { DIGEST, OWNER_LABEL, PACKAGE_LABEL, RECORDED_META } from '../../../apis/metadata.ts';
import { revisionOf } from '../../../test/support/runtime.ts';
import { crdOf, providerOf, stateWith } from '../../../test/support/state.ts';
import { activationMatcher, OPTIONAL_KINDS, spareCrds } from '../../model/lifecycle/activation.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { inactiveKinds, listProviderKinds, missingKinds, unmatchedGlobs } from '../../model/usage/kinds.ts';
import { decideTrim, decideUndo, withPolicies } from '../../model/usage/policies.ts';
import { computePolicyStatus } from '../../model/usage/policy-status.ts';
import { unresolvedReferences, referencedKinds } from '../../model/usage/references.ts';
import fc from 'fast-check';

const KINDS = {
  s3: { 's3.acme.io': { buckets: 'Bucket', locks: 'Lock' }, 's3.m.acme.io': { buckets: 'Bucket' } },
  sqs: { 'sqs.acme.io': { queues: 'Queue' } },
};
const [BUCKETS, LOCKS, TWINS, QUEUES] = [
  'buckets.s3.acme.io',
  'locks.s3.acme.io',
  'buckets.s3.m.acme.io',
  'queues.sqs.acme.io',
];
const ALL = [BUCKETS, LOCKS, TWINS, QUEUES];
const [EARLY, LATE] = ['2030-01-01T00:00:00Z', '2030-06-01T00:00:00Z'];

function revision(name: keyof typeof KINDS, alwaysRuns = false) {
  const annotations = {
    [DIGEST]: 'sha256:1',
    [RECORDED_META]: JSON.stringify({ dependencies: [], capabilities: ['safe-start'] }),
    [OPTIONAL_KINDS]: JSON.stringify({ kinds: KINDS[name], alwaysRuns }),
  };
  const ownerReferences = [{ apiVersion: 'v1', kind: 'Namespace', name: 'kube-system', uid: 'anchor' }];
  return revisionOf(name, { metadata: { labels: { [PACKAGE_LABEL]: name }, annotations, ownerReferences } });
}

function installed(name: string, creationTimestamp = EARLY): KubeObject {
  const owner = name.includes('.sqs.') ? 'sqs' : 's3';
  const crd = crdOf(name, revision(owner));
  return { ...crd, metadata: { ...crd.metadata, creationTimestamp, labels: { [OWNER_LABEL]: owner } } };
}

function policy(name: string, activate: readonly string[], metadata = {}): ActivationPolicy {
  const { kind } = ACTIVATION_POLICIES;
  return ACTIVATION_POLICIES.parse({
    apiVersion: 'v1',
    kind,
    metadata: { name, generation: 1, ...metadata },
    spec: { activate },
  });
}

function cluster(policies: readonly ActivationPolicy[], crds = ALL.map((name) => installed(name))): ClusterState {
  const providers = [providerOf('s3'), providerOf('sqs')];
  return stateWith({ providers, revisions: [revision('s3'), revision('sqs')], crds, policies }, { manager: 'xfam' });
}

function trim(
  state: ClusterState,
  used: readonly string[],
  keep: readonly string[] = [],
  spare: readonly string[] = [],
) {
  const providers = listProviderKinds(state);
  const spared = providers.filter(({ key }) => spare.includes(key));
  const needs = used.map((id) => ({ id, group: splitCrdName(id).group, reason: '1 object', optional: false }));
  return decideTrim({ trimmed: providers.filter((one) => !spared.includes(one)), spared }, needs, keep, state);
}

const keyOfCrd = (name: string) => (name === QUEUES ? 'Provider/sqs' : 'Provider/s3');
const activeIn = (state: ClusterState) => ALL.filter((name) => activationMatcher(keyOfCrd(name), state)(name));
const spareIn = (state: ClusterState) =>
  ALL.filter((name) => spareCrds(keyOfCrd(name), [name], state, false).length > 0);

describe('a trim', () => {
  const cases: [string, ActivationPolicy[], string[]][] = [
    ['no policy', [], [BUCKETS]],
    ['a catch-all', [policy('default', ['*'])], [BUCKETS]],
    ['a pattern that spans Providers', [policy('all', ['*.acme.io'])], [BUCKETS]],
    ["a team's own choice", [policy('team', ['*', '*.sqs.acme.io'])], [BUCKETS, QUEUES]],
    [
      "a Configuration's catch-all",
      [policy('its', ['*'], { ownerReferences: [{ apiVersion: 'v1', kind: 'X', name: 'x', uid: 'x' }] })],
      ALL,
    ],
  ];
  for (const [what, policies, active] of cases) {
    it(`leaves the right kinds with ${what}`, () => {
      const state = cluster(policies);
      expect(activeIn(withPolicies(state, trim(state, [BUCKETS])))).to.eql(active);
    });
  }

  it('gives up no kind that is used, kept or spared, changes nothing the second time, and can be undone', () => {
    const globs = fc.subarray(['*', '*.acme.io', '*.s3.acme.io', 'buckets.*', QUEUES], { minLength: 1 });
    const inputs = [
      fc.array(globs, { maxLength: 2 }),
      fc.subarray(ALL),
      fc.subarray(ALL),
      fc.subarray(['Provider/sqs']),
    ] as const;
    const property = fc.property(...inputs, (lists, used, keep, spare) => {
      const state = cluster(lists.map((list, index) => policy(`p${index}`, list)));
      const first = trim(state, used, keep, spare);
      const after = withPolicies(state, first);
      const staying = [...used, ...keep, ...(spare.length > 0 ? [QUEUES] : [])];
      expect(activeIn(after)).to.include.members(staying);
      expect(spareIn(after)).to.eql(ALL.filter((name) => !activeIn(after).includes(name)));
      expect(trim(after, used, keep, spare).policies).to.eql(first.policies);
      const undone = withPolicies(after, decideUndo(after));
      expect([activeIn(undone), spareIn(undone)]).to.eql([activeIn(state), []]);
    });
    fc.assert(property, { seed: 20 });
  });

  it('reaches no CRD that came after it, and other policies remove nothing', () => {
    const crds = [installed(LOCKS), installed(QUEUES, LATE)];
    const own = policy('xfam-trim', [BUCKETS], { creationTimestamp: EARLY, annotations: { [REMOVE_INACTIVE]: EARLY } });
    expect(spareIn(cluster([own], crds))).to.eql([LOCKS]);
    expect(spareIn(cluster([policy('team', [BUCKETS])], crds))).to.eql([]);
  });
});

describe('a missing kind', () => {
  const state = cluster([policy('p', [BUCKETS, LOCKS])], [installed(BUCKETS)]);

  it('is one that a manifest names for certain and that is not on its way', () => {
    const mentions = [
      { group: 's3.m.acme.io', kind: 'Bucket', by: 'Composition twin' },
      { group: 's3.acme.io', kind: 'Lock', by: 'Composition coming' },
      { group: 'sqs.acme.io', by: 'Composition computed' },
      { group: 'other.io', kind: 'Queue', by: 'Composition foreign' },
    ];
    expect(missingKinds(mentions, inactiveKinds(state)).map(({ by, command }) => [by, command])).to.eql([
      ['Composition twin', `xfam trim --no-remove --keep ${TWINS}`],
    ]);
  });

  it('differs from a pattern that matches nothing', () => {
    expect(unmatchedGlobs([QUEUES, '*.m.acme.io', NO_KINDS, 'Queue', '['], state)).to.eql(['Queue', '[']);
  });
});

describe("a policy's Established condition", () => {
  const cases: [string[], string[], string[], string][] = [
    [[BUCKETS], [BUCKETS], [BUCKETS], 'KindsServed'],
    [[NO_KINDS], [], [], 'KindsServed'],
    [['*.s3.acme.io'], [BUCKETS], [BUCKETS], 'KindsPending'],
    [[BUCKETS], [BUCKETS], [], 'KindsPending'],
    [[BUCKETS, '*.ec2.acme.io'], [BUCKETS], [BUCKETS], 'NoMatchingKind'],
  ];
  const judge = (one: ActivationPolicy, crds: string[], served: () => Promise<Set<string>>) =>
    computePolicyStatus(
      one,
      cluster(
        [one],
        crds.map((name) => installed(name)),
      ),
      { now: new Date(LATE), served },
    );

  for (const [globs, crds, served, reason] of cases) {
    it(`is ${reason} for ${globs} with ${crds.length} installed and ${served.length} served`, async () => {
      const { status } = await judge(policy('p', globs), crds, async () => new Set(served));
      const expected = { reason, status: reason === 'KindsServed' ? 'True' : 'False' };
      expect(status.conditions.find(({ type }) => type === 'Established')).to.include(expected);
    });
  }

  it('costs no request once it holds', async () => {
    const one = policy('p', [BUCKETS]);
    const { status } = await judge(one, [BUCKETS], async () => new Set([BUCKETS]));
    const again = await judge(ACTIVATION_POLICIES.parse({ ...one, status }), [BUCKETS], () =>
      Promise.reject(new Error('asked')),
    );
    expect(again.status).to.eql(status);
  });
});

describe('a reference', () => {
  const vpcIdRef = { description: 'Reference to a VPC in ec2 to populate vpcId.' };
  const schema = { properties: { spec: { properties: { forProvider: { properties: { vpcId: {}, vpcIdRef } } } } } };
  const cases: [string, object, boolean, number][] = [
    ['without its value', { vpcIdRef: { name: 'a' } }, true, 1],
    ['that is resolved', { vpcId: 'vpc-1', vpcIdRef: { name: 'a' } }, true, 0],
    [
      'that is always resolved anew',
      { vpcId: 'vpc-1', vpcIdRef: { name: 'a', policy: { resolve: 'Always' } } },
      true,
      1,
    ],
    ['in a manifest', { vpcId: 'vpc-1', vpcIdRef: { name: 'a' } }, false, 1],
    ['that is not set', { vpcId: 'vpc-1' }, false, 0],
  ];
  for (const [what, forProvider, isStored, open] of cases) {
    it(`${what} needs ${open ? 'its' : 'no'} kind`, () => {
      expect(unresolvedReferences({ spec: { forProvider } }, schema, isStored)).to.have.length(open);
    });
  }

  const azure = ['azure.acme.io', 'azure.m.acme.io', 'web.azure.acme.io', 'aws.acme.io'].map((group) => ({
    name: `groups.${group}`,
    group,
    kind: 'Group',
  }));
  for (const [from, service, expected] of [
    ['web.azure.acme.io', 'azure', 'azure.acme.io'],
    ['web.azure.m.acme.io', 'azure', 'azure.m.acme.io'],
    ['azure.acme.io', 'azure', 'azure.acme.io'],
    ['azure.acme.io', 'web', 'web.azure.acme.io'],
  ]) {
    it(`from ${from} to a kind in ${service} means ${expected}`, () => {
      const reference = { field: 'groupRef', description: `Reference to a Group in ${service} to populate group.` };
      expect(referencedKinds(reference, from, azure).map(({ group }) => group)).to.eql([expected]);
    });
  }

  it('of a namespaced kind means the namespaced twin', () => {
    const kinds = ['ec2.aws.acme.io', 'ec2.aws.m.acme.io'].map((group) => ({
      name: `vpcs.${group}`,
      group,
      kind: 'VPC',
    }));
    expect(referencedKinds({ field: 'vpcIdRef', ...vpcIdRef }, 'rds.aws.m.acme.io', kinds)).to.eql([kinds[1]]);
  });
});
