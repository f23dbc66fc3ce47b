import { Command } from 'commander';
import { VERSION } from '../apis/version.ts';
import { findConnection } from '../pkg/client/kube/connection.ts';
import { linkedAbortController } from '../pkg/client/kube/timing.ts';
import { openTransport } from '../pkg/client/kube/transport.ts';
import { DEFAULT_NAMESPACE } from '../pkg/cluster/namespace.ts';
import { startGuard } from '../pkg/controller/guard/index.ts';
import { createContext } from '../pkg/controller/manager/context.ts';
import { serve, type ListenAddress } from '../pkg/controller/manager/endpoints.ts';
import { startJobs } from '../pkg/controller/manager/jobs.ts';
import { runManager } from '../pkg/controller/manager/manager.ts';
import { Monitor } from '../pkg/controller/manager/monitor.ts';
import { messageOf } from '../pkg/util/errors.ts';
import { jsonLogger } from '../pkg/util/logger.ts';
import { type RunFlags, withRunFlags } from './run/flags.ts';
import { parseRunSettings } from './run/settings.ts';
import { withClusterFlags } from './shared/cluster.ts';
import { withExamples } from './shared/options.ts';
import { readSourceOptions, withRegistryFlags } from './shared/registry.ts';
import { interruption } from './shared/terminal.ts';

export function runCommand(): Command {
  const command = new Command('run')
    .description(
      'Run the controllers for packages, RBAC and families. Beside Crossplane, they manage the chosen Providers.',
    )
    .action(run);
  return withExamples(withRegistryFlags(withRunFlags(withClusterFlags(command, DEFAULT_NAMESPACE))), {
    'Manage the cluster of the current context, in place of Crossplane': 'xfam run',
    'Manage every Provider, and leave Compositions, Functions and Configurations to Crossplane':
      'xfam run --manage-providers all',
    'Beside Crossplane, serve ProviderFamilies and take over its RBAC': 'xfam run --only rbac,families',
    'Turn an alpha feature on': 'xfam run --feature-gates +KindPruning',
  });
}

/** How long a download or a plugin that is still under way may delay the exit. */
const EXIT_GRACE_MS = 500;

async function run(flags: RunFlags): Promise<void> {
  const { jobs, gates, seeds, externalRuntime, memoryLimit, notes } = parseRunSettings(flags);
  const {
    namespace = DEFAULT_NAMESPACE,
    serviceAccount,
    leaderElection,
    familyAccess,
    manageProviders,
    besideCrossplane,
  } = flags;
  const published = {
    version: VERSION,
    jobs,
    gates,
    manageProviders,
    besideCrossplane,
    familyAccess,
    externalRuntime,
    memoryLimit,
  };
  const source = await readSourceOptions(flags, process.env);
  const connection = await findConnection({ ...flags, env: process.env });
  const log = jsonLogger(process.stderr, flags.debug);
  const monitor = new Monitor(gates);
  const transport = openTransport(connection, monitor.telemetry);
  const running = linkedAbortController(interruption());
  const { signal } = running;
  const writesAtOnce = flags.maxConcurrentPackageEstablishers;
  const jobOptions = { seeds, manageProviders, writesAtOnce, familyAccess, source, monitor };

  log.info('Starting', { version: VERSION, server: transport.server, namespace, jobs, leaderElection, gates });
  for (const note of notes) log.warn(note);
  // A request that is aborted when a Lease is lost may reject after its caller has stopped waiting.
  process.on('unhandledRejection', (error) => log.error('Background work failed', { error: messageOf(error) }));
  try {
    await serve(listenAddress('--health-probe-port', flags.healthProbePort, 8081), monitor.probes, log, signal);
    await serve(listenAddress('--metrics-port', flags.metricsPort, 8080), monitor.metrics, log, signal);
    if (flags.guardPort !== undefined) {
      const settings = { namespace, serviceAccount, gates, log, signal, telemetry: monitor.telemetry };
      const { port, host } = listenAddress('--guard-port', flags.guardPort, flags.guardPort);
      monitor.observeGuard(await startGuard(createContext(transport, settings), { port, host }));
    }
    await runManager(transport, {
      namespace,
      serviceAccount,
      gates,
      log,
      signal,
      jobs,
      leaderElection,
      manageProviders,
      besideCrossplane,
      waitForRbac: flags.waitForRbac,
      maxConcurrency: flags.maxConcurrentReconciles,
      telemetry: monitor.telemetry,
      environment: { xfam: published, externalRuntime, listedProviders: seeds.providers },
      report: (state) => monitor.report(state),
      start: (leadership, active) => startJobs(leadership, active, jobOptions),
    });
    log.info('Stopped');
  } finally {
    running.abort();
    await transport.close();
    setTimeout(() => process.exit(), EXIT_GRACE_MS).unref();
  }
}

/** Outside a pod, listens on loopback only, and tolerates a default port that another manager on the machine has. */
function listenAddress(flag: string, port: number | undefined, fallback: number): ListenAddress {
  const inPod = process.env['KUBERNETES_SERVICE_HOST'] !== undefined && process.env['POD_NAMESPACE'] !== undefined;
  return { flag, port: port ?? fallback, host: inPod ? undefined : '127.0.0.1', required: inPod || port !== undefined };
}
