// The package loop's ports on the model cluster. Unlike the tests, this file is type-checked, so that a port that is
// added or changed cannot be missing from the crash model.
import { isOwnedBy, type KubeObject, namesOf, referenceTo } from '../../apis/kubernetes.ts';
import { annotationOf } from '../../apis/metadata.ts';
import type { Revision } from '../../apis/revision.ts';
import { changingCrds } from '../../pkg/cluster/preflight.ts';
import type { Gates } from '../../pkg/controller/gates.ts';
import type { Fetches } from '../../pkg/controller/package/fetches.ts';
import type { Reservations } from '../../pkg/controller/package/memory.ts';
import type { LiveChecks, Ports, Writer } from '../../pkg/controller/package/ports.ts';
import type { Runtimes } from '../../pkg/controller/ports.ts';
import type { RolloutPorts } from '../../pkg/controller/rollout/index.ts';
import type { Finding } from '../../pkg/format/crd/findings.ts';
import type { PendingRevision } from '../../pkg/model/lifecycle/release-check.ts';
import { podSelector } from '../../pkg/model/runtime/deployment.ts';
import { type ResourceBaseline, ResourceTally } from '../../pkg/model/runtime/resource-health.ts';
import type { ClusterState } from '../../pkg/model/state/cluster-state.ts';

/** What the ports need of the world around them. */
export interface World {
  readonly state: ClusterState;
  readonly gates: Gates;
  readonly cluster: {
    /** How many objects each CRD holds. */
    readonly stored: ReadonlyMap<string, number>;
    get(kind: string, name: string): KubeObject | undefined;
    create(object: object): KubeObject;
    update(seen: KubeObject, change: () => KubeObject): KubeObject;
    patch(seen: KubeObject, patch: object): KubeObject;
    delete(seen: KubeObject, by: string): void;
  };
  /** The CRDs whose storage has been migrated. */
  readonly migrated: Set<string>;
  /** The rare things that have happened, so that a test can require that its histories reach them. */
  readonly events: Set<string>;
  /** The images that fail the start check. */
  readonly unstartable: ReadonlySet<string>;
  readonly now: number;
  readonly isCloudDown: boolean;
  /** Makes one write, unless the manager has crashed. */
  write<T>(act: () => T): Promise<T>;
  /** The model package of a reference: its version and the names of its objects. */
  describe(reference: string): { readonly version: string; readonly names: readonly string[] };
}

/** What the manager holds in memory, and loses in a crash. */
export interface Memory {
  readonly dependencies: Ports['dependencies'];
  readonly reservations: Reservations;
  readonly fetches: Fetches;
}

export function modelPorts(world: World, key: string, { dependencies, reservations, fetches }: Memory): Ports {
  const { state, gates } = world;
  return {
    state,
    dependencies,
    gates,
    writer: modelWriter(world, key),
    checks: modelChecks(world, key),
    runtimes: modelRuntimes(world, key),
    roles: undefined,
    rules: {
      hold: () => (annotationOf(state.packageOf(key), 'ruled') ? 'a rule holds it' : undefined),
      suspension: () => undefined,
    },
    events: { normal() {}, warning() {} },
    now: () => new Date(world.now),
    comparedMetadata: new Map(),
    fetch: (request) => fetches.get(request, undefined),
    admit: () => undefined,
    reserve: (objects) => reservations.take(key, objects),
    timeIn: (what) => (what.startsWith('unacknowledged') ? 0 : Infinity),
  };
}

export function modelRolloutPorts(world: World): RolloutPorts {
  const { state, cluster } = world;
  return {
    state,
    now: () => new Date(world.now),
    edit: ({ object, patch }) => world.write(() => cluster.patch(object, patch)),
    countSynced: async (running) => state.crdNamesOf(running).filter((name) => cluster.stored.get(name)).length,
  };
}

function modelWriter(world: World, key: string): Writer {
  const { cluster } = world;
  return {
    create: (object) => world.write(() => cluster.create(object)),
    replace: (object) => world.write(() => cluster.update(object, () => object)),
    edit: ({ object, patch }) => world.write(() => void cluster.patch(object, patch)),
    delete: (object) => world.write(() => cluster.delete(object, key)),
    limited: (write) => write(),
  };
}

