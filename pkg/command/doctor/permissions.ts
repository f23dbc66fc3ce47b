// Checks with SubjectAccessReviews that each running provider has the permissions that it needs.
import { splitCrdName } from '../../../apis/crd.ts';
import { isControlledBy } from '../../../apis/kubernetes.ts';
import { hasRoles, packageKeyOf } from '../../../apis/package-kinds.ts';
import { isActive, packageNameOf, type Revision } from '../../../apis/revision.ts';
import { isAllowed, type Access } from '../../cluster/access.ts';
import type { ClusterClient } from '../../cluster/read.ts';
import { isConfigCrd } from '../../format/crd/selection.ts';
import { findFamilyExclusions, familyOf } from '../../model/rbac/membership.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { groupBy } from '../../util/collections.ts';
import { mapParallel } from '../../util/parallel.ts';
import { listOf } from '../../util/text.ts';
import type { Diagnosis } from './diagnosis.ts';

export interface AccessCheck extends Access {
  readonly revision: Revision;
  /** The kind belongs to another member of the family, such as its ProviderConfig. */
  readonly shared?: boolean;
}

/**
 * Lists the permissions to check for each running provider. `watch` is checked on every kind. Other verbs are checked
 * on one kind of each API group, because roles grant them by group.
 */
export function listAccessChecks(state: ClusterState): AccessCheck[] {
  const active = state.revisions.filter(hasRoles).filter(isActive);
  const controlledCrds = (revision: Revision) =>
    state.crdsOf(packageKeyOf(revision)).flatMap((crd) => (isControlledBy(crd, revision) ? [crd.metadata.name] : []));
  const configs = new Map(
    [...groupBy(active, familyOf)].map(([family, members]) => [
      family,
      family ? members.flatMap(controlledCrds).filter(isConfigCrd) : [],
    ]),
  );
  return active.flatMap((revision) => {
    const deployment = state.deploymentsOf(revision)[0];
    if (!deployment) return [];
    const asker = { revision, account: deployment.spec?.template.spec?.serviceAccountName ?? 'default' };
    const own = controlledCrds(revision);
    const samples = [...groupBy(own, (name) => splitCrdName(name).group).values()].flatMap((names) =>
      names.slice(0, 1),
    );
    const shared = configs.get(familyOf(revision))?.filter((name) => !own.includes(name)) ?? [];
    return [
      ...own.map((resource) => ({ ...asker, verb: 'watch', resource })),
      ...samples.flatMap((resource) => [
        { ...asker, verb: 'list', resource },
        { ...asker, verb: 'update', resource },
        { ...asker, verb: 'update', resource, subresource: 'status' },
      ]),
      ...shared.map((resource) => ({
        ...asker,
        verb: resource.includes('usages.') ? 'create' : 'watch',
        resource,
        shared: true,
      })),
      ...(own.length > 0 ? [{ ...asker, verb: 'get', resource: 'secrets' }] : []),
    ];
  });
}

/** Sends a SubjectAccessReview for each check, and returns the checks that were denied. */
export async function findDeniedAccess(client: ClusterClient, checks: readonly AccessCheck[]): Promise<AccessCheck[]> {
  const allowed = await mapParallel(checks, 8, (check) => isAllowed(client, check));
  return checks.filter((_, index) => !allowed[index]);
}

/** Returns one finding for each revision that was denied a permission. */
export function permissionFindings(state: ClusterState, denied: readonly AccessCheck[]): Diagnosis[] {
  const exclusions = findFamilyExclusions(state.revisions, state.identities);
  return [...groupBy(denied, ({ revision }) => revision)].map(([revision, checks]) => {
    const acts = checks.map(
      ({ verb, resource, subresource }) => `${verb} ${resource}${subresource ? `/${subresource}` : ''}`,
    );
    const excluded = checks.every(({ shared }) => shared) ? exclusions.get(revision.metadata.name) : undefined;
    return {
      code: 'MissingPermissions',
      subject: packageNameOf(revision),
      severity: 'problem',
      summary: `${packageNameOf(revision)}, as ServiceAccount ${checks[0]?.account}, may not ${listOf(acts, 3)}.`,
      cause:
        excluded ?? 'No RBAC manager is running, it lacks permissions itself, or it works from truncated objectRefs.',
      remedy: excluded
        ? 'Take it from the same registry and organisation as its config provider.'
        : 'Check the RBAC manager, or grant the roles by hand: xfam rbac | kubectl apply -f -',
    };
  });
}
