// Resolves dependencies beside a running Crossplane, whose packages constrain xfam's and are never written.
import type { ClusterState } from '../state/cluster-state.ts';
import { closure } from '../../util/collections.ts';
import type { SolverInput } from './package-index.ts';
import { type Catalog, dependencyKeysOf, type Installation, type Release, type Resolution } from './resolution.ts';
import { resolveCluster } from './resolve.ts';
import { keyOfInstallation } from './slot.ts';

export async function resolveShared(input: SolverInput, state: ClusterState, catalog: Catalog): Promise<Resolution> {
  const { of: identityOf } = input.identities;
  const isOwn = (installation: Installation) => !state.isCrossplanes(keyOfInstallation(installation));
  const own = input.installations.filter(isOwn);
  const theirs = new Set(input.installations.filter((it) => !isOwn(it)).map(({ reference }) => identityOf(reference)));
  for (const { reference } of own) theirs.delete(identityOf(reference));
  // What Crossplane's packages ask of each other is Crossplane's matter, and must not void their other constraints.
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
