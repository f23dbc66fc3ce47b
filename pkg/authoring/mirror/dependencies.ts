// Everything that installing some packages would fetch.
import { toDnsLabel } from '../../../apis/names.ts';
import { packageNameOf, repositoryOf } from '../../format/family/template.ts';
import { connectedComponents } from '../../model/solver/graph.ts';
import { identities } from '../../model/solver/identity.ts';
import type { Catalog, Installation, Release } from '../../model/solver/resolution.ts';
import { resolveCluster } from '../../model/solver/resolve.ts';
import { installationKey } from '../../model/solver/slot.ts';
import { groupBy } from '../../util/collections.ts';
import { UserError } from '../../util/errors.ts';
import { mapParallel } from '../../util/parallel.ts';

export interface RequestedPackage {
  readonly reference: string;
  readonly skipDependencyResolution?: boolean;
}

interface Root extends Installation {
  readonly wanted: Release;
}

/** The releases, each after those that it depends on. The versions are those that a new cluster would get. */
export async function withDependencies(
  requested: readonly RequestedPackage[],
  catalog: Catalog,
  warn: (text: string) => void,
): Promise<Release[]> {
  const releases = new Map<string, Release>();
  const add = async (reference: string) => releases.set(reference, await releaseOf(reference, catalog));
  const roots = await mapParallel(requested, 6, async (item) => rootOf(item, await releaseOf(item.reference, catalog)));
  for (const root of roots) releases.set(root.reference, root.wanted);

  for (const together of inClusters(roots)) {
    const { references, failures } = await solve(together, catalog);
    // Packages that do not fit in one cluster may be meant for several.
    for (const { root, message } of failures) {
      const alone = await solve([root], catalog);
      const [failure] = alone.failures;
      if (failure) throw new UserError(`The dependencies of ${root.reference} cannot be met: ${failure.message}`);
      warn(`${root.reference} cannot share a cluster with the others, so it gets its own dependencies: ${message}`);
      references.push(...alone.references);
    }
    for (const reference of references) await add(reference);
  }
  return dependenciesFirst([...releases.values()]);
}

async function releaseOf(reference: string, catalog: Catalog): Promise<Release> {
  const release = await catalog.release(reference, []);
  if (!release) throw new UserError(`There is no package ${reference}. Check its name and version.`);
  return release;
}

function rootOf({ reference, skipDependencyResolution = false }: RequestedPackage, release: Release): Root {
  const name = toDnsLabel(packageNameOf(reference));
  const declared = { kind: 'Provider', createdAt: '', automatic: false, pullSecrets: [] } as const;
  return { ...declared, name, reference, skipDependencyResolution, wanted: release };
}

/** A cluster holds one version of a package, and one package of a name. */
function inClusters(roots: readonly Root[]): Root[][] {
  const placed = [...groupBy(roots, ({ name }) => name).values()].flatMap((sameName) =>
    sameName.map((root, cluster) => ({ root, cluster })),
  );
  return [...groupBy(placed, ({ cluster }) => cluster).values()].map((members) => members.map(({ root }) => root));
}

async function solve(installations: readonly Root[], catalog: Catalog) {
  const cluster = { installations, identities: identities([], []), moveDependencies: true, includeFunctions: true };
  const { outcomes, changes } = await resolveCluster(cluster, catalog);
  const failures = installations.flatMap((root) => {
    const outcome = outcomes.get(installationKey(root));
    return outcome && 'message' in outcome ? [{ root, message: outcome.message }] : [];
  });
  return { references: changes.map(({ reference }) => reference), failures };
}

function dependenciesFirst(releases: readonly Release[]): Release[] {
  const byRepository = groupBy(releases, ({ reference }) => repositoryOf(reference));
  const needs = ({ dependencies }: Release) =>
    dependencies.flatMap((dependency) => byRepository.get(repositoryOf(dependency.package)) ?? []);
  return connectedComponents(releases, needs).flat();
}
