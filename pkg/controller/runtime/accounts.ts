// Keeps the runtimes' ServiceAccounts.
import pLimit from 'p-limit';
import { packageNameOf, servingRevision } from '../../../apis/revision.ts';
import type { DeploymentRuntimeConfig } from '../../../apis/runtime-config.ts';
import { converge } from '../../kube/converge.ts';
import { accountConflict, nextAccount } from '../../runtime/account.ts';
import { accountName, managesAccount, type RuntimeSettings } from '../../runtime/settings.ts';
import type { Context } from '../context.ts';
import type { Watched } from './watches.ts';

/** Gives the function that makes a revision's account, and resolves to anything that a user should know of it. */
export function accountKeeper(context: Context, watched: Watched) {
  // Sharers take turns, or a whole family would race for one resource version.
  const sharedTurn = pLimit(1);

  return async (settings: RuntimeSettings): Promise<string | undefined> => {
    const { revision } = settings;
    const name = accountName(settings);
    const live = watched.follow.account(name, revision);
    if (!managesAccount(settings)) {
      return live ? undefined : `ServiceAccount ${name}, which the pod template names, does not exist.`;
    }
    const managerAccount = watched.follow.account(context.serviceAccount, revision);
    const inputs = { settings, configs: configsSharing(watched, settings), managerAccount };
    const write = () => converge(watched.accounts, name, (present) => nextAccount(present, inputs));
    await (name === revision.metadata.name ? write() : sharedTurn(write));
    return accountConflict(inputs);
  };
}

function configsSharing(watched: Watched, settings: RuntimeSettings): DeploymentRuntimeConfig[] {
  const rivals = watched.runtimeConfigs.list().filter(({ metadata, spec }) => {
    const sameAccount = spec?.serviceAccountTemplate?.metadata?.name === accountName(settings);
    return sameAccount && metadata.name !== settings.config.metadata.name;
  });
  if (rivals.length === 0) return [settings.config];

  const inUse = new Set<string>();
  for (const name of new Set(watched.revisions.list().map(packageNameOf))) {
    const serving = servingRevision(watched.revisionsOfPackage(name));
    const theirs = serving && watched.settingsOf(serving);
    if (typeof theirs === 'object' && managesAccount(theirs)) inUse.add(theirs.config.metadata.name);
  }
  return [settings.config, ...rivals.filter(({ metadata }) => inUse.has(metadata.name))];
}
