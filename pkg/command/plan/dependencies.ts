// Predicts which dependencies are installed or moved: by xfam's solver, by Crossplane's resolver, or by both together.
import { dependencyName } from '../../../apis/names.ts';
import type { Dependency } from '../../../apis/package-meta.ts';
import { sourceOf, tryParseReference } from '../../client/oci/reference.ts';
import { toSolverRelease } from '../../model/lifecycle/dependencies.ts';
import { identities, type Identities } from '../../model/solver/identity.ts';
import { toInstallations } from '../../model/solver/installations.ts';
import type { SolverInput } from '../../model/solver/package-index.ts';
import {
  sourceAsCatalog,
  highestReference,
  type Catalog,
  type Change,
  type Installation,
  type Resolution,
} from '../../model/solver/resolution.ts';
import { resolveCluster, resolveXfamPackages } from '../../model/solver/resolve.ts';
import { installationKey, dependenciesToResolve } from '../../model/solver/slot.ts';
import { ClusterState } from '../../model/state/cluster-state.ts';
import type { PlanContext } from './context.ts';
import { isCrossplaneAlone } from './crossplane.ts';
import type { PackagePlan } from './package-plan.ts';

/** Chooses the dependencies of the planned packages, as the cluster's manager or managers would. */
export function resolveDependencies(
  plans: readonly PackagePlan[],
  { state, source, gates, kube, functions }: PlanContext,
): Promise<Resolution> {
  const byPackage = new Map(plans.map((plan) => [plan.pkg, plan]));
  const installations = toInstallations([...byPackage.keys()], state, (pkg, running) => {
    const plan = byPackage.get(pkg);
    // Dependencies are not moved for a release that cannot be installed anyway.
    if (!plan || plan.problem) return undefined;
    return plan.pending ? toSolverRelease(plan.pending) : running;
  });
  const catalog = sourceAsCatalog(source);
  // Only Crossplane installs Functions. A plan without a cluster includes them, so that --pin lists them.
  const includeFunctions = functions === undefined && (state.manager === 'crossplane' || !kube);
  if (isCrossplaneAlone(state)) return resolveAsCrossplane(installations, catalog, includeFunctions);
  const input = {
    installations,
    identities: state.identities,
    moveDependencies: gates.DependencyUpgrades,
    includeFunctions,
  };
  return state.manager === 'crossplane'
    ? resolveBesideCrossplane(input, state, catalog)
    : resolveCluster(input, catalog);
}

/**
 * Crossplane first installs what its own packages lack. Then xfam solves for its Providers, within those constraints.
 */
async function resolveBesideCrossplane(input: SolverInput, state: ClusterState, catalog: Catalog): Promise<Resolution> {
  const isManagedByXfam = (it: Installation | Change) => state.managerOf(installationKey(it)) === 'xfam';
  const { installations, changes: installs } = await installMissingDependencies(
    input.installations,
    catalog,
    input.includeFunctions,
    {
      isManagedByXfam,
      identities: input.identities,
    },
  );
  const shared = await resolveXfamPackages({ ...input, installations, includeFunctions: false }, state, catalog);

  const moves = new Map(shared.changes.map((change) => [installationKey(change), change]));
  const created = installs.map((change): Change => {
    const move = moves.get(installationKey(change));
    moves.delete(installationKey(change));
    return { ...(move ?? change), action: 'install', isTaken: isManagedByXfam(change) };
  });
  const solved = await Promise.all(
    shared.changes.map(async (change): Promise<Installation> => {
      const wanted = await catalog.release(change.reference, change.pullSecrets);
      return { ...change, createdAt: '9999', automatic: false, skipDependencyResolution: false, wanted };
    }),
  );
  // Crossplane judges its packages by the versions that xfam has arrived at.
  const settled = new Map([...installations, ...solved].map((it) => [installationKey(it), it]));
  const asCrossplane = await resolveCluster(
    { ...input, installations: [...settled.values()], moveDependencies: false },
    catalog,
  );
  const keepsCrossplanesOutcome = (key: string) => state.managerOf(key) === 'crossplane' && !moves.has(key);
  return {
    ...shared,
    outcomes: new Map([
      ...shared.outcomes,
      ...[...asCrossplane.outcomes].filter(([key]) => keepsCrossplanesOutcome(key)),
    ]),
    changes: [...moves.values(), ...created],
  };
}

/** Crossplane installs missing dependencies, and never moves or removes one. */
async function resolveAsCrossplane(
  given: readonly Installation[],
  catalog: Catalog,
  includeFunctions: boolean,
): Promise<Resolution> {
  const { installations, changes } = await installMissingDependencies(given, catalog, includeFunctions);
  const input = { installations, identities: identities([], []), moveDependencies: false, includeFunctions };
  return { ...(await resolveCluster(input, catalog)), changes, unneeded: [] };
}

/**
 * The packages that xfam manages beside Crossplane. xfam installs their dependencies, and adds their aliases to the
 * Lock.
 */
interface XfamShare {
  readonly isManagedByXfam: (it: Installation | Change) => boolean;
  readonly identities: Identities;
}

/** Adds each missing dependency as Crossplane would: at the highest tag that its first dependent accepts. */
async function installMissingDependencies(
  given: readonly Installation[],
  catalog: Catalog,
  includeFunctions = false,
  share?: XfamShare,
) {
  const [installations, changes]: [Installation[], Change[]] = [[...given], []];
  const sources = new Set(given.map(({ reference }) => sourceOf(reference)));
  const aliased = new Set(
    share && given.filter(share.isManagedByXfam).map(({ reference }) => share.identities.of(reference)),
  );
  for (const dependent of installations) {
    for (const dependency of dependenciesToResolve(dependent, dependent.wanted, includeFunctions)) {
      if (share?.isManagedByXfam(dependent) && dependency.kind !== 'Function') continue;
      if (sources.has(dependency.package) || (share && aliased.has(share.identities.of(dependency.package)))) continue;
      sources.add(dependency.package);
      // The solver meets the same failure, and explains it.
      const found = await chooseDependencyAsCrossplane(dependency, dependent.name, catalog).catch(() => undefined);
      if (!found) continue;
      const { change, wanted } = found;
      const automatic = share?.isManagedByXfam(change) ?? false;
      installations.push({ ...change, createdAt: '9999', automatic, skipDependencyResolution: false, wanted });
      changes.unshift(change);
    }
  }
  return { installations, changes };
}

/** The install that Crossplane would make for one dependency. Undefined when no release meets the constraint. */
async function chooseDependencyAsCrossplane(dependency: Dependency, dependent: string, catalog: Catalog) {
  const { kind, package: source, constraint } = dependency;
  const reference = await highestReference(dependency, (repository) => catalog.tags(repository, []));
  const wanted = reference && (await catalog.release(reference, []));
  if (!reference || !wanted) return undefined;
  const name = dependencyName(tryParseReference(source)?.repository ?? source);
  const reason = `${dependent} needs ${constraint}`;
  const change: Change = { action: 'install', kind, name, reference, pullSecrets: [], reason };
  return { change, wanted };
}
