// Makes a plan: from the files and the cluster to everything that would follow. It changes nothing.
import type { ImageConfig } from '../../../apis/image-config.ts';
import { idOf, isDeleting } from '../../../apis/kubernetes.ts';
import { isPackage } from '../../../apis/package-kinds.ts';
import { keyOf } from '../../../apis/package.ts';
import { CRD_BUDGET } from '../../format/crd/budget.ts';
import type { PackageSource } from '../../format/xpkg/source.ts';
import { dependencyKeysOf } from '../../model/solver/resolution.ts';
import { keyOfInstallation } from '../../model/solver/slot.ts';
import { ClusterState } from '../../model/state/cluster-state.ts';
import { closure } from '../../util/collections.ts';
import { accountNotices } from './accounts.ts';
import { checkCompositions } from './compositions.ts';
import { withDefaultConfig, type ManagerSettings, type PlanContext, type PlanTarget } from './context.ts';
import { crdChanges, schemaChanges } from './crds.ts';
import { tryCrossplanesUpgrades, tryOut } from './dry-run.ts';
import { changedFields, type DeclaredChange } from './edits.ts';
import { familiesOf, prunesOf } from './families.ts';
import { assertCrdsAccept, fileNotices, withoutFunctions } from './files.ts';
import { forecast, type Forecast } from './forecast.ts';
import { handoverNotices, handoversOf } from './handovers.ts';
import { intentOf, type PlanRequest } from './intent.ts';
import { missingKindNotices } from './missing-kinds.ts';
import { isHarm, type Notice, type ObjectChange, type Plan, PLAN_FORMAT, type PlannedCrd } from './model.ts';
import { budgetNotices, packageNotices } from './notices.ts';
import { packageChanges } from './packages.ts';
import { permissionChanges } from './permissions.ts';
import { pinned } from './pin.ts';
import { packagePlanner, type PlanPackage } from './plan-package.ts';
import { podsOf } from './pods.ts';
import { ruleNotices } from './rules.ts';
import { scheduleOf, type Schedule } from './schedule.ts';

