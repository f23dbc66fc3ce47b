// Runs the real package loop, solver and fetches through random histories on a cluster in memory. Users and the garbage
// collector act between any two writes, and the manager dies after any write.
import fc from 'fast-check';
import { expect } from 'chai';
import { conditionOf } from '../../../apis/conditions.ts';
import { controllerOf, isDeleting, namesOf } from '../../../apis/kubernetes.ts';
import { isAnchored, hasProtectionFinalizer } from '../../../apis/metadata.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import { keyOf } from '../../../apis/package.ts';
import { isActive } from '../../../apis/revision.ts';
import { contentOf, CRD_NAMES, NAMES } from '../../../test/support/model-packages.ts';
import { ModelWorld } from '../../../test/support/model-world.ts';
import { sourceOf } from '../../client/oci/reference.ts';
import { meets } from '../../model/solver/requirement.ts';
import { GATE_NAMES, GATES } from '../gates.ts';

const name = fc.constantFrom(...NAMES);
const weighted = (weights) =>
  fc.oneof(...Object.entries(weights).map(([type, weight]) => ({ weight, arbitrary: fc.constant(type) })));
const action = fc.record({
  type: weighted({
    apply: 9,
    store: 5,
    delete: 3,
    collect: 4,
    switch: 2,
    deleteRevision: 1,
    annotate: 2,
    empty: 1,
    wait: 2,
    settle: 4,
  }),
  name,
  version: fc.constantFrom('1', '1', '2', '3', '4', '5'),
  manual: fc.constantFrom(false, false, false, true),
  crd: fc.constantFrom(...CRD_NAMES),
  propagation: fc.constantFrom('Background', 'Foreground', 'Orphan'),
  choice: fc.nat(5),
});
const reconcile = fc.record({
  type: fc.constant('reconcile'),
  name,
  afterWrites: fc.nat(14),
  crash: fc.boolean(),
  meanwhile: action,
});
const gates = fc
  .subarray(GATE_NAMES.filter((gate) => GATES[gate].stage === 'alpha'))
  .map((names) => names.map((gate) => `+${gate}`).join());

const SETTLED = [
  'Available',
  'Staged',
  'UpgradeHeld',
  'OwnershipConflict',
  'RolledBack',
  'Verifying',
  'UpgradeFailed',
  'DeletionWaiting',
  'RuntimeUnavailable',
  'DependencyConflict',
  'WaitingForDependencies',
  'WaitingForActivationRule',
  'DuplicatePackage',
];

function expectSettled(world) {
  const { cluster, state } = world;
  for (const crd of state.crds.filter((one) => !isDeleting(one) && one.spec))
    expect(isAnchored(crd), 'anchored').to.equal(true);
  for (const pkg of state.packages) {
    const key = keyOf(pkg);
    const [revisions, committed, reason] = [
      state.revisionsOf(key),
      state.committedRevision(key),
      conditionOf(pkg, 'Ready')?.reason,
    ];
    if (isDeleting(pkg)) {
      if (!hasProtectionFinalizer(pkg)) continue;
      expect(reason).to.equal('DeletionWaiting');
      expect(cluster.stored.size, 'a deletion waits only for objects').to.be.above(0);
      continue;
    }
    expect(reason, `${key}: ${conditionOf(pkg, 'Ready')?.message}`).to.be.oneOf([...SETTLED, 'CRDTerminating']);
    expect(revisions.filter(isAnchored).length).to.be.at.most(1);
    if (reason !== 'Available') continue;
    expect(revisions.filter(isActive)).to.deep.equal([committed]);
    expect(state.deploymentsOf(committed), 'its runtime').to.have.length(pkg.kind === 'Provider' ? 1 : 0);
    for (const object of contentOf(pkg.spec.package).objects) {
      const live = cluster.get(object.kind, object.name);
      if (!live && cluster.list('ManagedResourceActivationPolicy').length > 0) continue;
      expect([controllerOf(live).uid, live.spec.version]).to.deep.equal([committed.metadata.uid, object.hash]);
    }
    for (const { package: needed, constraint } of state.dependenciesOf(committed)) {
      const meeting = state.revisions.filter(
        ({ spec }) => sourceOf(spec.image) === needed && meets(spec.image, constraint),
      );
      expect(meeting, `${key} has its dependency`).to.not.have.length(0);
    }
  }
  for (const revision of state.revisions.filter(isAnchored)) {
    expect(state.packageOf(packageKeyOf(revision)), 'no revision outlives its package').to.not.equal(undefined);
  }
}

/** Plays `before`, then kills the manager after each number of writes that follow `change`, and lets it finish. */
async function killedAnywhere(before, change, check, gates = '', manager = 'xfam') {
  for (let afterWrites = 0, killed = true; killed; afterWrites++) {
    const world = new ModelWorld(gates, manager);
    for (const event of before) await world.play(event).then(() => world.settle());
    world.killAfter(afterWrites);
    for (const event of change) await world.play(event).then(() => world.settle());
    killed = world.crashes > 0;
    if (world.state.packages.every((pkg) => world.state.managerOf(keyOf(pkg)) === 'xfam')) expectSettled(world);
    check(world);
  }
}

