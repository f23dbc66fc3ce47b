// Keeps the runtimes' ServiceAccounts.
import pLimit from 'p-limit';
import { SERVICE_ACCOUNTS } from '../../../apis/builtin.ts';
import { converge } from '../../client/kube/converge.ts';
import { accountConflict, accountInputs, nextAccount } from '../../model/runtime/account.ts';
import { accountName, managesAccount, type RuntimeSettings } from '../../model/runtime/settings.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import type { Context } from '../context.ts';

/** Gives the function that makes a revision's account, and resolves to anything that a user should know of it. */
export function accountKeeper({ cluster, serviceAccount }: Context) {
  // A shared account is written by one package at a time, or a whole family would race for one resource version.
  const sharedLimit = pLimit(1);

  return async (settings: RuntimeSettings, state: ClusterState): Promise<string | undefined> => {
    const name = accountName(settings);
    const live = state.get(SERVICE_ACCOUNTS, name);
    if (!managesAccount(settings))
      return live ? undefined : `ServiceAccount ${name}, which the pod template names, does not exist.`;

    const inputs = accountInputs(settings, state, serviceAccount);
    const write = () => converge(cluster.cacheOf(SERVICE_ACCOUNTS), name, (present) => nextAccount(present, inputs));
    await (name === settings.revision.metadata.name ? write() : sharedLimit(write));
    return accountConflict(inputs);
  };
}
