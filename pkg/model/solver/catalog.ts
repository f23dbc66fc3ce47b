// Adapts a PackageSource to the Catalog interface through which the solver reads registries.
import { holdsObjects } from '../../../apis/installed.ts';
import type { PackageSource } from '../../format/xpkg/source.ts';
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
      return objects.filter(holdsObjects).map(({ name }) => name);
    },
  };
}
