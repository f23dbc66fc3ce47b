// Compares the files with the cluster's objects to find the requested writes, before any package is fetched.
import { idOf, isDeleting } from '../../../apis/kubernetes.ts';
import { APPLY_SET_LABEL, labelOf, MANAGED_LABEL, MEMBER_LABEL, UNDELETE } from '../../../apis/metadata.ts';
import { FUNCTIONS_FORBIDDEN } from '../../cluster/functions.ts';
import { valueAt } from '../../format/manifests/document.ts';
import type { Files } from '../../format/manifests/files.ts';
import { DECLARED_KINDS, declaredKind, type Declared } from '../../format/manifests/kinds.ts';
import { typeOf } from '../../format/manifests/objects.ts';
import { listOf } from '../../util/text.ts';
import type { PlanTarget } from './context.ts';
import { computeEdits, pruneBase, pruneSet, type DeclaredChange, type PruneResult } from './edits.ts';
import { Notice } from './model.ts';
import { manifestFinder } from './pruned-objects.ts';

export interface PlanRequest {
  readonly files: Files;
  /** The name under which an apply records what it creates. */
  readonly set: string;
  /** Remove what `set` has and the files lack. */
  readonly prune?: boolean;
  /** True if `xfam apply` is going to write the plan. */
  readonly isApplying?: boolean;
  /** The files that a GitOps tool had before. */
  readonly base?: Files;
}

/** The creates, updates and prunes that the files ask for, with notices on objects that something else also owns. */
export function computeRequestedEdits(
  target: PlanTarget,
  request: PlanRequest,
): { edits: DeclaredChange[]; notices: Notice[] } {
  const objects = new Map(target.before.list(...DECLARED_KINDS).map((object) => [idOf(object), object]));
  const { files, set } = request;
  const base = request.base && [...request.base.manifests.map(({ object }) => idOf(object)), ...request.base.rejected];
  const wanted = new Set(files.manifests.map(({ object }) => idOf(object)));
  const writes = computeEdits(files.manifests, objects, set);
  const nothing: PruneResult = { edits: [], exempt: [] };
  const pruning = base ? pruneBase(objects, wanted, base) : request.prune ? pruneSet(objects, wanted, set) : nothing;
  // Without a cluster, nothing can be said about the other kinds but that they are pruned.
  const findInFiles = manifestFinder(files.others);
  const unchecked = (target.kube ? [] : (request.base?.others ?? []))
    .filter((document) => typeOf(document).kind && !findInFiles(document.value))
    .map((document) => `${typeOf(document).kind}/${String(valueAt(document.value, ['metadata', 'name']))}`);
  const absent = [...(base ?? []).filter((id) => !wanted.has(id) && !objects.has(id)), ...unchecked];
  const notices = [
    ...unservedKindNotices(target, writes),
    ...(target.functions === 'forbidden' ? [Notice.note('FunctionsUnread', FUNCTIONS_FORBIDDEN)] : []),
    ...[...wanted].flatMap((id) => competingOwnerNotices(objects, id, writes, request)),
    ...lostLabelNotices(request),
    ...pruning.exempt.map(({ object, annotation }) =>
      Notice.note('PruneExempt', `it stays, as ${annotation} says.`, idOf(object)),
    ),
    ...(absent.length > 0
      ? [Notice.note('OnlyInBase', `Only in the base, and pruned wherever they exist: ${listOf(absent)}.`)]
      : []),
  ];
  return { edits: [...writes, ...pruning.edits], notices };
}

/** Warns if the cluster has no package manager, or lacks the CRD of a kind that is to be written. */
function unservedKindNotices({ kube, before }: PlanTarget, writes: readonly DeclaredChange[]): Notice[] {
  if (!kube) return [];
  if (before.manager === 'none') {
    const message = 'This is what xfam would do. Install it before you apply the files.';
    return [Notice.breaks('NotServed', message)];
  }
  const kinds = [...new Set(writes.map(({ object }) => declaredKind(object)))].filter((kind) => !before.serves(kind));
  const remedy =
    "Beside Crossplane, xfam run --only families serves xfam's kinds, and --pin writes a family as plain Providers.";
  const message = `The cluster does not serve ${listOf(kinds.map(({ kind }) => kind))}. ${remedy}`;
  return kinds.length > 0 ? [Notice.breaks('NotServed', message)] : [];
}

/**
 * Warns when a manifest loses `xfam.dev/managed=true`. This cluster keeps xfam, but one rebuilt from the files does
 * not.
 */
function lostLabelNotices({ files, base }: PlanRequest): Notice[] {
  const wasLabelled = new Set(
    base?.manifests.filter(({ object }) => labelOf(object, MANAGED_LABEL) === 'true').map(({ object }) => idOf(object)),
  );
  const message = `it loses the label ${MANAGED_LABEL}. xfam goes on managing it here, but a cluster that is built from these files would leave it to Crossplane. Put the label back, or set it to "false" to hand it back.`;
  return files.manifests
    .filter(({ object }) => wasLabelled.has(idOf(object)) && labelOf(object, MANAGED_LABEL) === undefined)
    .map(({ object }) => Notice.warning('LabelRemoved', message, idOf(object)));
}

/** Reports a declared object that is being deleted, or that a ProviderFamily or another apply set also manages. */
function competingOwnerNotices(
  objects: ReadonlyMap<string, Declared>,
  subject: string,
  writes: readonly DeclaredChange[],
  { set, base }: PlanRequest,
): Notice[] {
  const live = objects.get(subject);
  if (live && isDeleting(live)) {
    const remedy = live.metadata.finalizers?.some((finalizer) => finalizer.startsWith('xfam.dev/'))
      ? `Declaring it does not end the deletion. If that was a mistake, annotate it ${UNDELETE}=true, which takes it back.`
      : 'It can be created again once it is gone.';
    // With a base, this is the revert of a prune, which has to be merged before the object can come back for good.
    return [
      { severity: base ? 'warning' : 'hold', code: 'BeingDeleted', subject, message: `it is being deleted. ${remedy}` },
    ];
  }
  if (!live || !writes.some((edit) => edit.action === 'update' && edit.live === live)) return [];
  const [family, owner] = [labelOf(live, MEMBER_LABEL), labelOf(live, APPLY_SET_LABEL) ?? set];
  const warning = (code: string, message: string): Notice[] => [Notice.warning(code, message, subject)];
  if (family && objects.has(`ProviderFamily/${family}`)) {
    return warning(
      'KeptByFamily',
      `ProviderFamily ${family} keeps it, and its settings win. Change the family instead.`,
    );
  }
  return owner === set
    ? []
    : warning('OtherSet', `it belongs to the set "${owner}", and a prune of that set can remove it.`);
}
