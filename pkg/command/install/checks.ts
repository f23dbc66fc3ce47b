// What `xfam install` checks in the cluster before it changes anything. Each check returns its problems.
import { CLUSTER_ROLES, DEPLOYMENTS, NAMESPACES, PODS, SECRETS, SELF_ACCESS_REVIEWS } from '../../../apis/builtin.ts';
import { apiVersionOf, type KubeObject, type Resource } from '../../../apis/kubernetes.ts';
import { annotationOf } from '../../../apis/metadata.ts';
import { ifForbidden } from '../../client/kube/errors.ts';
import { qualifiedName } from '../../client/kube/wire.ts';
import {
  CHART_SELECTOR,
  HELM_RELEASE_NAME,
  HELM_RELEASE_NAMESPACE,
  isAggregationLeftover,
} from '../../cluster/chart.ts';
import { resourceOfObject } from '../../cluster/kinds.ts';
import type { ClusterClient } from '../../cluster/read.ts';
import { groupBy } from '../../util/collections.ts';
import { mapParallel } from '../../util/parallel.ts';
import { listOf } from '../../util/text.ts';

const OLDEST_MINOR = 27;
/** ValidatingAdmissionPolicy is served from this version of Kubernetes on. */
const ADMISSION_POLICY_MINOR = 30;

/** Judges the API server's `gitVersion`, such as `v1.29.3-eks-adc7111`. */
export function checkKubernetesVersion(gitVersion: string): { problems: string[]; warnings: string[] } {
  const minor = Number(/^v1\.(\d+)/.exec(gitVersion)?.[1] ?? Infinity);
  const runs = `The cluster runs Kubernetes ${gitVersion}`;
  if (minor < OLDEST_MINOR) return { problems: [`${runs}. xfam needs 1.${OLDEST_MINOR} or later.`], warnings: [] };
  const warning = `${runs}. xfam can take Providers from Crossplane only on 1.${ADMISSION_POLICY_MINOR} or later.`;
  return { problems: [], warnings: minor < ADMISSION_POLICY_MINOR ? [warning] : [] };
}

function resourceToApply(object: KubeObject): Resource {
  return { ...resourceOfObject(object), namespaced: object.metadata.namespace !== undefined };
}

/** Asks the API server whether the user may do what Helm will do to install `rendered`. */
export async function checkRights({ kube, namespace }: ClusterClient, rendered: readonly KubeObject[]) {
  const hasNamespace = await kube.metadata(NAMESPACES).get(namespace).catch(ifForbidden(true));
  const resources = new Map(rendered.map((object) => [object.kind, resourceToApply(object)]));
  const needs: (readonly [Resource<KubeObject>, string[]])[] = [
    ...[...resources.values()].map((resource) => [resource, ['get', 'create', 'patch']] as [Resource, string[]]),
    // The chart's roles hold rights that the user may lack.
    [CLUSTER_ROLES, ['escalate', 'bind']],
    // Helm keeps its record of the release in Secrets.
    [SECRETS, ['list', 'create', 'update']],
    [PODS, ['list']],
    [NAMESPACES, hasNamespace ? [] : ['create']],
  ];
  const requests = needs.flatMap(([resource, verbs]) => verbs.map((verb) => ({ resource, verb })));
  const denied = await mapParallel(requests, 8, async ({ resource, verb }) => {
    const { group, plural, namespaced } = resource;
    const { status } = await kube.objects(SELF_ACCESS_REVIEWS).create({
      apiVersion: apiVersionOf(SELF_ACCESS_REVIEWS),
      kind: SELF_ACCESS_REVIEWS.kind,
      metadata: { name: '' },
      spec: { resourceAttributes: { group, resource: plural, verb, ...(namespaced && { namespace }) } },
    });
    return status?.allowed ? [] : [{ verb, subject: qualifiedName(resource) + (namespaced ? ` in ${namespace}` : '') }];
  });
  return [...groupBy(denied.flat(), ({ subject }) => subject)].map(
    ([subject, all]) =>
      `You may not ${listOf([...new Set(all.map(({ verb }) => verb))])} ${subject}. Install xfam as a cluster administrator.`,
  );
}

/**
 * Finds objects that the chart would overwrite, and managers of xfam's in other namespaces. `leftovers` are roles of
 * an earlier install that Kubernetes created again; they can be deleted.
 */
export async function checkClashes(cluster: ClusterClient, releaseName: string, rendered: readonly KubeObject[]) {
  const { kube, namespace } = cluster;
  const live = await mapParallel(rendered, 8, (object) =>
    kube.metadata(resourceToApply(object)).get(object.metadata.name, { namespace }).catch(ifForbidden(undefined)),
  );
  const foreign = live
    .filter((object) => object !== undefined)
    .filter(
      (it) =>
        annotationOf(it, HELM_RELEASE_NAME) !== releaseName || annotationOf(it, HELM_RELEASE_NAMESPACE) !== namespace,
    );
  const managers = await kube.metadata(DEPLOYMENTS).list({ labelSelector: CHART_SELECTOR }).catch(ifForbidden([]));
  const otherNamespaces = new Set(managers.map(({ metadata }) => metadata.namespace).filter((it) => it !== namespace));
  const problems = [
    ...[...otherNamespaces].map((other) => `xfam is installed in ${other}. Run xfam uninstall -n ${other} first.`),
    ...foreign.filter((object) => !isAggregationLeftover(object)).map(describeClash),
  ];
  return { problems, leftovers: foreign.filter(isAggregationLeftover) };
}

function describeClash(object: KubeObject): string {
  const owner = annotationOf(object, HELM_RELEASE_NAME);
  const subject = `${object.kind} ${object.metadata.name} exists and belongs to ${owner ? `the Helm release ${owner}` : 'no Helm release'}.`;
  return object.metadata.name.includes('xfam')
    ? `${subject} If a GitOps tool installs xfam, use --export. Otherwise delete or rename that object.`
    : `${subject} Add --set aggregatedRoles=auto to leave it alone.`;
}
