// The manager, its users and the garbage collector on a model cluster. The loop, the solver and the fetches are the
// real ones. Only what asks the API server about stored objects, and the runtime, are played.
import { setImmediate } from 'node:timers/promises';
import { CRD } from '../../apis/installed.ts';
import { isDeleting, ownersOf } from '../../apis/kubernetes.ts';
import { labelOf, MANAGED_LABEL, MIGRATE_STORAGE, ON_DELETE } from '../../apis/metadata.ts';
import { PACKAGE_KINDS, packageKeyOf } from '../../apis/package-kinds.ts';
import { keyOf, packageKey, PROVIDERS } from '../../apis/package.ts';
import { hasStatus } from '../../pkg/client/kube/errors.ts';
import { ResolutionResults } from '../../pkg/controller/dependencies/results.ts';
import { parseGates } from '../../pkg/controller/gates.ts';
import { Fetches } from '../../pkg/controller/package/fetches.ts';
import { Reservations } from '../../pkg/controller/package/memory.ts';
import { reconcilePackage } from '../../pkg/controller/package/reconcile.ts';
import { reconcileRollouts } from '../../pkg/controller/rollout/index.ts';
import { decideRemoval } from '../../pkg/model/lifecycle/removal.ts';
import { changeManagerEdit, selectProviders } from '../../pkg/model/sharing/selection.ts';
import { automaticPackage, toInstallations } from '../../pkg/model/solver/installations.ts';
import { sourceAsCatalog } from '../../pkg/model/solver/resolution.ts';
import { resolveCluster, resolveXfamPackages } from '../../pkg/model/solver/resolve.ts';
import { installationKey } from '../../pkg/model/solver/slot.ts';
import { ClusterState } from '../../pkg/model/state/cluster-state.ts';
import { ModelCluster } from './model-cluster.ts';
import { acknowledgePauses, checkOneManager, installAsCrossplane } from './model-crossplane.ts';
import { contentOf, CRD_NAMES, FAMILY, kindOfModel, MODEL_SOURCE, referenceOf, versionIn } from './model-packages.ts';
import { modelPorts, modelRolloutPorts } from './model-ports.ts';

class Crash extends Error {}

const ANNOTATIONS = [
  { [ON_DELETE]: 'Orphan' },
  { [ON_DELETE]: 'Delete' },
  { [MIGRATE_STORAGE]: 'true' },
  { [MIGRATE_STORAGE]: 'true' },
  { ruled: 'true' },
  { ruled: null },
];

export class ModelWorld {
  cluster = new ModelCluster();
  state;
  events = new Set();
  writes = 0;
  crashes = 0;
  now = Date.parse('2020-01-03T00:00:00Z');
  /** The packages whose objects a user has given up. */
  #doomed = new Set();
  migrated = new Set();
  unstartable = new Set();
  #afterWrite = () => {};
  #dead = false;
  isCloudDown = false;
  gates;
  #memory;

  /** With the manager `crossplane`, xfam has the labelled Providers. */
  constructor(gates = '', manager = 'xfam') {
    this.state = new ClusterState(this.cluster.index, { manager });
    this.gates = parseGates(gates);
    this.cluster.create({
      apiVersion: 'v1',
      kind: CRD,
      metadata: { name: 'compositions.apiextensions.crossplane.io' },
    });
    this.#restart();
  }

  running(name) {
    return versionIn(this.state.committedRevision(packageKey(kindOfModel(name), name)).spec.image);
  }

