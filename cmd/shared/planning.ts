// What `plan` and `apply` share: their flags, reading the manifests, and printing the plan.
import { Option, type Command } from 'commander';
import { DEFAULT_NAMESPACE } from '../../pkg/cluster/namespace.ts';
import type { ClusterClient } from '../../pkg/cluster/read.ts';
import { readPlanTarget } from '../../pkg/command/plan/context.ts';
import type { Plan } from '../../pkg/command/plan/model.ts';
import { makePlan, type Planned } from '../../pkg/command/plan/plan.ts';
import { detailSections, TOPICS } from '../../pkg/command/plan/render/details.ts';
import { renderMarkdown } from '../../pkg/command/plan/render/markdown.ts';
import { renderText } from '../../pkg/command/plan/render/text.ts';
import { parseGates } from '../../pkg/controller/gates.ts';
import { strictProblems } from '../../pkg/format/manifests/files.ts';
import { hasKustomization } from '../../pkg/format/manifests/kustomize.ts';
import { isLabelValue, LABEL_VALUE_RULE } from '../../pkg/format/manifests/metadata.ts';
import { closest, throwProblems } from '../../pkg/format/manifests/problems.ts';
import { UsageError, UserError } from '../../pkg/util/errors.ts';
import { withClusterFlags, type ClusterFlags } from './cluster.ts';
import { readUncheckedFiles, withFileFlags, type FileFlags } from './files.ts';
import { outputOption, wholeNumber } from './options.ts';
import { openSource, withRegistryFlags, type RegistryFlags } from './registry.ts';
import { columns, print, printJson, progress } from './terminal.ts';
import { tuneEngineForReading } from './tuning.ts';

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
  readonly familyAccess?: 'write' | 'read';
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
    new Option('--feature-gates <list>', "xfam's gates, as in +A,-B (default: those of the running manager)").env(
      'XFAM_FEATURE_GATES',
    ),
    new Option(
      '--family-access <access>',
      "xfam's family access (default: that of the running manager, or write)",
    ).choices(['write', 'read']),
  ].map((option) => option.helpGroup('How the package manager runs:'));
  withFileFlags(command);
  for (const option of [...own, ...manager]) command.addOption(option);
  return withRegistryFlags(withClusterFlags(command));
}

/** Plans against a cluster as it is now, or without one against an empty cluster. */
export type Planner = (cluster?: ClusterClient) => Promise<Planned>;

/** Reads the files once, and reports all of their problems before anything is sent. */
export async function readPlanner(
  flags: PlanningFlags & { readonly base?: readonly string[]; readonly isApplying?: boolean },
): Promise<Planner> {
  const { set, prune, maxCrds, serverDryRun = false } = flags;
  if (set === '' || !isLabelValue(set)) throw new UsageError(`--set takes ${LABEL_VALUE_RULE}.`);
  if (!flags.filename && !flags.kustomize) throw new UsageError('Name the manifests with -f or -k.');
  if (flags.filename?.includes('-') && flags.base?.includes('-'))
    throw new UsageError('Only one of -f and --base can be -.');
  const givenGates = parseGates(flags.featureGates ?? '');

  tuneEngineForReading();
  const files = await readUncheckedFiles(flags);
  const isOverlay = (path: string) => hasKustomization(path) && !flags.filename?.some(hasKustomization);
  const old =
    flags.base &&
    (await readUncheckedFiles({
      filename: flags.base.filter((path) => !isOverlay(path)),
      kustomize: flags.base.filter(isOverlay),
      exclude: flags.exclude,
    }));
  // A mistake in the base must not stop the commit that mends it.
  throwProblems([...strictProblems(files), ...(old?.unreadable ?? []), ...(old?.overlayProblems ?? [])]);
  // Most often, the command before the pipe has failed.
  if (files.manifests.length === 0 && prune && !flags.allowEmpty) {
    throw new UserError(
      'The files declare nothing, so --prune would remove the whole set. If you mean that, add --allow-empty.',
    );
  }
  if (
    files.manifests.length + files.others.length + files.unrendered.length + files.skippedFiles.length === 0 &&
    !prune &&
    !old
  )
    throw new UserError('The files are empty.');
  const request = { files, set, prune, base: old, isApplying: flags.isApplying };

  return async (cluster) => {
    const { kube, namespace = flags.namespace ?? DEFAULT_NAMESPACE } = cluster ?? {};
    const target = await readPlanTarget(kube, namespace, flags.manager);
    const running = target.before.environment.xfam;
    const gates = flags.featureGates ? givenGates : { ...givenGates, ...running?.gates };
    const familyAccess = flags.familyAccess ?? running?.familyAccess ?? 'write';
    const options = { ...request, namespace, gates, familyAccess, maxCrds, serverDryRun };
    return makePlan(target, {
      ...options,
      openSource: (imageConfigs) => openSource(flags, { kube, namespace, imageConfigs }),
    });
  };
}

/** Prints the plan. With `aside` it goes to standard error, because the pinned manifests are on standard output. */
export function showPlan(plan: Plan, flags: PlanningFlags, aside = false): void {
  if (aside) return progress(renderText(plan, { width: columns() }));
  const detail = flags.detail === true ? [] : flags.detail?.flatMap((filter) => filter.split(','));
  if (flags.output === 'json') return printJson(plan);
  print(flags.output === 'markdown' ? renderMarkdown(plan, detail) : renderText(plan, { width: columns(), detail }));
  for (const filter of detail?.filter((word) => detailSections(plan, [word]).length === 0) ?? []) {
    const meant = closest(filter, [...TOPICS, ...plan.packages.map(({ name }) => name)]);
    progress(`There is no detail on "${filter}".${meant && meant !== filter ? ` Did you mean "${meant}"?` : ''}`);
  }
}
