import { Command, Option } from 'commander';
import type { FamilyAccess } from '../pkg/model/rbac/family.ts';
import { withClusterFlags, withExamples, type ClusterFlags } from './options.ts';

interface Flags extends ClusterFlags {
  readonly familyAccess: FamilyAccess;
  readonly output: 'yaml' | 'json';
}

export function rbacCommand(): Command {
  const command = new Command('rbac')
    .description('Print the roles and bindings that the installed providers need, for a cluster with no RBAC manager.')
    .addOption(
      new Option('--family-access <access>', "what a family's members may do with each other's kinds")
        .choices(['write', 'read'])
        .default('write'),
    )
    .addOption(new Option('-o, --output <format>', 'the output format').choices(['yaml', 'json']).default('yaml'))
    .action(printRoles);
  return withExamples(withClusterFlags(command), {
    'Grant them, after each install or upgrade': 'xfam rbac | kubectl apply -f -',
    "Keep them for review, with read access to siblings' kinds": 'xfam rbac --family-access read > roles.yaml',
  });
}

async function printRoles(flags: Flags): Promise<void> {
  const [{ connect }, { neededRoles }, { print, printJson, progress }, { toYamlStream }] = await Promise.all([
    import('./connect.ts'),
    import('../pkg/command/rbac/roles.ts'),
    import('./terminal.ts'),
    import('../pkg/util/yaml/emit.ts'),
  ]);
  const kube = await connect(flags);
  const { objects, exclusions } = await neededRoles(kube, flags.namespace, flags.familyAccess).finally(() =>
    kube.close(),
  );
  for (const [revision, why] of exclusions) progress(`warning: ${revision}: ${why}`);
  if (flags.output === 'json') printJson({ apiVersion: 'v1', kind: 'List', items: objects });
  else if (objects.length === 0) progress('No provider has installed a CRD, so there are no roles.');
  else print(`---\n${toYamlStream(objects)}`.trimEnd());
}