export interface PlanOptions extends PlanRequest, ManagerSettings {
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

export async function makePlan(target: PlanTarget, given: PlanOptions): Promise<Planned> {
  const options = target.functions
    ? { ...given, files: withoutFunctions(given.files), base: given.base && withoutFunctions(given.base) }
    : given;
  const { edits: asked, notices: intentNotices } = intentOf(target, options);
  await assertCrdsAccept(target, options.files, asked);
  const declared = options.files.manifests.map(({ object }) => idOf(object));
  const written = asked.flatMap(({ action, object }) => (action === 'delete' ? [] : object));
  const removed = asked.flatMap(({ action, object }) =>
    action === 'delete' && !isPackage(object) ? idOf(object) : [],
  );
  const state = withDefaultConfig(target.before.with(written, removed));
  const source = await options.openSource(state.imageConfigs);
  const playFrom = (start: ClusterState) =>
    play({ ...options, ...target, state: start, source }, declared, asked, options.base !== undefined);
  // Which Providers change hands turns on what they need, and what becomes of them on who manages them.
  const first = await playFrom(state);
  const handovers = handoversOf(first.context.state, first.future);
  const { context, families, edits, prunes, departures, future } =
    handovers.taken.length > 0 ? await playFrom(state.afterHandover(handovers.taken)) : first;
  const reasons = new Map([...declared.map((id) => [id, 'declared'] as const), ...families.reasons]);
  const concerns = concernOf([...reasons.keys(), ...departures.map(({ pkg }) => keyOf(pkg))], edits, future);

  const schedule = scheduleOf(edits, future, concerns, context);
  const writes = [...schedule.waves.flat(), ...schedule.deletions.filter(({ object }) => !isDeleting(object))];
  const packages = packageChanges(future, reasons, concerns, context);
  const crds = await crdChanges(future, context);
  const pods = podsOf(future, context);
  const changed = writes.length > 0 || packages.some(({ kind, name }) => concerns(`${kind}/${name}`));
  const totals = { crds: crdTotals(crds, context, options.maxCrds), runtimes: pods.totals };
  const compositions = await checkCompositions(future, crds, options, context);
  const notices = [
    ...intentNotices,
    ...(options.serverDryRun ? await tryOut(target, writes) : []),
    ...(options.serverDryRun ? await tryCrossplanesUpgrades(future, context) : []),
    ...families.notices,
    ...packageNotices(future, crds, concerns, context),
    ...prunes.notices,
    ...handoverNotices(handovers, options.files, state),
    ...compositions.notices,
    ...missingKindNotices(future, options, context.state),
    ...pods.notices,
    ...accountNotices(future, context),
    ...(await ruleNotices(future.plans, context)),
    ...budgetNotices(totals.crds, options.maxCrds !== undefined, changed),
    ...fileNotices(options.files, changed),
  ].sort((a, b) => rankOf(a) - rankOf(b));

  const stopped = new Set(notices.filter(({ severity }) => severity === 'hold').map(({ subject }) => subject));
  return {
    ...schedule,
    // A family is not ready while one of its members is held.
    goals: [...schedule.goals, ...(stopped.size > 0 ? [] : families.goals)].filter(({ id }) => !stopped.has(id)),
    pin: () => pinned(options.files.manifests, [...reasons.keys()], future, context),
    plan: {
      formatVersion: PLAN_FORMAT,
      cluster: { server: target.kube?.server, manager: state.manager },
      changed,
      harmful: notices.some(isHarm),
      objects: writes.map(objectChange),
      packages,
      crds,
      schemaChanges: schemaChanges(future),
      compositions: compositions.breaks,
      permissions: permissionChanges(future, crds, context),
      pods: pods.changes,
      totals,
      notices,
    },
  };
}

/** Plays the families through, and then the packages. */
async function play(
  asDeclared: PlanContext,
  declared: readonly string[],
  asked: readonly DeclaredChange[],
  byGitOps: boolean,
) {
  const planPackage = packagePlanner(asDeclared);
  const families = await familiesOf(asDeclared, declared, asked, planPackage);
  const context = { ...asDeclared, state: families.state };
  const planMember: PlanPackage = async (pkg) => {
    const problem = families.withheld.get(keyOf(pkg));
    return problem ? { ...(await planPackage(pkg)), problem, withheld: true } : planPackage(pkg);
  };
  const { edits, ...prunes } = prunesOf(asked, families, byGitOps);
  const departures = [...prunes.departures, ...families.departures];
  return { context, families, edits, prunes, departures, future: await forecast(context, departures, planMember) };
}

function rankOf({ severity, harm }: Notice): number {
  return GRAVEST_FIRST.indexOf(severity) * 2 + (harm ? 0 : 1);
}

/** The files bear on what they name, on its dependencies, and on whatever xfam does by itself once they are written. */
function concernOf(named: readonly string[], edits: readonly DeclaredChange[], { resolution, removals }: Forecast) {
  const followers = [
    ...resolution.changes.map(keyOfInstallation),
    ...removals.filter(({ by }) => by === 'solver').map(({ pkg }) => keyOf(pkg)),
  ];
  const keys = closure([...named, ...(edits.length > 0 ? followers : [])], (key) => dependencyKeysOf(key, resolution));
  return (key: string) => keys.has(key);
}

function crdTotals(crds: readonly PlannedCrd[], { before }: PlanContext, budget = CRD_BUDGET) {
  const amount = (wanted: PlannedCrd['action']) => crds.filter(({ action }) => action === wanted).length;
  return { before: before.crds.length, after: before.crds.length + amount('add') - amount('remove'), budget };
}

function objectChange(edit: DeclaredChange): ObjectChange {
  const { action, object } = edit;
  const fields = edit.action === 'update' ? changedFields(edit.live, object) : undefined;
  return { action, kind: object.kind, name: object.metadata.name, fields };
}
