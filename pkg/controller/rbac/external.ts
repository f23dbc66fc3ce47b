// For a manager that does not do the RBAC job: checks that an RBAC manager in another process, or an administrator, has
// granted a provider its permissions.
import { CLUSTER_ROLE_BINDINGS } from '../../../apis/builtin.ts';
import { isConditionTrue } from '../../../apis/conditions.ts';
import { annotationOf, COMMITTED_AT } from '../../../apis/metadata.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import { isAllowed } from '../../cluster/access.ts';
import { resolveGrantee, revisionRoleNames } from '../../model/rbac/revision.ts';
import { accountName, findRuntimeSettings } from '../../model/runtime/settings.ts';
import { hashOf } from '../../util/hash.ts';
import type { Context } from '../context.ts';
import type { RevisionRoles } from '../ports.ts';

/** The RBAC manager writes a revision's roles a second after its last CRD. */
const RETRY_MS = 1200;
/** How long after a cutover the RBAC manager is expected to have written them. */
const PATIENCE_MS = 10_000;

/**
 * Asks the API server what the provider's ServiceAccount may do, so that the manager needs no right to read roles. It
 * asks again whenever the account, the revision's kinds or its ClusterRoleBinding change.
 */
export async function externalRoles(context: Context): Promise<RevisionRoles> {
  await context.cluster.watch([CLUSTER_ROLE_BINDINGS]);
  /** By package: the hash of the account, kinds and binding that were last found in order. */
  const confirmed = new Map<string, string>();
  return {
    isExternal: true,
    defer() {},
    async ensure(revision, state) {
      const settings = !state.environment.externalRuntime && findRuntimeSettings(revision, state);
      if (!settings) return { ready: true };
      const [key, account, { kinds }] = [
        packageKeyOf(revision),
        accountName(settings),
        resolveGrantee(revision, state),
      ];
      const binding = state.get(CLUSTER_ROLE_BINDINGS, revisionRoleNames(revision.metadata.name).system);
      const isBound = binding?.subjects?.some(({ name }) => name === account) ?? false;
      const inputs = hashOf([revision.metadata.uid, account, kinds, isBound]);
      // After a restart of the manager, a provider that is healthy and bound needs no request.
      if (
        !confirmed.has(key) &&
        isBound &&
        isConditionTrue(revision, 'RuntimeHealthy') &&
        state.deploymentsOf(revision).length > 0
      )
        confirmed.set(key, inputs);
      if (kinds.length === 0 || confirmed.get(key) === inputs) return { ready: true };

      const isEarly = context.now().getTime() - Date.parse(annotationOf(revision, COMMITTED_AT) ?? '') < PATIENCE_MS;
      const version = (name: string) => Number(state.crd(name)?.metadata.resourceVersion);
      const newestFirst = kinds.toSorted((a, b) => version(b) - version(a));
      // The revision's role covers every kind that it had when the role was written, so the newest kind stands for all.
      // Without that role, the account may still have an earlier revision's, or an administrator's own.
      const asked = isBound ? newestFirst.slice(0, 1) : newestFirst;
      const isBindingDue = !isBound && isEarly && context.waitForRbac;
      const denied = isBindingDue ? asked[0] : await findDeniedKind(context, account, asked);
      confirmed.set(key, denied === undefined ? inputs : '');
      if (denied === undefined) return { ready: true };
      const remedy = context.waitForRbac
        ? 'Check that the RBAC manager runs.'
        : 'Run an RBAC manager, or grant the roles with: xfam rbac | kubectl apply -f -';
      const message = `ServiceAccount ${account} may not use ${denied} yet. ${remedy}`;
      return { ready: false, message, retryAfterMs: isEarly || isBound ? RETRY_MS : 5 * RETRY_MS };
    },
  };
}

/** The first of the CRDs whose objects the ServiceAccount may not watch. */
async function findDeniedKind(context: Context, account: string, crds: readonly string[]) {
  for (const resource of crds) if (!(await isAllowed(context, { account, verb: 'watch', resource }))) return resource;
  return undefined;
}
