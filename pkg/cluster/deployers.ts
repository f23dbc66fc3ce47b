// Whether Argo CD or Flux would undo a change to an object.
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
  /** False for one that applies its manifests again only when they change, or when asked to. */
  readonly heals: boolean;
}

export function gitOpsOwnersOf(object: KubeObject): GitOpsOwner[] {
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

/** `deployer` is undefined when it cannot be seen, as when it runs in another cluster. It is then taken to heal. */
export function deployerFor(owner: GitOpsOwner, deployer: unknown): Deployer | undefined {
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

export async function deployersOf(kube: Kube, served: readonly Resource[], object: KubeObject): Promise<Deployer[]> {
  const judged = gitOpsOwnersOf(object).map(async (owner) => deployerFor(owner, await find(kube, served, owner)) ?? []);
  return (await Promise.all(judged)).flat();
}

async function find(kube: Kube, served: readonly Resource[], owner: GitOpsOwner): Promise<KubeObject | undefined> {
  const resource = served.find(({ group, kind }) => group === owner.group && kind === owner.kind);
  if (!resource) return undefined;
  try {
    const namesakes = await kube.objects(resource).list({ fieldSelector: `metadata.name=${owner.name}` });
    const meant = namesakes.filter(({ metadata }) => (owner.namespace ?? metadata.namespace) === metadata.namespace);
    return meant.find((deployer) => deployerFor(owner, deployer)?.heals) ?? meant[0];
  } catch (error) {
    if (hasStatus(error, 400, 403, 404)) return undefined;
    throw error;
  }
}
