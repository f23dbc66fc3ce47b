// Finds what stops Compositions from working: unhealthy Functions, and kinds that are not activated.
import { packageKindInfo } from '../../../apis/package-kinds.ts';
import { keyOf } from '../../../apis/package.ts';
import type { Mentions } from '../../format/compositions/mentions.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { packageHealthFromStatus } from '../../model/state/health.ts';
import { inactiveKinds, missingKinds } from '../../model/usage/kinds.ts';
import type { Diagnosis } from './diagnosis.ts';

/** Reports Functions that are not healthy, since every Composition that calls one stops working. */
export function functionFindings(state: ClusterState): Diagnosis[] {
  return state.packages
    .filter((pkg) => !packageKindInfo(keyOf(pkg)).isManagedByXfam)
    .flatMap((pkg): Diagnosis[] => {
      const { name } = pkg.metadata;
      const { stage, state: reason, message = '' } = packageHealthFromStatus(pkg, state);
      if (stage === 'ready') return [];
      return [
        {
          code: 'BrokenFunction',
          subject: name,
          severity: ['Installing', 'Pending', 'Deleting', 'Paused'].includes(reason) ? 'warning' : 'problem',
          summary: `Function ${name} is not healthy (${reason}), which can stop every Composition that calls it.`,
          cause: message,
          remedy: `Only Crossplane manages Functions. Check that it runs, then the package and the pod: kubectl describe function.pkg ${name}`,
        },
      ];
    });
}

/** Reports Compositions that use a kind which no activation policy activates. */
export function missingKindFindings(state: ClusterState, { mentions }: Mentions): Diagnosis[] {
  return missingKinds(mentions, inactiveKinds(state)).map(({ by, message, command }) => ({
    code: 'MissingKind',
    subject: by,
    severity: 'problem',
    summary: message,
    cause: 'A safe-start provider gets only the kinds that an activation policy or its ProviderFamily names.',
    remedy: `Run: ${command}`,
  }));
}
