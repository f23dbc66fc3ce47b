// Splits real CRDs into a family on a local registry, from each kind of source. Then crane validates every image, and
// xfam installs some services.
// Run: npm run build && npx tsx tools/bench/split.ts CRDS.yaml.gz [--install s3,sqs]
import { createReadStream } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { CRDS } from '../../apis/builtin.ts';
import type { PublishedPackage } from '../../pkg/authoring/source/context.ts';
import { decompress } from '../../pkg/client/oci/compression.ts';
import { splitDocuments } from '../../pkg/format/xpkg/yaml.ts';
import { table } from '../../pkg/util/layout.ts';
import { mapParallel } from '../../pkg/util/parallel.ts';
import { crane, family } from '../../test/authoring/support.ts';
import { meta } from '../../test/supply/images.ts';
import { packagesIn } from '../../test/support/packages.ts';
import { startTestSandbox } from '../../test/support/sandbox.ts';
import { measureCommand } from './measure.ts';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { install: { type: 'string', default: 's3,sqs' } },
});
const [stream] = positionals;
if (!stream) throw new Error('Name a YAML stream of CRDs. It may be compressed.');

/** A file for each CRD, as in a provider's repository. */
async function unpack(file: string, folder: string): Promise<void> {
  await mkdir(folder);
  await writeFile(join(folder, 'crossplane.yaml'), JSON.stringify(meta('provider-aws')));
  for await (const { bytes, line } of splitDocuments(decompress(createReadStream(file)))) {
    await writeFile(join(folder, `${line}.yaml`), bytes);
  }
}

const box = await startTestSandbox();
try {
  const [folder, monolith] = [join(box.dir, 'package'), `${box.registry}/old/provider-aws:v1.0.0`];
  await unpack(stream, folder);
  await family(['build', '-f', folder, '--to', monolith, '--no-runtime', '--conversion-webhook']);

  // crane's registry shares blobs between repositories, so each run has a version of its own and finds nothing there.
  const split = (source: string, version: string) => {
    return [
      'split',
      source,
      '--to',
      `${box.registry}/acme/provider-aws-{service}:${version}`,
      '--no-runtime',
      '--conversion-webhook',
    ];
  };
  const runs = {
    'a YAML stream': split(stream, 'v1.0.0'),
    'a folder': split(folder, 'v1.1.0'),
    'a published monolith': split(monolith, 'v1.2.0'),
    'the same again, with nothing to push': split(monolith, 'v1.2.0'),
  };
  const rows = [['SPLIT AND PUSH', 'SECONDS', 'PEAK MIB']];
  for (const [name, args] of Object.entries(runs))
    rows.push([name, ...(await measureCommand(box, ['family', ...args]))]);
  console.log(table(rows));

  const { packages } = (await family(runs['a YAML stream'])) as { packages: PublishedPackage[] };
  await mapParallel(packages, 4, ({ reference }) => crane('validate', '--remote', reference));
  const total = packages.reduce((sum, { crds }) => sum + crds, 0);
  console.log(`crane validates all ${packages.length} packages, which hold ${total} CRDs.`);

  await box.startManager();
  const p = packagesIn(box);
  const names = values.install.split(',').map((service) => `provider-aws-${service}`);
  for (const name of names) await p.install(name, 'v1.0.0');
  for (const name of names) await p.healthy(name);
  const installed = (await box.kube.metadata(CRDS).list()).filter(({ metadata }) => metadata.name.includes('.aws.'));
  console.log(`xfam installs ${names.join(', ')} and their config provider: ${installed.length} CRDs.`);
} finally {
  await box.stop();
}
