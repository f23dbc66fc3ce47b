import { expect } from 'chai';
import { ALLOW_UPGRADE, COMMITTED_AT, MIGRATE_STORAGE, DIGEST } from '../../../apis/metadata.ts';
import { Provider } from '../../../apis/package.ts';
import { REASONS } from '../../../apis/reasons.ts';
import { revisionOf } from '../../../test/support/runtime.ts';
import { stateWith } from '../../../test/support/state.ts';
import { editOf, truncateForStatus } from './edits.ts';
import { blockingFindings, versionProblem } from './release-check.ts';
import { newRevision, surplusRevisions } from './revisions.ts';
import { packageStatusEdit } from './status.ts';

const provider = (spec = {}, annotations = {}) =>
  Provider.parse({
    apiVersion: 'v1',
    kind: 'Provider',
    metadata: { name: 's3', generation: 7, annotations },
    spec: { package: 'r.io/a/s3:v2', ...spec },
  });
const at = (seconds) => new Date(seconds * 1000);

describe('edits', () => {
  const object = {
    metadata: { name: 'a', labels: { own: '1', other: '2' } },
    spec: { map: { a: '1', b: '2' }, list: [] },
  };
  const cases = [
    [
      'nothing for equal fields',
      { metadata: { labels: { own: '1', absent: undefined } }, spec: { map: { b: '2', a: '1' } } },
      undefined,
    ],
    ['nothing between an empty list and none', { spec: { list: undefined, other: [] } }, undefined],
    [
      'only the labels that are named',
      { metadata: { labels: { own: undefined } } },
      { metadata: { labels: { own: null } } },
    ],
    ['the removal of keys from a map', { spec: { map: { a: '1' } } }, { spec: { map: { b: null } } }],
  ];
  for (const [title, wanted, patch] of cases) {
    it(`patch ${title}`, () => expect(JSON.stringify(editOf(object, wanted)?.patch)).to.equal(JSON.stringify(patch)));
  }

  it('keep a list whole while a status can hold it, and its start otherwise', () => {
    const items = Array.from({ length: 19_000 }, (_, n) => ({ name: `${n}`.padEnd(120, 'x') }));
    expect(truncateForStatus(items.slice(0, 2000))).to.have.length(2000);
    const kept = truncateForStatus(items);
    expect(kept).to.eql(items.slice(0, kept.length));
    expect(JSON.stringify(kept).length).to.be.within(500_000, 2 ** 20);
  });
});

describe('admission', () => {
  const constraints = [
    [undefined, false, false],
    ['>=v1.12.1-0', false, false],
    ['>=v99', false, true],
    ['>=v99', true, false],
    ['latest!', true, true],
  ];
  for (const [constraint, ignore, blocked] of constraints) {
    it(`${blocked ? 'stops' : 'passes'} crossplane.version ${constraint}${ignore ? ', ignored' : ''}`, () => {
      expect(
        versionProblem(
          {
            pkg: provider({ ignoreCrossplaneConstraints: ignore }),
            content: { meta: { crossplaneConstraint: constraint } },
          },
          stateWith({}),
        ) !== undefined,
      ).to.equal(blocked);
    });
  }

  const findings = [
    { severity: 'refused', code: 'StoredVersionDropped' },
    { severity: 'refused', code: 'ScopeChanged' },
    { severity: 'hold', code: 'FieldRemoved' },
    { severity: 'warning', code: 'Irreversible' },
  ];
  const annotated = [
    [{}, 'StoredVersionDropped ScopeChanged FieldRemoved'],
    [{ [ALLOW_UPGRADE]: 'v2' }, 'StoredVersionDropped ScopeChanged'],
    [{ [ALLOW_UPGRADE]: 'sha256:2' }, 'StoredVersionDropped ScopeChanged'],
    [{ [ALLOW_UPGRADE]: 'v1' }, 'StoredVersionDropped ScopeChanged FieldRemoved'],
    [{ [MIGRATE_STORAGE]: 'true' }, 'ScopeChanged FieldRemoved'],
  ];
  for (const [annotations, expected] of annotated) {
    it(`with ${JSON.stringify(annotations)}, is blocked by ${expected}`, () => {
      expect(
        blockingFindings({ pkg: provider({}, annotations), content: { digest: 'sha256:2' } }, stateWith({}), findings)
          .map(({ code }) => code)
          .join(' '),
      ).to.equal(expected);
    });
  }
});

