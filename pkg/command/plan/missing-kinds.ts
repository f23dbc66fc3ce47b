// Manifests among the files that need a kind which will not be active.
import { mentionsIn } from '../../format/compositions/mentions.ts';
import { optionalCrds } from '../../format/crd/selection.ts';
import { type Document, valueAt } from '../../format/manifests/document.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { inactiveKinds, listProviderKinds, missingKinds, type ProviderKinds } from '../../model/usage/kinds.ts';
import type { Forecast } from './forecast.ts';
import type { PlanRequest } from './intent.ts';
import type { Notice } from './model.ts';
import { takesOver } from './package-plan.ts';

/** It is harm unless the base had the same need, so that an older mistake stops no unrelated merge. */
export function missingKindNotices({ plans }: Forecast, { files, base }: PlanRequest, state: ClusterState): Notice[] {
  const arriving = plans
    .filter(takesOver)
    .flatMap(({ key, pending }): ProviderKinds[] =>
      pending ? [{ key, isSafeStart: true, kinds: optionalCrds(pending.content) }] : [],
    );
  const staying = listProviderKinds(state).filter(({ key }) => !arriving.some((one) => one.key === key));
  const inactive = inactiveKinds(state, [...arriving, ...staying]);
  const missingIn = (documents: readonly Document[]) =>
    missingKinds(
      documents.flatMap(({ value }) => mentionsIn(value, nameOf(value)).mentions),
      inactive,
    );
  if (inactive.length === 0) return [];
  const known = new Set(missingIn(base?.others ?? []).map(({ message }) => message));
  return missingIn(files.others).map(({ message, command }) => ({
    severity: 'warning',
    code: 'MissingKind',
    message: `${message} Add to an activation policy among the files, or run: ${command}`,
    harm: !known.has(message) || undefined,
  }));
}

function nameOf(manifest: unknown): string {
  const words = [valueAt(manifest, ['kind']), valueAt(manifest, ['metadata', 'name'])];
  return words.filter((word) => typeof word === 'string').join(' ');
}
