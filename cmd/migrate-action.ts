// The action of `xfam migrate`.
import { IMAGE_CONFIGS } from '../apis/image-config.ts';
import { parseTemplate } from '../pkg/format/family/template.ts';
import { listIfServed } from '../pkg/cluster/read.ts';
import { readDocuments } from '../pkg/format/manifests/read.ts';
import { selectFromFiles } from '../pkg/command/migrate/files.ts';
import {
  migrate,
  rollBack,
  verifyPhase,
  writeGitOps,
  type MigrateOptions,
  type Prompter,
} from '../pkg/command/migrate/migrate.ts';
import type { Risk, Session } from '../pkg/command/migrate/session.ts';
import { describeSelection, describeSummary, type MigrationSummary } from '../pkg/command/migrate/summary.ts';
import { durationOf } from '../pkg/util/duration.ts';
import { UsageError } from '../pkg/util/errors.ts';
import { connect } from './connect.ts';
import type { ClusterFlags } from './options.ts';
import { openSource, type RegistryFlags } from './source.ts';
import { columns, confirm, print, printJson, progress } from './terminal.ts';

export interface MigrateFlags extends ClusterFlags, RegistryFlags {
  readonly to?: string;
  readonly keep?: readonly string[];
  readonly trim?: boolean;
  readonly dryRun?: boolean;
  readonly finalize?: boolean;
  readonly rollback?: boolean;
  readonly fromFiles?: readonly string[];
  readonly gitops?: string;
  readonly verify?: string;
  readonly accept?: readonly Risk[];
  readonly backupDir: string;
  readonly timeout: string;
  readonly settle: string;
  readonly output: 'text' | 'json';
  readonly yes?: boolean;
}

export async function run(monolith: string, flags: MigrateFlags): Promise<void> {
  const options = orderOf(monolith, flags);
  if (flags.fromFiles) return fromFiles(options, flags.fromFiles, flags);
  if (!/^[a-z0-9][a-z0-9.-]*$/.test(monolith))
    throw new UsageError(`"${monolith}" is not the name of a Provider. See kubectl get providers.`);

  const { namespace, backupDir, accept: accepted = [] } = flags;
  const [timeoutMs, settleMs] = [durationOf('--timeout', flags.timeout), durationOf('--settle', flags.settle)];
  const kube = await connect(flags);
  try {
    const source = await openSource(flags, {
      kube,
      namespace,
      imageConfigs: await listIfServed(kube.objects(IMAGE_CONFIGS)),
    });
    await inCluster(
      { kube, namespace, source, timeoutMs, settleMs, accepted, backupDir, report: progress },
      options,
      flags,
    );
  } finally {
    await kube.close();
  }
}

async function inCluster(session: Session, options: MigrateOptions, flags: MigrateFlags): Promise<void> {
  const json = flags.output === 'json';
  let plan: MigrationSummary | undefined;
  const prompter: Prompter = {
    show(summary) {
      plan = summary;
      (json ? progress : print)(`${describeSummary(summary, columns())}\n`);
    },
    confirm: (question) => confirm(question, flags),
    insist: process.stdin.isTTY && !flags.yes ? (question) => confirm(question, {}) : undefined,
  };
  const act = () => {
    if (flags.verify !== undefined) return verifyPhase(session, options, flags.verify);
    if (flags.gitops !== undefined) return writeGitOps(session, options, flags.gitops, prompter);
    return (flags.rollback ? rollBack : migrate)(session, options, prompter);
  };
  const outcome = await act();
  if (json) printJson({ ...plan, outcome });
  else print(outcome);
}

async function fromFiles(
  { template, ...options }: MigrateOptions,
  paths: readonly string[],
  flags: MigrateFlags,
): Promise<void> {
  if (template === undefined) throw new UsageError('--from-files needs --to.');
  const selection = await selectFromFiles(
    await readDocuments(paths, process.stdin),
    { ...options, template },
    (imageConfigs) => openSource(flags, { namespace: flags.namespace, imageConfigs }),
  );
  if (flags.output === 'json') printJson(selection);
  else print(describeSelection(selection, columns()));
}

function orderOf(
  monolith: string,
  { to: template, keep: lists = [], trim = false, dryRun = false, finalize = false }: MigrateFlags,
): MigrateOptions {
  if (template !== undefined) parseTemplate(template);
  const keep = lists.flatMap((list) => list.split(','));
  const odd = keep.find((service) => !/^[a-z0-9][a-z0-9._-]*$/.test(service));
  if (odd !== undefined) throw new UsageError(`--keep takes the name of a service, such as s3, and not "${odd}".`);
  return { monolith, template, keep, trim, dryRun, finalize };
}
