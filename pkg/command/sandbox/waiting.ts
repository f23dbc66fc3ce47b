// Waits for the sandbox's servers to become ready.
import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';
import { sleep } from '../../client/kube/timing.ts';
import { messageOf, UserError } from '../../util/errors.ts';
import type { Process } from './processes.ts';

const START_TIMEOUT_MS = 180_000;

/** Distinct loopback ports that are free now. */
export async function freePorts(amount: number): Promise<number[]> {
  const probes = Array.from({ length: amount }, () => createServer().listen(0, '127.0.0.1'));
  await Promise.all(probes.map((probe) => once(probe, 'listening')));
  const ports = probes.map((probe) => (probe.address() as AddressInfo).port);
  await Promise.all(probes.map((probe) => once(probe.close(), 'close')));
  return ports;
}

/**
 * Polls until `probe` resolves to a truthy value. If one of `servers` ends first, rejects with the end of that server's
 * log.
 */
export async function untilUp(servers: readonly Process[], probe: () => Promise<unknown>): Promise<void> {
  const deadline = Date.now() + START_TIMEOUT_MS;
  let problem = 'not ready';
  while (Date.now() < deadline) {
    const dead = servers.find((server) => !server.running());
    if (dead) throw endedError(dead);
    try {
      if (await probe()) return;
    } catch (error) {
      problem = messageOf(error);
    }
    await sleep(100);
  }
  throw new UserError(`The sandbox's ${servers[0]?.name} did not start in time: ${problem}`);
}

export function endedError(server: Process): UserError {
  const lastLines = server.log().trimEnd().split('\n').slice(-8).join('\n');
  return new UserError(`The sandbox's ${server.name} has stopped. Its log ends:\n${lastLines}`);
}
