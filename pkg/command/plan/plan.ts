// Makes a plan: everything that would follow from applying the files to the cluster. It writes nothing.
import type { ImageConfig } from '../../../apis/image-config.ts';
import { idOf, isDeleting } from '../../../apis/kubernetes.ts';
import { isPackage } from '../../../apis/package-kinds.ts';
import { keyOf } from '../../../apis/package.ts';
import { crdsProvidedBy } from '../../cluster/release-facts.ts';
import { withDefaultRegistry } from '../../cluster/source.ts';
import { CRD_BUDGET } from '../../format/crd/counts.ts';
import type { PackageSource } from '../../format/xpkg/content.ts';
import { directDependencyKeys } from '../../model/solver/resolution.ts';
import { installationKey } from '../../model/solver/slot.ts';
import { ClusterState } from '../../model/state/cluster-state.ts';
import { closure } from '../../util/collections.ts';
import { rolloutNotices, ruleNotices } from './activation.ts';
import { compositionLister, compositionsWithFiles, checkCompositions, missingKindNotices } from './compositions.ts';
import { withDefaultRuntimeConfig, type ManagerSettings, type PlanContext, type PlanTarget } from './context.ts';
import { crdChanges, schemaChanges } from './crds.ts';
import { changedFields, type DeclaredChange } from './edits.ts';
import { planFamilies, planPrunes } from './families.ts';
import { assertCrdsAccept, fileNotices, withoutFunctions } from './files.ts';
import { forecast, type Forecast } from './forecast.ts';
import { handoverNotices, planHandovers } from './handovers.ts';
import { computeRequestedEdits, type PlanRequest } from './intent.ts';
import { isHarm, type Notice, type ObjectChange, type Plan, PLAN_FORMAT, type PlannedCrd } from './model.ts';
import { budgetNotices, packageNotices } from './notices.ts';
import { packageChanges } from './packages.ts';
import { permissionChanges } from './permissions.ts';
import { renderPinnedManifests } from './pin.ts';
import { packagePlanner, type PlanPackage } from './plan-package.ts';
import { accountNotices, planSleep, planPods } from './pods.ts';
import { pruneNotices } from './prune-costs.ts';
import { findPrunedObjects, NOTHING_PRUNED } from './pruned-objects.ts';
import { scheduleWrites, type Schedule } from './schedule.ts';
import { dryRunCrossplaneUpgrades, dryRunEdits } from './write.ts';

export interface PlanOptions extends PlanRequest, ManagerSettings {
  /** The most CRDs that the cluster may have. A plan that exceeds it is refused. */
  readonly maxCrds?: number;
  readonly serverDryRun: boolean;
  readonly openSource: (imageConfigs: readonly ImageConfig[]) => Promise<PackageSource>;
}

export interface Planned extends Schedule {
  readonly plan: Plan;
  /** The resolved set as digest-pinned YAML. */
  pin(): Promise<string>;
}

const SEVERITY_ORDER: readonly Notice['severity'][] = ['refusal', 'destruction', 'hold', 'warning', 'note'];

