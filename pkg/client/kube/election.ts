// Leader election on a Lease. Candidates watch it, and judge it by their own clocks, so clocks need not agree.
import { messageOf } from '../../util/errors.ts';
import type { Logger } from '../../util/logger.ts';
import type { Cache } from './api.ts';
import { hasStatus } from './errors.ts';
import { holderOf, lapseOf, type Lease } from './lease.ts';
import { linkedAbortController, sleep } from './timing.ts';

export interface ElectionOptions {
  readonly leases: Cache<Lease>;
  readonly name: string;
  readonly identity: string;
  readonly log: Logger;
  /** A leader renews at a fifth of this, and gives up at two thirds, well before anyone else may take over. */
  readonly durationSeconds?: number;
}

const RETRY_MS = 1000;
const RELEASE_TIMEOUT_MS = 2000;

export class Election {
  readonly #options: ElectionOptions;
  readonly #durationMs: number;
  /** When another's hold on the lease ends, on `performance.now()`'s clock. */
  #takenUntil = 0;
  /** When our last successful renewal was sent. */
  #renewed = -Infinity;
  #leadership: AbortController | undefined;
  #wake: AbortController | undefined;

  constructor(options: ElectionOptions) {
    this.#options = options;
    this.#durationMs = 1000 * (options.durationSeconds ?? 15);
    this.#observe(options.leases.get(options.name));
    // A deleted lease changes nothing: its holder may be at work until it would have lapsed.
    options.leases.subscribe((lease) => {
      if (lease?.metadata.name === options.name) this.#observe(lease);
    });
  }

  /** Runs `work` whenever we hold the lease, until `signal` fires. Its own signal fires the moment that we do not. */
  async lead(signal: AbortSignal, work: (signal: AbortSignal) => Promise<void>): Promise<void> {
    const { name, log } = this.#options;
    while (await this.#acquire(signal)) {
      const leadership = (this.#leadership = linkedAbortController(signal));
      log.info('Became the leader', { lease: name });
      await Promise.all([work(leadership.signal), this.#renew(leadership.signal)]).finally(() => leadership.abort());
      this.#leadership = undefined;
      if (!signal.aborted) log.warn('Lost the lease, and stopped working', { lease: name });
    }
    await this.#release();
  }

  /** Holds the lease without an election, only to show that someone is at work. */
  async announce(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      await this.#write(signal, 'debug');
      await sleep(this.#durationMs / 3, signal);
    }
    await this.#release();
  }

  /** Stops leading if its time is up. Call it before a write: after a freeze, other work may run before any timer. */
  check(): void {
    if (performance.now() >= this.#deadline()) this.#leadership?.abort();
  }

  #deadline(): number {
    return this.#renewed + (2 * this.#durationMs) / 3;
  }

  #observe(lease: Lease | undefined): void {
    const ours = holderOf(lease) === this.#options.identity;
    this.#takenUntil = ours ? 0 : lapseOf(lease, performance.now());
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

  /** Writes our name over the version of the lease that we have seen. Resolves to whether that worked. */
  async #write(signal: AbortSignal, level: 'warn' | 'debug' = 'warn'): Promise<boolean> {
    const { leases, name, identity, log } = this.#options;
    const sent = performance.now();
    const seen = leases.get(name);
    const lease = heldBy(identity, name, seen, this.#durationMs / 1000);
    try {
      await (seen ? leases.update(lease, { signal }) : leases.create(lease, { signal }));
      this.#renewed = sent;
      return true;
    } catch (error) {
      if (hasStatus(error, 404, 409)) void leases.refresh(name).catch(() => {});
      else if (!signal.aborted) log[level]('Cannot write the lease', { lease: name, error: messageOf(error) });
      return false;
    }
  }

  /** Lets the next candidate in at once. If this fails, the lease lapses by itself. */
  async #release(): Promise<void> {
    const { leases, name, identity } = this.#options;
    const signal = AbortSignal.timeout(RELEASE_TIMEOUT_MS);
    const release = async (lease: Lease | undefined) => {
      if (!lease || holderOf(lease) !== identity) return;
      await leases.update({ ...lease, spec: { ...lease.spec, holderIdentity: '' } }, { signal });
    };
    // A renewal that was cut off may have landed all the same.
    await release(leases.get(name))
      .catch(async (error: unknown) => hasStatus(error, 409) && release(await leases.refresh(name)))
      .catch(() => {});
  }
}

function heldBy(identity: string, name: string, seen: Lease | undefined, leaseDurationSeconds: number): Lease {
  const now = new Date().toISOString().replace('Z', '000Z');
  const leaseTransitions = seen ? (seen.spec?.leaseTransitions ?? 0) + 1 : 0;
  const acquisition = holderOf(seen) === identity ? seen?.spec : { acquireTime: now, leaseTransitions };
  return {
    apiVersion: 'coordination.k8s.io/v1',
    kind: 'Lease',
    metadata: seen?.metadata ?? { name },
    spec: { ...acquisition, holderIdentity: identity, leaseDurationSeconds, renewTime: now },
  };
}
