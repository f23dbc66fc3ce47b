import { Command } from 'commander';

export function rbacCommand(): Command {
  return new Command('rbac');
}