const apply = (name, version, more = {}) => ({ type: 'apply', name, version, ...more });

describe('the package loop, on a model cluster', function () {
  this.timeout(240_000);
  const [, , C] = CRD_NAMES;

  it('loses no object, gives no CRD two controllers and settles, in 600 random histories', async () => {
    const reached = new Set();
    const property = fc.asyncProperty(
      gates,
      fc.array(fc.oneof(action, reconcile), { minLength: 10, maxLength: 50, size: 'max' }),
      async (gates, history) => {
        const world = new ModelWorld(gates);
        for (const event of history) await world.play(event);
        await world.settle();
        expectSettled(world);
        for (const pkg of world.state.packages) reached.add(conditionOf(pkg, 'Ready')?.reason);
        for (const event of world.events) reached.add(event);
      },
    );
    await fc.assert(property, { seed: Number(process.env['XFAM_TEST_SEED'] ?? 4), numRuns: 600, endOnFailure: true });
    expect([...reached]).to.include.members([
      // A rollback and a storage migration are too rare to count on. Each has a test of its own.
      ...SETTLED.filter((reason) => reason !== 'RolledBack' && reason !== 'UpgradeFailed'),
      'DependencyInstalled',
      'DependencyMoved',
      'DependencyPruned',
    ]);
  });

  it('finishes an upgrade that is killed after any one write', () =>
    killedAnywhere([apply('monolith', '1'), { type: 'store', crd: C }], [apply('monolith', '2')], (world) => {
      expect(world.running('monolith')).to.equal('2');
      expect(controllerOf(world.state.crd(C)), 'the dropped CRD stays, with no controller').to.equal(undefined);
    }));

  it('finishes a rollback that is killed after any one write', () =>
    killedAnywhere([apply('one', '1')], [apply('one', '4'), { type: 'wait' }], (world) =>
      expect(world.running('one')).to.equal('1'),
    ));

  describe('finishes a trial that is killed after any one write', () => {
    const inUse = [apply('one', '1'), { type: 'store', crd: CRD_NAMES[0] }];
    const minute = { type: 'minute' };
    const ready = ({ state }) => conditionOf(state.packageOf('Provider/one'), 'Ready');
    for (const [what, change, version, reason, words] of [
      ['and is not Ready before it has passed', [apply('one', '2')], '2', 'Verifying', /1 Synced resource/],
      ['and passes', [apply('one', '2'), minute], '2', 'Available', /^$/],
      ['and goes back', [apply('one', '6'), minute, minute], '1', 'RolledBack', /cannot parse the ID.*try it again\.$/],
      [
        'and goes back while a later upgrade is held',
        [apply('one', '6'), apply('one', '3'), minute],
        '1',
        'UpgradeHeld',
        /held/,
      ],
      [
        'and goes back past a release that never passed',
        [apply('one', '4'), apply('one', '6'), minute],
        '1',
        'RolledBack',
        /v1/,
      ],
      [
        'and says that the release was not the cause',
        [apply('one', '2'), { type: 'outage' }, minute, minute],
        '1',
        'RolledBack',
        /not the cause/,
      ],
    ]) {
      it(what, () =>
        killedAnywhere(inUse, change, (world) => {
          expect([world.running('one'), ready(world).reason]).to.eql([version, reason]);
          expect(ready(world).message ?? '').to.match(words);
        }),
      );
    }
  });

  it('keeps the old schema for an object that is stored after any one write of an upgrade, crash or not', async () => {
    const outcomes = new Set();
    for (let afterWrites = 0; afterWrites < 24; afterWrites++) {
      const world = new ModelWorld();
      await world.play(apply('one', '1')).then(() => world.settle());
      const [crd] = CRD_NAMES;
      let schemaWhenStored;
      const meanwhile = {
        get type() {
          schemaWhenStored ??= world.state.crd(crd).spec.version;
          return 'store';
        },
        crd,
      };
      world.killAfter(afterWrites >> 1, meanwhile, afterWrites % 2 === 0);
      await world.play(apply('one', '3')).then(() => world.settle());
      expectSettled(world);
      if (schemaWhenStored === '1')
        expect([world.running('one'), world.state.crd(crd).spec.version], `${afterWrites}`).to.eql(['1', '1']);
      outcomes.add(world.events.has('HeldOnRecheck'));
    }
    expect([...outcomes]).to.have.members([true, false]);
  });

  it('removes only the empty CRD that no policy activates, killed after any one write', () =>
    killedAnywhere(
      [apply('monolith', '1'), { type: 'store', crd: C }],
      [{ type: 'activateOnly', crd: CRD_NAMES[0] }],
      ({ state }) => expect(namesOf(state.crdsOf('Provider/monolith')).sort()).to.eql([CRD_NAMES[0], C]),
      '+KindPruning',
    ));

  it('finishes a storage migration that is killed after any one write', () =>
    killedAnywhere(
      [apply('one', '1'), { type: 'store', crd: CRD_NAMES[0] }, apply('one', '5')],
      [{ type: 'annotate', name: 'one', choice: 2 }],
      (world) => expect(world.running('one')).to.equal('5'),
    ));

  const staged = ['monolith', 'one', 'two'].map((name) => apply(name, '1', { manual: name !== 'monolith' }));
  const monolithOff = [
    apply('monolith', '1', { manual: true }),
    { type: 'switch', name: 'monolith', manual: true, choice: 0 },
  ];

  it('hands the CRDs of a monolith to its family, killed after any one write', () =>
    killedAnywhere(
      [...staged, ...monolithOff.slice(0, 1), apply('one', '1'), apply('two', '1')],
      monolithOff.slice(1),
      (world) => expect(['one', 'two'].map((name) => world.running(name))).to.deep.equal(['1', '1']),
    ));

  it('runs either a monolith or its family when the monolith is switched on again after any one write', async () => {
    for (let afterWrites = 0; afterWrites < 25; afterWrites++) {
      const world = new ModelWorld();
      for (const event of [...staged, apply('one', '1'), apply('two', '1'), monolithOff[0]])
        await world.play(event).then(() => world.settle());
      await world.play(monolithOff[1]);
      world.killAfter(afterWrites, apply('monolith', '1'), afterWrites % 2 === 0);
      await world.settle();
      expectSettled(world);
      expect(world.cluster.list('Deployment')).to.not.have.length(0);
    }
  });

  const orders = [
    ['CustomResourceDefinition', 'objects', 'Deployment', 'ProviderRevision', 'Provider'],
    ['CustomResourceDefinition', 'Provider', 'ProviderRevision', 'Deployment', 'objects'],
    ['ProviderRevision', 'Provider', 'Deployment', 'CustomResourceDefinition', 'objects'],
    ['Provider', 'CustomResourceDefinition', 'objects', 'Deployment', 'ProviderRevision'],
  ];
  for (const [what, change] of [
    ['held', apply('one', '3')],
    ['staged', apply('one', '2', { manual: true })],
  ]) {
    it(`keeps an upgrade ${what} through a restore in any order, killed after any one write`, async () => {
      const old = new ModelWorld();
      for (const event of [apply('one', '1'), { type: 'store', crd: CRD_NAMES[0] }, change])
        await old.play(event).then(() => old.settle());
      const reasonIn = ({ state }) => conditionOf(state.packageOf('Provider/one'), 'Ready').reason;
      for (const order of orders) {
        await killedAnywhere(
          [],
          order.map((kind) => ({ type: 'restore', from: old, kind })),
          (world) => {
            expect([world.running('one'), reasonIn(world)], order.join()).to.deep.equal(['1', reasonIn(old)]);
            expect(world.cluster.stored.size).to.equal(1);
          },
        );
      }
    });
  }

  describe('beside Crossplane, killed after any one write', () => {
    const [label, unlabel] = ['label', 'unlabel'].map((type) => ({ type, name: 'monolith' }));
    const installed = [
      { type: 'installByCrossplane', name: 'monolith', version: '1' },
      { type: 'store', crd: C },
    ];
    const shared = (before, change, check) =>
      killedAnywhere([...installed, ...before], change, check, '', 'crossplane');
    const deployments = ({ cluster }) => cluster.list('Deployment').map(({ metadata }) => metadata.uid);
    const expectTaken = ({ state }) =>
      expect([state.isHandedOver('Provider/monolith'), hasProtectionFinalizer(state.packages[0])]).to.eql([true, true]);
    async function deploymentsAfter(events) {
      const world = new ModelWorld('', 'crossplane');
      for (const event of events) await world.play(event).then(() => world.settle());
      return deployments(world);
    }

    it('takes a Provider in place', async () => {
      const before = await deploymentsAfter(installed);
      await shared([], [label], (world) => {
        expectTaken(world);
        expect(deployments(world)).to.eql(before);
      });
    });

    it('hands one back in place, and leaves no mark', async () => {
      const history = [label, apply('monolith', '2')];
      const before = await deploymentsAfter([...installed, ...history]);
      await shared(history, [unlabel], (world) => {
        const { state } = world;
        const marks = [...state.packages, ...state.revisions, ...state.crds].map(({ metadata }) => metadata);
        expect(JSON.stringify(marks)).to.not.match(/xfam\.dev(?!\/managed":"false")|paused|kube-system/);
        expect(deployments(world)).to.eql(before);
        expect(namesOf(state.crdsOf('Provider/monolith')), 'the dropped CRD has an owner').to.include(C);
      });
    });

    it('keeps one whose upgrade is held or whose deletion waits', async () => {
      const deletion = { type: 'delete', name: 'monolith', propagation: 'Foreground' };
      for (const obstacle of [apply('monolith', '3'), deletion])
        await shared([label], [obstacle, unlabel], expectTaken);
    });
  });

  it('hands a dependency to the Provider that declares it, killed after any one write', () =>
    killedAnywhere([apply('platform', '1'), { type: 'store', crd: CRD_NAMES[3] }], [apply('config', '2')], (world) => {
      expect(namesOf(world.state.packages).sort()).to.deep.equal(['acme-service', 'config', 'platform']);
      expect(world.running('config')).to.equal('2');
    }));
});
