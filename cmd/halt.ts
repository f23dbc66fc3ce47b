// The actions of `xfam stop` and `xfam resume`.
import { timestamp } from '../apis/conditions.ts';
import { packageKeyOf } from '../apis/package-kinds.ts';
import { packageNameOf, type ProviderRevision, type Revision } from '../apis/revision.ts';
import {
  checkTargets,
  coveredBy,
  readRuntimes,
  scaleDown,
  scaleUp,
  webhooksServedBy,
} from '../pkg/command/stop/runtimes.ts';
import { liftStops, readStops, recordStops } from '../pkg/cluster/stops.ts';
import type { Kube } from '../pkg/client/kube/api.ts';
import { describeStop, stopKey, stopOf, type Stop, type StopTarget } from '../pkg/model/runtime/stops.ts';
import type { ClusterState } from '../pkg/model/state/cluster-state.ts';
import { UsageError, UserError } from '../pkg/util/errors.ts';
import { table, wrap } from '../pkg/util/layout.ts';
import { count, listOf } from '../pkg/util/text.ts';
import { connect } from './connect.ts';
import type { ClusterFlags } from './options.ts';
import { columns, confirm, print, progress } from './terminal.ts';

export interface HaltFlags extends ClusterFlags {
  readonly family?: readonly string[];
  readonly reason?: string;
  readonly all?: boolean;
  readonly yes?: boolean;
}

export async function stop(packages: readonly string[], flags: HaltFlags): Promise<void> {
  const targets = targetsOf(packages, flags);
  if (targets.length === 0) throw new UsageError('Name a Provider to stop, or a family with --family.');
  const kube = await connect(flags);
  await stopTargets(kube, targets, flags).finally(() => kube.close());
}

export async function resume(packages: readonly string[], flags: HaltFlags): Promise<void> {
  const targets = targetsOf(packages, flags);
  if ((targets.length === 0) === !flags.all) {
    throw new UsageError('Name a Provider to resume or a family with --family, or else give --all alone.');
  }
  const kube = await connect(flags);
  await resumeTargets(kube, targets, flags).finally(() => kube.close());
}

function targetsOf(packages: readonly string[], { family = [] }: HaltFlags): StopTarget[] {
  return [
    ...packages.map((name) => ({ scope: 'package', name }) as const),
    ...family.map((name) => ({ scope: 'family', name }) as const),
  ];
}

async function stopTargets(kube: Kube, targets: readonly StopTarget[], flags: HaltFlags): Promise<void> {
  const { namespace, reason } = flags;
  const state = await readRuntimes({ kube, namespace });
  checkTargets(state, targets);
  const runtimes = coveredBy(targets, state);
  if (
    state.environment.manager === 'crossplane' &&
    runtimes.some((revision) => state.isCrossplanes(packageKeyOf(revision)))
  ) {
    throw new UserError(
      'Crossplane manages these packages and would start them again. Annotate their active ProviderRevisions with ' +
        'crossplane.io/paused=true, then scale their Deployments to zero.',
    );
  }
  print(listing(state, runtimes, namespace));

  // Finding the webhooks reads every CRD of these packages. Someone who has said yes should not wait for that.
  if (!flags.yes) await printWebhookLoss(kube, runtimes);
  await confirm('Stop them?', flags);
  const since = timestamp(new Date());
  await recordStops(
    kube,
    namespace,
    targets.map((target) => ({ ...target, since, reason })),
  );
  const latest = await readRuntimes({ kube, namespace });
  const stopped = coveredBy(targets, latest);
  await scaleDown(kube, latest, stopped);
  const words = targets.map(({ scope, name }) => (scope === 'family' ? `--family ${name}` : name));
  print(
    `Stopped ${count(deploymentCount(latest, stopped), 'Deployment')}. To start again: xfam resume ${words.join(' ')}`,
  );
  if (flags.yes) await printWebhookLoss(kube, runtimes);
}

async function resumeTargets(kube: Kube, targets: readonly StopTarget[], flags: HaltFlags): Promise<void> {
  const { namespace } = flags;
  const [state, stops] = await Promise.all([readRuntimes({ kube, namespace }), readStops(kube, namespace)]);
  const lifted = flags.all ? stops : targets.map((target) => stopAt(target, stops, state));
  if (lifted.length === 0) return print('Nothing is stopped.');

  const remaining = stops.filter((candidate) => !lifted.includes(candidate));
  const covered = coveredBy(lifted, state);
  const freed = covered.filter((revision) => !stopOf(remaining, revision, state));
  print(listing(state, freed, namespace));
  for (const revision of covered.filter((one) => state.deploymentsOf(one).length > 0)) {
    const left = stopOf(remaining, revision, state);
    if (left) print(`${packageNameOf(revision)} stays down. ${describeStop(left)}`);
  }
  await confirm('Resume them?', flags);
  await liftStops(kube, namespace, lifted);
  await scaleUp(kube, state, freed);
  print(`Resumed ${count(deploymentCount(state, freed), 'Deployment')}.`);
}

/** Throws unless exactly this target has been stopped. */
function stopAt(target: StopTarget, stops: readonly Stop[], state: ClusterState): Stop {
  const exact = stops.find((candidate) => stopKey(candidate) === stopKey(target));
  if (exact) return exact;
  const [other] = coveredBy([target], state).flatMap((revision) => stopOf(stops, revision, state) ?? []);
  const present =
    stops.length > 0
      ? `There are stops on ${listOf(stops.map(({ scope, name }) => `${scope} ${name}`))}.`
      : 'Nothing is stopped.';
  const advice = other?.scope === 'family' ? describeStop(other) : present;
  throw new UserError(`The ${target.scope} ${target.name} has no stop of its own. ${advice}`);
}

function listing(state: ClusterState, revisions: readonly Revision[], namespace: string): string {
  const rows = revisions.flatMap((revision) =>
    state
      .deploymentsOf(revision)
      .map(({ metadata, spec }) => [packageNameOf(revision), metadata.name, String(spec?.replicas ?? 1)]),
  );
  return rows.length > 0
    ? table([['PACKAGE', 'DEPLOYMENT', 'REPLICAS'], ...rows])
    : `No Deployment in namespace ${namespace} is affected at present.`;
}

function deploymentCount(state: ClusterState, revisions: readonly Revision[]): number {
  return revisions.flatMap((revision) => state.deploymentsOf(revision)).length;
}

async function printWebhookLoss(kube: Kube, runtimes: readonly ProviderRevision[]): Promise<void> {
  progress('Looking for webhooks that they serve.');
  const { conversions, admissions } = await webhooksServedBy(kube, runtimes);
  const section = (heading: string, names: readonly string[]) => {
    if (names.length > 0) print([wrap(heading, columns()), ...names.map((name) => `  ${name}`)].join('\n'));
  };
  if (conversions.length === 0) print('No kind loses conversion.');
  section(
    'These kinds lose conversion. Their objects cannot be read or written in a version other than the one that they are stored in:',
    conversions,
  );
  section(
    'These admission webhooks go unanswered, which refuses writes where their failure policy is Fail:',
    admissions,
  );
}
