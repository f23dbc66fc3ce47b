// From the flags of `plan` and `apply` to a plan on the screen. Their actions load this; `--help` does not.
import { writeFile } from 'node:fs/promises';
import { parseGates } from '../pkg/controller/gates.ts';
import { isValidGlob } from '../pkg/format/crd/selection.ts';
import type { Kube } from '../pkg/client/kube/api.ts';
import { hasKustomization, renderKustomization } from '../pkg/format/manifests/kustomize.ts';
import { isLabelValue, LABEL_VALUE_RULE } from '../pkg/format/manifests/metadata.ts';
import { closest, throwProblems } from '../pkg/format/manifests/problems.ts';
import { mergeDocuments, readDocuments } from '../pkg/format/manifests/read.ts';
import { readPlanTarget } from '../pkg/command/plan/context.ts';
import { declaredIn, type Files } from '../pkg/command/plan/files.ts';
import type { Plan } from '../pkg/command/plan/model.ts';
import { makePlan, type Planned } from '../pkg/command/plan/plan.ts';
import { detailsOf, TOPICS } from '../pkg/command/plan/render/details.ts';
import { renderMarkdown } from '../pkg/command/plan/render/markdown.ts';
import { renderText } from '../pkg/command/plan/render/text.ts';
import { messageOf, UsageError, UserError } from '../pkg/util/errors.ts';
import type { FileFlags, PlanningFlags } from './planning.ts';
import { openSource } from './source.ts';
import { columns, print, printJson, progress } from './terminal.ts';

/** Plans against a cluster as it is now, or without one against an empty cluster. */
export type Planner = (kube?: Kube) => Promise<Planned>;

export async function readFiles({ filename = [], kustomize = [], exclude = [] }: FileFlags): Promise<Files> {
  const broken = exclude.find((glob) => !isValidGlob(glob));
  if (broken !== undefined) throw new UsageError(`--exclude takes a glob such as 'charts/*', and not "${broken}".`);
  const parts = [readDocuments(filename, process.stdin, exclude), ...kustomize.map(renderKustomization)];
  return declaredIn(mergeDocuments(await Promise.all(parts)));
}

/** Reads the files once, and reports all of their problems before anything is sent. */
export async function readPlanner(flags: PlanningFlags & { readonly base?: readonly string[] }): Promise<Planner> {
  const { set, prune, namespace, maxCrds, familyAccess, serverDryRun = false } = flags;
  if (set === '' || !isLabelValue(set)) throw new UsageError(`--set takes ${LABEL_VALUE_RULE}.`);
  if (!flags.filename && !flags.kustomize) throw new UsageError('Name the manifests with -f or -k.');
  if (flags.filename?.includes('-') && flags.base?.includes('-'))
    throw new UsageError('Only one of -f and --base can be -.');
  const gates = parseGates(flags.featureGates ?? '');

  const files = await readFiles(flags);
  const isOverlay = (path: string) => hasKustomization(path) && files.unrendered.length === 0;
  const old =
    flags.base &&
    (await readFiles({
      filename: flags.base.filter((path) => !isOverlay(path)),
      kustomize: flags.base.filter(isOverlay),
      exclude: flags.exclude,
    }));
  // A mistake in the base must not stop the commit that mends it.
  throwProblems([...files.problems, ...(old?.unreadable ?? [])]);
  // Most often, the command before the pipe has failed.
  if (files.manifests.length === 0 && prune && !flags.allowEmpty) {
    throw new UserError(
      'The files declare nothing, so --prune would remove the whole set. If you mean that, add --allow-empty.',
    );
  }
  if (files.manifests.length + files.others.length + files.unrendered.length === 0 && !prune && !old)
    throw new UserError('The files are empty.');
  const request = { files, set, prune, base: old };

  return async (kube) => {
    if (process.stderr.isTTY) progress('Planning…');
    const target = await readPlanTarget(kube, namespace, flags.manager);
    const options = { ...request, namespace, gates, familyAccess, maxCrds, serverDryRun };
    return makePlan(target, {
      ...options,
      openSource: (imageConfigs) => openSource(flags, { kube, namespace, imageConfigs }),
    });
  };
}

/** `aside` keeps the plan off standard output, which something else has. */
export function showPlan(plan: Plan, flags: PlanningFlags, aside = false): void {
  if (aside) return progress(renderText(plan, { width: columns() }));
  const detail = flags.detail === true ? [] : flags.detail?.flatMap((filter) => filter.split(','));
  if (flags.output === 'json') return printJson(plan);
  print(flags.output === 'markdown' ? renderMarkdown(plan, detail) : renderText(plan, { width: columns(), detail }));
  for (const filter of detail?.filter((word) => detailsOf(plan, [word]).length === 0) ?? []) {
    const meant = closest(filter, [...TOPICS, ...plan.packages.map(({ name }) => name)]);
    progress(`There is no detail on "${filter}".${meant && meant !== filter ? ` Did you mean "${meant}"?` : ''}`);
  }
}

export async function writePinned(yaml: string, file: string): Promise<void> {
  if (file === '-') return print(yaml.trimEnd());
  await writeFile(file, yaml).catch((error: unknown) => {
    throw new UserError(`The pinned manifests cannot be written: ${messageOf(error)}`);
  });
  progress(`Wrote the pinned manifests to ${file}.`);
}
