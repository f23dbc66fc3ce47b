// What a forecast means for the cluster's CRDs.
import { splitCrdName } from '../../../apis/crd.ts';
import { isControlledBy, namesOf } from '../../../apis/kubernetes.ts';
import { keyOf } from '../../../apis/package.ts';
import type { ObjectCount } from '../../format/crd/counts.ts';
import { spareCrds } from '../../model/lifecycle/activation.ts';
import { countIn, type PlanContext } from './context.ts';
import type { Forecast } from './forecast.ts';
import type { PlannedCrd, PlannedSchemaChange } from './model.ts';
import { takesOver, type PackagePlan } from './package-plan.ts';

export async function crdChanges({ plans, removals }: Forecast, context: PlanContext): Promise<PlannedCrd[]> {
  const { state, gates } = context;
  const installing = plans.filter((plan) => takesOver(plan) || (plan.action === 'stay' && !plan.problem));
  const shipped = new Set(installing.flatMap(({ crds }) => crds.map(({ name }) => name)));
  const dropped = plans
    .filter(takesOver)
    .flatMap((plan) => droppedBy(plan, context).filter(({ name }) => !shipped.has(name)));
  const spare = installing.flatMap(({ key, unrequested }) =>
    namesOf(spareCrds(key, unrequested, state, gates.KindPruning)).map((name) => ({ name, package: key })),
  );
  const counts = await countIn(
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
          objects: amountOf(objects),
        })),
      ),
    ...spare
      .filter(({ name }) => counts.get(name) === 0)
      .map((crd): PlannedCrd => ({ action: 'remove', ...crd, objects: 0 })),
  ];
  const gone = new Set(removed.filter(({ action }) => action === 'remove').map(({ name }) => name));
  const exists = (name: string) => state.crd(name) !== undefined && !gone.has(name);
  return [
    ...installing.flatMap((plan) => writtenBy(plan, exists, gone, context)),
    ...dropped.map((crd): PlannedCrd => ({ action: 'keep', ...crd, objects: amountOf(counts.get(crd.name) ?? 0) })),
    ...new Map(removed.map((change) => [change.name, change])).values(),
  ];
}

function writtenBy(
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
      .filter((crd) => !state.otherControllerOf(crd, key))
      .map(({ metadata }) => metadata.name),
  );
  const actionOn = (name: string) =>
    !exists(name) ? 'add' : changed.has(name) ? 'change' : own.has(name) ? undefined : 'handover';
  return crds
    .map(({ name }) => name)
    .filter((name) => !gone.has(name) || !unrequested.includes(name))
    .sort(byGroup)
    .flatMap((name): PlannedCrd[] => {
      const action = actionOn(name);
      return action ? [{ action, name, package: key }] : [];
    });
}

/** The CRDs that its committed revision controls and its next one lacks. They stay for as long as the package does. */
export function droppedBy({ key, committed }: PackagePlan, { state }: PlanContext) {
  return state
    .crdsOf(key)
    .filter((crd) => isControlledBy(crd, committed) && state.isLastOwner(key, crd))
    .map(({ metadata }) => ({ name: metadata.name, package: key }));
}

function amountOf(objects: ObjectCount): number | 'unknown' {
  return typeof objects === 'number' ? objects : 'unknown';
}

function byGroup(a: string, b: string): number {
  return splitCrdName(a).group.localeCompare(splitCrdName(b).group) || a.localeCompare(b);
}

/** Of held and staged packages too: these are what a user has to weigh. */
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
