// Leader election on a Lease. Candidates watch it, and judge it by their own clocks, so clocks need not agree.
import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync, readlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import type { StringMap } from '../../../apis/kubernetes.ts';
import { leaseHolder, leaseExpiryTime, type Lease } from '../../../apis/lease.ts';
import { messageOf } from '../../util/errors.ts';
import { hashOf } from '../../util/hash.ts';
import type { Logger } from '../../util/logger.ts';
import type { Cache } from './api.ts';
import { hasStatus } from './errors.ts';
import { linkedAbortController, sleep } from './timing.ts';

export interface ElectionOptions {
  readonly leases: Cache<Lease>;
  readonly name: string;
  readonly identity: string;
  readonly log: Logger;
  /** A leader renews at a fifth of this, and gives up at two thirds, well before anyone else may take over. */
  readonly durationSeconds?: number;
  /** Written on the Lease with every renewal. */
  readonly annotations?: StringMap;
  /** Keep leading while renewals fail, until another process is seen to hold the Lease. */
  readonly leadsWhileUnrenewed?: boolean;
}

const RETRY_MS = 1000;
const RESIGN_TIMEOUT_MS = 2000;

export class Election {
  readonly #options: ElectionOptions;
  readonly #durationMs: number;
  /** When the Lease of another holder expires, on `performance.now()`'s clock. */
  #takenUntil = 0;
  /** When our last successful renewal was sent. */
  #renewed = -Infinity;
  #leadership: AbortController | undefined;
  #wake: AbortController | undefined;

  constructor(options: ElectionOptions) {
    this.#options = options;
    this.#durationMs = 1000 * (options.durationSeconds ?? 15);
    const initial = options.leases.get(options.name);
    if (!isDeadLocalProcess(leaseHolder(initial))) this.#observe(initial);
    // The deletion of the Lease is ignored, as its holder may go on working until the Lease would have expired.
    options.leases.subscribe((lease) => {
      if (lease?.metadata.name === options.name) this.#observe(lease);
    });
  }

