// Foretells the dependencies of a cluster in which Crossplane's resolver and xfam's solver both work.
import type { SolverInput } from '../../model/solver/package-index.ts';
import type { Catalog, Change, Installation, Resolution } from '../../model/solver/resolution.ts';
import { resolveCluster } from '../../model/solver/resolve.ts';
import { resolveShared } from '../../model/solver/shared.ts';
import { keyOfInstallation } from '../../model/solver/slot.ts';
import { ClusterState } from '../../model/state/cluster-state.ts';
import { installMissing } from './crossplane.ts';

/** Crossplane installs what its own packages lack. Then xfam solves for its Providers, within their constraints. */
export async function resolveBeside(input: SolverInput, state: ClusterState, catalog: Catalog): Promise<Resolution> {
  const isOwn = (it: Installation | Change) => !state.isCrossplanes(keyOfInstallation(it));
  const { installations, changes: installs } = await installMissing(
    input.installations,
    catalog,
    input.includeFunctions,
    {
      isOwn,
      identities: input.identities,
    },
  );
  const shared = await resolveShared({ ...input, installations, includeFunctions: false }, state, catalog);

  const moves = new Map(shared.changes.map((change) => [keyOfInstallation(change), change]));
  const created = installs.map((change): Change => {
    const move = moves.get(keyOfInstallation(change));
    moves.delete(keyOfInstallation(change));
    return { ...(move ?? change), action: 'install', isTaken: isOwn(change) };
  });
  const solved = await Promise.all(
    shared.changes.map(async (change): Promise<Installation> => {
      const wanted = await catalog.release(change.reference, change.pullSecrets);
      return { ...change, createdAt: '9999', automatic: false, skipDependencyResolution: false, wanted };
    }),
  );
  // Crossplane judges its packages by the versions that xfam has arrived at.
  const settled = new Map([...installations, ...solved].map((it) => [keyOfInstallation(it), it]));
  const theirs = await resolveCluster(
    { ...input, installations: [...settled.values()], moveDependencies: false },
    catalog,
  );
  const isTheirs = (key: string) => state.isCrossplanes(key) && !moves.has(key);
  return {
    ...shared,
    outcomes: new Map([...shared.outcomes, ...[...theirs.outcomes].filter(([key]) => isTheirs(key))]),
    changes: [...moves.values(), ...created],
  };
}
