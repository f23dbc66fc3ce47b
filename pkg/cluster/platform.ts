// Reads the facts behind pkg/model/report/platform.ts. What the user may not list is left out.
import { COMPOSITIONS, CompositionPipeline } from '../../apis/installed.ts';
import { isDeleting, type KubeObject, namesOf, type Resource } from '../../apis/kubernetes.ts';
import type { Kube } from '../client/kube/api.ts';
import { hasStatus } from '../client/kube/errors.ts';
import type { ObjectCounts } from '../format/crd/counts.ts';
import { describeExternalResource, type PlatformFacts, type Twins } from '../model/report/platform.ts';
import type { ClusterState } from '../model/state/cluster-state.ts';
import { probeGuard } from './guard.ts';
import { readEachKind } from './objects.ts';

const PROVIDER_CONFIG_CRD = /^(cluster)?providerconfigs\./;
const PAGE_SIZE = 100;

export interface PlatformOptions {
  /** False if the state lacks the Functions, so that none is reported as missing. */
  readonly hasFunctions: boolean;
  /** Which CRDs have objects. Without it, no twins are looked for. */
  readonly usage?: ObjectCounts;
}

export async function readPlatformFacts(
  kube: Kube,
  state: ClusterState,
  { hasFunctions, usage = new Map() }: PlatformOptions,
): Promise<PlatformFacts> {
  const [guard, functionCalls, terminatingProviderConfigs, twins] = await Promise.all([
    probeGuard(kube),
    hasFunctions ? readFunctionCalls(kube) : new Map<string, string[]>(),
    findTerminatingProviderConfigs(kube, state, usage),
    findTwins(kube, usage),
  ]);
  return { guard, functionCalls, terminatingProviderConfigs, twins };
}

async function readFunctionCalls(kube: Kube): Promise<Map<string, string[]>> {
  const calls = new Map<string, string[]>();
  try {
    for await (const page of kube.objects(COMPOSITIONS).pages({ pageSize: PAGE_SIZE })) {
      for (const composition of page) {
        const pipeline = CompositionPipeline.safeParse(composition).data?.spec.pipeline ?? [];
        calls.set(
          composition.metadata.name,
          pipeline.map(({ functionRef }) => functionRef.name),
        );
      }
    }
  } catch (error) {
    if (!hasStatus(error, 403, 404)) throw error;
  }
  return calls;
}

async function findTerminatingProviderConfigs(
  kube: Kube,
  state: ClusterState,
  usage: ObjectCounts,
): Promise<KubeObject[]> {
  const crds = namesOf(state.crds).filter((name) => PROVIDER_CONFIG_CRD.test(name) && usage.get(name) !== 0);
  const read = async (resource: Resource) => (await kube.metadata(resource).list()).filter(isDeleting);
  const found = await readEachKind<KubeObject[]>(kube, crds, { read, empty: [] });
  return [...found.values()].flatMap((configs) => ('unknown' in configs ? [] : configs));
}

/** A namespaced kind has the name of its cluster-scoped twin, with `.m.` in the group. */
async function findTwins(kube: Kube, usage: ObjectCounts): Promise<Twins[]> {
  const hasObjects = (crd: string) => typeof usage.get(crd) === 'number' && usage.get(crd) !== 0;
  const twins: Twins[] = [];
  for (const crd of [...usage.keys()].filter((name) => name.includes('.m.') && hasObjects(name))) {
    const clusterScopedCrd = crd.replace('.m.', '.');
    if (!hasObjects(clusterScopedCrd)) continue;
    const byExternal = new Map<string, KubeObject>();
    await visitManagedResources(kube, crd, (external, namespaced) => byExternal.set(external, namespaced));
    await visitManagedResources(kube, clusterScopedCrd, (external, clusterScoped) => {
      const namespaced = byExternal.get(external);
      if (namespaced) twins.push({ external, clusterScoped, namespaced });
    });
  }
  return twins;
}

/** Calls `visit` with the external resource and the bare identity of each object of the CRD that manages one. */
async function visitManagedResources(
  kube: Kube,
  crd: string,
  visit: (external: string, object: KubeObject) => void,
): Promise<void> {
  const read = async (resource: Resource) => {
    for await (const page of kube.objects(resource).pages({ pageSize: PAGE_SIZE })) {
      for (const object of page) {
        const {
          apiVersion,
          kind,
          metadata: { name, namespace },
        } = object;
        const external = describeExternalResource(object);
        if (external) visit(external, { apiVersion, kind, metadata: { name, namespace } });
      }
    }
  };
  await readEachKind(kube, [crd], { read, empty: undefined });
}
