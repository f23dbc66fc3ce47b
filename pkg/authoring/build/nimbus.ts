// Nimbus, the invented cloud in examples/family.
import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { RegistryTarget } from '../../client/oci/push.ts';
import { RegistryClient } from '../../client/oci/registry.ts';
import { Spool } from '../../client/oci/spool.ts';
import { UserError } from '../../util/errors.ts';
import { publishPackages, type PublishedPackage } from '../source/context.ts';
import { loadSpec } from '../source/load.ts';
import { buildRelease } from './build.ts';

/** The path to the example from this file in the source tree, and from its copy in dist/. */
const PLACES = ['../../../examples/family', '../../../../examples/family'];

export function exampleFamilyFolder(): string | undefined {
  return PLACES.map((place) => fileURLToPath(new URL(place, import.meta.url))).find(existsSync);
}

/**
 * Builds the example family and pushes it to `registry` (host and port). The config provider is first in the result.
 */
export async function publishExampleFamily(registry: string): Promise<PublishedPackage[]> {
  const folder = exampleFamilyFolder();
  const example = folder === undefined ? undefined : await loadSpec(folder);
  if (example?.kind !== 'family') throw new UserError('examples/family is missing from this installation of xfam.');

  const client = new RegistryClient();
  const spec = { ...example, to: example.to.replace(/^[^/]+/, () => registry) };
  return Spool.during(async (spool) => {
    const context = { source: client, spool, progress() {}, warn() {} };
    return publishPackages(await buildRelease(spec, context), { target: new RegistryTarget(client) }, context);
  }).finally(() => client.close());
}
