// Waits for an RBAC manager that runs as another process.
import { ACCESS_REVIEWS } from '../../../apis/builtin.ts';
import { splitCrdName } from '../../../apis/crd.ts';
import { apiVersionOf } from '../../../apis/kubernetes.ts';
import { annotationOf, COMMITTED_AT } from '../../../apis/metadata.ts';
import { resolveGrantee } from '../../model/rbac/revision.ts';
import type { Context } from '../context.ts';
import type { RevisionRoles } from '../ports.ts';

/** The RBAC manager waits a second for a revision's CRDs to be still. */
const RETRY_MS = 1200;
const PATIENCE_MS = 10_000;

/** Asks what the account may do, so that it needs no right to read roles. Once there is a Deployment, it asks no more. */
export function externalRoles(context: Context): RevisionRoles {
  const { kube, cluster, namespace } = context;
  return {
    isExternal: true,
    defer() {},
    async ensure(revision) {
      const { state } = cluster;
      const { kinds, accounts } = resolveGrantee(revision, state);
      const [account] = accounts;
      // A role covers all the kinds that a revision had when it was written, so the last one tells.
      const version = (name: string) => Number(state.crd(name)?.metadata.resourceVersion);
      const last = kinds.toSorted((a, b) => version(a) - version(b)).at(-1);
      const isNeeded = !state.environment.externalRuntime && state.deploymentsOf(revision).length === 0;
      if (!isNeeded || account === undefined || last === undefined) return { ready: true };

      const { group, plural } = splitCrdName(last);
      const { status } = await kube.objects(ACCESS_REVIEWS).create({
        apiVersion: apiVersionOf(ACCESS_REVIEWS),
        kind: ACCESS_REVIEWS.kind,
        metadata: { name: '' },
        spec: {
          user: `system:serviceaccount:${namespace}:${account}`,
          resourceAttributes: { group, resource: plural, verb: 'watch' },
        },
      });
      if (status?.allowed) return { ready: true };
      const waitedMs = context.now().getTime() - Date.parse(annotationOf(revision, COMMITTED_AT) ?? '');
      const message = `The RBAC manager has not yet let ServiceAccount ${account} use its kinds. Check that it runs.`;
      return { ready: false, message, retryAfterMs: waitedMs < PATIENCE_MS ? RETRY_MS : 3 * RETRY_MS };
    },
  };
}
