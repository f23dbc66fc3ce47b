import { homedir } from 'node:os';
import { join } from 'node:path';
import { Command, Option } from 'commander';
import { IMAGE_CONFIGS } from '../apis/image-config.ts';
import { DEFAULT_NAMESPACE } from '../pkg/cluster/namespace.ts';
import { listIfServed } from '../pkg/cluster/read.ts';
import { selectFromFiles } from '../pkg/command/migrate/files.ts';
import {
  migrate,
  rollBack,
  verifyPhase,
  writeGitOps,
  type MigrateOptions,
  type Prompter,
} from '../pkg/command/migrate/migrate.ts';
import { restoreBackup } from '../pkg/command/migrate/restore.ts';
import { RISKS, type Risk, type Session } from '../pkg/command/migrate/session.ts';
import { describeSelection, describeSummary, type MigrationSummary } from '../pkg/command/migrate/summary.ts';
import { parseTemplate } from '../pkg/format/family/template.ts';
import { durationOf } from '../pkg/util/duration.ts';
import { UsageError } from '../pkg/util/errors.ts';
import { withCluster, withClusterFlags, type ClusterFlags } from './shared/cluster.ts';
import { readFiles, withFileFlags, type FileFlags } from './shared/files.ts';
import { outputOption, repeated, withExamples, yesOption } from './shared/options.ts';
import { openSource, withoutCluster, type RegistryFlags, withRegistryFlags } from './shared/registry.ts';
import { columns, confirm, print, printJson, progress } from './shared/terminal.ts';

export function migrateCommand(): Command {
  const command = new Command('migrate')
    .description('Move from a monolithic provider to the members of its family that are in use, losing no object.')
    .argument('<monolith>', 'the name of the Provider')
    .option('--to <template>', "the family's packages, as in host/org/provider-aws-{service}:v1.21.0")
    .option('--keep <service>', 'a service to install even if nothing uses it yet; may be repeated', repeated)
    .addOption(
      new Option('--trim', 'give members with safe-start only the kinds that are in use').conflicts([
        'rollback',
        'fromFiles',
        'verify',
      ]),
    )
    .option('--dry-run', 'show the plan, and change nothing')
    .option('--finalize', 'delete the monolith once the family has taken over')
    .addOption(new Option('--rollback', 'restore the monolith').conflicts(['finalize', 'keep']))
    .addOption(
      new Option(
        '--from-files [path...]',
        'find the services that these manifests, and those of -f and -k, need, with no cluster',
      ).conflicts(['finalize', 'rollback', 'gitops', 'verify']),
    )
    .addOption(
      new Option('--gitops <folder>', 'write the phases as manifests to commit').conflicts(['finalize', 'rollback']),
    )
    .addOption(
      new Option('--verify <phase>', 'tell whether a committed phase has taken effect').conflicts([
        'finalize',
        'rollback',
      ]),
    )
    .addOption(new Option('--accept <risk...>', 'go on in spite of these').choices(RISKS))
    .option(
      '--backup-dir <folder>',
      'where to save the objects (default: xfam/backups in $XDG_STATE_HOME or ~/.local/state)',
    )
    .addOption(
      new Option('--restore <file>', 'create the CRDs and objects of a backup that the cluster lacks').conflicts([
        'to',
        'keep',
        'trim',
        'finalize',
        'rollback',
        'fromFiles',
        'gitops',
        'verify',
      ]),
    )
    .option('--timeout <duration>', 'how long each step may wait', '15m')
    .option('--settle <duration>', 'how long the family must run before it passes its trial', '30s')
    .addOption(outputOption('json'))
    .addOption(yesOption())
    .action(runMigrate);
  const to = "--to 'registry.example.org/acme/provider-aws-{service}:v1.21.0'";
  return withExamples(withRegistryFlags(withClusterFlags(withFileFlags(command))), {
    'See the plan': `xfam migrate provider-aws ${to} --dry-run`,
    'Migrate, and keep the monolith for now': `xfam migrate provider-aws ${to}`,
    'Go straight to the kinds in use': `xfam migrate provider-aws ${to.replace('v1.21.0', 'v2.6.0')} --trim`,
    'Delete the monolith later': 'xfam migrate provider-aws --finalize',
    'Or go back to it': 'xfam migrate provider-aws --rollback',
    'Under Argo CD or Flux': `xfam migrate provider-aws ${to} --gitops phases`,
  });
}