describe('revisions', () => {
  it("take the package's labels, but no say in xfam's state", () => {
    const annotations = { note: 'kept', [COMMITTED_AT]: 'forged', 'crossplane.io/paused': 'true' };
    const meta = {
      labels: { family: 'x', 'pkg.crossplane.io/package': 'forged' },
      annotations,
      dependencies: [],
      capabilities: [],
    };
    const { metadata } = newRevision(
      provider(),
      { digest: 'sha256:0123456789abcdef', meta, objects: [] },
      stateWith({}),
    );
    expect(metadata.name).to.equal('s3-0123456789ab');
    expect(metadata.labels).to.deep.equal({ family: 'x', 'pkg.crossplane.io/package': 's3' });
    expect(metadata.annotations)
      .to.include({ note: 'kept' })
      .and.not.have.any.keys(COMMITTED_AT, 'crossplane.io/paused');
  });

  const history = (ran) =>
    ran.map((did, index) => ({
      metadata: { name: `${index + 1}`, annotations: { [DIGEST]: 'x', ...(did && { [COMMITTED_AT]: 'x' }) } },
      spec: { revision: index + 1 },
    }));
  const cases = [
    ['the lowest number goes', 1, [true, true, true], [3], ['1']],
    ['0 keeps all', 0, [true, true, true], [3], []],
    ['one that never ran goes first', 1, [true, false, true], [3], ['2']],
    ['a held upgrade pushes nothing out', 1, [true, true, false], [2, 3], []],
  ];
  for (const [title, revisionHistoryLimit, ran, needed, expected] of cases) {
    it(`in the history, ${title}`, () => {
      const revisions = history(ran);
      const surplus = surplusRevisions(
        provider({ revisionHistoryLimit }),
        revisions,
        needed.map((number) => revisions[number - 1]),
      );
      expect(surplus.map(({ metadata }) => metadata.name)).to.deep.equal(expected);
    });
  }
});

describe("a package's conditions", () => {
  const state = stateWith({ revision: revisionOf('s3', { metadata: { name: 'r' }, spec: { image: 'r.io/a/s3:v2' } }) });
  const reportOf = (reason) => ({
    committed: { name: 'r', problem: REASONS[reason].stage === 'ready' ? undefined : { reason, message: 'why' } },
  });

  for (const [reason, { stage }] of Object.entries(REASONS)) {
    it(`read as kstatus expects after any other state, and are written once, for ${reason}`, () => {
      const apply = (pkg, report, seconds) => ({
        ...pkg,
        status: { ...pkg.status, ...packageStatusEdit(pkg, report, state, at(seconds))?.patch.status },
      });
      const pkg = ['UpgradeHeld', 'Installing', reason].reduce(
        (before, next) => apply(before, reportOf(next), 1),
        provider(),
      );
      const holding = pkg.status.conditions.filter(({ status }) => status === 'True').map(({ type }) => type);
      const expected = { ready: ['Healthy', 'Ready'], stalled: ['Stalled'] }[stage] ?? ['Reconciling'];
      expect(holding).to.have.members(['Installed', ...expected]);
      expect([pkg.status, ...pkg.status.conditions].map(({ observedGeneration }) => observedGeneration)).to.satisfy(
        (all) => all.every((one) => one === 7),
      );
      expect(packageStatusEdit(pkg, reportOf(reason), state, at(99))).to.equal(undefined);
    });
  }
});
