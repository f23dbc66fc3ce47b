// Finds the Argo CD Application or Flux object that deploys an object, and whether it would revert a change.
import type { KubeObject, Resource } from '../../apis/kubernetes.ts';
import { annotationOf, labelOf } from '../../apis/metadata.ts';
import type { Kube } from '../client/kube/api.ts';
import { hasStatus } from '../client/kube/errors.ts';
import { valueAt } from '../format/manifests/document.ts';

/** What an object's labels and annotations say about who deployed it. */
export interface GitOpsOwner {
  readonly tool: 'Argo CD' | 'Flux';
  readonly group: string;
  readonly kind: 'Application' | 'Kustomization' | 'HelmRelease';
  readonly name: string;
  readonly namespace?: string;
  /** Other tools set the same label, so it counts only if the deployer is found. */
  readonly ambiguous?: boolean;
}

export interface Deployer {
  /** Such as `Flux Kustomization providers`. */
  readonly name: string;
  /** True if the tool reverts drift by itself. False if it applies only on a new commit or a manual sync. */
  readonly heals: boolean;
}

/** Reads from an object's labels and annotations which Flux or Argo CD objects claim to deploy it. */
export function readGitOpsOwners(object: KubeObject): GitOpsOwner[] {
  const flux = (group: string, kind: GitOpsOwner['kind'], optOut: string): GitOpsOwner[] => {
    const name = labelOf(object, `${group}/name`);
    const ignored = [annotationOf, labelOf].some((read) => read(object, `${group}/${optOut}`) === 'disabled');
    return name && !ignored
      ? [{ tool: 'Flux', group, kind, name, namespace: labelOf(object, `${group}/namespace`) }]
      : [];
  };
  const tracked =
    annotationOf(object, 'argocd.argoproj.io/tracking-id')?.split(':')[0] ??
    labelOf(object, 'argocd.argoproj.io/instance');
  // An Application outside Argo CD's own namespace is written `<namespace>_<name>`.
  const [name, namespace] = (tracked ?? labelOf(object, 'app.kubernetes.io/instance'))?.split('_').reverse() ?? [];
  const argo = { tool: 'Argo CD', group: 'argoproj.io', kind: 'Application', namespace, ambiguous: !tracked } as const;
  return [
    ...flux('kustomize.toolkit.fluxcd.io', 'Kustomization', 'reconcile'),
    ...flux('helm.toolkit.fluxcd.io', 'HelmRelease', 'driftDetection'),
    ...(name ? [{ ...argo, name }] : []),
  ];
}

/**
 * Decides from the spec of an Application, Kustomization or HelmRelease whether it reverts drift. If that object was
 * not found (`deployer` is undefined), as when the tool runs in another cluster, it is assumed to.
 */
export function judgeDeployer(owner: GitOpsOwner, deployer: unknown): Deployer | undefined {
  const name = `${owner.tool} ${owner.kind} ${owner.name}`;
  if (deployer === undefined) return owner.ambiguous ? undefined : { name: `${name} (not found here)`, heals: true };
  const spec = (...path: string[]) => valueAt(deployer, ['spec', ...path]);
  const heals = {
    Application:
      spec('syncPolicy', 'automated', 'selfHeal') === true && spec('syncPolicy', 'automated', 'enabled') !== false,
    Kustomization: spec('suspend') !== true,
    HelmRelease: spec('suspend') !== true && spec('driftDetection', 'mode') === 'enabled',
  };
  return { name, heals: heals[owner.kind] };
}

/** Returns the GitOps tools that deploy `object`. `served` is the result of API discovery. */
export async function findDeployers(kube: Kube, served: readonly Resource[], object: KubeObject): Promise<Deployer[]> {
  const judged = readGitOpsOwners(object).map(
    async (owner) => judgeDeployer(owner, await readDeployerObject(kube, served, owner)) ?? [],
  );
  return (await Promise.all(judged)).flat();
}

/** Reads the Application, Kustomization or HelmRelease that `owner` names. Undefined if it is missing or forbidden. */
async function readDeployerObject(
  kube: Kube,
  served: readonly Resource[],
  owner: GitOpsOwner,
): Promise<KubeObject | undefined> {
  const resource = served.find(({ group, kind }) => group === owner.group && kind === owner.kind);
  if (!resource) return undefined;
  try {
    const namesakes = await kube.objects(resource).list({ fieldSelector: `metadata.name=${owner.name}` });
    const meant = namesakes.filter(({ metadata }) => (owner.namespace ?? metadata.namespace) === metadata.namespace);
    return meant.find((deployer) => judgeDeployer(owner, deployer)?.heals) ?? meant[0];
  } catch (error) {
    if (hasStatus(error, 400, 403, 404)) return undefined;
    throw error;
  }
}
