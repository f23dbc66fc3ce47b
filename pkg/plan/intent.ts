// From the files to the writes that they ask for, before any package is looked at.
import { isDeleting } from '../../apis/kubernetes.ts';
import { APPLY_SET_LABEL, labelOf, MEMBER_LABEL } from '../../apis/marks.ts';
import { hasStatus } from '../kube/errors.ts';
import { listOf } from '../util/text.ts';
import type { Cluster } from './cluster.ts';
import { editsFor, pruneBase, pruneSet, type Edit, type Pruning } from './edits.ts';
import type { Files } from './files.ts';
import { idOf, kindOf, type Declared } from './kinds.ts';
import type { Notice } from './model.ts';
import { write } from './write.ts';

export interface Request {
  readonly files: Files;
  /** The name under which an apply records what it creates. */
  readonly set: string;
  /** Remove what `set` has and the files lack. */
  readonly prune?: boolean;
  /** The files that a GitOps tool had before. */
  readonly base?: readonly Declared[];
}

export function intentOf(cluster: Cluster, request: Request): { edits: Edit[]; notices: Notice[] } {
  const { files, set, base } = request;
  const wanted = new Set(files.manifests.map(({ object }) => idOf(object)));
  const writes = editsFor(files.manifests, cluster.objects, set);
  const nothing: Pruning = { edits: [], exempt: [] };
  const pruning = base
    ? pruneBase(cluster.objects, wanted, base)
    : request.prune
      ? pruneSet(cluster.objects, wanted, set)
      : nothing;
  const absent = (base ?? []).map(idOf).filter((id) => !wanted.has(id) && !cluster.objects.has(id));
  const note = (code: string, message: string, subject?: string): Notice => ({
    severity: 'note',
    code,
    subject,
    message,
  });
  const notices = [
    ...servingNotices(cluster, writes),
    ...[...wanted].flatMap((id) => claimNotices(cluster, id, writes, set)),
    ...pruning.exempt.map(({ object, annotation }) =>
      note('PruneExempt', `it stays, as ${annotation} says.`, idOf(object)),
    ),
    ...(absent.length > 0
      ? [note('OnlyInBase', `Only in the base, and pruned wherever they exist: ${listOf(absent)}.`)]
      : []),
  ];
  return { edits: [...writes, ...pruning.edits], notices };
}

function servingNotices({ kube, manager, serves }: Cluster, writes: readonly Edit[]): Notice[] {
  if (!kube) return [];
  if (manager === 'none') {
    const message = 'This is what xfam would do. Install it before you apply the files.';
    return [{ severity: 'warning', code: 'NotServed', message }];
  }
  const kinds = [...new Set(writes.map(({ object }) => kindOf(object)))].filter((kind) => !serves(kind));
  const remedy =
    "Beside Crossplane, xfam run --only families serves xfam's kinds, and --pin writes a family as plain Providers.";
  const message = `The cluster does not serve ${listOf(kinds.map(({ kind }) => kind))}. ${remedy}`;
  return kinds.length > 0 ? [{ severity: 'warning', code: 'NotServed', message }] : [];
}

/** Says what else has a claim on an object that the files declare. */
function claimNotices(cluster: Cluster, subject: string, writes: readonly Edit[], set: string): Notice[] {
  const live = cluster.objects.get(subject);
  if (live && isDeleting(live)) {
    return [
      { severity: 'hold', code: 'BeingDeleted', subject, message: 'it is being deleted. Apply again once it is gone.' },
    ];
  }
  if (!live || !writes.some((edit) => edit.action === 'update' && edit.live === live)) return [];
  const [family, owner] = [labelOf(live, MEMBER_LABEL), labelOf(live, APPLY_SET_LABEL) ?? set];
  const warning = (code: string, message: string): Notice[] => [{ severity: 'warning', code, subject, message }];
  if (family && cluster.objects.has(`ProviderFamily/${family}`)) {
    return warning(
      'KeptByFamily',
      `ProviderFamily ${family} keeps it, and its settings win. Change the family instead.`,
    );
  }
  return owner === set
    ? []
    : warning('OtherSet', `it belongs to the set "${owner}", and a prune of that set can remove it.`);
}

/** Sends each write as a dry run, which passes it through the API server's validation and admission. */
export async function tryOut({ kube, serves }: Cluster, edits: readonly Edit[]): Promise<Notice[]> {
  const notices: Notice[] = [];
  for (const edit of edits.filter(({ action, object }) => action !== 'delete' && serves(kindOf(object)))) {
    try {
      if (kube) await write(kube, edit, { dryRun: true });
    } catch (error) {
      if (!hasStatus(error, 400, 403, 422)) throw error;
      notices.push({ severity: 'refusal', code: 'DryRunRefused', subject: idOf(edit.object), message: error.message });
    }
  }
  return notices;
}
