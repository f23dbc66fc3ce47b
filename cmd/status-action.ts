// What `xfam status` does. It loads only when the command runs.
import { closest } from 'fastest-levenshtein';
import { keyOf } from '../apis/package.ts';
import type { Kube } from '../pkg/kube/api.ts';
import { createCaches } from '../pkg/kube/caches.ts';
import { kubeOver } from '../pkg/kube/client.ts';
import { findConnection } from '../pkg/kube/connection.ts';
import { childOf } from '../pkg/kube/timing.ts';
import { openTransport, type Transport } from '../pkg/kube/transport.ts';
import { crdsByPackage } from '../pkg/status/kinds.ts';
import { renderPackage, renderStatus } from '../pkg/status/render.ts';
import { buildReport, type StatusReport } from '../pkg/status/report.ts';
import { readState, watchState, type ClusterState } from '../pkg/status/state.ts';
import { readUsage } from '../pkg/status/usage.ts';
import { UserError } from '../pkg/util/errors.ts';
import { SILENT, type LogFields } from '../pkg/util/logger.ts';
import type { ClusterFlags } from './options.ts';
import { interruption } from './signals.ts';
import { columns, print, printJson, progress } from './terminal.ts';

export interface StatusFlags extends ClusterFlags {
  readonly output: 'text' | 'json';
  readonly watch?: boolean;
  readonly usage?: boolean;
  readonly crdBudget?: number;
}

const CLEAR_SCREEN = '\u001b[H\u001b[2J';

export async function showStatus(names: readonly string[], flags: StatusFlags): Promise<void> {
  const { kubeconfig, context } = flags;
  const transport = openTransport(await findConnection({ kubeconfig, context, env: process.env }));
  try {
    const kube = kubeOver(transport);
    // A watch would try for ever, so even then one plain read shows first that the cluster can be read.
    const state = await readState(kube);
    if (flags.watch) return await follow(transport, names, flags);
    requirePackages(names, state);
    const report = await reportOn(kube, state, names, flags);
    show(report, names, flags);
    if (flags.usage === undefined && names.length === 0 && report.crds.inUse === undefined) {
      progress('Add --usage to see which CRDs are in use.');
    }
  } finally {
    await transport.close();
  }
}

async function follow(transport: Transport, names: readonly string[], flags: StatusFlags): Promise<void> {
  const life = childOf(interruption());
  const warn = (message: string, fields?: LogFields) => progress(`${message}: ${JSON.stringify(fields)}`);
  const caches = createCaches(transport, { signal: life.signal, log: { ...SILENT, warn } });
  const redraws = flags.output === 'text' && process.stdout.isTTY && !process.env['NO_COLOR'];
  process.stdout.once('error', () => life.abort());
  let shown = '';
  try {
    for await (const state of watchState(caches, life.signal)) {
      const report = await reportOn(kubeOver(transport), state, names, { ...flags, usage: flags.usage ?? false });
      const latest = flags.output === 'json' ? JSON.stringify(report) : textOf(report, names);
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

async function reportOn(kube: Kube, state: ClusterState, names: readonly string[], flags: StatusFlags) {
  const wanted = (key: string) => names.length === 0 || names.some((name) => isNamed(key, name));
  const owned = crdsByPackage(state);
  const crds = state.packages
    .map(keyOf)
    .filter(wanted)
    .flatMap((key) => owned.get(key) ?? []);
  const usage = flags.usage === false ? undefined : await readUsage(kube, crds, flags.usage === true);
  const report = buildReport(state, { usage, budget: flags.crdBudget });
  return { ...report, packages: report.packages.filter(({ key }) => wanted(key)) };
}

function show(report: StatusReport, names: readonly string[], { output }: StatusFlags): void {
  if (output === 'json') printJson(report);
  else print(textOf(report, names));
}

function textOf(report: StatusReport, names: readonly string[]): string {
  if (names.length === 0) return renderStatus(report, columns());
  return report.packages.map((entry) => renderPackage(entry, columns())).join('\n\n') || 'No such package yet.';
}

/** A package goes by `name` or, as in kubectl, by `kind/name`. */
function isNamed(key: string, name: string): boolean {
  return key.toLowerCase() === name.toLowerCase() || key.endsWith(`/${name}`);
}

function requirePackages(names: readonly string[], { packages }: ClusterState): void {
  const missing = names.find((name) => !packages.some((pkg) => isNamed(keyOf(pkg), name)));
  if (missing === undefined) return;
  const known = packages.map(({ metadata }) => metadata.name);
  const guess = known.find((name) => name.includes(missing)) ?? (known.length > 0 && closest(missing, known));
  throw new UserError(
    `There is no package called ${missing}. ${guess ? `The closest is ${guess}.` : 'None is installed.'}`,
  );
}
