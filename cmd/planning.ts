// The flags that `plan` and `apply` share.
import { Option, type Command } from 'commander';
import { outputOption, repeated, wholeNumber, withClusterFlags, type ClusterFlags } from './options.ts';
import { withRegistryFlags, type RegistryFlags } from './source.ts';

export interface FileFlags {
  readonly filename?: readonly string[];
  readonly kustomize?: readonly string[];
  readonly exclude?: readonly string[];
}

export function withFileFlags(command: Command): Command {
  return command
    .option('-f, --filename <path...>', 'files, folders, or - for standard input; may be repeated', repeated)
    .option('-k, --kustomize <folder>', 'a folder to render with kustomize or kubectl; may be repeated', repeated)
    .option('--exclude <glob>', 'leave out the files and folders that match; may be repeated', repeated)
    .addOption(new Option('-R, --recursive', 'as in kubectl; folders are always read at every depth').hideHelp());
}

export interface PlanningFlags extends ClusterFlags, RegistryFlags, FileFlags {
  readonly set: string;
  readonly prune?: boolean;
  readonly allowEmpty?: boolean;
  readonly maxCrds?: number;
  readonly serverDryRun?: boolean;
  readonly detail?: true | readonly string[];
  readonly output: 'text' | 'json' | 'markdown';
  readonly manager?: 'xfam' | 'crossplane';
  readonly featureGates?: string;
  readonly familyAccess: 'write' | 'read';
}

export function withPlanningFlags(command: Command): Command {
  const own = [
    new Option('--set <name>', 'the name under which apply records what it creates').default('default'),
    new Option('--prune', 'remove what an earlier apply of this set created and the files lack'),
    new Option('--allow-empty', 'let files that declare nothing prune the whole set'),
    new Option('--max-crds <n>', "refuse to raise the cluster's CRDs above this (default: warn above 500)").argParser(
      wholeNumber,
    ),
    new Option('--server-dry-run', 'also try each object and CRD on the API server, which takes write access'),
    new Option(
      '--detail [filter...]',
      'show everything, or only these packages and topics: objects, packages, crds, schemas, compositions, permissions, pods',
    ),
    outputOption('json', 'markdown'),
  ];
  const manager = [
    new Option('--manager <name>', 'who manages packages (default: found out)').choices(['xfam', 'crossplane']),
    new Option('--feature-gates <list>', 'the gates that xfam runs with, as in +A,-B').env('XFAM_FEATURE_GATES'),
    new Option('--family-access <access>', 'the family access that xfam runs with')
      .choices(['write', 'read'])
      .default('write'),
  ].map((option) => option.helpGroup('How the package manager runs:'));
  withFileFlags(command);
  for (const option of [...own, ...manager]) command.addOption(option);
  return withRegistryFlags(withClusterFlags(command));
}
