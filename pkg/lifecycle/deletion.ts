// What becomes of a deleted package's objects.
import { isDeleting, type KubeObject } from '../../apis/kubernetes.ts';
import { annotationOf, labelOf, ON_DELETE, OWNER_LABEL } from '../../apis/marks.ts';
import type { Package } from '../../apis/package.ts';
import { packageNameOf } from '../../apis/revision.ts';
import { heirsOf, holdsObjects, released, rivalOf, type Owners } from '../crd/ownership.ts';
import { count, listOf } from '../util/text.ts';
import { editOf } from './edits.ts';
import type { ClusterView, Edit, Subject } from './state.ts';

/** How many objects each CRD holds, or why that is unknown. */
export type Census = ReadonlyMap<string, number | { readonly unknown: string }>;

export type DeletionPolicy = 'Protect' | 'Orphan' | 'Delete';

/** Any other value than the two exact words protects. */
export function deletionPolicyOf(pkg: Package | undefined): DeletionPolicy {
  const value = annotationOf(pkg, ON_DELETE);
  return value === 'Orphan' || value === 'Delete' ? value : 'Protect';
}

/** The CRDs among `belongings` that would be left with nobody if package `key` went. */
export function withoutHeir(belongings: readonly KubeObject[], key: string, owners: Owners): KubeObject[] {
  return belongings.filter(
    (live) => holdsObjects(live) && !rivalOf(live, key, owners) && heirsOf(live, key, owners).length === 0,
  );
}

/** The CRDs that hold objects. One that could not be counted does. */
export function occupied(crds: readonly KubeObject[], census: Census): KubeObject[] {
  return crds.filter((crd) => census.get(crd.metadata.name) !== 0);
}

/** Takes the package off an object that outlives it, and names the heir in its label. */
export function leave(live: KubeObject, { key, name }: Subject, view: ClusterView): Edit | undefined {
  if (isDeleting(live)) return undefined;
  const [heir] = heirsOf(live, key, view);
  const label = labelOf(live, OWNER_LABEL) === name ? { [OWNER_LABEL]: heir && packageNameOf(heir) } : {};
  return editOf(live, {
    metadata: { ownerReferences: released(live, { key, anchor: view.anchor }, view), labels: label },
  });
}

export function waitingMessage(pkg: Package | undefined, crds: readonly KubeObject[], census: Census): string {
  const kinds = crds
    .map(({ metadata }) => metadata.name)
    .sort()
    .map((name) => {
      const amount = census.get(name) ?? { unknown: 'no answer' };
      return `${name} (${typeof amount === 'number' ? count(amount, 'object') : `cannot be counted: ${amount.unknown}`})`;
    });
  if (deletionPolicyOf(pkg) === 'Delete') {
    return `deleting ${listOf(kinds, 10)}, as ${ON_DELETE} says. The runtime stays until their finalizers have run.`;
  }
  const value = annotationOf(pkg, ON_DELETE);
  const misspelt = value === undefined ? '' : ` Its present value, ${JSON.stringify(value)}, is neither.`;
  return (
    `deletion waits for ${listOf(kinds, 10)}. Delete those objects, or install a package that takes these CRDs over. ` +
    `Or set the annotation ${ON_DELETE} to Orphan, which keeps CRDs and objects for a later package to adopt, ` +
    `or to Delete, which destroys them.${misspelt}`
  );
}
