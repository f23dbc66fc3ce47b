// Makes a plan: from the files and the cluster to everything that would follow. It changes nothing.
import type { ImageConfig } from '../../apis/image-config.ts';
import { isDeleting } from '../../apis/kubernetes.ts';
import { keyOf } from '../../apis/package.ts';
import { CRD_BUDGET } from '../crd/budget.ts';
import { closure } from '../util/collections.ts';
import type { PackageSource } from '../xpkg/source.ts';
import type { Cluster } from './cluster.ts';
import { examiner, type Examine } from './course.ts';
import { crdChanges, schemaChanges } from './crds.ts';
import { dependenciesOf, keyOfChange } from './dependencies.ts';
import { afterEdits, changedFields, type Edit } from './edits.ts';
import { familiesOf } from './families.ts';
import { forecast, type Forecast } from './forecast.ts';
import { intentOf, tryOut, type Request } from './intent.ts';
import { idOf, isPackage, ofKind } from './kinds.ts';
import { PLAN_FORMAT, type CrdChange, type Notice, type ObjectChange, type Plan } from './model.ts';
import { budgetNotices, packageNotices } from './notices.ts';
import { packageChanges } from './packages.ts';
import { permissionChanges } from './permissions.ts';
import { pinned } from './pin.ts';
import { podsOf } from './pods.ts';
import type { Departure } from './removals.ts';
import { ruleNotices } from './rules.ts';
import { identitiesIn, type Behaviour, type Scene } from './scene.ts';
import { scheduleOf, type Schedule } from './schedule.ts';

export interface PlanOptions extends Request, Behaviour {
  /** Makes going over it a refusal. */
  readonly maxCrds?: number;
  readonly serverDryRun: boolean;
  readonly openSource: (imageConfigs: readonly ImageConfig[]) => Promise<PackageSource>;
}

export interface Planned extends Schedule {
  readonly plan: Plan;
  /** The resolved set as digest-pinned YAML. */
  pin(): Promise<string>;
}

const GRAVEST_FIRST: readonly Notice['severity'][] = ['refusal', 'destruction', 'hold', 'warning', 'note'];

export async function makePlan(cluster: Cluster, options: PlanOptions): Promise<Planned> {
  const { edits, notices: intentNotices } = intentOf(cluster, options);
  const declared = options.files.manifests.map(({ object }) => idOf(object));
  const leaves = ({ action, object }: Edit) => action === 'delete' && isPackage(object);
  const objects = afterEdits(
    cluster.objects,
    edits.filter((edit) => !leaves(edit)),
  );
  const source = await options.openSource(ofKind(objects.values(), 'ImageConfig'));
  const identities = identitiesIn(objects, cluster.manager);
  const asDeclared: Scene = { ...options, cluster, objects, source, identities };
  const examine = examiner(asDeclared);
  const families = await familiesOf(asDeclared, declared, edits, examine);
  const scene = { ...asDeclared, objects: families.objects };
  const examineMember: Examine = async (pkg) => {
    const problem = families.withheld.get(keyOf(pkg));
    return problem ? { ...(await examine(pkg)), problem, withheld: true } : examine(pkg);
  };

  const pruned = edits.flatMap((edit): Departure[] =>
    edit.action === 'delete' && isPackage(edit.object) ? [{ pkg: edit.object, reason: edit.reason, by: 'user' }] : [],
  );
  const departures = [...pruned, ...families.departures];
  const future = await forecast(scene, departures, examineMember);
  const reasons = new Map([...declared.map((id) => [id, 'declared'] as const), ...families.reasons]);
  const concerns = concernOf([...reasons.keys(), ...departures.map(({ pkg }) => keyOf(pkg))], edits, future);

  const schedule = scheduleOf(edits, future, concerns, scene);
  const writes = [...schedule.waves.flat(), ...schedule.deletions.filter(({ object }) => !isDeleting(object))];
  const packages = packageChanges(future, reasons, concerns, scene);
  const crds = await crdChanges(future, scene);
  const pods = podsOf(future, scene);
  const changed = writes.length > 0 || packages.some(({ kind, name }) => concerns(`${kind}/${name}`));
  const totals = { crds: crdTotals(crds, scene, options.maxCrds), runtimes: pods.totals };
  const notices = [
    ...intentNotices,
    ...(options.serverDryRun ? await tryOut(cluster, writes) : []),
    ...families.notices,
    ...packageNotices(future, crds, concerns, scene),
    ...pods.notices,
    ...(await ruleNotices(future.courses, scene)),
    ...budgetNotices(totals.crds, options.maxCrds !== undefined, changed),
    ...options.files.notices,
  ].sort((a, b) => GRAVEST_FIRST.indexOf(a.severity) - GRAVEST_FIRST.indexOf(b.severity));

  const stopped = new Set(notices.filter(({ severity }) => severity === 'hold').map(({ subject }) => subject));
  return {
    ...schedule,
    // A family is not ready while one of its members is held.
    goals: [...schedule.goals, ...(stopped.size > 0 ? [] : families.goals)].filter(({ id }) => !stopped.has(id)),
    pin: () => pinned(options.files.manifests, [...reasons.keys()], future, scene),
    plan: {
      formatVersion: PLAN_FORMAT,
      cluster: { server: cluster.kube?.server, manager: cluster.manager },
      changed,
      objects: writes.map(objectChange),
      packages,
      crds,
      schemaChanges: schemaChanges(future),
      permissions: permissionChanges(future, crds, scene),
      pods: pods.changes,
      totals,
      notices,
    },
  };
}

/** The files bear on what they name, on its dependencies, and on whatever xfam does by itself once they are written. */
function concernOf(named: readonly string[], edits: readonly Edit[], { resolution, removals }: Forecast) {
  const followers = [
    ...resolution.changes.map(keyOfChange),
    ...removals.filter(({ by }) => by === 'solver').map(({ pkg }) => keyOf(pkg)),
  ];
  const keys = closure([...named, ...(edits.length > 0 ? followers : [])], (key) => dependenciesOf(key, resolution));
  return (key: string) => keys.has(key);
}

function crdTotals(crds: readonly CrdChange[], { cluster }: Scene, budget = CRD_BUDGET) {
  const amount = (wanted: CrdChange['action']) => crds.filter(({ action }) => action === wanted).length;
  return { before: cluster.crds.size, after: cluster.crds.size + amount('add') - amount('remove'), budget };
}

function objectChange(edit: Edit): ObjectChange {
  const { action, object } = edit;
  const fields = edit.action === 'update' ? changedFields(edit.live, object) : undefined;
  return { action, kind: object.kind, name: object.metadata.name, fields };
}
