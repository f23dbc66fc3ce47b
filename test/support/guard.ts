// Installs the chart with the deletion guard in a sandbox, which has no pod network.
import { SERVICES } from '../../apis/builtin.ts';
import { GUARD_NAME } from '../../apis/guard.ts';
import { probeGuard } from '../../pkg/cluster/guard.ts';
import { freePorts } from '../../pkg/command/sandbox/waiting.ts';
import type { ChartRelease } from './chart.ts';
import { type TestSandbox, until } from './sandbox.ts';

/** Points the guard's Service at loopback, where the manager's process listens. */
export async function installWithGuard(box: TestSandbox, release: ChartRelease, ...sets: string[]): Promise<void> {
  const [port] = await freePorts(1);
  await release.install('deletionGuard.enabled=true', `deletionGuard.port=${port}`, ...sets);
  const spec = { type: 'ExternalName', externalName: '127.0.0.1' };
  await box.kube.objects(SERVICES).patch(GUARD_NAME, { spec }, { namespace: box.namespace });
  await untilGuardWorks(box);
}

export async function untilGuardWorks({ kube }: TestSandbox): Promise<void> {
  await until('the guard to answer', async () => {
    const health = await probeGuard(kube);
    if (health.state !== 'working') throw new Error(JSON.stringify(health));
    return true;
  });
}
