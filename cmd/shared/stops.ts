// What `xfam stop` and `xfam resume` share.
import { packageNameOf, type Revision } from '../../apis/revision.ts';
import type { StopTarget } from '../../pkg/model/runtime/stops.ts';
import type { ClusterState } from '../../pkg/model/state/cluster-state.ts';
import { table } from '../../pkg/util/layout.ts';
import type { ClusterFlags } from './cluster.ts';

export interface StopFlags extends ClusterFlags {
  readonly family?: readonly string[];
  readonly reason?: string;
  readonly all?: boolean;
  readonly yes?: boolean;
}

export function stopTargetsOf(packages: readonly string[], { family = [] }: StopFlags): StopTarget[] {
  return [
    ...packages.map((name) => ({ scope: 'package', name }) as const),
    ...family.map((name) => ({ scope: 'family', name }) as const),
  ];
}

export function deploymentTable(state: ClusterState, revisions: readonly Revision[], namespace: string): string {
  const rows = revisions.flatMap((revision) =>
    state
      .deploymentsOf(revision)
      .map(({ metadata, spec }) => [packageNameOf(revision), metadata.name, String(spec?.replicas ?? 1)]),
  );
  return rows.length > 0
    ? table([['PACKAGE', 'DEPLOYMENT', 'REPLICAS'], ...rows])
    : `No Deployment in namespace ${namespace} is affected at present.`;
}

export function deploymentCount(state: ClusterState, revisions: readonly Revision[]): number {
  return revisions.flatMap((revision) => state.deploymentsOf(revision)).length;
}
