// Finds CRDs whose controller is missing or deleted, and CRDs that are terminating.
import { MRDS } from '../../../apis/activation-policy.ts';
import { conditionOf } from '../../../apis/conditions.ts';
import { controllerOf, isDeleting, ownersOf, type KubeObject, type OwnerReference } from '../../../apis/kubernetes.ts';
import { isRevisionKind } from '../../../apis/package-kinds.ts';
import { keyOf, type Package } from '../../../apis/package.ts';
import { isActive } from '../../../apis/revision.ts';
import type { ObjectCounts } from '../../format/crd/counts.ts';
import { standbyAdvice } from '../../model/report/advice.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { groupBy } from '../../util/collections.ts';
import { count, listOf } from '../../util/text.ts';
import type { Diagnosis } from './diagnosis.ts';

/** Reports CRDs whose controller reference names a revision that no longer exists. */
export function danglingControllerFindings(state: ClusterState): Diagnosis[] {
  const isDangling = (owner: OwnerReference) => state.isDangling(owner);
  const orphans = [...state.crds, ...state.list(MRDS)].filter((object) => {
    const controller = controllerOf(object);
    return controller !== undefined && isRevisionKind(controller.kind) && isDangling(controller) && !isDeleting(object);
  });
  return [...groupBy(orphans, (object) => controllerOf(object)?.name)].map(([revision = '', objects]) => ({
    code: 'VanishedController',
    subject: revision,
    severity: 'problem',
    summary: `${namesWithVerb(objects)} controlled by ${revision}, which no longer exists.`,
    cause:
      'The revision was deleted, or restored from a backup with a new UID. Crossplane will not take such a CRD over, ' +
      'and the garbage collector deletes one whose owners are all gone.',
    remedy: `Remove the references to ${revision} and other owners that are gone. An active revision then adopts the CRDs.`,
    repair: {
      patches: objects.map((object) => ({
        object,
        patch: { metadata: { ownerReferences: ownersOf(object).filter((owner) => !isDangling(owner)) } },
      })),
    },
  }));
}

/**
 * Reports provider CRDs that no revision controls. `managed` names the CRDs of managed resources, which are reported
 * even if no package owns them.
 */
export function uncontrolledCrdFindings(
  state: ClusterState,
  managed: ReadonlySet<string>,
  usage: ObjectCounts,
): Diagnosis[] {
  const owners = new Map(state.packages.flatMap((pkg) => state.crdsOf(keyOf(pkg)).map((crd) => [crd, pkg] as const)));
  const uncontrolled = state.crds.filter(
    (crd) => !controllerOf(crd) && !isDeleting(crd) && (owners.has(crd) || managed.has(crd.metadata.name)),
  );
  return [...groupBy(uncontrolled, (crd) => owners.get(crd))].map(([pkg, crds]) => {
    const used = crds.filter(({ metadata }) => usage.get(metadata.name) !== 0);
    const { cause, remedy } = explainMissingController(state, pkg);
    return {
      code: 'NoController',
      subject: pkg?.metadata.name ?? 'CRDs without a package',
      severity: used.length > 0 ? 'problem' : 'note',
      summary:
        used.length > 0
          ? `${namesWithVerb(used)} controlled by no revision, so nothing reconciles the objects.`
          : `${namesWithVerb(crds)} empty, and controlled by no revision.`,
      cause,
      remedy,
      packages: pkg && [keyOf(pkg)],
    };
  });
}

/** Explains why `pkg`, which owns some CRDs, does not control them. `pkg` is undefined if no package owns them. */
function explainMissingController(state: ClusterState, pkg: Package | undefined): Pick<Diagnosis, 'cause' | 'remedy'> {
  const adoption = 'Install a package that contains these CRDs; it adopts them.';
  if (!pkg) return { cause: 'Their Provider was deleted and left them behind.', remedy: adoption };
  const { name } = pkg.metadata;
  const active = state.revisionsOf(keyOf(pkg)).find(isActive);
  if (!active) {
    const remedy = standbyAdvice(keyOf(pkg), state) ?? `Activate ${name} or, in a migration, go on with xfam migrate.`;
    return { cause: `${name} owns them, but is staged or deactivated.`, remedy };
  }
  const health = conditionOf(active, 'RevisionHealthy') ?? conditionOf(active, 'Healthy');
  return health?.status === 'False'
    ? { cause: `${name} cannot take them: ${health.message ?? health.reason}`, remedy: `Make ${name} healthy.` }
    : { cause: `The version of ${name} that runs no longer contains them.`, remedy: adoption };
}

/** Reports CRDs that are being deleted: a warning if empty, and otherwise a problem. */
export function terminatingCrdFindings(crds: readonly KubeObject[], usage: ObjectCounts): Diagnosis[] {
  return crds.filter(isDeleting).flatMap(({ metadata: { name } }): Diagnosis[] => {
    const objects = usage.get(name);
    const common = {
      code: 'TerminatingCrd',
      subject: name,
      cause: 'The CRD was deleted, by hand or with its last owner. A deletion cannot be cancelled.',
    } as const;
    if (objects === 0) {
      const remedy = 'Wait, as the CRD has no objects. If it stays, look at its finalizers.';
      return [{ ...common, severity: 'warning', summary: `${name} is being deleted.`, remedy }];
    }
    const remedy =
      `To keep the external resources, stop the provider now. Save the objects (kubectl get ${name} -A -o yaml), remove their ` +
      'finalizers, and apply them again once the CRD is back. A provider that runs carries out their deletion.';
    const held = typeof objects === 'number' ? count(objects, 'object') : 'whatever objects it holds';
    return [{ ...common, severity: 'problem', summary: `${name} is being deleted, with ${held}.`, remedy }];
  });
}

/** Returns the start of a sentence about these objects, such as `a and b are`. */
function namesWithVerb(objects: readonly KubeObject[]): string {
  const names = [...new Set(objects.map(({ metadata }) => metadata.name))];
  return `${listOf(names, 3)} ${names.length === 1 ? 'is' : 'are'}`;
}
