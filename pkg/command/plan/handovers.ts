// Which Providers a plan passes between a running Crossplane and xfam.
import { conditionOf } from '../../../apis/conditions.ts';
import { idOf } from '../../../apis/kubernetes.ts';
import {
  annotationOf,
  HANDOVER_CONDITION,
  isPaused,
  MANAGED_LABEL,
  PAUSED,
  XFAM_PAUSED,
} from '../../../apis/metadata.ts';
import { keyOf, nameInKey } from '../../../apis/package.ts';
import type { Files } from '../../format/manifests/files.ts';
import { managedLabel, selectProviders } from '../../model/sharing/selection.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { groupBy } from '../../util/collections.ts';
import { listOf } from '../../util/text.ts';
import type { Forecast } from './forecast.ts';
import type { Notice } from './model.ts';

/** Every list and map is by package key. */
export interface Handovers {
  /** The Providers that xfam takes from Crossplane in time to carry out what the plan has for them. */
  readonly taken: readonly string[];
  /** Providers without the label that the files change. A sync may apply that change before their family's label. */
  readonly late: readonly string[];
  readonly returning: readonly string[];
  /** The Providers whose hand-back has to wait, each with the obstacle. */
  readonly blocked: ReadonlyMap<string, string>;
  /** The Providers that xfam cannot take, each with the reason. */
  readonly refused: ReadonlyMap<string, string>;
}

/**
 * `declared` has the files and the families' members laid over it. A new Provider's family shows only in its package.
 */
export function planHandovers(declared: ClusterState, { plans, removals }: Forecast): Handovers {
  const mode = declared.environment.manageProviders;
  if (declared.mode !== 'beside' || mode !== 'labelled')
    return { taken: [], late: [], returning: [], blocked: new Map(), refused: new Map() };

  const arriving = plans.filter(({ committed }) => !committed);
  const after = declared.with(arriving.flatMap(({ pkg, pending }) => (pending ? [pkg, pending.revision] : pkg)));
  const { managed, returning, blocked, refused } = selectProviders(after, mode);
  const removed = new Set(removals.map(({ pkg }) => keyOf(pkg)));
  const isLate = (key: string) => {
    const committed = declared.committedRevision(key);
    const changes = removed.has(key) || (committed && committed.spec.image !== declared.packageOf(key)?.spec.package);
    return changes && managedLabel(key, declared) !== 'true';
  };
  // The manager also refuses for reasons that a plan cannot see, such as a missing admission plugin.
  const isStillRefused = (key: string) =>
    conditionOf(declared.packageOf(key), HANDOVER_CONDITION)?.reason === 'HandoverRefused';
  const newcomers = [...managed].filter((key) => !declared.isHandedOver(key) && !isStillRefused(key));
  return {
    taken: newcomers.filter((key) => !isLate(key)),
    late: newcomers.filter(isLate),
    returning: [...returning].filter((key) => !removed.has(key)),
    blocked,
    refused,
  };
}

/** Reports the Providers that change managers or cannot, and a pause annotation that xfam does not obey. */
export function handoverNotices(handovers: Handovers, { manifests }: Files, state: ClusterState): Notice[] {
  const { taken, late, returning, blocked, refused } = handovers;
  const notice = (keys: readonly string[], fields: Omit<Notice, 'message'>, describe: (names: string) => string) =>
    keys.length > 0 ? [{ ...fields, message: describe(listOf(keys.map(nameInKey), 5)) }] : [];
  const byCause = (causes: ReadonlyMap<string, string>) => [...groupBy([...causes.keys()], (key) => causes.get(key))];
  const isReported = (key: string) => conditionOf(state.packageOf(key), HANDOVER_CONDITION) !== undefined;
  const notPaused = manifests
    .map(({ object }) => object)
    .filter((object) => annotationOf(object, PAUSED) === 'true' && state.isHandedOver(idOf(object)))
    .map(idOf)
    .filter((key) => !isPaused(state.packageOf(key)));
  const severity = 'warning';
  return [
    ...notice(taken, { severity: 'note', code: 'Handover' }, (names) => `xfam takes ${names} from Crossplane.`),
    ...notice(
      late,
      { severity, code: 'LateHandover' },
      (names) =>
        `Crossplane may change ${names} before xfam takes over. Give each the label ${MANAGED_LABEL}=true too.`,
    ),
    ...notice(
      returning,
      { severity, code: 'Handback', harm: true },
      (names) => `xfam hands ${names} back to Crossplane, which checks no upgrade and lets no deletion wait.`,
    ),
    ...byCause(blocked).flatMap(([obstacle, keys]) =>
      notice(
        keys,
        // A hand-back that was asked for before these files is not their doing.
        { severity, code: 'HandbackBlocked', harm: !keys.some(isReported) },
        (names) => `xfam hands ${names} back to Crossplane once nothing stands in the way. ${obstacle}`,
      ),
    ),
    ...byCause(refused).flatMap(([reason, keys]) =>
      notice(keys, { severity, code: 'HandoverRefused' }, (names) => `Crossplane keeps ${names}. ${reason}`),
    ),
    ...notice(
      notPaused,
      { severity, code: 'NotPaused' },
      (names) => `${PAUSED} does not pause ${names}, which xfam manages. Use ${XFAM_PAUSED}.`,
    ),
  ];
}
