// Reads Crossplane's Functions, for the commands that show the whole platform.
import type { KubeObject } from '../../apis/kubernetes.ts';
import { PACKAGE_KINDS } from '../../apis/package-kinds.ts';
import type { Kube } from '../client/kube/api.ts';
import { ifForbidden } from '../client/kube/errors.ts';
import type { ClusterState } from '../model/state/cluster-state.ts';
import type { AnyResource } from './kinds.ts';
import { listIfServed } from './read.ts';

const { packages, revisions } = PACKAGE_KINDS.Function;

export const FUNCTION_STATE: readonly AnyResource[] = [packages, revisions];

export interface WithFunctions {
  readonly state: ClusterState;
  readonly functions: 'read' | 'unserved' | 'forbidden';
}

export async function withFunctions(kube: Kube, state: ClusterState): Promise<WithFunctions> {
  if (!state.serves(packages)) return { state, functions: 'unserved' };
  const lists = await Promise.all(FUNCTION_STATE.map((kind) => listIfServed<KubeObject>(kube.objects(kind)))).catch(
    ifForbidden(undefined),
  );
  return lists ? { state: state.with(lists.flat()), functions: 'read' } : { state, functions: 'forbidden' };
}

export const FUNCTIONS_FORBIDDEN =
  'Functions are left out, as you may not list functions and functionrevisions of pkg.crossplane.io.';
