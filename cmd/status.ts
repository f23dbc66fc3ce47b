import { Command } from 'commander';
import { closest } from 'fastest-levenshtein';
import { ACTIVATION_POLICIES } from '../apis/activation-policy.ts';
import { ACTIVATION_RULES } from '../apis/activation-rule.ts';
import { CONFIG_MAPS } from '../apis/builtin.ts';
import { FAMILIES } from '../apis/family.ts';
import { XRDS } from '../apis/installed.ts';
import { keyOf } from '../apis/package.ts';
import { RUNTIME_CONFIGS } from '../apis/runtime-config.ts';
import type { Kube } from '../pkg/client/kube/api.ts';
import { createCaches } from '../pkg/client/kube/caches.ts';
import { kubeOver } from '../pkg/client/kube/client.ts';
import { linkedAbortController } from '../pkg/client/kube/timing.ts';
import type { Transport } from '../pkg/client/kube/transport.ts';
import { readCompositions } from '../pkg/cluster/compositions.ts';
import { functionResources, FUNCTIONS_FORBIDDEN, withFunctions } from '../pkg/cluster/functions.ts';
import { type AnyResource, PACKAGE_STATE } from '../pkg/cluster/kinds.ts';
import { readMigrations } from '../pkg/cluster/migration-journal.ts';
import { readPlatformFacts } from '../pkg/cluster/platform.ts';
import { readClusterState } from '../pkg/cluster/read.ts';
import { surveySleep } from '../pkg/cluster/sleep.ts';
import { ClusterWatch } from '../pkg/cluster/watch.ts';
import { renderSleep, renderPackage, renderStatus } from '../pkg/command/status/render.ts';
import { readResources, readUsage } from '../pkg/command/status/usage.ts';
import type { Mentions } from '../pkg/format/compositions/mentions.ts';
import type { ObjectCounts } from '../pkg/format/crd/counts.ts';
import { crdsByPackage } from '../pkg/model/report/packages.ts';
import type { PlatformFacts } from '../pkg/model/report/platform.ts';
import { buildReport, type StatusReport } from '../pkg/model/report/report.ts';
import type { ClusterEnvironment, ClusterState } from '../pkg/model/state/cluster-state.ts';
import { inactiveKinds } from '../pkg/model/usage/kinds.ts';
import { UserError } from '../pkg/util/errors.ts';
import { SILENT, type LogFields } from '../pkg/util/logger.ts';
import { withCluster, withClusterFlags, type ClusterFlags } from './shared/cluster.ts';
import { outputOption, wholeNumber, withExamples } from './shared/options.ts';
import { interruption, columns, print, printJson, progress } from './shared/terminal.ts';

export function statusCommand(): Command {
  const command = new Command('status')
    .description('Show the packages by family and dependency, and what to do about any that is unhealthy.')
    .argument('[package...]', 'show these in full, with why each is installed')
    .option('-w, --watch', 'show every change, until Ctrl-C')
    .option('--usage', 'look for objects and their Synced condition in every CRD, however many there are')
    .option('--no-usage', 'do not look for objects')
    .option('--crd-budget <number>', 'the CRD count to warn about (default: 500)', wholeNumber)
    .addOption(outputOption('json'))
    .action(showStatus);
  return withExamples(withClusterFlags(command), {
    'Every package, as a tree': 'xfam status',
    'Why a package is installed, and which of its kinds are in use': 'xfam status upbound-provider-family-aws',
    'Follow an upgrade': 'xfam status --watch',
    'The packages that are not ready': `xfam status -o json | jq '.packages[] | select(.stage != "ready")'`,
  });
}

interface StatusFlags {
  readonly namespace: string;
  readonly output: 'text' | 'json';
  readonly watch?: boolean;
  readonly usage?: boolean;
  readonly crdBudget?: number;
}

const STATUS_STATE = [...PACKAGE_STATE, FAMILIES, ACTIVATION_POLICIES, ACTIVATION_RULES];
const CLEAR_SCREEN = '\u001b[H\u001b[2J';

async function showStatus(
  names: readonly string[],
  options: ClusterFlags & Omit<StatusFlags, 'namespace'>,
): Promise<void> {
  await withCluster(options, async ({ kube, namespace }, transport) => {
    const flags = { ...options, namespace };
    // A watch retries for ever, so even --watch starts with a plain read, which fails if the cluster is unreachable.
    const read = await readClusterState({ kube, namespace }, STATUS_STATE, [RUNTIME_CONFIGS, CONFIG_MAPS, XRDS]);
    const { state, functions } = await withFunctions(kube, read);
    if (functions === 'forbidden') progress(FUNCTIONS_FORBIDDEN);
    // A watch takes only the optional kinds that the user has been able to read.
    const kinds = [
      ...STATUS_STATE,
      ...(functions === 'read' ? functionResources(state) : []),
      ...(state.list(XRDS).length > 0 ? [XRDS] : []),
    ];
    if (flags.watch) return await watchStatus(transport, { kinds, environment: state.environment }, names, flags);
    assertPackagesExist(names, state);
    const report = await readReport(
      kube,
      state,
      names,
      flags,
      () => readCompositions(kube),
      (usage) => readPlatformFacts(kube, state, { hasFunctions: functions === 'read', usage }),
    );
    show(report, names, flags);
    if (flags.usage === undefined && names.length === 0 && report.crds.inUse === undefined) {
      progress('Add --usage to see which CRDs are in use, and which resources are not Synced.');
    }
  });
}

