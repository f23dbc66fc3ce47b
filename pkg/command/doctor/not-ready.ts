// Repeats the failures that a package's own status explains, so that doctor does not find all well beside them.
import type { Migration } from '../../../apis/migration.ts';
import { packageKindInfo } from '../../../apis/package-kinds.ts';
import { keyOf } from '../../../apis/package.ts';
import type { Reason } from '../../../apis/reasons.ts';
import { findMigration, withSafeAdvice } from '../../model/report/advice.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { packageHealthFromStatus } from '../../model/state/health.ts';
import type { Diagnosis } from './diagnosis.ts';

/** The failures for which doctor has no check of its own. */
const REPORTED: readonly Reason[] = [
  'UpgradeHeld',
  'RolledBack',
  'RolloutHalted',
  'UpgradeFailed',
  'RuntimeUnavailable',
  'RuntimeMisconfigured',
  'DeletionWaiting',
];

/** Functions and the packages of a migration have findings of their own. */
export function notReadyFindings(state: ClusterState, migrations: readonly Migration[]): Diagnosis[] {
  return state.packages
    .filter((pkg) => packageKindInfo(keyOf(pkg)).isManagedByXfam && !findMigration(keyOf(pkg), migrations))
    .flatMap((pkg): Diagnosis[] => {
      const health = withSafeAdvice(packageHealthFromStatus(pkg, state), pkg, state, migrations);
      if (!REPORTED.some((reason) => reason === health.state)) return [];
      return [
        {
          code: 'PackageNotReady',
          subject: pkg.metadata.name,
          severity: 'warning',
          summary: `${pkg.kind} ${pkg.metadata.name} is not ready (${health.state}).`,
          cause: health.message ?? '',
          remedy: health.next ?? '',
        },
      ];
    });
}
