// How long small packages take to become healthy while a monolith installs. The API server takes about 4 GiB.
// Run: npm run build && npx tsx tools/bench/fairness.ts CRDS.yaml.gz
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { gunzipSync } from 'node:zlib';
import { CRDS } from '../../apis/builtin.ts';
import { isConditionTrue } from '../../apis/conditions.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { splitDocuments } from '../../pkg/format/xpkg/yaml.ts';
import { table } from '../../pkg/util/layout.ts';
import { pushImage } from '../../test/support/images.ts';
import { packagesIn } from '../../test/support/packages.ts';
import { startTestSandbox, until } from '../../test/support/sandbox.ts';
import { timed } from './measure.ts';

const [file] = process.argv.slice(2);
if (!file) throw new Error("Give a gzipped stream of the monolith's CRDs.");

const PATIENCE_MS = 600_000;
const PAUSE_MS = 3000;
const box = await startTestSandbox();
const packages = packagesIn(box);
const isHealthy = async (name: string) => isConditionTrue(await box.kube.objects(PROVIDERS).get(name), 'Healthy');

async function installSmall(name: string): Promise<string[]> {
  await packages.publish(name, 'v1.0.0', [`things.${name}.acme.io`]);
  const crds = (await box.kube.metadata(CRDS).list()).length;
  const seconds = await timed(async () => {
    await packages.install(name, 'v1.0.0');
    await until(`${name} to be healthy`, () => isHealthy(name), PATIENCE_MS);
  });
  return [name, String(crds), seconds];
}

try {
  const crds: string[] = [];
  for await (const { bytes } of splitDocuments([gunzipSync(readFileSync(file))])) crds.push(bytes.toString());
  const meta = { apiVersion: 'meta.pkg.crossplane.io/v1', kind: 'Provider', metadata: { name: 'monolith' } };
  await pushImage(packages.reference('monolith', 'v1.0.0'), [meta, ...crds]);
  await box.startManager();

  const rows = [['PACKAGE', 'CRDS AT ITS START', 'SECONDS'], await installSmall('alone')];
  await packages.install('monolith', 'v1.0.0');
  for (let round = 1; !(await isHealthy('monolith')); round++) {
    rows.push(await installSmall(`beside${round}`));
    await sleep(PAUSE_MS);
  }
  console.log(table(rows));
} finally {
  await box.stop();
}