/** Prints the report again whenever it changes, until the user interrupts. */
async function watchStatus(
  transport: Transport,
  { kinds, environment }: { kinds: readonly AnyResource[]; environment: ClusterEnvironment },
  names: readonly string[],
  flags: StatusFlags,
): Promise<void> {
  const life = linkedAbortController(interruption());
  const warn = (message: string, fields?: LogFields) => progress(`${message}: ${JSON.stringify(fields)}`);
  const caches = createCaches(transport, { signal: life.signal, log: { ...SILENT, warn } });
  const redraws = flags.output === 'text' && process.stdout.isTTY && !process.env['NO_COLOR'];
  process.stdout.once('error', () => life.abort());
  const kube = kubeOver(transport);
  let compositions: Promise<Mentions> | undefined;
  // Without --usage a watch sends nothing after its start, so it reads them once.
  const readOnce = () => (flags.usage ? readCompositions(kube) : (compositions ??= readCompositions(kube)));
  let shown = '';
  try {
    for await (const state of new ClusterWatch(caches, flags.namespace, environment).changes(kinds, life.signal)) {
      const report = await readReport(kube, state, names, { ...flags, usage: flags.usage ?? false }, readOnce);
      const latest = flags.output === 'json' ? JSON.stringify(report) : renderReport(report, names);
      if (latest === shown) continue;
      if (flags.output === 'text') process.stdout.write(redraws ? CLEAR_SCREEN : shown && '\n---\n');
      show(report, names, flags);
      shown = latest;
    }
  } catch (error) {
    if (!life.signal.aborted) throw error;
  } finally {
    life.abort();
  }
}

/** Builds the report for the named packages, or for all, after reading the extra facts that it needs. */
async function readReport(
  kube: Kube,
  state: ClusterState,
  names: readonly string[],
  flags: StatusFlags,
  compositions: () => Promise<Mentions>,
  readPlatform?: (usage: ObjectCounts | undefined) => Promise<PlatformFacts>,
) {
  const wanted = (key: string) => names.length === 0 || names.some((name) => isNamed(key, name));
  const owned = crdsByPackage(state);
  const crds = state.packages
    .map(keyOf)
    .filter(wanted)
    .flatMap((key) => owned.get(key) ?? []);
  const usage = flags.usage === false ? undefined : await readUsage(kube, crds, flags.usage === true);
  const resources = usage && (await readResources(kube, state, usage, flags.usage === true));
  const migrations = await readMigrations({ kube, namespace: flags.namespace }, state);
  const platform = names.length === 0 ? await readPlatform?.(usage) : undefined;
  const options = { usage, resources, migrations, platform, budget: flags.crdBudget };
  const first = buildReport(state, options);
  // Compositions can be large, and matter only to the advice to remove a package and to kinds that are not active.
  const mayAdviseRemoval = usage && first.packages.some(({ unneeded }) => unneeded);
  const report =
    mayAdviseRemoval || inactiveKinds(state).length > 0
      ? buildReport(state, { ...options, compositions: await compositions() })
      : first;
  const revisions = state.packages
    .map(keyOf)
    .filter(wanted)
    .flatMap((key) => state.committedRevision(key) ?? []);
  const sleep = await surveySleep(state, { kube, namespace: flags.namespace, revisions, count: async () => usage });
  return { ...report, packages: report.packages.filter(({ key }) => wanted(key)), sleep };
}

function show(report: StatusReport, names: readonly string[], { output }: StatusFlags): void {
  if (output === 'json') printJson(report);
  else print(renderReport(report, names));
}

function renderReport(report: StatusReport, names: readonly string[]): string {
  if (names.length === 0) return renderStatus(report, columns());
  const details = report.packages.map((entry) => renderPackage(entry, columns()));
  return [...details, ...renderSleep(report, columns())].join('\n\n') || 'No such package yet.';
}

/** True if `name` is the name of package `key`, or its `kind/name` as in kubectl. */
function isNamed(key: string, name: string): boolean {
  return key.toLowerCase() === name.toLowerCase() || key.endsWith(`/${name}`);
}

function assertPackagesExist(names: readonly string[], { packages }: ClusterState): void {
  const missing = names.find((name) => !packages.some((pkg) => isNamed(keyOf(pkg), name)));
  if (missing === undefined) return;
  const known = packages.map(({ metadata }) => metadata.name);
  const guess = known.find((name) => name.includes(missing)) ?? (known.length > 0 && closest(missing, known));
  throw new UserError(
    `There is no package called ${missing}. ${guess ? `The closest is ${guess}.` : 'None is installed.'}`,
  );
}
