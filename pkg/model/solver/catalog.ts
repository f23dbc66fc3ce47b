// Adapts a PackageSource to the Catalog interface through which the solver reads registries.
import { isCrdOrXrd } from '../../../apis/installed.ts';
import type { Dependency } from '../../../apis/package-meta.ts';
import { isDigest, withVersion } from '../../client/oci/reference.ts';
import type { PackageSource } from '../../format/xpkg/source.ts';
import { highestFirst, parseConstraint } from './constraint.ts';
import type { Catalog } from './resolution.ts';

export function catalogOf(source: Omit<PackageSource, 'load'> & Partial<PackageSource>, signal?: AbortSignal): Catalog {
  return {
    tags: (repository, pullSecrets) => source.tags(repository, { pullSecrets, signal }),
    async release(reference, pullSecrets) {
      const digest = await source.resolve(reference, { pullSecrets, signal });
      if (digest === undefined) return undefined;
      const { meta } = await source.meta(reference, { pullSecrets, digest, signal });
      return { reference, digest, dependencies: meta.dependencies };
    },
    async crds(reference, pullSecrets) {
      const { objects = [] } = (await source.load?.(reference, { pullSecrets, signal })) ?? {};
      return objects.filter(isCrdOrXrd).map(({ name }) => name);
    },
  };
}

/** The reference that Crossplane would install for a dependency: its digest, or the highest tag that it accepts. */
export async function highestReference(
  { package: repository, constraint }: Dependency,
  listTags: (repository: string) => Promise<readonly string[]>,
): Promise<string | undefined> {
  if (isDigest(constraint)) return withVersion(repository, constraint);
  const parsed = parseConstraint(constraint);
  const [tag] = parsed ? highestFirst(await listTags(repository), parsed) : [];
  return tag && withVersion(repository, tag);
}
