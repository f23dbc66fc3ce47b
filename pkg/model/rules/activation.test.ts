import { expect } from 'chai';
import { ActivationRule, type Requirement, type Selector } from '../../../apis/activation-rule.ts';
import type { StringMap } from '../../../apis/kubernetes.ts';
import { COMMITTED_AT, PACKAGE_LABEL, RECORDED_META } from '../../../apis/metadata.ts';
import { ProviderRevision } from '../../../apis/revision.ts';
import { findRuleConflicts } from './conflicts.ts';
import { describeHold, stateOf, describeSuspension, type AssessedRule, covers, selects } from './enforcement.ts';
import { ruleStatus } from './report.ts';
import { assess, trimRequiredObject } from './requirement.ts';

const NOW = new Date('2030-01-01T00:01:00Z');
const INJECTOR: Requirement = {
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  name: 'injector',
  condition: 'Available',
  status: 'True',
};
const healthy = (name: string) => ({
  apiVersion: 'pkg.crossplane.io/v1',
  kind: 'Provider',
  name,
  condition: 'Healthy',
});
const only = (name: string) => ({ matchLabels: { [PACKAGE_LABEL]: name } });

function rule(name: string, spec: object = {}, status?: object): ActivationRule {
  const object = { apiVersion: 'xfam.dev/v1alpha1', kind: 'ActivationRule', metadata: { name }, status };
  return ActivationRule.parse({ ...object, spec: { selector: {}, requires: [INJECTOR], ...spec } });
}

function revision(name: string, annotations: StringMap = {}): ProviderRevision {
  return ProviderRevision.parse({
    apiVersion: 'pkg.crossplane.io/v1',
    kind: 'ProviderRevision',
    metadata: { name: `${name}-1`, uid: name, labels: { [PACKAGE_LABEL]: name, family: 'acme' }, annotations },
    spec: { image: `r.io/acme/${name}:v1`, desiredState: 'Active', revision: 1 },
  });
}

function assessed(of: ActivationRule, ...met: (boolean | undefined)[]): AssessedRule {
  return {
    rule: of,
    now: NOW,
    assessments: met.map((one, at) => ({ requirement: `r${at}`, met: one, message: 'no' })),
  };
}

describe('a requirement', () => {
  const found = (status: unknown, metadata: object = {}) => {
    const object = { apiVersion: 'v1', kind: 'K', metadata: { name: 'a', generation: 2, ...metadata }, status };
    return { state: 'found', object: trimRequiredObject(object) } as const;
  };
  const available = { type: 'Available', status: 'True' };
  const cases = [
    ['a matching condition, among odd ones', found({ conditions: ['odd', available] }), true],
    ['another status', found({ conditions: [{ ...available, status: 'Unknown' }] }), false],
    ['a condition of an earlier generation', found({ conditions: [{ ...available, observedGeneration: 1 }] }), false],
    ['no conditions', found('odd'), false],
    ['an object on its way out', found({ conditions: [available] }, { deletionTimestamp: 'now' }), false],
    ['no object', { state: 'missing', why: 'gone' }, false],
    ['an object that cannot be read', { state: 'unknown', why: '403' }, undefined],
  ] as const;
  for (const [why, observation, met] of cases) {
    it(`is ${met ?? 'undecided'} for ${why}`, () => expect(assess(INJECTOR, observation).met).to.equal(met));
  }

  it('is not met by a missing condition even when it asks for False', () => {
    expect(assess({ ...INJECTOR, status: 'False' }, found({ conditions: [] })).met).to.equal(false);
  });

  it("keeps nothing of a Secret's content", () => {
    const secret = {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 'a', annotations: { x: 'hush' } },
      data: 'hush',
    };
    expect(JSON.stringify(trimRequiredObject(secret))).not.to.include('hush');
  });
});

describe('a selector', () => {
  const term = (operator: 'In' | 'NotIn' | 'Exists' | 'DoesNotExist', key: string, ...values: string[]): Selector => ({
    matchExpressions: [{ key, operator, values }],
  });

  it('reads labels as Kubernetes does', () => {
    const matching = [
      {},
      term('In', 'family', 'acme'),
      term('NotIn', 'absent', 'a'),
      term('DoesNotExist', 'constructor'),
    ];
    const failing = [only('ec2'), term('NotIn', 'family', 'acme'), term('Exists', 'absent')];
    expect([...matching, ...failing].filter((selector) => selects(selector, revision('s3')))).to.eql(matching);
  });

  it('covers a narrower one', () => {
    expect(covers(term('Exists', 'a'), term('In', 'a', 'x'))).to.equal(true);
    expect(covers(term('In', 'a', 'x'), term('Exists', 'a'))).to.equal(false);
    expect(covers(term('NotIn', 'a', 'x'), term('DoesNotExist', 'a'))).to.equal(true);
  });
});

