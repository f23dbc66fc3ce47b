// The packages that manifests name.
import { z } from 'zod';
import { FAMILIES, type ProviderFamily } from '../../../apis/family.ts';
import { objectSchema, PKG_GROUP } from '../../../apis/kind.ts';
import { CONFIGURATIONS, PROVIDERS, type Package } from '../../../apis/package.ts';
import { fillTemplate, parsePackage } from '../../format/family/template.ts';
import { selectManifests, type ManifestKind } from '../../format/manifests/objects.ts';
import { throwProblems } from '../../format/manifests/problems.ts';
import { readDocuments } from '../../format/manifests/read.ts';
import { chooseVersion } from '../../model/solver/family.ts';
import { identities } from '../../model/solver/identity.ts';
import { UserError } from '../../util/errors.ts';
import { listOf } from '../../util/text.ts';
import type { RequestedPackage } from './dependencies.ts';
import type { MetaSource } from './source.ts';

/** Functions are Crossplane's, so the rest of their spec is not judged. */
const FunctionPackage = objectSchema('Function', {
  spec: z.looseObject({ package: z.string(), skipDependencyResolution: z.boolean().optional() }),
});

type Named = Package | ProviderFamily | z.infer<typeof FunctionPackage>;

const KINDS: readonly ManifestKind<Named>[] = [
  PROVIDERS,
  CONFIGURATIONS,
  FAMILIES,
  ...['v1', 'v1beta1'].map((version) => ({
    group: PKG_GROUP,
    version,
    kind: 'Function',
    namespaced: false,
    schema: FunctionPackage,
  })),
];

export async function requestedIn(
  paths: readonly string[],
  stdin: NodeJS.ReadableStream,
  source: MetaSource,
): Promise<RequestedPackage[]> {
  const read = await readDocuments(paths, stdin);
  const { manifests, problems } = selectManifests(read, KINDS);
  // A mirror that lacks a package fails only later, in the cluster, so a template that declares one is not skipped.
  const templates = (read.skippedFiles ?? [])
    .filter(({ text }) => /pkg\.crossplane\.io\/|xfam\.dev\/v/.test(text))
    .map(({ file, reason }) => ({ file, message: `${reason} Render it, and pipe the output to -f -.` }));
  throwProblems([...problems, ...templates]);
  if (paths.length > 0 && manifests.length === 0) {
    throw new UserError(`There is no Provider, Configuration, Function or ProviderFamily in ${listOf(paths)}.`);
  }
  const requested: RequestedPackage[] = [];
  for (const { object } of manifests) {
    if (object.kind === 'ProviderFamily') requested.push(...(await servicesOf(object, source)));
    else
      requested.push({
        reference: object.spec.package,
        skipDependencyResolution: object.spec.skipDependencyResolution,
      });
  }
  for (const { reference } of requested) parsePackage(reference);
  return requested;
}

async function servicesOf(family: ProviderFamily, source: MetaSource): Promise<RequestedPackage[]> {
  const { version, shared } = await chooseVersion(family, source, identities([], []));
  const services = family.spec.services.map((service) => `${fillTemplate(family.spec.package, service)}:${version}`);
  return [...shared, ...services].map((reference) => ({ reference }));
}
