// Keeps every command from writing to a cluster whose Crossplane is too old.
import { CRDS } from '../../apis/builtin.ts';
import { unsupportedCrossplaneMessage } from '../../apis/crossplane-versions.ts';
import { PKG_GROUP } from '../../apis/kind.ts';
import { kubeOver } from '../client/kube/client.ts';
import { ifForbidden } from '../client/kube/errors.ts';
import type { ApiRequest, Transport } from '../client/kube/transport.ts';
import { UserError } from '../util/errors.ts';
import { type ClusterClient, readClusterState } from './read.ts';

/** The CRDs from which `ClusterState.crossplaneTraits` tells the version when Crossplane's Deployment shows none. */
const TELLING_CRDS = ['providers', 'controllerconfigs', 'deploymentruntimeconfigs'].map((it) => `${it}.${PKG_GROUP}`);

/** Wraps `transport` so that it checks Crossplane's version before the first write. Reads cost nothing extra. */
export function refusingUnsupportedWrites(transport: Transport, namespace: string): Transport {
  let check: Promise<void> | undefined;
  return {
    ...transport,
    async json(request) {
      if (isStoredWrite(request)) await (check ??= assertSupportedCrossplane({ kube: kubeOver(transport), namespace }));
      return transport.json(request);
    },
  };
}

async function assertSupportedCrossplane(cluster: ClusterClient): Promise<void> {
  const [state, ...crds] = await Promise.all([
    readClusterState(cluster, []),
    ...TELLING_CRDS.map((name) => cluster.kube.metadata(CRDS).get(name).catch(ifForbidden(undefined))),
  ]);
  if (!state.with(crds.filter((crd) => crd !== undefined)).crossplaneTraits.isSupported)
    throw new UserError(unsupportedCrossplaneMessage(state.environment.crossplane?.version));
}

/** Dry runs and access reviews store nothing. */
function isStoredWrite({ method, path, query }: ApiRequest): boolean {
  return method !== 'GET' && !query?.['dryRun'] && !/^\/apis\/auth(orization|entication)\.k8s\.io\//.test(path);
}
