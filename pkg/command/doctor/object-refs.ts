// Finds revisions whose `status.objectRefs` is incomplete. Crossplane grants a provider only the kinds in that list.
import { createHash } from 'node:crypto';
import { isConditionTrue } from '../../../apis/conditions.ts';
import { isControlledBy, isDeleting, isOwnedBy, namesOf } from '../../../apis/kubernetes.ts';
import { annotationOf, DIGEST } from '../../../apis/metadata.ts';
import { packageKeyOf, hasRuntime } from '../../../apis/package-kinds.ts';
import { type Revision, isActive } from '../../../apis/revision.ts';
import { hasRegistry } from '../../client/oci/reference.ts';
import type { PackageSource } from '../../format/xpkg/content.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { messageOf } from '../../util/errors.ts';
import { mapParallel } from '../../util/parallel.ts';
import { listOf } from '../../util/text.ts';
import { type Diagnosis, notChecked } from './diagnosis.ts';

/** Reports CRDs that an active revision controls but omits from `status.objectRefs`. */
export function unlistedCrdFindings(state: ClusterState): Diagnosis[] {
  return state.revisions.filter(isActive).flatMap((revision) => {
    const missing = state
      .crdsOf(packageKeyOf(revision))
      .filter((crd) => isControlledBy(crd, revision) && !isListed(crd.metadata.name, revision))
      .flatMap((crd) => state.withMrd(crd).findLast((definition) => isOwnedBy(definition, revision)) ?? []);
    if (missing.length === 0 || isDeleting(revision) || revision.kind === 'FunctionRevision') return [];
    const added = missing.map(({ apiVersion, kind, metadata: { name, uid } }) => ({ apiVersion, kind, name, uid }));
    const objectRefs = [...(revision.status?.objectRefs ?? []), ...added];
    return {
      ...truncatedRefsFinding(revision, namesOf(missing)),
      cause:
        "Its status was lost in a restore, or written from a damaged cache. Crossplane's RBAC manager grants only what is listed.",
      remedy: `Add the CRDs that ${revision.metadata.name} controls to its status.objectRefs.`,
      repair: { patches: [{ object: revision, patch: { status: { objectRefs } } }] },
    };
  });
}

/**
 * Downloads the package of each healthy revision of Crossplane's, and reports the CRDs in it that were not installed.
 * xfam's revisions are skipped, because xfam verifies its package cache. With no `source`, nothing is checked.
 */
export async function uninstalledCrdFindings(
  source: PackageSource | undefined,
  state: ClusterState,
): Promise<Diagnosis[]> {
  if (!source) return [];
  const revisions = state.revisions
    .filter((one) => hasRuntime(one) && isActive(one) && !annotationOf(one, DIGEST) && hasRegistry(one.spec.image))
    .filter((one) => isConditionTrue(one, 'RevisionHealthy') || isConditionTrue(one, 'Healthy'));
  const failures = new Map<string, string>();
  const findings = await mapParallel(revisions, 4, async (revision): Promise<Diagnosis[]> => {
    const { metadata, spec } = revision;
    const pullSecrets = spec.packagePullSecrets?.map(({ name }) => name);
    const content = await source
      .load(spec.image, { pullSecrets })
      .catch((error: unknown) => void failures.set(metadata.name, messageOf(error)));
    // Skip a tag that has moved to another digest: that package is not the one this revision installed.
    if (!content || !isNamedAfter(revision, content.digest, state)) return [];
    const controlled = new Set(namesOf(state.crds.filter((crd) => isControlledBy(crd, revision))));
    const missing = content.objects.flatMap(({ crd, name }) =>
      crd && !controlled.has(name) && !isListed(name, revision) ? name : [],
    );
    const cause = 'The package contains these CRDs, so Crossplane has read only a part of it, as from a damaged cache.';
    const remedy = "Delete Crossplane's pod, which empties its package cache.";
    return missing.length > 0 ? [{ ...truncatedRefsFinding(revision, missing), cause, remedy }] : [];
  });
  const [failure] = failures.values();
  const unread = `The packages of ${listOf([...failures.keys()], 3)}`;
  return findings
    .flat()
    .concat(failure ? notChecked(unread, failure, 'Log in to the registry, or add --offline.') : []);
}

function isListed(name: string, { status }: Revision): boolean {
  return status?.objectRefs?.some((reference) => reference.name === name) ?? false;
}

function truncatedRefsFinding({ metadata }: Revision, missing: readonly string[]) {
  const summary = `The objectRefs of ${metadata.name} lack ${listOf(missing, 3)}.`;
  return { code: 'TruncatedObjectRefs', subject: metadata.name, severity: 'problem', summary } as const;
}

/** Whether the revision's name comes from `digest`. Crossplane 2.4 hashes the digest with a generation of the package. */
function isNamedAfter(revision: Revision, digest: string, state: ClusterState): boolean {
  const hex = digest.slice('sha256:'.length);
  const length = state.packageOf(packageKeyOf(revision))?.metadata.generation ?? 0;
  const hashes = Array.from({ length }, (_, at) =>
    createHash('sha256')
      .update(`${hex}|${at + 1}`)
      .digest('hex'),
  );
  return [hex, ...hashes].some((id) => revision.metadata.name.endsWith(id.slice(0, 12)));
}
