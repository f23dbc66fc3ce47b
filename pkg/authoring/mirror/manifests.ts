// The packages that manifests name.
import type { ProviderFamily } from '../../../apis/family.ts';
import { isPackage } from '../../../apis/package-kinds.ts';
import { fillTemplate, parsePackage } from '../../format/family/template.ts';
import { parseFiles, placeholderProblem } from '../../format/manifests/files.ts';
import { throwProblems } from '../../format/manifests/problems.ts';
import { readDocuments } from '../../format/manifests/read.ts';
import { chooseVersion } from '../../model/solver/family.ts';
import { identities } from '../../model/solver/identity.ts';
import { UserError } from '../../util/errors.ts';
import { listOf } from '../../util/text.ts';
import type { RequestedPackage } from './dependencies.ts';
import type { MetaSource } from './source.ts';

/** Lists the packages that the files declare, with a ProviderFamily's members at the version that it would choose. */
export async function requestedIn(
  paths: readonly string[],
  stdin: NodeJS.ReadableStream,
  source: MetaSource,
): Promise<RequestedPackage[]> {
  const files = await parseFiles(await readDocuments(paths, stdin));
  const packages = [...files.manifests, ...files.variants]
    .map(({ object }) => object)
    .filter((object) => isPackage(object) || object.kind === 'ProviderFamily');
  // A mirror that lacks a package fails only later, in the cluster, so a template that declares one is not skipped.
  const templates = files.skippedFiles
    .filter(({ text }) => /pkg\.crossplane\.io\/|xfam\.dev\/v/.test(text))
    .map(({ file, reason }) => ({ file, message: `${reason} Render it, and pipe the output to -f -.` }));
  throwProblems([...files.problems, ...files.unsubstituted.map(placeholderProblem), ...templates]);
  if (paths.length > 0 && packages.length === 0) {
    throw new UserError(`There is no Provider, Configuration, Function or ProviderFamily in ${listOf(paths)}.`);
  }
  const requested: RequestedPackage[] = [];
  for (const object of packages) {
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
