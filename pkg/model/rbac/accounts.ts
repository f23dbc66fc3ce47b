// Which accounts a revision's roles are bound to.
import { hasRuntime, packageKeyOf } from '../../../apis/package-kinds.ts';
import type { ProviderRevision, Revision } from '../../../apis/revision.ts';
import { accountName, hasNothingToRun, runtimeSettings } from '../runtime/settings.ts';
import type { ClusterState } from '../state/cluster-state.ts';

/** Whether a revision's system role is bound to anyone at present. */
export type IsBound = (revision: Revision) => boolean;

/**
 * The committed revision is bound from its runtime config, before it has a Deployment. Its predecessor stays bound
 * while its pods finish their work, and, where the two share an account, until the successor is bound.
 */
export function accountsOf(revision: ProviderRevision, state: ClusterState, isBound: IsBound = () => false): string[] {
  const configured = (candidate: Revision) => {
    const settings = hasRuntime(candidate) && !hasNothingToRun(candidate) && runtimeSettings(candidate, state);
    return typeof settings === 'object' ? accountName(settings) : undefined;
  };
  const account = configured(revision);
  const committed = state.committedRevision(packageKeyOf(revision));
  const handingOver = committed && configured(committed) === account && isBound(revision) && !isBound(committed);
  const needed = committed?.metadata.uid === revision.metadata.uid || state.podsOf(revision).length > 0 || handingOver;
  const running = state.deploymentsOf(revision).map(({ spec }) => spec?.template.spec?.serviceAccountName);
  return [...new Set([needed ? account : undefined, ...running].flatMap((name) => name || []))].sort();
}
