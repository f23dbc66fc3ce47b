// Compositions that need a kind which no activation policy chooses.
import type { Mentions } from '../../format/compositions/mentions.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { inactiveKinds, missingKinds } from '../../model/usage/kinds.ts';
import type { Diagnosis } from './diagnosis.ts';

export function missingKindFindings(state: ClusterState, { mentions }: Mentions): Diagnosis[] {
  return missingKinds(mentions, inactiveKinds(state)).map(({ message, command }) => ({
    code: 'MissingKind',
    severity: 'problem',
    summary: message,
    cause: 'A safe-start provider gets only the kinds that an activation policy or its ProviderFamily names.',
    remedy: `Run: ${command}`,
  }));
}
