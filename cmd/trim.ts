import { Command, Option } from 'commander';
import { ACTIVATION_POLICIES } from '../apis/activation-policy.ts';
import { CONFIG_MAPS, DEPLOYMENTS } from '../apis/builtin.ts';
import {
  changedPolicies,
  findRevertedPolicies,
  waitForPolicyEffect,
  writePolicies,
} from '../pkg/cluster/activation-policies.ts';
import { readMentionsInFiles } from '../pkg/cluster/file-mentions.ts';
import { DECLARED_STATE } from '../pkg/cluster/kinds.ts';
import { type ClusterClient, readClusterState } from '../pkg/cluster/read.ts';
import { predictTrim, planTrim, type TrimPlan } from '../pkg/command/trim/plan.ts';
import { describeTrim } from '../pkg/command/trim/render.ts';
import { isValidGlob } from '../pkg/format/crd/selection.ts';
import { declaredImageConfigs } from '../pkg/format/manifests/files.ts';
import type { ClusterState } from '../pkg/model/state/cluster-state.ts';
import { decideUndo } from '../pkg/model/usage/policies.ts';
import { durationOf } from '../pkg/util/duration.ts';
import { UsageError, UserError, refuse } from '../pkg/util/errors.ts';
import { count, listOf } from '../pkg/util/text.ts';
import { toYamlStream } from '../pkg/util/yaml/emit.ts';
import { withCluster, withClusterFlags, type ClusterFlags } from './shared/cluster.ts';
import { readFiles, withFileFlags, type FileFlags } from './shared/files.ts';
import { outputOption, repeated, withExamples, yesOption } from './shared/options.ts';
import { openSource, withRegistryFlags, type RegistryFlags } from './shared/registry.ts';
import { ask, columns, confirm, print, printJson, progress } from './shared/terminal.ts';
import { tuneEngineForReading } from './shared/tuning.ts';

export function trimCommand(): Command {
  const command = withFileFlags(new Command('trim'))
    .description('Keep the kinds that are in use, and remove the empty CRDs of the others. No object is lost.')
    .option('--keep <glob>', 'kinds to keep or bring back, by the names of their CRDs; may be repeated', repeated)
    .option('--forget <glob>', 'stop keeping what an earlier --keep named; may be repeated', repeated)
    .addOption(
      new Option('--accept <risk>', 'remove kinds although some Compositions could not be read').choices([
        'unread-compositions',
      ]),
    )
    .option('--no-remove', 'only add the kinds that are needed')
    .addOption(
      new Option('--undo', 'put the policies back as they were before any trim').conflicts([
        'filename',
        'kustomize',
        'keep',
        'forget',
        'remove',
      ]),
    )
    .option('--dry-run', 'show the plan, and change nothing')
    .option('--timeout <duration>', 'how long to wait for the CRDs', '15m')
    .addOption(outputOption('json', 'yaml'))
    .addOption(yesOption())
    .action(trim);
  return withExamples(withRegistryFlags(withClusterFlags(command)), {
    'See what would go, and why the rest stays': 'xfam trim --dry-run',
    'Trim, and keep what the repository needs': "xfam trim -f platform/ --keep '*.iam.aws.m.upbound.io'",
    'Under Argo CD or Flux: print the policies to commit': 'xfam trim --dry-run -o yaml > activation.yaml',
    'Bring one kind back': 'xfam trim --no-remove --keep queues.sqs.aws.m.upbound.io',
    'Bring them all back': 'xfam trim --undo',
  });
}

interface TrimFlags extends ClusterFlags, FileFlags, RegistryFlags {
  readonly keep?: readonly string[];
  readonly forget?: readonly string[];
  readonly accept?: 'unread-compositions';
  readonly remove: boolean;
  readonly undo?: boolean;
  readonly dryRun?: boolean;
  readonly timeout: string;
  readonly output: 'text' | 'json' | 'yaml';
  readonly yes?: boolean;
}

