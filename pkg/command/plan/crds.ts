// What a forecast means for the cluster's CRDs.
import { splitCrdName } from '../../../apis/crd.ts';
import { isControlledBy, namesOf } from '../../../apis/kubernetes.ts';
import { keyOf } from '../../../apis/package.ts';
import type { ObjectCount } from '../../format/crd/counts.ts';
import { spareCrds } from '../../model/lifecycle/activation.ts';
import { restoreLeftMs } from '../../model/state/restore.ts';
import { countStoredObjects, type PlanContext } from './context.ts';
import type { Forecast } from './forecast.ts';
import type { PlannedCrd, PlannedSchemaChange } from './model.ts';
import { activatesNewRevision, type PackagePlan } from './package-plan.ts';

/** Lists the CRDs that the plan adds, changes, hands to another package, leaves without a package or removes. */
export async function crdChanges({ plans, removals }: Forecast, context: PlanContext): Promise<PlannedCrd[]> {
  const { state, gates } = context;
  const installing = plans.filter((plan) => activatesNewRevision(plan) || (plan.action === 'stay' && !plan.problem));
  const shipped = new Set(installing.flatMap(({ crds }) => crds.map(({ name }) => name)));
  const dropped = plans
    .filter(activatesNewRevision)
    .flatMap((plan) => crdsOwnedOnlyByRunningRevision(plan, context).filter(({ name }) => !shipped.has(name)));
  // The controller deletes no CRD while a restore may still bring its objects.
  const settled = installing.filter(({ committed }) => restoreLeftMs(committed, new Date()) === 0);
  const spare = settled.flatMap(({ key, unrequested }) =>
    namesOf(spareCrds(key, unrequested, state, gates.KindPruning)).map((name) => ({ name, package: key })),
  );
  const counts = await countStoredObjects(
    context,
    [...dropped, ...spare].map(({ name }) => name),
  );

  const removed: PlannedCrd[] = [
    ...removals
      .filter(({ hold }) => !hold)
      .flatMap(({ pkg, crds, policy }) =>
        [...crds].map(([name, objects]): PlannedCrd => ({
          action: policy === 'Orphan' ? 'keep' : 'remove',
          name,
          package: keyOf(pkg),
          objects: toPlannedCount(objects),
        })),
      ),
    ...spare
      .filter(({ name }) => counts.get(name) === 0)
      .map((crd): PlannedCrd => ({ action: 'remove', ...crd, objects: 0 })),
  ];
  const gone = new Set(removed.filter(({ action }) => action === 'remove').map(({ name }) => name));
  const exists = (name: string) => state.crd(name) !== undefined && !gone.has(name);
  return [
    ...installing.flatMap((plan) => crdsWrittenByPackage(plan, exists, gone, context)),
    ...dropped.map((crd): PlannedCrd => ({
      action: 'keep',
      ...crd,
      objects: toPlannedCount(counts.get(crd.name) ?? 0),
    })),
    ...new Map(removed.map((change) => [change.name, change])).values(),
  ];
}

/** The CRDs that one package adds, changes or takes over. `gone` names the CRDs that the same plan removes. */
function crdsWrittenByPackage(
  plan: PackagePlan,
  exists: (name: string) => boolean,
  gone: ReadonlySet<string>,
  { state }: PlanContext,
): PlannedCrd[] {
  const { key, crds, check, unrequested } = plan;
  const changed = new Set(check?.preflight?.crds.filter(({ change }) => change === 'changed').map(({ name }) => name));
  const own = new Set(
    state
      .crdsOf(key)
      .filter((crd) => !state.foreignControllerOf(crd, key))
      .map(({ metadata }) => metadata.name),
  );
  const actionOn = (name: string) =>
    !exists(name) ? 'add' : changed.has(name) ? 'change' : own.has(name) ? undefined : 'handover';
  return crds
    .map(({ name }) => name)
    .filter((name) => !gone.has(name) || !unrequested.includes(name))
    .sort(compareByGroup)
    .flatMap((name): PlannedCrd[] => {
      const action = actionOn(name);
      return action ? [{ action, name, package: key }] : [];
    });
}

/**
 * The CRDs that only the package's running revision owns. Callers leave out those that the next revision ships; the
 * rest stay in the cluster for as long as the package does.
 */
export function crdsOwnedOnlyByRunningRevision({ key, committed }: PackagePlan, { state }: PlanContext) {
  return state
    .crdsOf(key)
    .filter((crd) => isControlledBy(crd, committed) && state.isLastOwner(key, crd))
    .map(({ metadata }) => ({ name: metadata.name, package: key }));
}

function toPlannedCount(objects: ObjectCount): number | 'unknown' {
  return typeof objects === 'number' ? objects : 'unknown';
}

function compareByGroup(a: string, b: string): number {
  return splitCrdName(a).group.localeCompare(splitCrdName(b).group) || a.localeCompare(b);
}

/** Lists the schema changes that the upgrade check found, including those of held and staged packages. */
export function schemaChanges({ plans }: Forecast): PlannedSchemaChange[] {
  return plans.flatMap(({ key, check }) =>
    (check?.preflight?.crds ?? []).flatMap(({ name, changes }) =>
      changes.map(({ code, impact, versions, field, description, touched }) => ({
        package: key,
        crd: name,
        field,
        code,
        impact,
        versions,
        description,
        touched,
      })),
    ),
  );
}
