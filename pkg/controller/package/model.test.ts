// Runs the real package loop through random histories on a cluster in memory. Users and the garbage collector act
// between any two writes, and the manager dies after any write.
import { expect } from 'chai';
import fc from 'fast-check';
import { conditionOf } from '../../../apis/conditions.ts';
import { controllerOf, isDeleting, isOwnedBy, ownersOf, referenceTo } from '../../../apis/kubernetes.ts';
import { isAnchored, labelOf, ON_DELETE, OWNER_LABEL } from '../../../apis/marks.ts';
import { Provider } from '../../../apis/package.ts';
import { isActive, packageKeyOf, packageNameOf, servingRevision } from '../../../apis/revision.ts';
import { ModelCluster } from '../../../test/support/model-cluster.ts';
import { isUpToDate } from '../../crd/applied.ts';
import { hasStatus } from '../../kube/errors.ts';
import { CRD } from '../../lifecycle/state.ts';
import { parseGates } from '../gates.ts';
import { reconcilePackage } from './reconcile.ts';

const [A, B, C] = ['as.x.io', 'bs.x.io', 'cs.x.io'];
/** Each version's CRDs. Version 3 changes them in a way that breaks stored objects. */
const RELEASES = {
  monolith: { 1: [A, B, C], 2: [A, B], 3: [A, B, C] },
  one: { 1: [A], 2: [A, C], 3: [A] },
  two: { 1: [B], 2: [B], 3: [B, C] },
};
const NAMES = Object.keys(RELEASES);

class Crash extends Error {}

function contentOf(reference) {
  const [name, version] = reference.slice('r.io/'.length).split(':');
  const summary = (crd) => ({ name: crd, group: 'x.io', versions: [], conversionWebhook: false });
  return {
    digest: `sha256:${version.repeat(64)}`,
    meta: { kind: 'Provider', name, labels: {}, annotations: {}, dependencies: [], capabilities: [] },
    warnings: [],
    objects: RELEASES[name][version].map((crd) => ({
      apiVersion: 'v1',
      kind: CRD,
      name: crd,
      hash: version,
      crd: summary(crd),
    })),
    read: (object) =>
      Promise.resolve({ apiVersion: 'v1', kind: CRD, metadata: { name: object.name }, spec: { version } }),
  };
}

class World {
  cluster = new ModelCluster();
  writes = 0;
  /** Called after each of the manager's writes. */
  afterWrite = () => {};
  dead = false;
  /** The packages whose objects a user has given up. */
  doomed = new Set();

  revisionsOf = (key) => this.cluster.list('ProviderRevision').filter((revision) => packageKeyOf(revision) === key);
  deploymentOf = (revision) => this.cluster.list('Deployment').find((one) => isOwnedBy(one, revision));
  census = (names) => Promise.resolve(new Map(names.map((name) => [name, this.cluster.stored.get(name) ?? 0])));

  async write(act) {
    if (this.dead) throw new Crash();
    const result = act();
    this.writes++;
    this.checkInvariants();
    this.afterWrite();
    return result;
  }

