// What it costs when a GitOps tool prunes an object: packages and definitions are judged by the deletion guard's
// decision.
import { crdNameOf } from '../../../apis/crd.ts';
import { COMPOSITIONS, CRD } from '../../../apis/installed.ts';
import { idOf, isDeleting, type KubeObject } from '../../../apis/kubernetes.ts';
import { labelOf, ON_DELETE } from '../../../apis/metadata.ts';
import { isPackage } from '../../../apis/package-kinds.ts';
import { judgeDeletion } from '../../cluster/deletion-cost.ts';
import { describeDependents, REINSTALLED_BY_CROSSPLANE } from '../../model/guard/cost.ts';
import { withDeleted } from '../../model/guard/scope.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { mapParallel } from '../../util/parallel.ts';
import { listOf } from '../../util/text.ts';
import type { PlanContext } from './context.ts';
import { HOW_TO_EXEMPT_FROM_PRUNING, type DeclaredChange } from './edits.ts';
import type { Forecast } from './forecast.ts';
import type { PlanRequest } from './intent.ts';
import { Notice } from './model.ts';
import { activatesNewRevision } from './package-plan.ts';
import { manifestFinder, roleOfKind, type PrunedObject } from './pruned-objects.ts';
import { compositeField, IF_A_MISTAKE, prunedResourceNotices, prunedSubject, type Commit } from './pruned-resources.ts';

/** One notice for each pruned object that takes something with it. `edits` has the pruned packages and families. */
export async function pruneNotices(
  { files, base }: PlanRequest,
  edits: readonly DeclaredChange[],
  forecast: Forecast,
  context: PlanContext,
): Promise<Notice[]> {
  const { kube, before, pruned } = context;
  const packages = edits.flatMap(({ action, object }) => (action === 'delete' && !isDeleting(object) ? object : []));
  const notices = [
    ...pruned.exempt.map(({ live, annotation }) =>
      Notice.note('PruneExempt', `it stays, as ${annotation} says.`, prunedSubject(live)),
    ),
    ...pruned.unreadable.map(({ resource, names, cause }) =>
      Notice.destruction(
        'PrunedUnread',
        `${resource.kind} ${listOf(names, 3)} would be pruned, and could not be read to see what that deletes: ${cause}`,
      ),
    ),
  ];
  if (!kube || !base || packages.length + pruned.objects.length === 0) return notices;

  const commit: Commit = {
    kube,
    before,
    served: await kube.discoverAll(),
    files: files.others,
    findManifest: manifestFinder(files.others),
    isPruned: prunedTest(pruned.objects),
  };
  const definitions = pruned.objects.filter(({ role }) => role === 'definition').map(({ live }) => live);
  const guarded = await guardNotices([...packages, ...definitions], forecast, context.state, commit);
  const resources = await mapParallel(pruned.objects, 4, (object) => prunedResourceNotices(object, commit));
  return [...notices, ...guarded, ...resources.flat()];
}

/** Crossplane labels a composed resource with the names of its claim and of its topmost composite. */
function prunedTest(pruned: readonly PrunedObject[]): Commit['isPruned'] {
  const uids = new Set(pruned.map(({ live }) => live.metadata.uid));
  const composites = pruned.filter(({ role }) => role === 'composite');
  const owners = new Set(composites.map(({ live }) => `${live.metadata.namespace ?? ''}/${live.metadata.name}`));
  return (object) =>
    uids.has(object.metadata.uid) ||
    owners.has(`${labelOf(object, 'crossplane.io/claim-namespace')}/${labelOf(object, 'crossplane.io/claim-name')}`) ||
    owners.has(`${object.metadata.namespace ?? ''}/${labelOf(object, 'crossplane.io/composite')}`);
}

