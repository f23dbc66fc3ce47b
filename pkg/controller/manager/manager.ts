// The main loop of `xfam run`: connect, acquire the Leases, and run each job that Crossplane does not.
import { untestedCrossplaneNote } from '../../../apis/crossplane-versions.ts';
import { LEASES } from '../../../apis/lease.ts';
import { PROVIDERS } from '../../../apis/package.ts';
import { Election, newHolderIdentity } from '../../client/kube/election.ts';
import { backoff, linkedAbortController, sleep, whenAborted } from '../../client/kube/timing.ts';
import type { Transport } from '../../client/kube/transport.ts';
import { SETTINGS_ANNOTATION, xfamLease, type Job } from '../../model/state/managers.ts';
import { messageOf } from '../../util/errors.ts';
import type { Logger } from '../../util/logger.ts';
import type { Context } from '../context.ts';
import { startLabelFence } from '../sharing/fence.ts';
import { createContext, type ContextOptions } from './context.ts';
import { keepKubectlMetadata } from './kept-metadata.ts';
import { ensureNamespace } from './seed.ts';
import { type Standby, type StandbyOptions, watchCrossplane } from './standby.ts';

export type ManagerPhase = 'connecting' | 'candidate' | 'starting' | 'running' | 'standing by';

export interface ManagerState {
  readonly phase: ManagerPhase;
  /** What each job is doing. Empty until this process leads. */
  readonly jobs: ReadonlyMap<Job, 'active' | 'standby'>;
}

export interface ManagerOptions extends ContextOptions, StandbyOptions {
  /** Stop the jobs when a Lease cannot be renewed in time, and not only when another process has taken it. */
  readonly leaderElection: boolean;
  /** Resolves once these jobs run. They stop with the context's signal. */
  readonly start: (context: Context, jobs: readonly Job[]) => Promise<void>;
  readonly report: (state: ManagerState) => void;
}

type Work = (signal: AbortSignal) => Promise<void>;

/** Runs until `options.signal` fires and the Leases are given up. Every failure is logged and retried. */
export async function runManager(transport: Transport, options: ManagerOptions): Promise<void> {
  const { log, report } = options;
  report({ phase: 'connecting', jobs: new Map() });
  await runForever(options.signal, log, async (signal) => {
    // The Leases are given up after `signal` has fired, so the client for them must outlive `signal`.
    const lifetime = linkedAbortController();
    const connecting = linkedAbortController(signal);
    const giveUp = () => lifetime.abort();
    try {
      connecting.signal.addEventListener('abort', giveUp);
      const context = createContext(transport, { ...options, signal: lifetime.signal });
      await ensureNamespace(context);
      const standby = await watchCrossplane(context, options);
      const elections = await createElections(context, options);
      connecting.signal.removeEventListener('abort', giveUp);

      const guarded = withLeaseCheck(transport, elections);
      const work: Work = (leadership) => runJobs(guarded, standby, { ...options, signal: leadership });
      report({ phase: 'candidate', jobs: new Map() });
      await whileLeading(elections, work)(signal);
    } finally {
      connecting.abort();
      lifetime.abort();
    }
  });
}

/** Runs `work` again whenever it ends, with backoff after a failure, until `signal` fires. */
async function runForever(signal: AbortSignal, log: Logger, work: Work): Promise<void> {
  for (let failures = 0; !signal.aborted;) {
    const attempt = linkedAbortController(signal);
    try {
      await work(attempt.signal).finally(() => attempt.abort());
      failures = 0;
    } catch (error) {
      if (signal.aborted) return;
      log.error('Cannot start; trying again', { error: messageOf(error) });
      await sleep(Math.min(backoff(++failures, 250), 10_000), signal);
    }
  }
}

async function createElections({ caches, namespace, log }: Context, options: ManagerOptions): Promise<Election[]> {
  const leases = await caches.objects(LEASES, { namespace });
  const shared = {
    leases,
    log,
    identity: newHolderIdentity(),
    annotations: { [SETTINGS_ANNOTATION]: JSON.stringify(options.environment?.xfam ?? {}) },
    leadsWhileUnrenewed: !options.leaderElection,
  };
  return options.jobs.map((job) => new Election({ ...shared, name: xfamLease(job) }));
}

/**
 * Wraps `work` so that it runs only while every Lease is held. All processes take the Leases in the same order, so none
 * deadlock.
 */
function whileLeading(elections: readonly Election[], work: Work): Work {
  return elections.reduceRight<Work>((inner, election) => (signal) => election.lead(signal, inner), work);
}

/** Before each request, stops the jobs if a Lease was not renewed in time. */
function withLeaseCheck(transport: Transport, elections: readonly Election[]): Transport {
  return {
    ...transport,
    json(request) {
      for (const election of elections) election.check();
      return transport.json(request);
    },
  };
}

/**
 * Runs the jobs that are not on standby. They share caches, so all restart when Crossplane starts, stops or is
 * upgraded. That costs a few lists and no write.
 */
async function runJobs(transport: Transport, standby: Standby, options: ManagerOptions): Promise<void> {
  const { log, report, start } = options;
  await runForever(options.signal, log, async (signal) => {
    const leadership = linkedAbortController(signal);
    const unsubscribe = standby.subscribe(() => leadership.abort());
    const active = options.jobs.filter((job) => standby.reasonFor(job) === undefined);
    const jobs = new Map(options.jobs.map((job) => [job, active.includes(job) ? 'active' : 'standby'] as const));
    for (const job of options.jobs.filter((it) => !active.includes(it))) {
      log.info('Standing by while Crossplane does this job', { job, reason: standby.reasonFor(job) });
    }
    const environment = { ...options.environment, ...standby.environment() };
    const note = untestedCrossplaneNote(environment.crossplane?.version);
    if (note) log.warn(note);
    try {
      report({ phase: 'starting', jobs });
      const context = createContext(transport, { ...options, environment, signal: leadership.signal });
      if (environment.manager === 'crossplane' && context.cluster.state.crossplaneTraits.isSupported) {
        // Both come before the jobs and also run during standby, as they must act as soon as a Provider is labelled.
        startLabelFence(context);
        await keepKubectlMetadata(context, [PROVIDERS]);
      }
      if (active.length > 0) await start(context, active);
      report({ phase: active.length > 0 ? 'running' : 'standing by', jobs });
      if (active.length > 0) log.info('Running', { jobs: active });
      await whenAborted(leadership.signal);
    } catch (error) {
      if (!leadership.signal.aborted) throw error;
    } finally {
      unsubscribe();
    }
  });
  report({ phase: 'candidate', jobs: new Map() });
}
