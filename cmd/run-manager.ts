// Builds what `xfam run` needs, and runs it until it is told to stop.
import winston from 'winston';
import { VERSION } from '../apis/version.ts';
import { serve, type ListenAddress } from '../pkg/controller/manager/endpoints.ts';
import { startJobs } from '../pkg/controller/manager/jobs.ts';
import { runManager } from '../pkg/controller/manager/manager.ts';
import { Monitor } from '../pkg/controller/manager/monitor.ts';
import { findConnection } from '../pkg/client/kube/connection.ts';
import { linkedAbortController } from '../pkg/client/kube/timing.ts';
import { openTransport } from '../pkg/client/kube/transport.ts';
import { messageOf } from '../pkg/util/errors.ts';
import type { LogFields, Logger } from '../pkg/util/logger.ts';
import type { RunFlags } from './run-flags.ts';
import { settingsOf } from './run-settings.ts';
import { interruption } from './signals.ts';
import { sourceOptions } from './source.ts';

/** How long a download or a plugin that is still under way may delay the exit. */
const EXIT_GRACE_MS = 500;

export async function run(flags: RunFlags): Promise<void> {
  const { jobs, gates, seeds, externalRuntime, notes } = settingsOf(flags);
  const { kubeconfig, context, namespace, serviceAccount, leaderElection, familyAccess, manageProviders } = flags;
  const source = await sourceOptions(flags);
  const connection = await findConnection({ kubeconfig, context, env: process.env });
  const log = jsonLogger(flags.debug ? 'debug' : 'info');
  const monitor = new Monitor(gates);
  const transport = openTransport(connection, monitor.telemetry);
  const running = linkedAbortController(interruption());
  const { signal } = running;
  const writesAtOnce = flags.maxConcurrentPackageEstablishers;
  const jobOptions = { seeds, manageProviders, writesAtOnce, familyAccess, source, monitor };

  log.info('Starting', { version: VERSION, server: transport.server, namespace, jobs, leaderElection, gates });
  for (const note of notes) log.warn(note);
  // Work that is cut off at the end of a leadership may reject with nobody waiting for it.
  process.on('unhandledRejection', (error) => log.error('Background work failed', { error: messageOf(error) }));
  try {
    await serve(listener('--health-probe-port', flags.healthProbePort, 8081), monitor.probes, log, signal);
    await serve(listener('--metrics-port', flags.metricsPort, 8080), monitor.metrics, log, signal);
    await runManager(transport, {
      namespace,
      serviceAccount,
      gates,
      log,
      signal,
      jobs,
      leaderElection,
      manageProviders,
      besideCrossplane: flags.besideCrossplane,
      waitForRbac: flags.waitForRbac,
      maxConcurrency: flags.maxConcurrentReconciles,
      telemetry: monitor.telemetry,
      environment: { externalRuntime, listedProviders: seeds.providers },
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

/** Outside a pod nobody else needs these pages, and several managers may share the machine. */
function listener(flag: string, port: number | undefined, fallback: number): ListenAddress {
  const inPod = process.env['KUBERNETES_SERVICE_HOST'] !== undefined && process.env['POD_NAMESPACE'] !== undefined;
  return { flag, port: port ?? fallback, host: inPod ? undefined : '127.0.0.1', required: inPod || port !== undefined };
}

function jsonLogger(level: string): Logger {
  const { format, transports } = winston;
  const logger = winston.createLogger({
    level,
    format: format.json({ deterministic: false }),
    transports: [new transports.Stream({ stream: process.stderr })],
  });
  const at = (severity: string) => (message: string, fields?: LogFields) => {
    if (!logger.isLevelEnabled(severity)) return;
    const head = { time: new Date().toISOString(), level: severity, message };
    logger.log({ ...head, ...fields, ...head });
  };
  return { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
}