  /** Runs `work` whenever this process holds the Lease, until `signal` fires. Losing the Lease aborts `work`. */
  async lead(signal: AbortSignal, work: (signal: AbortSignal) => Promise<void>): Promise<void> {
    const { name, log } = this.#options;
    const holder = this.#takenUntil > 0 && leaseHolder(this.#options.leases.get(name));
    if (holder) log.info('Waiting for the lease, which another process holds', { lease: name, holder });
    while (await this.#acquire(signal)) {
      const leadership = (this.#leadership = linkedAbortController(signal));
      log.info('Became the leader', { lease: name });
      await Promise.all([work(leadership.signal), this.#renew(leadership.signal)]).finally(() => leadership.abort());
      this.#leadership = undefined;
      if (!signal.aborted) log.warn('Lost the lease, and stopped working', { lease: name });
    }
    await this.#resign();
  }

  /** Stops leading if the last renewal is too old. Call it before a write: after a freeze, timers may fire late. */
  check(): void {
    if (performance.now() >= this.#deadline()) this.#leadership?.abort();
  }

  #deadline(): number {
    const since = this.#options.leadsWhileUnrenewed ? performance.now() : this.#renewed;
    return since + (2 * this.#durationMs) / 3;
  }

  #observe(lease: Lease | undefined): void {
    const ours = leaseHolder(lease) === this.#options.identity;
    this.#takenUntil = ours ? 0 : leaseExpiryTime(lease, performance.now());
    if (!ours) this.#leadership?.abort();
    this.#wake?.abort();
  }

  async #acquire(signal: AbortSignal): Promise<boolean> {
    while (!signal.aborted) {
      const waitMs = this.#takenUntil - performance.now();
      if (waitMs <= 0 && (await this.#write(signal)) && this.#takenUntil === 0) return !signal.aborted;
      const wake = (this.#wake = linkedAbortController(signal));
      await sleep(waitMs > 0 ? waitMs : RETRY_MS, wake.signal);
      wake.abort();
    }
    return false;
  }

  async #renew(signal: AbortSignal): Promise<void> {
    const watchdog = async () => {
      while (!signal.aborted) {
        await sleep(this.#deadline() - performance.now(), signal);
        this.check();
      }
    };
    const renewals = async () => {
      for (let renewed = true; !signal.aborted; renewed = await this.#write(signal)) {
        await sleep(renewed ? this.#durationMs / 5 : Math.min(RETRY_MS, this.#durationMs / 10), signal);
      }
    };
    await Promise.all([watchdog(), renewals()]);
  }

  /** Takes or renews the Lease, unless it has changed since the cache saw it. Resolves to whether that worked. */
  async #write(signal: AbortSignal): Promise<boolean> {
    const { leases, name, log } = this.#options;
    const sent = performance.now();
    const seen = leases.get(name);
    const lease = renewedLease(this.#options, seen, this.#durationMs / 1000);
    try {
      await (seen ? leases.update(lease, { signal }) : leases.create(lease, { signal }));
      this.#renewed = sent;
      return true;
    } catch (error) {
      if (hasStatus(error, 404, 409)) void leases.refresh(name).catch(() => {});
      else if (!signal.aborted) log.warn('Cannot write the lease', { lease: name, error: messageOf(error) });
      return false;
    }
  }

  /** Clears the holder, so that the next candidate need not wait. If this fails, the Lease expires by itself. */
  async #resign(): Promise<void> {
    const { leases, name, identity } = this.#options;
    const signal = AbortSignal.timeout(RESIGN_TIMEOUT_MS);
    const clearHolder = async (lease: Lease | undefined) => {
      if (!lease || leaseHolder(lease) !== identity) return;
      await leases.update({ ...lease, spec: { ...lease.spec, holderIdentity: '' } }, { signal });
    };
    // A renewal that was aborted may still have been stored, which makes the cached Lease stale.
    await clearHolder(leases.get(name))
      .catch(async (error: unknown) => hasStatus(error, 409) && clearHolder(await leases.refresh(name)))
      .catch(() => {});
  }
}

function renewedLease(
  { identity, name, annotations }: ElectionOptions,
  seen: Lease | undefined,
  leaseDurationSeconds: number,
): Lease {
  const now = new Date().toISOString().replace('Z', '000Z');
  const leaseTransitions = seen ? (seen.spec?.leaseTransitions ?? 0) + 1 : 0;
  const acquisition = leaseHolder(seen) === identity ? seen?.spec : { acquireTime: now, leaseTransitions };
  return {
    apiVersion: 'coordination.k8s.io/v1',
    kind: 'Lease',
    metadata: { name, ...seen?.metadata, annotations: { ...seen?.metadata.annotations, ...annotations } },
    spec: { ...acquisition, holderIdentity: identity, leaseDurationSeconds, renewTime: now },
  };
}

/** Names this process as the holder of a Lease, in a form that `isDeadLocalProcess` can check. */
export function newHolderIdentity(): string {
  return `${processTableId()}_${process.pid}_${randomUUID()}`;
}

/** Whether `identity` names a process on this machine that has ended, so that its Lease need not be waited out. */
function isDeadLocalProcess(identity: string | undefined): boolean {
  const [, table, pid] = /^(.+)_(\d+)_[-\da-f]+$/.exec(identity ?? '') ?? [];
  if (table !== processTableId()) return false;
  try {
    // Signal 0 only tests whether the process exists.
    return !process.kill(Number(pid), 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ESRCH';
  }
}

/** Equal for processes that see the same process ids. On Linux, containers can share a host name and not their ids. */
function processTableId(): string {
  const [bootId, pidNamespace] = ['/proc/sys/kernel/random/boot_id', '/proc/self/ns/pid'];
  if (!existsSync(bootId)) return hostname();
  return `${hostname()}_${hashOf([readFileSync(bootId, 'utf8'), readlinkSync(pidNamespace)]).slice(0, 12)}`;
}