interface MigrateFlags extends ClusterFlags, RegistryFlags, FileFlags {
  readonly to?: string;
  readonly keep?: readonly string[];
  readonly trim?: boolean;
  readonly dryRun?: boolean;
  readonly finalize?: boolean;
  readonly rollback?: boolean;
  readonly fromFiles?: true | readonly string[];
  readonly gitops?: string;
  readonly verify?: string;
  readonly accept?: readonly Risk[];
  readonly backupDir?: string;
  readonly restore?: string;
  readonly timeout: string;
  readonly settle: string;
  readonly output: 'text' | 'json';
  readonly yes?: boolean;
}

async function runMigrate(monolith: string, flags: MigrateFlags): Promise<void> {
  const options = readOptions(monolith, flags);
  if (flags.fromFiles) return runFromFiles(options, flags.fromFiles === true ? [] : flags.fromFiles, flags);
  if (flags.filename || flags.kustomize || flags.exclude)
    throw new UsageError('-f, -k and --exclude need --from-files.');
  if (!/^[a-z0-9][a-z0-9.-]*$/.test(monolith))
    throw new UsageError(`"${monolith}" is not the name of a Provider. See kubectl get providers.`);

  const stateHome = process.env['XDG_STATE_HOME'] || join(homedir(), '.local', 'state');
  const { backupDir = join(stateHome, 'xfam', 'backups'), accept: accepted = [] } = flags;
  const [timeoutMs, settleMs] = [durationOf('--timeout', flags.timeout), durationOf('--settle', flags.settle)];
  await withCluster(flags, async ({ kube, namespace }) => {
    const source = await openSource(flags, {
      kube,
      namespace,
      imageConfigs: await listIfServed(kube.objects(IMAGE_CONFIGS)),
    });
    await runAgainstCluster(
      { kube, namespace, source, timeoutMs, settleMs, accepted, backupDir, report: progress },
      options,
      flags,
    );
  });
}

async function runAgainstCluster(session: Session, options: MigrateOptions, flags: MigrateFlags): Promise<void> {
  const json = flags.output === 'json';
  let plan: MigrationSummary | undefined;
  const prompter: Prompter = {
    show(summary) {
      plan = summary;
      (json ? progress : print)(`${describeSummary(summary, columns())}\n`);
    },
    confirm: (question) => confirm(question, flags),
    confirmInteractively: process.stdin.isTTY && !flags.yes ? (question) => confirm(question, {}) : undefined,
  };
  const act = () => {
    if (flags.restore !== undefined) return restoreBackup(session, options, flags.restore, prompter);
    if (flags.verify !== undefined) return verifyPhase(session, options, flags.verify);
    if (flags.gitops !== undefined) return writeGitOps(session, options, flags.gitops, prompter);
    return (flags.rollback ? rollBack : migrate)(session, options, prompter);
  };
  const outcome = await act();
  if (json) printJson({ ...plan, outcome });
  else print(outcome);
}

async function runFromFiles(
  { template, ...options }: MigrateOptions,
  paths: readonly string[],
  flags: MigrateFlags,
): Promise<void> {
  if (template === undefined) throw new UsageError('--from-files needs --to.');
  const filename = [...paths, ...(flags.filename ?? [])];
  if (filename.length === 0 && !flags.kustomize) throw new UsageError('--from-files needs a path, -f or -k.');
  const files = await readFiles({ ...flags, filename });
  const selection = await withoutCluster(() =>
    selectFromFiles(files, { ...options, template }, (imageConfigs) =>
      openSource(flags, { namespace: DEFAULT_NAMESPACE, imageConfigs }),
    ),
  );
  if (flags.output === 'json') printJson(selection);
  else print(describeSelection(selection, columns()));
}

function readOptions(
  monolith: string,
  { to: template, keep: lists = [], trim = false, dryRun = false, finalize = false }: MigrateFlags,
): MigrateOptions {
  if (template !== undefined) parseTemplate(template);
  const keep = lists.flatMap((list) => list.split(','));
  const odd = keep.find((service) => !/^[a-z0-9][a-z0-9._-]*$/.test(service));
  if (odd !== undefined) throw new UsageError(`--keep takes the name of a service, such as s3, and not "${odd}".`);
  return { monolith, template, keep, trim, dryRun, finalize };
}
