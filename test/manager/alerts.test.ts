// Evaluates the shipped alerts with Prometheus itself, on the metrics that the manager's own Monitor exports.
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join, resolve } from 'node:path';
import { expect } from 'chai';
import { HANDOVER } from '../../apis/metadata.ts';
import { CONFIGURATIONS } from '../../apis/package.ts';
import { createProcessGroup } from '../../pkg/command/sandbox/processes.ts';
import { freePorts } from '../../pkg/command/sandbox/waiting.ts';
import { parseGates } from '../../pkg/controller/gates.ts';
import { Monitor } from '../../pkg/controller/manager/monitor.ts';
import { CRD_BUDGET } from '../../pkg/format/crd/counts.ts';
import { tool, until } from '../support/sandbox.ts';
import { crdOf, providerOf, stateWith } from '../support/state.ts';

const FILE = resolve('examples/monitoring/alerts.yaml');
const MINUTES = 70;

const condition = (type, status, reason) => ({ type, status, reason, lastTransitionTime: '2026-01-01T00:00:00Z' });
const healthy = { conditions: [condition('Installed', 'True', 'Active'), condition('Healthy', 'True', 'Healthy')] };
const xfamProvider = (name, status, reason) =>
  providerOf(name, {
    metadata: { annotations: { [HANDOVER]: 'taken' } },
    status: { conditions: [...healthy.conditions, condition('Ready', status, reason)] },
  });

/** Crossplane's packages have no Ready condition. */
const HEALTHY_PACKAGES = [
  xfamProvider('s3', 'True', 'Available'),
  xfamProvider('halted', 'False', 'Stopped'),
  providerOf('crossplanes', { status: healthy }),
  CONFIGURATIONS.parse({ ...providerOf('platform', { status: healthy }), kind: 'Configuration' }),
];

/** By alert: what differs from a healthy cluster. `everyMinute` gets the Monitor before each scrape. */
const CAUSES = {
  XfamDown: { jobs: [['rbac', 'active']] },
  XfamDeletionGuardFailing: { guardWorks: false },
  XfamWatchFailing: {
    everyMinute: ({ telemetry }, minute) => minute === 0 && telemetry.watchFailing('providers', true),
  },
  XfamPackageNotReady: { objects: [xfamProvider('held', 'False', 'UpgradeHeld')] },
  XfamDeletionWaiting: { objects: [xfamProvider('pruned', 'False', 'DeletionWaiting')] },
  XfamReconcileErrors: {
    everyMinute: ({ telemetry }) => [1, 2, 3].map(() => telemetry.reconciled('packages', 'error', 1)),
  },
  XfamQueueBacklog: { everyMinute: ({ telemetry }) => telemetry.queued('packages', 5, 4) },
  XfamRegistryFailing: {
    everyMinute: ({ sourceHooks }) => sourceHooks.onRequest({ registry: 'r.example.com', status: 503, seconds: 1 }),
  },
  XfamCacheTrouble: { everyMinute: ({ sourceHooks }) => sourceHooks.onCache('unwritable') },
  XfamSleeperHasObjects: { sleepers: ['sqs'] },
  XfamCrdBudget: { objects: Array.from({ length: CRD_BUDGET }, (_, at) => crdOf(`kind${at}s.example.org`)) },
};

const CASES = [
  ["are silent on a healthy cluster with Crossplane's packages in it", {}, []],
  ['are silent where no guard is installed', { hasGuard: false }, []],
  ['report the guard too when the manager dies', { diesAt: 30 }, ['XfamDown', 'XfamDeletionGuardFailing']],
  ...Object.entries(CAUSES).map(([name, cause]) => [`${name} alone fires for its cause`, cause, [name]]),
];

