// Which Providers a plan passes between a running Crossplane and xfam.
import { conditionOf } from '../../../apis/conditions.ts';
import { idOf } from '../../../apis/kubernetes.ts';
import { annotationOf, HANDOVER_CONDITION, isPaused, PAUSED, XFAM_PAUSED } from '../../../apis/metadata.ts';
import { keyOf, nameInKey, PROVIDERS } from '../../../apis/package.ts';
import type { Files } from '../../format/manifests/files.ts';
import { selectProviders } from '../../model/sharing/selection.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { listOf } from '../../util/text.ts';
import type { Forecast } from './forecast.ts';
import type { Notice } from './model.ts';

/** By package key. */
export interface Handovers {
  /** Those that xfam takes from Crossplane in time to carry out what the plan has for them. */
  readonly taken: readonly string[];
  /** Those that the same files change. Crossplane sees that first, and carries it out. */
  readonly late: readonly string[];
  readonly returning: readonly string[];
  /** With what keeps each from going back. */
  readonly blocked: ReadonlyMap<string, string>;
}

/** `declared` has the files and the families' members laid over it. A new Provider's family shows only in its package. */
export function planHandovers(declared: ClusterState, { plans, removals }: Forecast): Handovers {
  const mode = declared.environment.manageProviders;
  const isRefused = declared
    .list(PROVIDERS)
    .some((pkg) => conditionOf(pkg, HANDOVER_CONDITION)?.reason === 'HandoverRefused');
  if (declared.manager !== 'crossplane' || mode !== 'labelled' || isRefused)
    return { taken: [], late: [], returning: [], blocked: new Map() };

  const arriving = plans.filter(({ committed }) => !committed);
  const after = declared.with(arriving.flatMap(({ pkg, pending }) => (pending ? [pkg, pending.revision] : pkg)));
  const { managed, returning, blocked } = selectProviders(after, mode);
  const going = new Set(removals.map(({ pkg }) => keyOf(pkg)));
  const changes = (key: string) => {
    const committed = declared.committedRevision(key);
    return going.has(key) || (committed && committed.spec.image !== declared.packageOf(key)?.spec.package);
  };
  const newcomers = [...managed].filter((key) => !declared.isHandedOver(key));
  return {
    taken: newcomers.filter((key) => !changes(key)),
    late: newcomers.filter(changes),
    returning: [...returning].filter((key) => !going.has(key)),
    blocked,
  };
}

export function handoverNotices(
  { taken, late, returning, blocked }: Handovers,
  { manifests }: Files,
  state: ClusterState,
): Notice[] {
  const notice = (
    severity: Notice['severity'],
    code: string,
    keys: readonly string[],
    say: (names: string) => string,
  ) => (keys.length > 0 ? [{ severity, code, message: say(listOf(keys.map(nameInKey), 5)) }] : []);
  const unpaused = manifests
    .map(({ object }) => object)
    .filter((object) => annotationOf(object, PAUSED) === 'true' && state.isHandedOver(idOf(object)))
    .map(idOf)
    .filter((key) => !isPaused(state.packageOf(key)));
  return [
    ...notice('note', 'Handover', taken, (names) => `xfam takes ${names} from Crossplane.`),
    ...notice(
      'warning',
      'LateHandover',
      late,
      (names) =>
        `Crossplane changes ${names} before xfam can take over. Apply the label first, and the rest afterwards.`,
    ),
    ...notice(
      'warning',
      'Handback',
      returning,
      (names) => `xfam hands ${names} back to Crossplane, under which deleting a Provider deletes its objects.`,
    ),
    ...[...new Set(blocked.values())].flatMap((obstacle) =>
      notice(
        'warning',
        'HandbackBlocked',
        [...blocked.keys()].filter((key) => blocked.get(key) === obstacle),
        (names) => `xfam hands ${names} back to Crossplane once nothing stands in the way. ${obstacle}`,
      ),
    ),
    ...notice(
      'warning',
      'NotPaused',
      unpaused,
      (names) => `${PAUSED} does not pause ${names}, which xfam manages. Use ${XFAM_PAUSED}.`,
    ),
  ];
}
