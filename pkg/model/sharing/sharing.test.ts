import { expect } from 'chai';
import { isStandIn } from '../../../apis/lock.ts';
import { HANDOVER, isPaused, MANAGED_LABEL, MEMBER_LABEL, PAUSED, XFAM_PAUSED } from '../../../apis/metadata.ts';
import { nameInKey } from '../../../apis/package.ts';
import { running, sharedState, sourceNamed } from '../../../test/support/sharing.ts';
import { providerOf } from '../../../test/support/state.ts';
import { findCycles } from '../solver/graph.ts';
import { observeManagers, presenceAt } from '../state/managers.ts';
import { sharedLockEntries } from './lock.ts';
import { startHandbackEdit, handoverEdit, dropHandoverEdit, finishHandbackEdit } from './marks.ts';
import { sharingProblems } from './problems.ts';
import { selectProviders } from './selection.ts';
import fc from 'fast-check';

const GOING = { deletionTimestamp: '2025-01-01T00:00:00Z' };
const names = (keys) => [...keys].map(nameInKey).sort().join(' ');

describe('which Providers xfam manages beside Crossplane', () => {
  const family = (s3 = {}, rest = {}) => [
    running('s3', { family: 'aws', needs: ['config'], ...rest, ...s3 }),
    running('ec2', { family: 'aws', needs: ['config'], ...rest }),
    running('config', { family: 'aws', ...rest }),
  ];
  const declaration = { kind: 'ProviderFamily', metadata: { name: 'aws', labels: { [MANAGED_LABEL]: 'true' } } };
  const app = (more) => running('app', { needs: ['lib'], ...more });
  // The objects, then what is managed, what returns and what cannot return.
  const cases = {
    'none without a label': [[...family(), running('sql')], ''],
    'a whole family for one label': [[...family({ labelled: true }), running('sql')], 'config ec2 s3'],
    'the members of a labelled ProviderFamily': [
      [declaration, running('s3', { labels: { [MEMBER_LABEL]: 'aws' } }), running('sql')],
      's3',
    ],
    'both Providers of one package': [
      [running('sql', { labelled: true }), running('twin', { source: 'sql' })],
      'sql twin',
    ],
    'dependencies that only it needs': [
      [app({ labelled: true }), running('lib', { needs: ['base'] }), running('base')],
      'app base lib',
    ],
    "no dependency that a Provider of Crossplane's needs too": [
      [app({ labelled: true }), running('lib'), running('other', { needs: ['lib'] })],
      'app',
    ],
    'no dependent': [[app(), running('lib', { labelled: true })], 'lib'],
    'none that Crossplane is deleting': [[running('sql', { labelled: true, ...GOING })], ''],
    'a whole family that has lost its label': [family({}, { taken: true }), 'config ec2 s3'],
    'the rest of a family whose labelled member is gone': [family({}, { taken: true }).slice(1), 'config ec2'],
    'a new member of a family that it has': [family({ taken: false }, { taken: true }), 'config ec2 s3'],
    'none with one label false, and the family returns whole': [
      family({ labelled: false }, { taken: true }),
      '',
      'config ec2 s3',
    ],
    'a whole family whose labels disagree': [
      family({ labelled: false }, { taken: true, labelled: true }),
      'config ec2 s3',
      '',
      'config ec2 s3',
    ],
    'a dependency whose dependent returns': [
      [app({ taken: true, labelled: false }), running('lib', { taken: true })],
      'lib',
      'app',
    ],
    'no dependency with the label false': [[app({ labelled: true }), running('lib', { labelled: false })], 'app'],
    'a whole family while the upgrade of one member is held': [
      family({ wants: 'v2', labelled: false }, { taken: true }),
      'config ec2 s3',
      '',
      'config ec2 s3',
    ],
    'one whose deletion waits, and its dependency': [
      [app({ taken: true, labelled: false, ...GOING }), running('lib', { taken: true })],
      'app lib',
      '',
      'app',
    ],
  };
  for (const [title, [objects, managed, returning = '', blocked = '']] of Object.entries(cases)) {
    it(title, () => {
      const found = selectProviders(sharedState(objects), 'labelled');
      expect([found.managed, found.returning, found.blocked.keys()].map(names)).to.eql([managed, returning, blocked]);
    });
  }

  it('every one with `all`', () => {
    expect(names(selectProviders(sharedState([...family(), running('sql')]), 'all').managed)).to.equal(
      'config ec2 s3 sql',
    );
  });

  // What Crossplane 1 does for one member, and the words that refuse the family.
  const pod = (image) => ({ spec: { containers: [{ name: 'package-runtime', image }] } });
  const deployment = ({ metadata: { name, uid } }, image) => ({
    kind: 'Deployment',
    metadata: { name, ownerReferences: [{ kind: 'ProviderRevision', name, uid }] },
    spec: { selector: {}, template: pod(image) },
  });
  const refusals = [
    ['v1.19.2', 'Crossplane 1.20 or later', () => []],
    ['v1.20.0', 'to xpkg.crossplane.io/acme/s3:v1', (provider) => void (provider.spec.package = 'acme/s3:v1')],
    ['v1.20.0', 'ControllerConfig c', (provider) => void (provider.spec.controllerConfigRef = { name: 'c' })],
    ['v2.0.0', 'ControllerConfig c', (provider) => void (provider.spec.controllerConfigRef = { name: 'c' })],
    ['v1.20.0', 'yet to apply', (_, revision) => void (revision.spec.controllerConfigRef = { name: 'c' })],
    ['v1.20.0', 'asks for permissions', (_, revision) => void (revision.status = { permissionRequests: [{}] })],
    ['v1.20.0', 'runs r.example.com/other:v1', (_, revision) => [deployment(revision, 'r.example.com/other:v1')]],
    ['v1.20.0', undefined, (_, revision) => [deployment(revision, revision.spec.image)]],
    ['v2.0.0', undefined, (_, revision) => [deployment(revision, 'r.example.com/other:v1')]],
  ];
  for (const [version, words, change] of refusals) {
    it(`under Crossplane ${version}, ${words ? `no member where it says "${words}"` : 'a plain family'}`, () => {
      const objects = family({ labelled: true });
      const state = sharedState([...objects, change(...objects[0]) ?? []], { crossplane: { version, providers: [] } });
      const { managed, refused } = selectProviders(state, 'labelled');
      expect([managed, refused.keys()].map(names)).to.eql(words ? ['', 'config ec2 s3'] : ['config ec2 s3', '']);
      for (const message of refused.values()) expect(message).to.contain(words);
    });
  }

  it('says which are without the manager that was asked for', () => {
    const objects = [running('s3', { taken: true }), running('sql', { labelled: true }), running('other')];
    const summaries = (environment) => sharingProblems(sharedState(objects, environment)).map((it) => it.summary);
    expect(summaries({})).to.eql(['Nothing manages s3.', 'Crossplane still manages sql.']);
    expect(summaries({ manageProviders: 'labelled' })).to.eql([]);
  });

  it("gives the command that starts xfam's Deployments if they are scaled to zero", () => {
    const remedyAt = (replicas) => {
      const deployments = ['xfam', 'xfam-rbac-manager'].map((name) => ({
        metadata: { name, namespace: 'xp', labels: { 'app.kubernetes.io/name': 'xfam' } },
        spec: { replicas },
      }));
      const { scaledToZero } = observeManagers(presenceAt(0, deployments, []));
      return sharingProblems(sharedState([running('s3', { taken: true })], { scaledToZero }))[0].remedy;
    };
    expect(remedyAt(0)).to.contain('kubectl -n xp scale deployment xfam xfam-rbac-manager --replicas=1');
    expect(remedyAt(1)).to.contain('why no pod of xfam is ready');
  });
});