  portsFor(key) {
    const { cluster } = this;
    const belongs = (crd) =>
      labelOf(crd, OWNER_LABEL) === key.split('/')[1] ||
      ownersOf(crd).some(
        ({ uid }) => uid.startsWith(`${key}#`) || this.revisionsOf(key).some((one) => one.metadata.uid === uid),
      );
    return {
      view: {
        anchor: cluster.anchor,
        packageOf: (of) => cluster.objects.get(of),
        revisionOf: (uid) => (uid.startsWith('ProviderRevision') ? cluster.byUid(uid) : undefined),
        revisionsOf: this.revisionsOf,
        live: (kind, name) => cluster.get(kind, name),
        belongingsOf: () => cluster.list(CRD).filter(belongs),
        serves: () => true,
        policies: () => [],
      },
      writer: {
        create: (object) => this.write(() => cluster.create(object)),
        replace: (object) => this.write(() => cluster.update(object, () => object)),
        edit: ({ object, patch }) => this.write(() => cluster.patch(object, patch)),
        delete: (object) => this.write(() => cluster.delete(object, key)),
        inTurn: (write) => write(),
      },
      inspector: {
        check: async (_content, wanted) =>
          wanted
            .filter(
              ({ object, live, name }) =>
                live && !isUpToDate(live, object) && object.hash === '3' && cluster.stored.get(name),
            )
            .map(({ name }) => ({ severity: 'hold', crd: name, code: 'FieldRemoved', message: name })),
        census: this.census,
        recount: this.census,
        deleteIfEmpty: async (crd) =>
          !cluster.stored.get(crd.metadata.name) && this.write(() => cluster.delete(crd, key) ?? true),
        unserved: async () => [],
        nameClash: async () => undefined,
      },
      runtimes: {
        confirm: () => Promise.resolve(),
        obstacle: () => undefined,
        prepare: async () => undefined,
        hasDeployment: (revision) => this.deploymentOf(revision) !== undefined,
        run: async ({ revision }) => {
          const metadata = {
            name: revision.metadata.name,
            labels: { of: key },
            ownerReferences: [referenceTo(revision, true)],
          };
          const stale = cluster.get('Deployment', metadata.name);
          if (stale && !this.deploymentOf(revision)) await this.write(() => cluster.patch(stale, { metadata }));
          if (!stale) await this.write(() => cluster.create({ kind: 'Deployment', metadata }));
          return { ready: true };
        },
        stop: async (revision) => {
          const deployment = cluster.get('Deployment', revision.metadata.name);
          if (deployment) await this.write(() => cluster.objects.delete(`Deployment/${revision.metadata.name}`));
          return true;
        },
      },
      dependencies: {
        offer: () => ({ state: 'resolved', edges: [], skipped: [] }),
        outcomeOf: () => ({ state: 'unknown' }),
      },
      rules: { hold: () => undefined, suspension: () => undefined },
      gates: parseGates(''),
      events: { normal() {}, warning() {} },
      now: () => new Date('2020-01-03T00:00:00Z'),
      settingsOf: (image) => ({ image, applied: [] }),
      fetch: ({ reference }) => ({ state: 'ready', content: contentOf(reference) }),
      exclusionOf: () => undefined,
      resourceVersionOf: () => undefined,
      reserve: () => undefined,
      timeIn: () => Infinity,
    };
  }

  async reconcile(name) {
    try {
      await reconcilePackage(`Provider/${name}`, this.portsFor(`Provider/${name}`));
    } catch (error) {
      if (!(error instanceof Crash) && !hasStatus(error, 409)) throw error;
    }
    this.dead = false;
    this.afterWrite = () => {};
  }

  /** What a user or the garbage collector does. */
  act({ type, name, version, manual, crd, propagation, policy, choice }) {
    const { cluster } = this;
    const pkg = cluster.get('Provider', name);
    const revisions = this.revisionsOf(`Provider/${name}`);
    const revision = revisions[choice % revisions.length];
    const spec = { package: `r.io/${name}:${version}`, revisionActivationPolicy: manual ? 'Manual' : 'Automatic' };
    const live = cluster.get(CRD, crd);
    if (type === 'apply' && pkg) cluster.patch(pkg, { spec });
    if (type === 'apply' && !pkg)
      cluster.create(Provider.parse({ apiVersion: 'v1', kind: 'Provider', metadata: { name }, spec }));
    if (type === 'switch' && revision)
      cluster.patch(revision, { spec: { desiredState: manual ? 'Inactive' : 'Active' } });
    if (type === 'delete' && pkg) cluster.delete(pkg, 'a user', propagation);
    if (type === 'deleteRevision' && revision) cluster.delete(revision, 'a user', propagation);
    if (type === 'annotate' && pkg) cluster.patch(pkg, { metadata: { annotations: { [ON_DELETE]: policy } } });
    if (type === 'annotate' && pkg && policy === 'Delete') this.doomed.add(`Provider/${name}`);
    if (type === 'store' && live && !isDeleting(live)) cluster.stored.set(crd, 1);
    if (type === 'empty') cluster.empty(crd);
    if (type === 'collect') for (let step = 0; step <= choice; step++) cluster.collect(choice);
  }

  async play(event) {
    if (event.type !== 'reconcile') return this.act(event);
    let left = event.afterWrites;
    this.afterWrite = () => {
      if (left-- !== 0) return;
      this.dead = event.crash;
      this.act(event.meanwhile);
    };
    await this.reconcile(event.name);
  }

  checkInvariants() {
    const losses = this.cluster.losses.filter(({ by }) => !this.doomed.has(by));
    if (losses.length > 0) throw new Error(`${losses[0].by} deleted ${losses[0].crd}, which held objects`);
    const running = this.cluster
      .list('Deployment')
      .filter((one) => ownersOf(one).some(({ uid }) => this.cluster.byUid(uid)));
    if (new Set(running.map((one) => labelOf(one, 'of'))).size < running.length)
      throw new Error('two revisions run at once');
  }

