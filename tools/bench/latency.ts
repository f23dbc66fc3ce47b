// Loads a family from a registry that is far away, and counts what that takes.
//   npx tsx tools/bench/latency.ts [packages=50] [milliseconds=100]
import { settingsOf } from '../../pkg/cluster/source-settings.ts';
import { createSource } from '../../pkg/cluster/source.ts';
import { table } from '../../pkg/util/layout.ts';
import { meta } from '../../test/supply/images.ts';
import { TestRegistry } from '../../test/supply/server.ts';
import { crd } from '../../test/support/packages.ts';

const [packages = 50, delayMs = 100] = process.argv.slice(2).map(Number);

const registry = await new TestRegistry().start();
const demandToken = registry.withTokens(() => true);
let [downloading, mostAtOnce] = [0, 0];
registry.delayMs = delayMs;
registry.hook = (request, response) => {
  if (request.url.pathname.includes('/blobs/')) {
    mostAtOnce = Math.max(mostAtOnce, ++downloading);
    response.once('finish', () => downloading--);
  }
  return demandToken(request, response);
};

const source = createSource({ settings: settingsOf(undefined) });

async function measure(step: string, tag: string): Promise<string[]> {
  const images = await Promise.all(
    Array.from({ length: packages }, (_, service) => {
      const crds = Array.from({ length: 10 }, (_, kind) => crd(`kind${kind}s.service${service}.acme.io`));
      return registry.publish(`acme/service${service}:${tag}`, meta(`service${service}-${tag}`), ...crds);
    }),
  );
  registry.seen.length = registry.connections = mostAtOnce = 0;
  const began = performance.now();
  await Promise.all(images.map((image) => source.load(image)));
  const seconds = (performance.now() - began) / 1000;
  const { seen, connections } = registry;
  const counts = [seen.length, registry.requestsFor('/token').length, connections, mostAtOnce];
  return [step, seconds.toFixed(2), ((seen.length * delayMs) / 1000).toFixed(2), ...counts.map(String)];
}

console.log(`${packages} packages, ${delayMs} ms a request`);
const heading = ['', 'seconds', 'one by one', 'requests', 'tokens', 'new connections', 'downloads at once'];
console.log(table([heading, await measure('install', 'v1'), await measure('upgrade', 'v2')]));
registry.stop();
