// Two managers that elect a leader. One that is ended is replaced, as a Deployment would do.
import { join } from 'node:path';
import type { Process } from '../../../pkg/command/sandbox/processes.ts';
import { freePorts } from '../../../pkg/command/sandbox/waiting.ts';
import { until, type TestSandbox } from '../../../test/support/sandbox.ts';
import { peakMiB } from '../measure.ts';

interface Replica extends Process {
  page(path: '/readyz' | '/metrics'): Promise<string>;
}

export interface MemorySample {
  readonly replica: string;
  /** In MiB, after a full collection. */
  readonly heap: number;
  readonly resident: number;
}

const COLLECT_ON_SIGNAL = 'process.on("SIGUSR2", () => { gc(); console.error("collected"); })';

export class Replicas {
  /** The highest resident memory of any replica so far, in MiB. */
  peak = 0;
  readonly #box: TestSandbox;
  readonly #all: Replica[] = [];

  constructor(box: TestSandbox) {
    this.#box = box;
  }

  /** Each has an empty package cache, as a new pod has. */
  async add(): Promise<void> {
    const name = `replica-${this.#all.length + 1}`;
    const [health, metrics] = await freePorts(2);
    const args = ['--leader-election', `--health-probe-port=${health}`, `--metrics-port=${metrics}`];
    const env = {
      XFAM_CACHE_DIR: join(this.#box.dir, `${name}-cache`),
      NODE_OPTIONS: `--expose-gc --import=data:text/javascript,${encodeURIComponent(COLLECT_ON_SIGNAL)}`,
    };
    const page = async (path: string) =>
      (await fetch(`http://127.0.0.1:${path === '/metrics' ? metrics : health}${path}`)).text();
    this.#all.push({ ...(await this.#box.startManager({ name, args, env, wait: false })), page });
    await until(`${name} to join`, async () => /candidate|running/.test(await page('/readyz')));
  }

  living(): Replica[] {
    return this.#all.filter((replica) => replica.running());
  }

  /** Ends the leader. Gives the seconds until the other replica is at work. */
  async endLeader(signal: 'SIGKILL' | 'SIGTERM'): Promise<number> {
    const leader = await this.#leader();
    this.#notePeak();
    const began = performance.now();
    await leader.kill(signal);
    await this.#leader();
    const seconds = (performance.now() - began) / 1000;
    await this.add();
    return seconds;
  }

  async leaderMemory(): Promise<MemorySample> {
    const leader = await this.#leader();
    const collections = () => leader.log().split('\ncollected').length;
    const before = collections();
    process.kill(leader.pid, 'SIGUSR2');
    await until('a collection', () => collections() > before);
    const metrics = await leader.page('/metrics');
    const mebibytes = (name: string) => Number(new RegExp(`^${name} (\\d+)`, 'm').exec(metrics)?.[1]) / 2 ** 20;
    this.#notePeak();
    return {
      replica: leader.name,
      heap: mebibytes('nodejs_heap_size_used_bytes'),
      resident: mebibytes('process_resident_memory_bytes'),
    };
  }

  /** The log lines that tell of a fault in xfam itself, and not in its surroundings. */
  defects(): string[] {
    const lines = this.#all.flatMap((replica) => replica.log().split('\n'));
    return lines.filter((line) => /"stack":|Background work failed|Cannot handle a change/.test(line));
  }

  #leader(): Promise<Replica> {
    return until('a leader', async () => {
      const living = this.living();
      const answers = await Promise.all(living.map((replica) => replica.page('/readyz')));
      return living[answers.indexOf('running\n')];
    });
  }

  #notePeak(): void {
    this.peak = Math.max(this.peak, ...this.living().map(({ pid }) => Number(peakMiB(pid))));
  }
}
