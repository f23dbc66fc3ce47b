// Solves a family of 160 services with 100 versions each, every one pinned exactly to its config provider.
// Run: npx tsx tools/bench/solver.ts
import { identities } from '../../pkg/model/solver/identity.ts';
import type { Installation } from '../../pkg/model/solver/resolution.ts';
import { resolveCluster } from '../../pkg/model/solver/resolve.ts';
import { table } from '../../pkg/util/layout.ts';
import { MemoryCatalog } from '../../test/support/catalog.ts';

const SERVICES = Array.from({ length: 160 }, (_, index) => `service-${index}`);
const VERSIONS = Array.from({ length: 100 }, (_, minor) => `v1.${minor}.0`);
const [OLDEST, NEWEST] = ['v1.0.0', 'v1.99.0'];
const LAST = SERVICES.length - 1;

interface Scenario {
  /** Whether a service was released at a minor version. All were, unless this is given. */
  readonly exists?: (service: number, minor: number) => boolean;
  readonly cluster?: (catalog: MemoryCatalog) => Installation[];
}

const bundle = (catalog: MemoryCatalog) => [catalog.declare('bundle', OLDEST)];
const bumped = (catalog: MemoryCatalog) => SERVICES.map((name) => catalog.running(name, OLDEST, NEWEST));

const SCENARIOS: Readonly<Record<string, Scenario>> = {
  'a bundle of all services': {},
  'newest release pushed in part': { exists: (service, minor) => minor < 99 || service < 80 },
  'last service stuck at the oldest': { exists: (service, minor) => service < LAST || minor === 0 },
  'every release but the oldest lacks one': { exists: (service, minor) => minor === 0 || service !== minor },
  'no version in common, two services': {
    exists: (service, minor) => (service === 0 ? minor >= 50 : service < LAST || minor < 50),
  },
  'no version in common, each lacks one': { exists: (service, minor) => service !== minor },
  'declared config provider at the oldest': { cluster: (it) => [...bundle(it), it.running('config', OLDEST)] },
  'all declared and bumped': { cluster: (it) => [...bumped(it), it.automatic('config', OLDEST)] },
  'all declared, config provider left behind': { cluster: (it) => [...bumped(it), it.running('config', OLDEST)] },
  'all automatic, config provider bumped': {
    cluster: (it) => [
      it.running('bundle', OLDEST),
      it.running('config', OLDEST, NEWEST),
      ...SERVICES.map((name) => it.automatic(name, OLDEST)),
    ],
  },
};

function publish({ exists = () => true }: Scenario): MemoryCatalog {
  const catalog = new MemoryCatalog();
  catalog.publish('bundle', OLDEST, Object.fromEntries(SERVICES.map((name) => [name, `>=${OLDEST}`])));
  for (const [minor, version] of VERSIONS.entries()) {
    catalog.publish('config', version);
    for (const [service, name] of SERVICES.entries()) {
      if (exists(service, minor)) catalog.publish(name, version, { config: version });
    }
  }
  return catalog;
}

async function measure(name: string, scenario: Scenario): Promise<string[]> {
  const catalog = publish(scenario);
  const installations = (scenario.cluster ?? bundle)(catalog);
  const before = process.cpuUsage();
  const cluster = { installations, identities: identities([], []), moveDependencies: true };
  const { outcomes, changes } = await resolveCluster(cluster, catalog);
  const { user, system } = process.cpuUsage(before);

  const asked = (question: string) => catalog.asked.filter((it) => it.startsWith(question)).length;
  const refused = [...outcomes.values()].filter(({ state }) => state !== 'resolved').length;
  return [
    name,
    ...[Math.round((user + system) / 1000), asked('release'), asked('tags'), changes.length, refused].map(String),
  ];
}

const rows = [['SCENARIO', 'CPU MS', 'METADATA READS', 'TAG LISTS', 'CHANGES', 'REFUSED']];
for (const [name, scenario] of Object.entries(SCENARIOS)) rows.push(await measure(name, scenario));
console.log(table(rows));
