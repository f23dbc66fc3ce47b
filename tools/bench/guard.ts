// How long the deletion guard takes to refuse, and how much memory it adds to the manager.
// Linux only. Run: npm run build && npx tsx tools/bench/guard.ts [--count 100000] [--crds 200]
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { CRDS } from '../../apis/builtin.ts';
import type { KubeObject, Resource } from '../../apis/kubernetes.ts';
import { LOCK_NAME, LOCKS } from '../../apis/lock.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { table } from '../../pkg/util/layout.ts';
import { mapParallel } from '../../pkg/util/parallel.ts';
import { ChartRelease } from '../../test/support/chart.ts';
import { installWithGuard, untilGuardWorks } from '../../test/support/guard.ts';
import { packagesIn, resourceNamed } from '../../test/support/packages.ts';
import { startTestSandbox, until } from '../../test/support/sandbox.ts';

const options = { count: { type: 'string', default: '100000' }, crds: { type: 'string', default: '200' } } as const;
const { values } = parseArgs({ options });
const [COUNT, CRD_COUNT] = [Number(values.count), Number(values.crds)];
if (![COUNT, CRD_COUNT].every((it) => Number.isInteger(it) && it > 0))
  throw new Error('--count and --crds take whole numbers above 0.');

const KIND = 'buckets.s3.acme.io';
/** As many as provider-aws-s3 has. The other CRDs belong to a second Provider. */
const KINDS_OF_THE_PROVIDER = 25;
const REQUESTS = 30;
const SETTLE_MS = 5000;
/** V8 returns freed memory at times of its own choosing, which moves the resident size by more than the guard adds. */
const COLLECT_ON_SIGNAL = `import { Session } from 'node:inspector';
process.on('SIGUSR2', () => {
  const session = new Session();
  session.connect();
  session.post('HeapProfiler.collectGarbage');
});`;
process.env['NODE_OPTIONS'] = `--import=data:text/javascript,${encodeURIComponent(COLLECT_ON_SIGNAL)}`;

const box = await startTestSandbox({ controllers: true });
const release = new ChartRelease(box);
const numbered = (length: number, name: (at: number) => string) => Array.from({ length }, (_, at) => name(at));

/** The manager's resident size after a full garbage collection. */
async function settledMiB(): Promise<number> {
  await sleep(SETTLE_MS);
  const [manager] = release.pods;
  if (!manager) throw new Error('The manager does not run.');
  process.kill(manager.pid, 'SIGUSR2');
  await sleep(SETTLE_MS);
  const status = readFileSync(`/proc/${manager.pid}/status`, 'utf8');
  return Number(/VmRSS:\s+(\d+)/.exec(status)?.[1]) / 1024;
}

/** The median and the longest time of a request, as the client sees it, in milliseconds. */
async function timeRequests(send: () => Promise<unknown>): Promise<string[]> {
  const times: number[] = [];
  while (times.length < REQUESTS) {
    const began = performance.now();
    await send();
    times.push(performance.now() - began);
  }
  times.sort((a, b) => a - b);
  return [times[REQUESTS / 2] ?? 0, times.at(-1) ?? 0].map((ms) => ms.toFixed(0));
}

function timeRefusals(resource: Resource<KubeObject>, name: string): Promise<string[]> {
  return timeRequests(async () => {
    const answer = await box.kube.metadata(resource).delete(name, { dryRun: true }).catch(String);
    if (typeof answer !== 'string' || !answer.includes('such as bucket-'))
      throw new Error(`${name} was not refused for its objects`);
  });
}

try {
  await release.install();
  const packages = packagesIn(box);
  await packages.publish('s3', 'v1.0.0', [
    ...numbered(KINDS_OF_THE_PROVIDER - 1, (at) => `acl${at}s.s3.acme.io`),
    KIND,
  ]);
  await packages.publish(
    'other',
    'v1.0.0',
    numbered(Math.max(1, CRD_COUNT - KINDS_OF_THE_PROVIDER), (at) => `kind${at}s.other.acme.io`),
  );
  await until('the manager to start', () => box.kube.objects(LOCKS).get(LOCK_NAME));
  for (const name of ['s3', 'other']) {
    await packages.install(name, 'v1.0.0');
    await packages.healthy(name);
  }
  await mapParallel(
    numbered(COUNT, (at) => `bucket-${at}`),
    16,
    async (name) => {
      await box.kube
        .metadata(resourceNamed(KIND))
        .create({ apiVersion: 's3.acme.io/v1', kind: 'Bucket', metadata: { name } });
    },
  );

  await release.install();
  const without = await settledMiB();
  await installWithGuard(box, release);
  const firstStart = await settledMiB();
  const listOne = () => box.kube.metadata(resourceNamed(KIND)).pages({ pageSize: 1 })[Symbol.asyncIterator]().next();
  const answers = [
    ['A list of one object, for comparison', ...(await timeRequests(listOne))],
    ['CRD', ...(await timeRefusals(CRDS, KIND))],
    [`Provider with ${KINDS_OF_THE_PROVIDER} kinds`, ...(await timeRefusals(PROVIDERS, 's3'))],
  ];
  const afterAnswers = await settledMiB();
  await release.stop();
  await release.start();
  await untilGuardWorks(box);
  const restarted = await settledMiB();

  console.log(table([[`REFUSAL WITH ${COUNT} OBJECTS`, 'MEDIAN MS', 'LONGEST MS'], ...answers]));
  const added = Object.entries({
    'first start': firstStart,
    'after the refusals': afterAnswers,
    'after a restart': restarted,
  });
  console.log(
    table([
      [`MANAGER WITH ${CRD_COUNT} CRDS (${without.toFixed(0)} MIB WITHOUT THE GUARD)`, 'ADDED MIB'],
      ...added.map(([when, mebibytes]) => [when, (mebibytes - without).toFixed(1)]),
    ]),
  );
} finally {
  await box.stop();
}