/** Asks the deletion guard's decision about each object, for the cluster as it is once the rest of the commit is in. */
async function guardNotices(
  objects: readonly KubeObject[],
  { plans, removals }: Forecast,
  state: ClusterState,
  commit: Commit,
): Promise<Notice[]> {
  const arriving = plans.filter(activatesNewRevision).flatMap(({ pending }) => pending?.content.objects ?? []);
  const shipped = new Set(arriving.map(({ kind, name }) => `${kind}/${name}`));
  const after = withDeleted(state, objects).with([], shipped);
  // The notice of a package's removal already names the objects in these CRDs.
  const reported = new Set(removals.flatMap(({ crds }) => [...crds.keys()]));
  const notices = await mapParallel(objects, 2, async (object): Promise<Notice[]> => {
    const isAlsoDeleted = (one: KubeObject) => commit.isPruned(one) || stopsUsing(one, object, commit);
    // A package can take a CRD over from another package, but nothing saves an XRD or a CRD that is itself deleted.
    const isDefinition = !isPackage(object) && object.kind !== 'ProviderFamily';
    const cost = await judgeDeletion(commit.kube, object, isDefinition ? state : after, { isAlsoDeleted });
    const dependents = cost.dependents.filter(({ crd, relation }) => {
      if (object.kind === CRD) return isCrossplanesCrd(crd, commit);
      return isDefinition || relation !== 'stored' || !reported.has(crd);
    });
    if (dependents.length === 0) return [];

    const inUse = describeDependents(dependents);
    const guard = cost.isRefused
      ? `Where xfam's deletion guard runs, it refuses the deletion until the annotation ${ON_DELETE}=Delete is set.`
      : `Its annotation ${ON_DELETE}=Delete lets the deletion through.`;
    const remedy = shipped.has(idOf(object))
      ? `A package of this plan installs it again, but only after the prune. ${HOW_TO_EXEMPT_FROM_PRUNING}`
      : IF_A_MISTAKE;
    const [subject, advice] = [prunedSubject(object), `${remedy} ${guard}`];
    if (dependents.every(({ relation }) => relation === 'composed')) {
      return [Notice.breaks('PrunedInUse', `pruning it stops the reconciling of ${inUse}. ${advice}`, subject)];
    }
    if (dependents.every(({ relation }) => relation === 'dependent')) {
      const message = `the package of ${inUse} depends on it, so ${REINSTALLED_BY_CROSSPLANE}. ${advice}`;
      return [Notice.breaks('PrunedInUse', message, subject)];
    }
    return cost.effect === 'waits'
      ? [Notice.hold('DeletionWaiting', `its removal waits for ${inUse}. ${advice}`, subject)]
      : [Notice.destruction('ObjectsDestroyed', `pruning it deletes ${inUse}. ${advice}`, subject)];
  });
  return notices.flat();
}

/** Whether a provider or an XRD defines this CRD. The guard protects no other project's CRDs. */
function isCrossplanesCrd(name: string, { served, before }: Commit): boolean {
  return served.some((resource) => crdNameOf(resource) === name && roleOfKind(resource, before) !== undefined);
}

/** Whether the commit moves a composite off the Composition or Function `pruned`. */
function stopsUsing(composite: KubeObject, pruned: KubeObject, { findManifest }: Commit): boolean {
  const current = compositeField(composite, 'compositionRef', 'name');
  const claim = compositeField(composite, 'claimRef');
  const claimManifest = claim instanceof Object ? findManifest({ ...claim, metadata: claim }) : undefined;
  const wanted = compositeField((claimManifest ?? findManifest(composite))?.value, 'compositionRef', 'name') ?? current;
  if (current === undefined) return false;
  if (pruned.kind === COMPOSITIONS.kind) return wanted !== pruned.metadata.name;
  if (pruned.kind !== 'Function' || compositeField(composite, 'compositionUpdatePolicy') === 'Manual') return false;
  // Whether the new Composition still calls the Function is checked with the other Compositions.
  const apiVersion = `${COMPOSITIONS.group}/${COMPOSITIONS.version}`;
  return findManifest({ apiVersion, kind: COMPOSITIONS.kind, metadata: { name: wanted } }) !== undefined;
}
