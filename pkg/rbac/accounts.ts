// Which accounts a revision's roles are bound to.
import type { Deployment } from '../../apis/builtin.ts';
import { servingRevision, type ProviderRevision } from '../../apis/revision.ts';
import { accountName, hasNothingToRun, type RuntimeSettings } from '../runtime/settings.ts';

/** What runs for a package's revisions. */
export interface Workload {
  readonly settingsOf: (revision: ProviderRevision) => RuntimeSettings | string;
  readonly deploymentsOf: (revision: ProviderRevision) => readonly Deployment[];
  readonly hasPods: (revision: ProviderRevision) => boolean;
  /** Whether the revision's system role is bound to anyone at present. */
  readonly isBound: (revision: ProviderRevision) => boolean;
}

/**
 * The serving revision is bound from its runtime config, before it has a Deployment. Its predecessor stays bound
 * while its pods finish their work, and, where the two share an account, until the successor is bound.
 */
export function accountsOf(
  revision: ProviderRevision,
  siblings: readonly ProviderRevision[],
  workload: Workload,
): string[] {
  const configured = (candidate: ProviderRevision) => {
    const settings = workload.settingsOf(candidate);
    return typeof settings === 'string' || hasNothingToRun(candidate) ? undefined : accountName(settings);
  };
  const account = configured(revision);
  const serving = servingRevision(siblings);
  const handingOver =
    serving && configured(serving) === account && workload.isBound(revision) && !workload.isBound(serving);
  const needed = serving?.metadata.uid === revision.metadata.uid || workload.hasPods(revision) || handingOver;
  const running = workload.deploymentsOf(revision).map(({ spec }) => spec?.template.spec?.serviceAccountName);
  return [...new Set([needed ? account : undefined, ...running].flatMap((name) => name || []))].sort();
}