describe("a user's pause", () => {
  const annotated = (annotations) => providerOf('s3', { metadata: { annotations } });
  const changed = (object, annotations) =>
    annotated(
      Object.fromEntries(
        Object.entries({ ...object.metadata.annotations, ...annotations }).filter(([, value]) => value),
      ),
    );
  const after = (object, ...edits) =>
    edits.reduce((now, edit) => changed(now, edit(now)?.patch.metadata.annotations), object);

  for (const annotations of [{}, { [PAUSED]: 'true' }, { [XFAM_PAUSED]: 'true' }]) {
    const paused = Object.keys(annotations).length > 0;
    it(`by ${Object.keys(annotations)[0] ?? 'no annotation'} is the same there and back`, () => {
      const taken = after(annotated(annotations), handoverEdit);
      expect([taken.metadata.annotations[PAUSED], isPaused(taken), handoverEdit(taken)]).to.eql([
        'true',
        paused,
        undefined,
      ]);
      expect(after(taken, startHandbackEdit, finishHandbackEdit).metadata.annotations).to.eql(
        paused ? { [PAUSED]: 'true' } : {},
      );
      expect(isPaused(after(taken, startHandbackEdit, handoverEdit)), 'after a handback that was called off').to.equal(
        paused,
      );
      expect(isPaused(after(taken, dropHandoverEdit)), 'once Crossplane is gone').to.equal(paused);
    });
  }

  for (const removed of [PAUSED, XFAM_PAUSED]) {
    it(`from before the handover ends when ${removed} is removed, and Crossplane stays off`, () => {
      const resumed = changed(after(annotated({ [PAUSED]: 'true' }), handoverEdit), { [removed]: undefined });
      expect(after(resumed, handoverEdit).metadata.annotations).to.eql({ [PAUSED]: 'true', [HANDOVER]: 'taken' });
    });
  }
});