async function trim(flags: TrimFlags): Promise<void> {
  const timeoutMs = durationOf('--timeout', flags.timeout);
  const [keep, forget] = [parseGlobs('--keep', flags.keep), parseGlobs('--forget', flags.forget)];
  tuneEngineForReading();
  const files = await readFiles(flags);
  await withCluster(flags, async (client) => {
    const { kube } = client;
    const state = await readClusterState(client, [...DECLARED_STATE, DEPLOYMENTS], [CONFIG_MAPS]);
    if (!state.serves(ACTIVATION_POLICIES)) {
      throw new UserError('This cluster serves no activation policies. They come with xfam, and with Crossplane 2.');
    }
    const imageConfigs = state.with(declaredImageConfigs(files)).imageConfigs;
    const manifests = await readMentionsInFiles(files, await openSource(flags, { ...client, imageConfigs }));
    const request = { manifests, keep, forget, remove: flags.remove };
    const plan = flags.undo
      ? await predictTrim(kube, state, decideUndo(state))
      : await planTrim(client, state, request);
    (flags.output === 'text' ? print : progress)(`${describeTrim(plan, columns())}\n`);
    // Committing the printed policies removes the same kinds, so printing them needs the same consent.
    if (flags.output === 'yaml') await confirmUnread(plan, flags);
    if (flags.output === 'yaml' || (flags.output === 'text' && plan.leftByCrossplane)) {
      process.stdout.write(toYamlStream(plan.policies));
    }
    const outcome = await applyTrim(client, state, plan, { ...flags, timeoutMs });
    if (flags.output === 'json') printJson({ ...plan, outcome });
    else (flags.output === 'yaml' ? progress : print)(outcome);
  });
}

async function applyTrim(
  client: ClusterClient,
  state: ClusterState,
  plan: TrimPlan,
  flags: TrimFlags & { readonly timeoutMs: number },
): Promise<string> {
  const { added, removed } = plan.crds;
  if (changedPolicies(state, plan).length + added.length + removed.length === 0) return 'There is nothing to change.';
  if (flags.dryRun || plan.leftByCrossplane) return 'Nothing was changed.';
  const question = `Remove ${count(removed.length, 'empty CRD')}, and add ${added.length}?`;
  const findReverted = () => findRevertedPolicies(client.kube, state, plan);
  if (flags.output === 'yaml' && !flags.yes) {
    // The printed policies are a result of their own, so a run that may not apply them has not failed.
    const isAgreed = process.stdin.isTTY && (await findReverted()).length === 0 && (await ask(question));
    if (!isAgreed) return 'Nothing was changed. Commit the printed policies. To only print them, add --dry-run.';
  } else {
    const advice = 'Add --dry-run -o yaml, and commit what that prints';
    refuse(`Nothing was changed, because it would be undone. ${advice}`, await findReverted());
    await confirmUnread(plan, flags);
    await confirm(question, flags);
  }
  await writePolicies(client.kube, state, plan);
  const late = await waitForPolicyEffect(client, plan.crds, { timeoutMs: flags.timeoutMs, report: progress });
  return [
    `Removed ${count(removed.length - late.length, 'CRD')}, and added ${added.length}.`,
    ...(late.length > 0 ? [`These gained an object meanwhile, and stay: ${listOf(late, 20)}.`] : []),
    ...(flags.undo
      ? []
      : ['To bring a kind back: xfam trim --no-remove --keep NAME. To undo it all: xfam trim --undo']),
  ].join('\n');
}

/** Requires separate consent, which `--yes` does not give, to remove kinds that something unread may need. */
async function confirmUnread({ crds, unread }: TrimPlan, flags: TrimFlags): Promise<void> {
  if (crds.removed.length === 0 || unread.length === 0 || flags.accept) return;
  const kinds = count(crds.removed.length, 'kind');
  if (process.stdin.isTTY && !flags.yes)
    return confirm(`Remove ${kinds}, although what could not be read may need them?`, {});
  throw new UserError(
    `Nothing was changed: ${kinds} would be removed, but xfam could not read ${listOf(unread, 3)}. Name the kinds that they need with --keep. When none is missing, add --accept unread-compositions.`,
  );
}

function parseGlobs(flag: string, lists: readonly string[] = []): string[] {
  const keep = lists.flatMap((list) => list.split(',')).map((glob) => glob.trim().toLowerCase());
  const odd = keep.find((glob) => !isValidGlob(glob) || !/^[\w.*?[\]^-]+$/.test(glob));
  if (odd !== undefined) {
    throw new UsageError(`${flag} takes the name of a CRD, or a glob such as '*.s3.aws.upbound.io', and not "${odd}".`);
  }
  return keep;
}
