// Resolves dependencies in a cluster where Crossplane manages some packages and xfam the others.
import { closure } from '../../util/collections.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import type { SolverInput } from './package-index.ts';
import { type Catalog, dependencyKeysOf, type Installation, type Release, type Resolution } from './resolution.ts';
import { resolveCluster } from './resolve.ts';
import { keyOfInstallation } from './slot.ts';

/**
 * Like `resolveCluster`, but Crossplane's packages only constrain the result. The changes are limited to what xfam's
 * packages need.
 */
export async function resolveShared(input: SolverInput, state: ClusterState, catalog: Catalog): Promise<Resolution> {
  const { of: identityOf } = input.identities;
  const isOwn = (installation: Installation) => !state.isCrossplanes(keyOfInstallation(installation));
  const own = input.installations.filter(isOwn);
  const theirs = new Set(input.installations.filter((it) => !isOwn(it)).map(({ reference }) => identityOf(reference)));
  for (const { reference } of own) theirs.delete(identityOf(reference));
  // Dependencies among Crossplane's own packages are dropped. A conflict there would otherwise make the solver ignore
  // those packages' constraints on xfam's Providers.
  const narrowed = (release: Release | undefined) =>
    release && {
      ...release,
      dependencies: release.dependencies.filter((it) => it.kind === 'Provider' && !theirs.has(identityOf(it.package))),
    };
  const installations = input.installations.map((it) =>
    isOwn(it)
      ? it
      : { ...it, automatic: false, wanted: narrowed(it.wanted ?? it.running), running: narrowed(it.running) },
  );
  const resolution = await resolveCluster({ ...input, installations }, catalog);
  const needed = closure(own.map(keyOfInstallation), (key) => dependencyKeysOf(key, resolution));
  const changes = resolution.changes
    .filter((change) => needed.has(keyOfInstallation(change)))
    .map((change) => ({ ...change, isTaken: change.action === 'install' && change.kind === 'Provider' }));
  return { ...resolution, changes };
}
