// The sandbox of `xfam dev`, with what tests need around it.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { KINDS } from '../../apis/kinds.ts';
import { LOCK_NAME, LOCKS } from '../../apis/lock.ts';
import type { Context } from '../../pkg/controller/context.ts';
import { parseGates } from '../../pkg/controller/gates.ts';
import { createContext } from '../../pkg/controller/manager/context.ts';
import { installDefinitions } from '../../pkg/controller/manager/definitions.ts';
import { findConnection, type Environment } from '../../pkg/client/kube/connection.ts';
import { linkedAbortController } from '../../pkg/client/kube/timing.ts';
import { openTransport } from '../../pkg/client/kube/transport.ts';
import type { Process } from '../../pkg/command/sandbox/processes.ts';
import { startSandbox, type Sandbox } from '../../pkg/command/sandbox/sandbox.ts';
import { findTools, type Tool } from '../../pkg/command/sandbox/tools.ts';
import { untilUp } from '../../pkg/command/sandbox/waiting.ts';
import type { ClusterEnvironment } from '../../pkg/model/state/cluster-state.ts';
import type { LogFields } from '../../pkg/util/logger.ts';
import { readAudit, writesOf, type Audited } from './audit.ts';
import { run, xfam, XFAM, type Result, type RunOptions } from './commands.ts';

export { until } from './until.ts';

export interface ManagerOptions {
  /** Names the log. */
  readonly name?: string;
  readonly args?: readonly string[];
  readonly env?: Environment;
  /** As in `+ActivationRules`. */
  readonly gates?: string;
  /** False returns at once. Otherwise it waits for the Lock, which only the packages job makes. */
  readonly wait?: boolean;
}

export interface TestContext extends Context {
  readonly logged: readonly ({ readonly level: string; readonly message: string } & LogFields)[];
  /** Fires the signal, as the end of the process would. */
  stop(): void;
}

export interface TestSandbox extends Sandbox {
  /** Installs xfam's CRDs, for tests that start no manager. */
  installCrds(): Promise<void>;
  /** Starts the built `xfam run`, as the user `manager`. */
  startManager(options?: ManagerOptions): Promise<Process>;
  /** What `xfam run` gives its controllers, in this process, as the user `manager`. */
  context(options?: { readonly gates?: string; readonly environment?: ClusterEnvironment }): TestContext;
  /** Runs the built command against the sandbox, as the user `cli`. */
  cli(args: readonly string[], options?: RunOptions): Promise<Result>;
  kubectl(args: readonly string[], options?: RunOptions): Promise<Result>;
  /** A user's finished requests, watches and leases aside. */
  audited(user?: string): Audited[];
  /** What a user writes, Events aside, from the start of `act` until `quietMs` after its end. */
  writesDuring(quietMs: number, act?: () => unknown, user?: string): Promise<string[]>;
}

/** The path of a program such as `helm`, installed if need be. */
export async function tool(name: Tool): Promise<string> {
  return (await findTools([name], process.env, console.error))[name];
}

/** Call it in `before`, and `stop` in `after`. The controller manager is off until asked for: it costs CPU. */
export async function startTestSandbox(
  options: { readonly controllers?: boolean; readonly profiling?: boolean } = {},
): Promise<TestSandbox> {
  const box = await startSandbox({ ...options, env: process.env, audit: true, progress: console.error });
  const transport = openTransport(await findConnection({ kubeconfig: box.kubeconfigOf('manager'), env: {} }));
  const running = linkedAbortController();
  const audited = (user = 'manager') => readAudit(box.dir).filter((request) => request.user === user);
  const envOf = (user: 'manager' | 'cli') => ({
    KUBECONFIG: box.kubeconfigOf(user),
    XFAM_CACHE_DIR: join(box.dir, `${user}-cache`),
  });

  return {
    ...box,
    audited,
    installCrds: () => installDefinitions(box.kube, KINDS),
    async startManager({ name = 'manager', args = [], env, gates = '', wait = true } = {}) {
      const variables = { ...envOf('manager'), XFAM_FEATURE_GATES: gates, ...env };
      const manager = box.spawn(name, process.execPath, [XFAM, 'run', ...args], variables);
      if (wait) await untilUp([manager], () => box.kube.objects(LOCKS).get(LOCK_NAME));
      return manager;
    },
    context({ gates = '', environment } = {}) {
      const leadership = linkedAbortController(running.signal);
      const logged: TestContext['logged'][number][] = [];
      const at = (level: string) => (message: string, fields?: LogFields) => logged.push({ ...fields, level, message });
      const log = { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
      const settings = { namespace: box.namespace, serviceAccount: 'crossplane', gates: parseGates(gates), log };
      return {
        ...createContext(transport, { ...settings, environment, signal: leadership.signal }),
        logged,
        stop: () => leadership.abort(),
      };
    },
    cli: (args, rest) => xfam(args, { ...rest, env: { ...envOf('cli'), ...rest?.env } }),
    kubectl(args, rest) {
      const own = ['--kubeconfig', box.kubeconfig, '--cache-dir', join(box.dir, 'kubectl-cache')];
      return run(box.kubectlPath, [...own, ...args], rest);
    },
    async writesDuring(quietMs, act, user) {
      const before = audited(user).length;
      await act?.();
      await sleep(quietMs);
      return writesOf(audited(user).slice(before));
    },
    async stop() {
      running.abort();
      await transport.close();
      await box.stop();
    },
  };
}
