import { Command, Option } from 'commander';
import { neededRoles } from '../pkg/command/rbac/roles.ts';
import type { FamilyAccess } from '../pkg/model/rbac/family.ts';
import { toYamlStream } from '../pkg/util/yaml/emit.ts';
import { withCluster, withClusterFlags, type ClusterFlags } from './shared/cluster.ts';
import { withExamples } from './shared/options.ts';
import { print, printJson, progress } from './shared/terminal.ts';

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
  const { objects, exclusions } = await withCluster(flags, ({ kube, namespace }) =>
    neededRoles(kube, namespace, flags.familyAccess),
  );
  for (const [revision, why] of exclusions) progress(`warning: ${revision}: ${why}`);
  if (flags.output === 'json') printJson({ apiVersion: 'v1', kind: 'List', items: objects });
  else if (objects.length === 0) progress('No provider has installed a CRD, so there are no roles.');
  else print(`---\n${toYamlStream(objects)}`.trimEnd());
}
