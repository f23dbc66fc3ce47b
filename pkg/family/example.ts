// Nimbus, the invented cloud in examples/family.
import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { RegistryTarget } from '../oci/push.ts';
import { RegistryClient } from '../oci/registry.ts';
import { Spool } from '../oci/spool.ts';
import { UserError } from '../util/errors.ts';
import { loadBuildable } from './load.ts';
import { buildFamily } from './split.ts';
import { release, type PublishedPackage } from './workshop.ts';

/** From the source, and from dist/. */
const PLACES = ['../../examples/family', '../../../examples/family'];

/** Does what `xfam family build` does with the example, into `registry` (host and port). The config provider is first. */
export async function publishExampleFamily(registry: string): Promise<PublishedPackage[]> {
  const folder = PLACES.map((place) => fileURLToPath(new URL(place, import.meta.url))).find(existsSync);
  const example = folder === undefined ? undefined : await loadBuildable(folder);
  if (example?.kind !== 'family') throw new UserError('examples/family is missing from this installation of xfam.');

  const client = new RegistryClient();
  const spec = { ...example.spec, to: example.spec.to.replace(/^[^/]+/, () => registry) };
  return Spool.during(async (spool) => {
    const workshop = { source: client, spool, progress() {}, warn() {} };
    return release(await buildFamily(spec, workshop), { target: new RegistryTarget(client) }, workshop);
  }).finally(() => client.close());
}