describe('enforcement', () => {
  const continuous = { enforcement: 'Continuous' };
  const since = (seconds: number) => ({ unmetSince: new Date(NOW.getTime() - 1000 * seconds).toISOString() });
  const [s3, hasRunBefore] = [revision('s3'), revision('s3', { [COMMITTED_AT]: 'once' })];
  const cases = [
    ['holds until every requirement is met', s3, false, assessed(rule('a'), true, false), 'Held'],
    ['holds when it cannot tell', s3, false, assessed(rule('a'), undefined), 'Held'],
    ['only reports in a dry run', s3, false, assessed(rule('a', { dryRun: true }), false), 'WouldHold'],
    ['leaves a running revision alone', s3, true, assessed(rule('a'), false), 'Released'],
    ['lets a rollback through', hasRunBefore, false, assessed(rule('a'), false), 'Released'],
    ['Continuous holds even that', hasRunBefore, false, assessed(rule('a', continuous), false), 'Held'],
    [
      'Continuous waits out the grace period',
      s3,
      true,
      assessed(rule('a', continuous, since(29)), false),
      'InGracePeriod',
    ],
    ['Continuous then suspends', s3, true, assessed(rule('a', continuous, since(30)), false), 'Suspended'],
    ['Continuous resumes', s3, true, assessed(rule('a', continuous, since(30)), true), 'Released'],
    [
      'blindness stops no runtime',
      s3,
      true,
      assessed(rule('a', { ...continuous, gracePeriod: '0s' }), undefined),
      'InGracePeriod',
    ],
    ['blindness starts none', s3, true, assessed(rule('a', continuous, since(30)), undefined), 'Suspended'],
  ] as const;
  for (const [why, subject, committed, how, state] of cases) {
    it(why, () => expect(stateOf(subject, committed, how)).to.equal(state));
  }

  it('names every matching rule that is unmet', () => {
    const all = [
      assessed(rule('b'), false),
      assessed(rule('a'), true, false),
      assessed(rule('c', { selector: only('x') }), false),
    ];
    expect(describeHold(s3, all)).to.equal('ActivationRule a waits for r1 (no). ActivationRule b waits for r0 (no).');
    expect(describeSuspension(s3, all)).to.equal(undefined);
  });

  it('records a release once for each revision, but not from a dry run', () => {
    const facts = { candidates: [{ revision: s3, committed: false }], conflict: undefined, converters: [] };
    const after = (spec: object) => rule('a', {}, ruleStatus(assessed(rule('a', spec), true), facts));
    expect(stateOf(s3, false, assessed(after({}), false))).to.equal('Released');
    expect(stateOf(revision('ec2'), false, assessed(after({}), false))).to.equal('Held');
    expect(stateOf(s3, false, assessed(after({ dryRun: true }), false))).to.equal('Held');
  });
});

describe('conflicts', () => {
  const dependencies = [{ kind: 'Provider', package: 'r.io/acme/config', constraint: '*' }];
  const s3 = revision('s3', { [RECORDED_META]: JSON.stringify({ dependencies, capabilities: [] }) });
  const reasons = (...rules: ActivationRule[]) =>
    [...findRuleConflicts(rules, [s3, revision('ec2'), revision('config')], 'system')].map(
      ([name, { reason }]) => `${name} ${reason}`,
    );
  const waits = (name: string, held: string, awaited: string) =>
    rule(name, { selector: only(held), requires: [healthy(awaited)] });

  it('are reported on both of two rules that want opposite things of the same revisions', () => {
    const opposite = (selector: object) =>
      rule('b', { selector, requires: [{ ...INJECTOR, namespace: 'system', status: 'False' }] });
    const first = rule('a', { selector: only('s3') });
    expect(reasons(first, opposite({ matchLabels: { family: 'acme' } }))).to.eql([
      'a Contradiction',
      'b Contradiction',
    ]);
    expect(reasons(first, opposite(only('ec2')))).to.eql([]);
  });

  it('are reported on the rules of a circle, and not on one that only waits for it', () => {
    const rules = [waits('a', 's3', 'ec2'), waits('b', 'ec2', 's3'), waits('c', 'other', 's3')];
    expect(reasons(...rules)).to.eql(['a Deadlock', 'b Deadlock']);
  });

  it('include a rule that waits for what it holds, even through a dependency', () => {
    expect(reasons(rule('a', { requires: [healthy('config')] }))).to.eql(['a Deadlock']);
    expect(reasons(rule('a', { requires: [{ ...INJECTOR, name: 'ec2-1' }] }))).to.eql(['a Deadlock']);
    expect(reasons(waits('a', 'config', 's3'))).to.eql(['a Deadlock']);
    expect(reasons(waits('a', 's3', 'config'))).to.eql([]);
  });
});
