// The manager, its users and the garbage collector on a model cluster. The loop, the solver and the fetches are the
// real ones. Only what asks the API server about stored objects, and the runtime, are played.
import { setImmediate } from 'node:timers/promises';
import { CRD } from '../../apis/installed.ts';
import { isDeleting, isOwnedBy, ownersOf, referenceTo } from '../../apis/kubernetes.ts';
import { annotationOf, labelOf, MANAGED_LABEL, MIGRATE_STORAGE, ON_DELETE } from '../../apis/metadata.ts';
import { PACKAGE_KINDS, packageKeyOf } from '../../apis/package-kinds.ts';
import { keyOf, packageKey, PROVIDERS } from '../../apis/package.ts';
import { hasStatus } from '../../pkg/client/kube/errors.ts';
import { changingCrds } from '../../pkg/cluster/preflight.ts';
import { ResolutionResults } from '../../pkg/controller/dependencies/results.ts';
import { parseGates } from '../../pkg/controller/gates.ts';
import { Fetches } from '../../pkg/controller/package/fetches.ts';
import { Reservations } from '../../pkg/controller/package/memory.ts';
import { reconcilePackage } from '../../pkg/controller/package/reconcile.ts';
import { decideRemoval } from '../../pkg/model/lifecycle/removal.ts';
import { podSelector } from '../../pkg/model/runtime/deployment.ts';
import { ResourceTally } from '../../pkg/model/runtime/resource-health.ts';
import { markEdit, selectProviders } from '../../pkg/model/sharing/selection.ts';
import { catalogOf } from '../../pkg/model/solver/catalog.ts';
import { automaticPackage, installationsOf } from '../../pkg/model/solver/installations.ts';
import { resolveCluster } from '../../pkg/model/solver/resolve.ts';
import { resolveShared } from '../../pkg/model/solver/shared.ts';
import { keyOfInstallation } from '../../pkg/model/solver/slot.ts';
import { ClusterState } from '../../pkg/model/state/cluster-state.ts';
import { ModelCluster } from './model-cluster.ts';
import { acknowledgePauses, checkOneManager, installAsCrossplane } from './model-crossplane.ts';
import { contentOf, CRD_NAMES, kindOfModel, MODEL_SOURCE, referenceOf, versionIn } from './model-packages.ts';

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
  #migrated = new Set();
  #afterWrite = () => {};
  #dead = false;
  #isCloudDown = false;
  #gates;
  #memory;

  /** With the manager `crossplane`, xfam has the labelled Providers. */
  constructor(gates = '', manager = 'xfam') {
    this.state = new ClusterState(this.cluster.index, { manager });
    this.#gates = parseGates(gates);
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
    if (this.#isShared) await this.#share().catch(survived);
    await setImmediate();
    this.#checkInvariants();
    if (this.#dead) this.crashes++;
    if (this.#dead) this.#restart();
  }

  async #reconcile(key) {
    const { fetches, reservations } = this.#memory;
    if (!fetches.has(key))
      fetches.set(key, new Fetches({ source: MODEL_SOURCE, now: () => new Date(this.now), wake() {} }));
    await reconcilePackage(key, this.#portsFor(key)).finally(() => reservations.drop(key));
    fetches.get(key).sweep();
  }

  get #isShared() {
    return this.state.manager === 'crossplane';
  }

  async #share() {
    const { cluster, state } = this;
    acknowledgePauses(cluster);
    const selection = selectProviders(state, 'labelled');
    for (const edit of state.list(PROVIDERS).flatMap((provider) => markEdit(provider, selection) ?? []))
      await this.#write(() => cluster.patch(edit.object, edit.patch));
  }

  async #solve() {
    const { cluster, state } = this;
    const { results } = this.#memory;
    const seen = new Map(state.packages.map((pkg) => [keyOf(pkg), pkg]));
    const installations = installationsOf(state.packages, state, (pkg) => results.wantedOf(pkg));
    const input = { installations, identities: state.identities, moveDependencies: true };
    const catalog = catalogOf(MODEL_SOURCE);
    const resolution = await (this.#isShared ? resolveShared(input, state, catalog) : resolveCluster(input, catalog));
    results.publish(installations, resolution, new Map());
    for (const change of resolution.changes) {
      const [present, wanted] = [seen.get(keyOfInstallation(change)), automaticPackage(change)];
      await this.#write(() => (present ? cluster.patch(present, wanted) : cluster.create(wanted)));
      this.events.add(present ? 'DependencyMoved' : 'DependencyInstalled');
    }
    const isAllKnown =
      resolution.changes.length === 0 && installations.every(({ wanted, deleting }) => wanted ?? deleting);
    for (const key of this.#gates.DependencyPruning && isAllKnown ? resolution.unneeded : []) {
      if (decideRemoval(key, 'Protect', state, { counts: this.#counts(CRD_NAMES) }).outcome !== 'proceeds') continue;
      await this.#write(() => cluster.delete(seen.get(key), key));
      this.events.add('DependencyPruned');
    }
  }

  #counts = (names) => new Map(names.map((name) => [name, this.cluster.stored.get(name) ?? 0]));

  async #write(act) {
    if (this.#dead) throw new Crash();
    const result = act();
    this.writes++;
    this.#checkInvariants();
    this.#afterWrite();
    return result;
  }

  /** Each CRD with objects has one resource, which is Synced unless version 6 runs or the cloud is down. */
  #readResources(revision, baseline?) {
    const status = versionIn(revision.spec.image) === '6' || this.#isCloudDown ? 'False' : 'True';
    const tally = new ResourceTally({ now: new Date(this.now), baseline });
    for (const crd of this.state.crdNamesOf(revision).filter((name) => this.cluster.stored.get(name))) {
      const conditions = [{ type: 'Synced', status, message: 'cannot parse the ID' }];
      tally.add(crd, { metadata: { name: 'resource', uid: crd }, status: { conditions } });
    }
    return tally.result();
  }

  #findings(pending) {
    return changingCrds(pending, this.state, false).flatMap(({ object, name }) => {
      if (!this.cluster.stored.get(name))
        return object.hash === '3' ? { severity: 'warning', crd: name, code: 'SchemaChanged', message: name } : [];
      if (object.hash === '3') return { severity: 'hold', crd: name, code: 'FieldRemoved', message: name };
      const isDropped = object.hash === '5' && !this.#migrated.has(name);
      return isDropped ? { severity: 'refused', crd: name, code: 'StoredVersionDropped', message: name } : [];
    });
  }

  #portsFor(key) {
    const { cluster, state } = this;
    const { results, reservations, fetches } = this.#memory;
    const isRuled = (revision) =>
      this.#gates.ActivationRules && annotationOf(state.packageOf(packageKeyOf(revision)), 'ruled');
    return {
      state,
      dependencies: results,
      gates: this.#gates,
      writer: {
        create: (object) => this.#write(() => cluster.create(object)),
        replace: (object) => this.#write(() => cluster.update(object, () => object)),
        edit: ({ object, patch }) => this.#write(() => cluster.patch(object, patch)),
        delete: (object) => this.#write(() => cluster.delete(object, key)),
        limited: (write) => write(),
      },
      checks: {
        findings: async (pending) => this.#findings(pending),
        refusals: async () => [],
        migrateStorage: (_content, { name }) =>
          this.#write(() => this.#migrated.add(name) && this.events.add('StorageMigrated')),
        countObjects: async (names) => this.#counts(names),
        recount: async (names) => this.#counts(names),
        deleteIfEmpty: async (crd) =>
          !cluster.stored.get(crd.metadata.name) && this.#write(() => cluster.delete(crd, key) ?? true),
        unserved: async () => [],
        nameClash: async () => undefined,
      },
      runtimes: {
        checkStart: async () => ({}),
        awaitCreates: async ({ revision }) => ({ baseline: this.#readResources(revision).baseline }),
        readResources: async ({ revision }, baseline) => ({
          health: this.#readResources(revision, baseline),
          retryAfterMs: 1,
        }),
        lastLogLine: async () => undefined,
        endStartCheck: async () => {},
        confirm: async () => {},
        prepare: async () => undefined,
        run: async ({ revision }) => {
          const metadata = {
            name: revision.metadata.name,
            labels: { of: key },
            annotations: {
              crds: contentOf(revision.spec.image)
                .objects.map(({ name }) => name)
                .join(),
            },
            ownerReferences: [referenceTo(revision, true)],
          };
          const stale = cluster.get('Deployment', metadata.name);
          if (stale && !isOwnedBy(stale, revision)) await this.#write(() => cluster.patch(stale, { metadata }));
          const spec = { selector: { matchLabels: podSelector(revision) } };
          if (!stale) await this.#write(() => cluster.create({ kind: 'Deployment', metadata, spec }));
          return { ready: versionIn(revision.spec.image) !== '4' };
        },
        stop: async ({ revision }) => {
          const deployment = cluster.get('Deployment', revision.metadata.name);
          if (deployment) await this.#write(() => cluster.delete(deployment, key));
          return true;
        },
      },
      rules: { hold: (revision) => (isRuled(revision) ? 'a rule holds it' : undefined), suspension: () => undefined },
      events: { normal() {}, warning() {} },
      now: () => new Date(this.now),
      fetch: (request) => fetches.get(key).get(request),
      reserve: (objects) => reservations.take(key, objects),
      timeIn: (what) => (what.startsWith('unacknowledged') ? 0 : Infinity),
    };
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
    if (type === 'empty') cluster.empty(crd);
    if (type === 'collect') for (let step = 0; step <= choice; step++) cluster.collect(choice);
    if (type === 'wait') this.now += 3_600_000;
    if (type === 'minute') this.now += 60_000;
    if (type === 'outage') this.#isCloudDown = true;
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