  killAfter(writes, meanwhile?, crash = true) {
    this.#afterWrite = () => {
      if (writes-- !== 0) return;
      this.#dead = crash;
      if (meanwhile) this.#act(meanwhile);
    };
  }

  async play(event) {
    if (event.type === 'settle') return this.settle();
    if (event.type === 'restore') return this.#restore(event);
    if (event.type !== 'reconcile') return this.#act(event);
    this.killAfter(event.afterWrites, event.meanwhile, event.crash);
    // One reconcile starts a download, the next asks the solver, and the third acts.
    for (let step = 0; step < 3; step++) await this.#run([packageKey(kindOfModel(event.name), event.name)]);
    this.#afterWrite = () => {};
  }

  /** Runs everything until three whole rounds write nothing. */
  async settle() {
    for (let round = 0, quiet = 0; round < 80; round++) {
      const before = this.writes;
      let collected = 0;
      while (collected < 200 && this.cluster.collect()) collected++;
      await this.#run([...new Set([...this.state.packages.map(keyOf), ...this.state.revisions.map(packageKeyOf)])]);
      quiet = this.writes === before && collected === 0 ? quiet + 1 : 0;
      if (quiet === 3) return;
    }
    throw new Error('it never settles');
  }

  #restore({ from, kind }) {
    if (kind === 'objects') for (const [crd, count] of from.cluster.stored) this.cluster.stored.set(crd, count);
    for (const object of from.cluster.list(kind)) this.cluster.restore(object);
  }

  #restart() {
    this.#dead = false;
    this.#memory = { results: new ResolutionResults(() => {}), reservations: new Reservations(), fetches: new Map() };
  }

  /** Reconciles packages side by side, so that their writes interleave, and then solves. */
  async #run(keys) {
    const survived = (error) => {
      if (!(error instanceof Crash) && !hasStatus(error, 409)) throw error;
    };
    await Promise.all(keys.map((key) => this.#reconcile(key).catch(survived)));
    await this.#solve().catch(survived);
    await reconcileRollouts(FAMILY, modelRolloutPorts(this)).catch(survived);
    if (this.#isShared) await this.#share().catch(survived);
    await setImmediate();
    this.#checkInvariants();
    if (this.#dead) this.crashes++;
    if (this.#dead) this.#restart();
  }

  async #reconcile(key) {
    const { results, fetches, reservations } = this.#memory;
    if (!fetches.has(key))
      fetches.set(key, new Fetches({ source: MODEL_SOURCE, now: () => new Date(this.now), wake() {} }));
    const memory = { dependencies: results, reservations, fetches: fetches.get(key) };
    await reconcilePackage(key, modelPorts(this, key, memory)).finally(() => reservations.drop(key));
    fetches.get(key).sweep();
  }

  get #isShared() {
    return this.state.manager === 'crossplane';
  }

  async #share() {
    const { cluster, state } = this;
    acknowledgePauses(cluster);
    const selection = selectProviders(state, 'labelled');
    for (const edit of state.list(PROVIDERS).flatMap((provider) => changeManagerEdit(provider, selection) ?? []))
      await this.write(() => cluster.patch(edit.object, edit.patch));
  }

  async #solve() {
    const { cluster, state } = this;
    const { results } = this.#memory;
    const seen = new Map(state.packages.map((pkg) => [keyOf(pkg), pkg]));
    const installations = toInstallations(state.packages, state, (pkg) => results.wantedRelease(pkg));
    const input = { installations, identities: state.identities, moveDependencies: true };
    const catalog = sourceAsCatalog(MODEL_SOURCE);
    const resolution = await (this.#isShared
      ? resolveXfamPackages(input, state, catalog)
      : resolveCluster(input, catalog));
    results.publish(installations, resolution, new Map());
    for (const change of resolution.changes) {
      const [present, wanted] = [seen.get(installationKey(change)), automaticPackage(change)];
      await this.write(() => (present ? cluster.patch(present, wanted) : cluster.create(wanted)));
      this.events.add(present ? 'DependencyMoved' : 'DependencyInstalled');
    }
    const isAllKnown =
      resolution.changes.length === 0 && installations.every(({ wanted, deleting }) => wanted ?? deleting);
    for (const key of this.gates.DependencyPruning && isAllKnown ? resolution.unneeded : []) {
      if (decideRemoval(key, 'Protect', state, { counts: this.#counts(CRD_NAMES) }).outcome !== 'proceeds') continue;
      await this.write(() => cluster.delete(seen.get(key), key));
      this.events.add('DependencyPruned');
    }
  }

  #counts = (names) => new Map(names.map((name) => [name, this.cluster.stored.get(name) ?? 0]));

  async write(act) {
    if (this.#dead) throw new Crash();
    const result = act();
    this.writes++;
    this.#checkInvariants();
    this.#afterWrite();
    return result;
  }

  describe(reference) {
    return { version: versionIn(reference), names: contentOf(reference).objects.map(({ name }) => name) };
  }

  /** What a user or the garbage collector does. */
  #act({ type, name, version, manual, crd, propagation, choice }) {
    const { cluster, state } = this;
    const kind = kindOfModel(name);
    const pkg = cluster.get(kind, name);
    const revisions = state.revisionsOf(packageKey(kind, name));
    const revision = revisions[choice % revisions.length];
    const spec = { package: referenceOf(name, version), revisionActivationPolicy: manual ? 'Manual' : 'Automatic' };
    const live = cluster.get(CRD, crd);
    if (type === 'apply' && pkg) cluster.patch(pkg, { spec });
    if (type === 'apply' && !pkg)
      cluster.create(PACKAGE_KINDS[kind].packages.parse({ apiVersion: 'v1', kind, metadata: { name }, spec }));
    if (type === 'installByCrossplane') installAsCrossplane(cluster, name, version);
    if (type === 'label') cluster.patch(pkg, { metadata: { labels: { [MANAGED_LABEL]: 'true' } } });
    if (type === 'unlabel') cluster.patch(pkg, { metadata: { labels: { [MANAGED_LABEL]: 'false' } } });
    if (type === 'switch' && revision)
      cluster.patch(revision, { spec: { desiredState: manual ? 'Inactive' : 'Active' } });
    if (type === 'delete' && pkg) cluster.delete(pkg, 'a user', propagation);
    if (type === 'deleteRevision' && revision) cluster.delete(revision, 'a user', propagation);
    if (type === 'annotate' && pkg) cluster.patch(pkg, { metadata: { annotations: ANNOTATIONS[choice] } });
    if (type === 'annotate' && pkg && ANNOTATIONS[choice][ON_DELETE] === 'Delete') this.#doomed.add(keyOf(pkg));
    if (type === 'store' && live && !isDeleting(live)) cluster.stored.set(crd, 1);
    if (type === 'activateOnly')
      cluster.create({
        kind: 'ManagedResourceActivationPolicy',
        metadata: { name: 'only' },
        spec: { activate: [crd] },
      });
    if (type === 'empty') cluster.empty(crd);
    if (type === 'collect') for (let step = 0; step <= choice; step++) cluster.collect(choice);
    if (type === 'wait') this.now += 3_600_000;
    if (type === 'minute') this.now += 60_000;
    if (type === 'outage') this.isCloudDown = true;
  }

  #checkInvariants() {
    if (this.#isShared) checkOneManager(this.state);
    const [loss] = this.cluster.losses.filter(({ by }) => !this.#doomed.has(by));
    if (loss) throw new Error(`${loss.by} deleted ${loss.crd}, which held objects`);
    const running = this.cluster
      .list('Deployment')
      .filter((one) => ownersOf(one).some(({ uid }) => this.cluster.byUid(uid)));
    if (new Set(running.map((one) => labelOf(one, 'of'))).size < running.length)
      throw new Error('two revisions run at once');
    const reconciled = running.flatMap(({ metadata }) => metadata.annotations.crds.split(','));
    if (new Set(reconciled).size < reconciled.length) throw new Error('two runtimes reconcile one kind');
  }
}
