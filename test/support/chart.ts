// Installs the chart in a sandbox, and runs its containers as processes with their own accounts' tokens.
import { join } from 'node:path';
import { expect } from 'chai';
import { DEPLOYMENTS, type Deployment } from '../../apis/builtin.ts';
import type { Process } from '../../pkg/command/sandbox/processes.ts';
import { readAudit } from './audit.ts';
import { run } from './commands.ts';
import { tool, type TestSandbox } from './sandbox.ts';

export const CHART = 'charts/xfam';

export class ChartRelease {
  pods: Process[] = [];
  readonly #box: TestSandbox;

  constructor(box: TestSandbox) {
    this.#box = box;
  }

  async install(...sets: string[]): Promise<void> {
    await this.stop();
    // A sandbox has no pod network, so the API server reaches the guard only after `installWithGuard`.
    const values = ['deletionGuard.enabled=false', ...sets];
    await this.helm('upgrade', '--install', 'xfam', CHART, '--reset-values', ...values.flatMap((it) => ['--set', it]));
    await this.start();
  }

  async start(): Promise<void> {
    this.pods = await Promise.all((await this.deployments()).map((deployment) => this.#runPod(deployment)));
  }

  async stop(): Promise<void> {
    await Promise.all(this.pods.map((pod) => pod.kill('SIGTERM')));
  }

  deployments(): Promise<Deployment[]> {
    const { kube, namespace } = this.#box;
    return kube.objects(DEPLOYMENTS).list({ namespace, labelSelector: 'app.kubernetes.io/name=xfam' });
  }

  async helm(...args: string[]): Promise<void> {
    const { kubeconfig, dir, namespace } = this.#box;
    const env = { KUBECONFIG: kubeconfig, HELM_CACHE_HOME: dir, KUBECACHEDIR: join(dir, 'helm') };
    const { code, stderr } = await run(await tool('helm'), [...args, '--namespace', namespace], { env });
    expect(code, stderr).to.equal(0);
  }

  /** A list of a provider's kind, in a group with `org` in its name, may come a moment before its role is aggregated. */
  forbidden(org: string): string[] {
    const early = new RegExp(`^/apis/[^/]*${org}`);
    const refused = readAudit(this.#box.dir).filter(({ status, uri }) => status === 403 && !early.test(uri));
    const complaints = this.pods
      .flatMap((pod) => pod.log().split('\n'))
      .filter((line) => /Cannot watch|"error","message"/.test(line));
    return [...refused.map(({ user, verb, uri }) => `${user} ${verb} ${uri}`), ...complaints];
  }

  async #runPod({ metadata, spec }: Deployment): Promise<Process> {
    const box = this.#box;
    const { namespace } = box;
    const { serviceAccountName: account = '', containers = [] } = spec?.template.spec ?? {};
    const fields: Record<string, string> = { 'metadata.namespace': namespace, 'spec.serviceAccountName': account };
    const variables = containers[0]?.env?.map((it) => [
      it.name,
      it.value ??
        (it.valueFrom?.resourceFieldRef && containers[0]?.resources?.limits?.memory) ??
        fields[it.valueFrom?.fieldRef?.fieldPath ?? ''],
    ]);
    const token = (await box.kubectl(['create', 'token', account, '--namespace', namespace])).stdout.trim();
    const env = { ...Object.fromEntries(variables ?? []), KUBECONFIG: box.kubeconfigWith(account, token) };
    const args = containers[0]?.args?.slice(1).map((it) => it.replace('=/cache', `=${box.dir}/cache`)) ?? [];
    const noPorts = ['--metrics-port=0', '--health-probe-port=0'];
    return box.startManager({ name: metadata.name, args: [...args, ...noPorts], env, wait: false });
  }
}