  /** Runs everything until a whole round writes nothing. */
  async settle() {
    for (let round = 0; round < 20; round++) {
      const before = this.writes;
      let collected = 0;
      while (collected < 200 && this.cluster.collect()) collected++;
      for (const name of NAMES) await this.reconcile(name);
      this.checkInvariants();
      if (this.writes === before && collected === 0) return;
    }
    throw new Error('it never settles');
  }
}

function expectSettled({ cluster, revisionsOf, deploymentOf }) {
  for (const crd of cluster.list(CRD).filter((one) => !isDeleting(one)))
    expect(isAnchored(crd), 'anchored').to.equal(true);
  for (const pkg of cluster.list('Provider')) {
    const revisions = revisionsOf(`Provider/${pkg.metadata.name}`);
    const [serving, reason] = [servingRevision(revisions), conditionOf(pkg, 'Ready')?.reason];
    if (isDeleting(pkg)) {
      if (!pkg.metadata.finalizers.includes('xfam.dev/protect-objects')) continue;
      expect(reason).to.equal('DeletionWaiting');
      expect(cluster.stored.size, 'a deletion waits only for objects').to.be.above(0);
      continue;
    }
    expect(reason).to.be.oneOf(['Available', 'Staged', 'UpgradeHeld', 'OwnershipConflict', 'CRDTerminating']);
    expect(revisions.filter(isAnchored).length).to.be.at.most(1);
    if (reason !== 'Available') continue;
    expect(revisions.filter(isActive)).to.deep.equal([serving]);
    expect(deploymentOf(serving), 'its runtime').to.not.equal(undefined);
    for (const object of contentOf(pkg.spec.package).objects) {
      const live = cluster.get(CRD, object.name);
      expect([controllerOf(live).uid, live.spec.version]).to.deep.equal([serving.metadata.uid, object.hash]);
    }
  }
  for (const revision of cluster.list('ProviderRevision').filter(isAnchored)) {
    expect(cluster.get('Provider', packageNameOf(revision)), 'no revision outlives its package').to.not.equal(
      undefined,
    );
  }
}

const weighted = (weights) =>
  fc.oneof(...Object.entries(weights).map(([type, weight]) => ({ weight, arbitrary: fc.constant(type) })));
const name = fc.constantFrom(...NAMES);
const action = fc.record({
  type: weighted({ apply: 8, store: 5, delete: 3, collect: 4, switch: 2, deleteRevision: 1, annotate: 1, empty: 1 }),
  name,
  version: fc.constantFrom('1', '2', '3'),
  manual: fc.constantFrom(false, false, true),
  crd: fc.constantFrom(A, B, C),
  propagation: fc.constantFrom('Background', 'Foreground', 'Orphan'),
  policy: fc.constantFrom('Orphan', 'Delete'),
  choice: fc.nat(5),
});
const turn = fc.record({
  type: fc.constant('reconcile'),
  name,
  afterWrites: fc.nat(14),
  crash: fc.boolean(),
  meanwhile: action,
});

describe('the package loop, on a model cluster', function () {
  this.timeout(240_000);

  it('loses no object, gives no CRD two controllers and settles, in 3,000 random histories', async () => {
    const reached = new Set();
    const property = fc.asyncProperty(
      fc.array(fc.oneof(action, turn), { minLength: 10, maxLength: 50, size: 'max' }),
      async (history) => {
        const world = new World();
        for (const event of history) {
          await world.play(event);
          world.checkInvariants();
        }
        await world.settle();
        expectSettled(world);
        for (const pkg of world.cluster.list('Provider')) reached.add(conditionOf(pkg, 'Ready')?.reason);
      },
    );
    await fc.assert(property, { seed: 4, numRuns: 3000 });
    expect([...reached]).to.include.members([
      'Available',
      'Staged',
      'UpgradeHeld',
      'OwnershipConflict',
      'DeletionWaiting',
    ]);
  });

  it('finishes an upgrade that is killed after any one write', async () => {
    for (let afterWrites = 0; afterWrites < 20; afterWrites++) {
      const world = new World();
      world.act({ type: 'apply', name: 'monolith', version: '1' });
      await world.settle();
      world.act({ type: 'store', crd: C });
      world.act({ type: 'apply', name: 'monolith', version: '2' });
      await world.play({ type: 'reconcile', name: 'monolith', afterWrites, crash: true, meanwhile: {} });
      await world.settle();
      expectSettled(world);
      expect(conditionOf(world.cluster.get('Provider', 'monolith'), 'Ready')?.reason).to.equal('Available');
      expect(controllerOf(world.cluster.get(CRD, C)), 'the dropped CRD stays, with no controller').to.equal(undefined);
    }
  });
});
