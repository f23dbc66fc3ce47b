// Installs the chart with the deletion guard in a sandbox, which has no pod network.
import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';
import { SERVICES } from '../../apis/builtin.ts';
import { GUARD_NAME } from '../../apis/guard.ts';
import { probeGuard } from '../../pkg/cluster/guard.ts';
import type { ChartRelease } from './chart.ts';
import { type TestSandbox, until } from './sandbox.ts';

/** Points the guard's Service at loopback, where the manager's process listens. Resolves to the port. */
export async function installWithGuard(box: TestSandbox, release: ChartRelease, ...sets: string[]): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');

  await release.install('deletionGuard.enabled=true', `deletionGuard.port=${port}`, ...sets);
  const spec = { type: 'ExternalName', externalName: '127.0.0.1' };
  await box.kube.objects(SERVICES).patch(GUARD_NAME, { spec }, { namespace: box.namespace });
  await untilGuardWorks(box);
  return port;
}

export async function untilGuardWorks({ kube }: TestSandbox): Promise<void> {
  await until('the guard to answer', async () => {
    const health = await probeGuard(kube);
    if (health.state !== 'working') throw new Error(JSON.stringify(health));
    return true;
  });
}