/** Works out the writes that the files ask for, simulates the controllers on them, and collects what follows. */
export async function makePlan(target: PlanTarget, given: PlanOptions): Promise<Planned> {
  const options = target.functions
    ? { ...given, files: withoutFunctions(given.files), base: given.base && withoutFunctions(given.base) }
    : given;
  const { edits: asked, notices: intentNotices } = computeRequestedEdits(target, options);
  await assertCrdsAccept(target, options.files, asked);
  const declared = options.files.manifests.map(({ object }) => idOf(object));
  const written = asked.flatMap(({ action, object }) => (action === 'delete' ? [] : object));
  const removed = asked.flatMap(({ action, object }) =>
    action === 'delete' && !isPackage(object) ? idOf(object) : [],
  );
  const state = withDefaultRuntimeConfig(target.before.with(written, removed));
  const source = withDefaultRegistry(await options.openSource(state.imageConfigs), state);
  const pruned =
    target.kube && options.base
      ? await findPrunedObjects(target.kube, target.before, options.base.others, options.files.others)
      : NOTHING_PRUNED;
  const changing = state.packages.filter((pkg) => state.committedRevision(keyOf(pkg))?.spec.image !== pkg.spec.package);
  const listCompositions = compositionLister(target.kube);
  const change = {
    compositions: target.kube && compositionsWithFiles(listCompositions, state, options),
    isProvidedElsewhere: crdsProvidedBy(source, changing),
  };
  const simulateFrom = (start: ClusterState) =>
    simulate(
      { ...options, ...target, state: start, source, change, pruned, listCompositions },
      declared,
      asked,
      options.base !== undefined,
    );
  // Which Providers xfam takes over depends on their dependencies, and the outcome depends on who manages them. So
  // simulate once to find the handovers, and again if there are any.
  const first = await simulateFrom(state);
  const handovers = planHandovers(first.context.state, first.future);
  const { context, families, edits, prunes, removalRequests, future } =
    handovers.taken.length > 0 ? await simulateFrom(state.afterHandover(handovers.taken)) : first;
  const reasons = new Map([...declared.map((id) => [id, 'declared'] as const), ...families.reasons]);
  const isReached = affectedPackageTest(
    [...reasons.keys(), ...removalRequests.map(({ pkg }) => keyOf(pkg))],
    edits,
    future,
  );
  // A commit cannot start or stop a deletion that is under way, so the revert of a prune must not fail because of it.
  const terminating = new Set(options.base ? target.before.packages.filter(isDeleting).map(keyOf) : []);
  const isAffected = (key: string) => isReached(key) && !terminating.has(key);

  const schedule = scheduleWrites(edits, future, isAffected, context);
  const writes = [...schedule.waves.flat(), ...schedule.deletions.filter(({ object }) => !isDeleting(object))];
  const packages = packageChanges(future, reasons, isAffected, context);
  const crds = await crdChanges(future, context);
  const pods = await planPods(future, crds, context);
  const objects = [
    ...writes.map(objectChange),
    ...pruned.objects.map(({ live: { kind, metadata } }): ObjectChange => ({
      action: 'delete',
      kind,
      name: metadata.name,
      namespace: metadata.namespace,
    })),
  ];
  const changed =
    objects.length + pruned.unreadable.length > 0 || packages.some(({ kind, name }) => isAffected(`${kind}/${name}`));
  const totals = { crds: crdTotals(crds, context, options.maxCrds), runtimes: pods.totals };
  const compositions = await checkCompositions(future, crds, options, context);
  const notices = [
    ...intentNotices,
    ...(options.serverDryRun ? await dryRunEdits(target, writes) : []),
    ...(options.serverDryRun ? await dryRunCrossplaneUpgrades(future, context) : []),
    ...families.notices,
    ...packageNotices(future, crds, isAffected, context),
    ...prunes.notices,
    ...(await pruneNotices(options, edits, future, context)),
    ...handoverNotices(handovers, options.files, state),
    ...compositions.notices,
    ...missingKindNotices(future, options, context.state),
    ...pods.notices,
    ...(await rolloutNotices(future.plans, context)),
    ...accountNotices(future, context),
    ...(await ruleNotices(future.plans, context)),
    ...budgetNotices(totals.crds, options.maxCrds !== undefined, changed),
    ...fileNotices(options, changed),
  ].sort((a, b) => noticeRank(a) - noticeRank(b));

  const stopped = new Set(notices.filter(({ severity }) => severity === 'hold').map(({ subject }) => subject));
  return {
    ...schedule,
    // A family is not ready while one of its members is held.
    goals: [...schedule.goals, ...(stopped.size > 0 ? [] : families.goals)].filter(({ id }) => !stopped.has(id)),
    pin: () => renderPinnedManifests(options.files.manifests, [...reasons.keys()], future, context),
    plan: {
      formatVersion: PLAN_FORMAT,
      cluster: {
        server: target.kube?.server,
        manager: state.manager,
        besideCrossplane: state.mode === 'beside' || undefined,
      },
      changed,
      harmful: notices.some(isHarm),
      objects,
      packages,
      crds,
      schemaChanges: schemaChanges(future),
      compositions: compositions.breaks,
      permissions: permissionChanges(future, crds, context),
      pods: pods.changes,
      sleep: changed ? await planSleep(future, isAffected, context) : [],
      totals,
      notices,
    },
  };
}

/** Expands the families into Providers, then simulates the package controllers on the result. */
async function simulate(
  asDeclared: PlanContext,
  declared: readonly string[],
  asked: readonly DeclaredChange[],
  byGitOps: boolean,
) {
  const planPackage = packagePlanner(asDeclared);
  const families = await planFamilies(asDeclared, declared, asked, planPackage);
  const context = { ...asDeclared, state: families.state };
  const planMember: PlanPackage = async (pkg) => {
    const problem = families.withheld.get(keyOf(pkg));
    return problem ? { ...(await planPackage(pkg)), problem, withheld: true } : planPackage(pkg);
  };
  const { edits, ...prunes } = planPrunes(asked, families, asDeclared, byGitOps);
  const removalRequests = [...prunes.removalRequests, ...families.removalRequests];
  return {
    context,
    families,
    edits,
    prunes,
    removalRequests,
    future: await forecast(context, removalRequests, planMember),
  };
}

/** Sorts the most severe notices first, and a harmful warning before other warnings. */
function noticeRank({ severity, harm }: Notice): number {
  return SEVERITY_ORDER.indexOf(severity) * 2 + (harm ? 0 : 1);
}

/**
 * Returns a test of whether the files affect a package: the `named` ones, their dependencies and, if anything is
 * written, the dependencies that the solver then installs, moves or removes.
 */
function affectedPackageTest(
  named: readonly string[],
  edits: readonly DeclaredChange[],
  { resolution, removals }: Forecast,
) {
  const followers = [
    ...resolution.changes.map(installationKey),
    ...removals.filter(({ by }) => by === 'solver').map(({ pkg }) => keyOf(pkg)),
  ];
  const keys = closure([...named, ...(edits.length > 0 ? followers : [])], (key) =>
    directDependencyKeys(key, resolution),
  );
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
