// The Functions that packages depend on. xfam's solver passes over them, and Crossplane installs them.
import type { Dependency } from '../../../apis/package-meta.ts';
import { sourceOf } from '../../client/oci/reference.ts';
import { meets, versionLabel } from '../../model/solver/requirement.ts';
import type { Catalog, Change, Edge, Outcome, Resolution } from '../../model/solver/resolution.ts';
import { keyOfInstallation } from '../../model/solver/slot.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { messageOf } from '../../util/errors.ts';
import { installAsCrossplane } from './crossplane.ts';
import type { PackagePlan } from './package-plan.ts';

/** Turns what `resolution` skipped into edges, and into installs where `plans` have no such Function. */
export async function resolveFunctions(
  resolution: Resolution,
  plans: readonly PackagePlan[],
  state: ClusterState,
  catalog: Catalog,
): Promise<Resolution> {
  const outcomes = new Map(resolution.outcomes);
  const installs: Change[] = [];
  const known = new Map(
    plans
      .filter(({ pkg }) => pkg.kind === 'Function')
      .map(({ key, pkg }) => [sourceOf(pkg.spec.package), { key, reference: pkg.spec.package }]),
  );

  const edgeTo = async (dependency: Dependency, dependent: string): Promise<Edge | Outcome> => {
    const { package: source, constraint } = dependency;
    if (!known.has(source)) {
      const found = await installAsCrossplane(dependency, dependent.replace(/.*\//, ''), catalog);
      if (!found) return { state: 'conflict', message: `No version of the Function ${source} meets ${constraint}.` };
      installs.push(found.change);
      known.set(source, { key: keyOfInstallation(found.change), reference: found.change.reference });
      outcomes.set(keyOfInstallation(found.change), { state: 'resolved', edges: [], skipped: [] });
    }
    const { key = '', reference = '' } = known.get(source) ?? {};
    if (meets(reference, constraint) || !state.isCrossplanes(dependent)) return { dependency, key, reference };
    const message = `It needs ${key} at ${constraint}, which is at ${versionLabel(reference)}. Change one of the two.`;
    return { state: 'conflict', message };
  };

  for (const [key, outcome] of resolution.outcomes) {
    if (outcome.state !== 'resolved') continue;
    // What xfam already runs without its Functions is left so.
    const stays = plans.some((plan) => plan.key === key && plan.action === 'stay') && !state.isCrossplanes(key);
    const edges = [...outcome.edges];
    const failures: Outcome[] = [];
    for (const dependency of outcome.skipped.filter((one) => !stays || known.has(one.package))) {
      const found = await edgeTo(dependency, key).catch((cause: unknown): Outcome => ({
        state: 'unavailable',
        message: messageOf(cause),
        cause,
      }));
      if ('state' in found) failures.push(found);
      else edges.push(found);
    }
    outcomes.set(key, failures[0] ?? { state: 'resolved', edges, skipped: [] });
  }
  return { ...resolution, outcomes, changes: [...installs, ...resolution.changes] };
}
