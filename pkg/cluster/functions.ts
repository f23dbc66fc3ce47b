// Reads Crossplane's Functions, for the commands that show the whole platform.
import type { KubeObject } from '../../apis/kubernetes.ts';
import { PACKAGE_KINDS } from '../../apis/package-kinds.ts';
import type { Kube } from '../client/kube/api.ts';
import { hasStatus } from '../client/kube/errors.ts';
import type { ClusterState } from '../model/state/cluster-state.ts';
import type { AnyResource } from './kinds.ts';

const { packages, revisions } = PACKAGE_KINDS.Function;

/** Functions and their revisions, at the API version that this cluster's Crossplane serves. */
export function functionResources({ crossplaneTraits }: ClusterState): AnyResource[] {
  return [packages, revisions].map((resource) => ({ ...resource, version: crossplaneTraits.functionVersion }));
}

export interface WithFunctions {
  readonly state: ClusterState;
  readonly functions: 'read' | 'unserved' | 'forbidden';
}

/** Adds the Functions and their revisions to `state`. `functions` says whether they could be listed. */
export async function withFunctions(kube: Kube, state: ClusterState): Promise<WithFunctions> {
  if (!state.serves(packages)) return { state, functions: 'unserved' };
  try {
    const lists = await Promise.all(functionResources(state).map((kind) => kube.objects<KubeObject>(kind).list()));
    return { state: state.with(lists.flat()), functions: 'read' };
  } catch (error) {
    // A version that is not served must not pass for an empty list, or doctor would remove the Functions' Lock entries.
    if (!hasStatus(error, 403, 404)) throw error;
    return { state, functions: hasStatus(error, 403) ? 'forbidden' : 'unserved' };
  }
}

export const FUNCTIONS_FORBIDDEN =
  'Functions are left out, as you may not list functions and functionrevisions of pkg.crossplane.io.';
