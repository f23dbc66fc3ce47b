// Two replicas under random installs, upgrades and deletions, while the leader, the API server and the registry fail.
// Exits with 1 if an object is lost, something does not settle, a takeover is late or memory grows.
//   npm run build && npx tsx tools/bench/soak.ts [minutes=20] [seed=1]
import { cpSync, mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { messageOf } from '../../pkg/util/errors.ts';
import { table } from '../../pkg/util/layout.ts';
import { startTestSandbox, until } from '../../test/support/sandbox.ts';
import { timed } from './measure.ts';
import { FAILURES, FlakyRegistry } from './soak/registry.ts';
import { Replicas, type MemorySample } from './soak/replicas.ts';
import { STEPS, Workload } from './soak/workload.ts';

const [minutes = 20, seed = 1] = process.argv.slice(2).map(Number);
if (!(minutes >= 2) || !Number.isInteger(seed)) throw new Error('Give at least 2 minutes, and a whole number as seed.');

const STEP_MS = 500;
const CALM_MS = 10_000;
const OUTAGE_MS = 15_000;
const TAKEOVER_LIMIT_S = 20;
const GROWTH_LIMIT = 1.1;
/** Leaders are ended in the first half alone. A leak shows only in a process that is left to live. */
const EARLY = ['SIGKILL', 'registry', 'SIGTERM', 'API server'] as const;
const LATE = ['registry', 'API server', 'registry'] as const;
type Fault = (typeof EARLY)[number];

const box = await startTestSandbox({ controllers: true });
const registry = new FlakyRegistry(box.registry);
const workload = new Workload(box, await registry.start());
const replicas = new Replicas(box);
/** How many seconds each fault lasted. */
const faults: Record<Fault, number[]> = { SIGKILL: [], SIGTERM: [], registry: [], 'API server': [] };
const memory: MemorySample[] = [];

async function inflict(fault: Fault): Promise<number> {
  if (fault === 'SIGKILL' || fault === 'SIGTERM') return replicas.endLeader(fault);
  if (fault === 'API server') {
    const seconds = Number(await timed(() => box.restartApiServer()));
    // Over an outage, the garbage collector can miss that a dependent has gone, and then never ends a foreground deletion.
    await box.restartControllers();
    return seconds;
  }
  registry.failure = FAILURES[faults.registry.length % FAILURES.length];
  await sleep(OUTAGE_MS);
  registry.failure = undefined;
  return OUTAGE_MS / 1000;
}

async function soak(): Promise<void> {
  const began = performance.now();
  const share = () => (performance.now() - began) / (60_000 * minutes);
  const steps = fc.sample(STEPS, { seed, numRuns: Math.ceil((60_000 * minutes) / STEP_MS) });
  const workUntil = async (end: Promise<unknown>) => {
    const ended = end.then(() => true);
    while (!(await Promise.race([ended, sleep(STEP_MS)]))) {
      const step = steps.shift();
      if (step) await workload.take(step);
    }
  };

  for (let round = 0; share() < 1; round++) {
    await workUntil(sleep(CALM_MS));
    const late = share() >= 0.5;
    if (late) memory.push(await replicas.leaderMemory());
    const fault = (late ? LATE[round % LATE.length] : EARLY[round % EARLY.length]) ?? 'registry';
    const suffering = inflict(fault);
    // The user cannot work without the API server either.
    if (fault !== 'API server') await workUntil(suffering);
    faults[fault].push(await suffering);
    const heap = memory.at(-1)?.heap.toFixed(1) ?? '-';
    console.error(`${(100 * share()).toFixed(0)}%: ${fault} for ${(await suffering).toFixed(1)} s; heap ${heap} MiB`);
  }
}

/** The means of the first and the last third of the samples, for the replica that led most. */
function trendOf(field: 'heap' | 'resident'): [number, number] {
  const lives = memory.map(({ replica }) => memory.filter((sample) => sample.replica === replica));
  const [longest = []] = lives.sort((a, b) => b.length - a.length);
  const third = Math.ceil(longest.length / 3);
  const mean = (samples: MemorySample[]) => samples.reduce((sum, sample) => sum + sample[field], 0) / third;
  return [mean(longest.slice(0, third)), mean(longest.slice(-third))];
}

function report(settling: string): string {
  const spread = (seconds: number[]) =>
    `${seconds.length} times, ${Math.min(...seconds).toFixed(1)} to ${Math.max(...seconds).toFixed(1)} s`;
  const trend = (field: 'heap' | 'resident') =>
    `${trendOf(field)
      .map((it) => it.toFixed(1))
      .join(' then ')} MiB`;
  return table([
    ['run', `${minutes} minutes, seed ${seed}`],
    ...Object.entries(workload.counts).map(([what, amount]) => [what, String(amount)]),
    ['takeover after SIGKILL', spread(faults.SIGKILL)],
    ['takeover after SIGTERM', spread(faults.SIGTERM)],
    ['API server down', spread(faults['API server'])],
    ['registry failing', `${faults.registry.length} times, ${registry.spoilt} requests`],
    ['settled after', `${settling} s`],
    ["leader's live heap", trend('heap')],
    ["leader's resident memory", `${trend('resident')}, at most ${replicas.peak} MiB`],
  ]);
}

function failures(): string[] {
  const [first, last] = trendOf('heap');
  return [
    ...(last <= GROWTH_LIMIT * first ? [] : ['The heap grew by more than a tenth.']),
    ...(Math.max(...faults.SIGKILL) <= TAKEOVER_LIMIT_S ? [] : [`A takeover took more than ${TAKEOVER_LIMIT_S} s.`]),
    ...(replicas.living().length === 2 ? [] : ['A replica ended by itself.']),
    ...replicas.defects(),
  ];
}

try {
  await workload.publish();
  await replicas.add();
  await replicas.add();
  await soak();
  const settling = await timed(() => until('all to settle', () => workload.verify().then(() => true), 120_000));
  await until('the writes to end', async () => (await box.writesDuring(10_000)).length === 0);
  await workload.verify();
  console.log(report(settling));
  if (failures().length > 0) throw new Error(failures().join('\n'));
  console.log('No object was lost, and everything settled.');
} catch (error) {
  const logs = mkdtempSync(join(tmpdir(), 'xfam-soak-'));
  cpSync(box.dir, logs, { recursive: true, filter: (path) => path === box.dir || path.endsWith('.log') });
  console.error(`${messageOf(error)}\nThe soak failed. Its logs are in ${logs}.`);
  process.exitCode = 1;
} finally {
  registry.stop();
  await box.stop();
}
