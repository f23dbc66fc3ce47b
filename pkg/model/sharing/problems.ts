// Finds the Providers that do not have the manager that their user asked for. `status` and `doctor` both show these.
import { conditionOf } from '../../../apis/conditions.ts';
import { HANDOVER_CONDITION, MANAGED_LABEL } from '../../../apis/metadata.ts';
import { keyOf, nameInKey, PROVIDERS } from '../../../apis/package.ts';
import { groupBy } from '../../util/collections.ts';
import { listOf } from '../../util/text.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { selectProviders } from './selection.ts';

export interface SharingProblem {
  readonly summary: string;
  readonly cause: string;
  readonly remedy: string;
}

export function sharingProblems(state: ClusterState): SharingProblem[] {
  const { manager, manageProviders, scaledToZero } = state.environment;
  if (manager !== 'crossplane') return [];
  const keys = state.list(PROVIDERS).map(keyOf);
  const problem = (some: readonly string[], text: string, cause: string, remedy: string) =>
    some.length > 0 ? [{ summary: `${text} ${listOf(some.map(nameInKey), 3)}.`, cause, remedy }] : [];

  if (manageProviders === undefined) {
    const { managed, refused } = selectProviders(state, 'labelled');
    const scaleUp =
      scaledToZero &&
      `xfam is scaled to zero. Start it with: kubectl -n ${scaledToZero.namespace} scale deployment ${scaledToZero.names.join(' ')} --replicas=1`;
    return [
      ...problem(
        keys.filter((key) => state.isHandedOver(key)),
        'Nothing manages',
        'xfam took over from Crossplane, and is not running. The pods run on and the objects are safe, but no change is carried out.',
        scaleUp ??
          "Find out why no pod of xfam is ready: kubectl get pods -A -l app.kubernetes.io/name=xfam. If xfam's chart is gone, run xfam install, or xfam uninstall to hand the Providers back.",
      ),
      ...problem(
        keys.filter((key) => (managed.has(key) || refused.has(key)) && !state.isHandedOver(key)),
        'Crossplane still manages',
        `The label ${MANAGED_LABEL} asks for xfam, which is not running. Until it does, xfam's checks do not apply. If xfam has run here and was not removed with xfam uninstall, upgrades and deletions wait for it.`,
        scaleUp ?? "Install or start xfam in Crossplane's namespace. After xfam uninstall, remove the label instead.",
      ),
    ];
  }
  const stuck = groupBy(keys, (key) => conditionOf(state.packageOf(key), HANDOVER_CONDITION)?.message);
  return [...stuck].flatMap(([message, some]) =>
    message === undefined
      ? []
      : problem(some, 'The manager cannot change for', message, 'xfam goes on by itself once that is mended.'),
  );
}
