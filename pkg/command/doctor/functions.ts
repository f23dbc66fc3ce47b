// Functions that do not run. Every Composition that calls one stops working.
import { kindInfoOf } from '../../../apis/package-kinds.ts';
import { keyOf } from '../../../apis/package.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { healthOf } from '../../model/state/health.ts';
import type { Diagnosis } from './diagnosis.ts';

export function functionFindings(state: ClusterState): Diagnosis[] {
  return state.packages
    .filter((pkg) => !kindInfoOf(keyOf(pkg)).isManagedByXfam)
    .flatMap((pkg): Diagnosis[] => {
      const { name } = pkg.metadata;
      const { stage, state: reason, message = '' } = healthOf(pkg, state);
      if (stage === 'ready') return [];
      return [
        {
          code: 'BrokenFunction',
          severity: ['Installing', 'Pending', 'Deleting', 'Paused'].includes(reason) ? 'warning' : 'problem',
          summary: `Function ${name} is not healthy (${reason}), which can stop every Composition that calls it.`,
          cause: message,
          remedy: `Only Crossplane manages Functions. Check that it runs, then the package and the pod: kubectl describe function.pkg ${name}`,
        },
      ];
    });
}