function modelChecks(world: World, key: string): LiveChecks {
  const { cluster, state, migrated, events } = world;
  const counts = (names: readonly string[]) => new Map(names.map((name) => [name, cluster.stored.get(name) ?? 0]));
  const isEmpty = ({ metadata }: KubeObject) => !cluster.stored.get(metadata.name);
  /** Version 3 prunes a field of every object, and version 5 drops a stored API version. */
  const compare = async (pending: PendingRevision) =>
    changingCrds(pending, state, false).flatMap(({ object, name }): Finding[] => {
      const found = (severity: Finding['severity'], code: Finding['code']) => [
        { severity, code, crd: name, message: name },
      ];
      if (object.hash === '3')
        return cluster.stored.get(name) ? found('hold', 'FieldRemoved') : found('warning', 'SchemaChanged');
      const isRefused = object.hash === '5' && cluster.stored.get(name) && !migrated.has(name);
      return isRefused ? found('refused', 'StoredVersionDropped') : [];
    });
  /** The real function closes each CRD first, so an object that arrives between two writes is never deleted. */
  const deleteEmpty = async (crds: readonly KubeObject[]) => {
    const removed: string[] = [];
    for (const crd of crds) {
      await world.write(() => {
        if (!isEmpty(crd)) return;
        cluster.delete(crd, key);
        removed.push(crd.metadata.name);
      });
    }
    return removed;
  };
  return {
    findings: compare,
    async recheck(pending) {
      const findings = await compare(pending);
      if (findings.some(({ severity }) => severity === 'hold')) events.add('HeldOnRecheck');
      return findings;
    },
    refusals: async () => [],
    async migrateStorage(_content, crds) {
      for (const { name } of crds) await world.write(() => migrated.add(name) && events.add('StorageMigrated'));
    },
    countObjects: async (names) => counts(names),
    recount: async (names) => counts(names),
    deleteIfEmpty: async (crds) => crds.every(isEmpty) && (await deleteEmpty(crds)).length === crds.length,
    async removeEmptyCrds(crds, confirm) {
      const confirmed = await confirm(namesOf(crds.filter(isEmpty)));
      const removed = await deleteEmpty(crds.filter(({ metadata }) => confirmed.includes(metadata.name)));
      if (removed.length > 0) events.add('KindRemoved');
      return { removed, failures: [] };
    },
    wholeMetadata: async (live) => live,
    unserved: async () => [],
    nameClash: async () => undefined,
  };
}

function modelRuntimes(world: World, key: string): Runtimes {
  const { cluster, state } = world;
  /** Each CRD with objects has one resource, which is Synced unless version 6 runs or the cloud is down. */
  const readResources = (revision: Revision, baseline?: ResourceBaseline) => {
    const status = world.describe(revision.spec.image).version === '6' || world.isCloudDown ? 'False' : 'True';
    const tally = new ResourceTally({ now: new Date(world.now), baseline });
    for (const crd of state.crdNamesOf(revision).filter((name) => cluster.stored.get(name))) {
      const conditions = [{ type: 'Synced', status, message: 'cannot parse the ID' }];
      const resource = { apiVersion: '', kind: '', metadata: { name: 'resource', uid: crd }, status: { conditions } };
      tally.add(crd, resource);
    }
    return tally.result();
  };
  return {
    checkStart: async ({ revision }) =>
      world.unstartable.has(revision.spec.image)
        ? { problem: { reason: 'UpgradeHeld', message: 'it does not start' } }
        : {},
    awaitCreates: async ({ revision }) => ({ baseline: readResources(revision).baseline }),
    readResources: async ({ revision }, baseline) => ({ health: readResources(revision, baseline), retryAfterMs: 1 }),
    lastLogLine: async () => undefined,
    endStartCheck: async () => {},
    prepareAccount: async () => {},
    confirm: async () => {},
    prepare: async () => undefined,
    async run({ revision }) {
      const { version, names } = world.describe(revision.spec.image);
      const metadata = {
        name: revision.metadata.name,
        labels: { of: key },
        annotations: { crds: names.join() },
        ownerReferences: [referenceTo(revision, true)],
      };
      const present = cluster.get('Deployment', metadata.name);
      if (present && !isOwnedBy(present, revision)) await world.write(() => cluster.patch(present, { metadata }));
      const spec = { selector: { matchLabels: podSelector(revision) } };
      const status = { conditions: [{ type: 'Available', lastTransitionTime: new Date(world.now).toISOString() }] };
      if (!present) await world.write(() => cluster.create({ kind: 'Deployment', metadata, spec, status }));
      return { ready: version !== '4' };
    },
    async stop({ revision }) {
      const deployment = cluster.get('Deployment', revision.metadata.name);
      if (deployment) await world.write(() => cluster.delete(deployment, key));
      return true;
    },
  };
}