/** Scrapes a Monitor once a minute from `start` on, until `diesAt`. Returns the samples, each with its timestamp. */
async function scrape(
  start,
  {
    jobs = [['packages', 'active']],
    guardWorks = true,
    hasGuard = true,
    objects,
    sleepers = [],
    everyMinute,
    diesAt = MINUTES,
  },
) {
  const monitor = new Monitor(parseGates(''));
  const state = stateWith({ HEALTHY_PACKAGES, objects }, { manager: 'crossplane' });
  monitor.report({ phase: 'running', jobs: new Map(jobs) });
  monitor.observe(
    { cluster: { state }, signal: new AbortController().signal },
    { sleepersWithObjects: () => sleepers },
  );
  if (hasGuard) monitor.observeGuard({ isReady: () => true, isWorking: async () => guardWorks, state: stateWith({}) });

  const samples = [];
  for (let minute = 0; minute <= diesAt; minute++) {
    monitor.telemetry.reconciled('packages', 'success', 0.1);
    monitor.sourceHooks.onRequest({ registry: 'r.example.com', status: 401, seconds: 0.1 });
    everyMinute?.(monitor, minute);
    const lines = (await monitor.metrics['/metrics']()).text.match(/^xfam_.*/gm);
    samples.push(...lines.map((line) => `${line} ${(start + minute * 60) * 1000}\n`));
  }
  return samples.join('');
}

describe('the example alerts', () => {
  // One Prometheus holds all cases, two days apart in the past, so that no alert's range reaches another case.
  const now = Math.floor(Date.now() / 1000);
  const startOfCase = (index) => now - (CASES.length - index) * 2 * 86_400;
  let processes, target, address, rules;
  const ask = async (path, query = {}) =>
    (await (await fetch(`http://${address}/api/v1/${path}?${new URLSearchParams(query)}`)).json()).data;

  before(async () => {
    const pages = [];
    for (const [index, [, cause]] of CASES.entries()) pages.push(await scrape(startOfCase(index), cause));
    target = createServer((_request, response) => response.end(pages.join(''))).listen(0, '127.0.0.1');
    await once(target, 'listening');
    const targets = [`127.0.0.1:${target.address().port}`];
    const global = { scrape_interval: '5s', scrape_timeout: '5s' };
    processes = await createProcessGroup(process.env);
    const { dir } = processes;
    const config = {
      global,
      rule_files: [FILE],
      scrape_configs: [{ job_name: 'xfam', static_configs: [{ targets }] }],
    };
    writeFileSync(join(dir, 'prometheus.yml'), JSON.stringify(config));
    address = `127.0.0.1:${(await freePorts(1))[0]}`;
    const flags = [
      `--web.listen-address=${address}`,
      '--storage.tsdb.retention.time=1y',
      '--storage.tsdb.min-block-duration=90d',
    ];
    processes.start('prometheus', await tool('prometheus'), [
      ...flags,
      `--config.file=${dir}/prometheus.yml`,
      `--storage.tsdb.path=${dir}/data`,
    ]);
    const last = { query: 'xfam_build_info', time: startOfCase(CASES.length - 1) + MINUTES * 60 };
    await until('Prometheus to hold the samples', async () => (await ask('query', last)).result.length > 0);
    rules = (await ask('rules')).groups.flatMap((group) => group.rules);
  });
  after(async () => {
    target?.close();
    await processes?.stop();
  });

  /** The alerts with a series that has matched in every minute of their `for`, up to `end`. */
  async function firingAt(end) {
    const firing = [];
    for (const { name, query, duration } of rules) {
      const { result } = await ask('query_range', { query, start: end - duration, end, step: 60 });
      if (result.some(({ values }) => values.length > duration / 60)) firing.push(name);
    }
    return firing;
  }

  it('each have a runbook that they link, and a cause in this test', () => {
    const names = rules.map(({ name }) => name);
    const links = rules.map(({ annotations }) => annotations.runbook_url);
    expect(links).to.deep.equal(names.map((name) => `docs/tasks/runbooks.md#${name.toLowerCase()}`));
    expect(readFileSync('docs/tasks/runbooks.md', 'utf8').match(/(?<=^## )\w+$/gm)).to.deep.equal(names);
    expect(CAUSES).to.have.all.keys(names);
  });

  for (const [index, [title, , expected]] of CASES.entries())
    it(title, async () => expect(await firingAt(startOfCase(index) + MINUTES * 60)).to.deep.equal(expected));
});