describe('the shared Lock', () => {
  const entry = (name, kind, needs = []) => ({
    name: `${name}-1`,
    kind,
    source: sourceNamed(name),
    version: 'v1',
    dependencies: needs.map((need) => ({ kind: 'Provider', package: sourceNamed(need), constraints: '*' })),
  });
  const lines = (entries) =>
    entries.map((it) => `${isStandIn(it) ? 'stand-in' : it.name} ${it.source.split('/').at(-1)} ${it.version}`);

  it("keeps Crossplane's entries and their places, and leaves a duplicate out", () => {
    const present = [entry('fn', 'Function'), entry('gone', 'Provider'), entry('sql', 'Provider')];
    const objects = [running('sql'), running('s3', { taken: true }), running('twin', { source: 's3', taken: true })];
    expect(lines(sharedLockEntries(present, sharedState(objects)))).to.eql([
      'fn-1 fn v1',
      'sql-1 sql v1',
      's3-1 s3 v1',
    ]);
  });

  it('lists a Provider under the alias that a Configuration names', () => {
    const prefixes = ['r.example.com/acme', 'm.example.com/acme'];
    const alias = { kind: 'PackageAlias', metadata: { name: 's3' }, spec: { prefixes } };
    const state = sharedState([alias, running('s3', { taken: true })]);
    const dependencies = [{ kind: 'Provider', package: 'm.example.com/acme/s3', constraints: '*' }];
    const entries = sharedLockEntries([{ ...entry('platform', 'Configuration'), dependencies }], state);
    expect(entries.filter(isStandIn).map(({ source, version }) => `${source} ${version}`)).to.eql([
      'm.example.com/acme/s3 v1',
    ]);
  });

  it('keeps Crossplane from installing a Provider that xfam has and holds back', () => {
    const [held] = running('s3', { taken: true });
    expect(lines(sharedLockEntries([entry('platform', 'Configuration', ['s3'])], sharedState([held])))).to.include(
      'stand-in s3 v0.0.0-not-installed',
    );
  });

  it('keeps listing a running revision while its Provider is created again', () => {
    const [, ...withoutProvider] = running('s3', { taken: true });
    expect(lines(sharedLockEntries([entry('s3', 'Provider')], sharedState(withoutProvider)))).to.eql(['s3-1 s3 v1']);
  });

  it('never gets a repeated source, a cycle or a missing Provider from xfam, and is stable', () => {
    const source = fc.constantFrom('a', 'b', 'c', 'd');
    const providers = fc.array(fc.record({ source, needs: fc.uniqueArray(source) }), { maxLength: 6 });
    const property = fc.property(providers, fc.uniqueArray(source), (own, needs) => {
      const state = sharedState(own.map((options, at) => running(`p${at}`, { ...options, taken: true })));
      const theirs = [entry('platform', 'Configuration', needs), entry('fn', 'Function')];
      const entries = sharedLockEntries(theirs, state);
      const graph = new Map(entries.map((it) => [it.source, it.dependencies.map((need) => need.package)]));
      expect(entries.slice(0, 2)).to.eql(theirs);
      expect(graph.size).to.equal(entries.length);
      expect(findCycles(graph.keys(), (from) => graph.get(from) ?? [])).to.eql([]);
      expect(
        entries
          .slice(2)
          .flatMap((it) => graph.get(it.source))
          .filter((need) => !graph.has(need)),
      ).to.eql([]);
      expect(sharedLockEntries(entries, state)).to.eql(entries);
    });
    fc.assert(property, { seed: 1 });
  });
});
