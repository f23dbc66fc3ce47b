// Findings about overhead rather than faults: version skew in a family, unused services, and the number of CRDs.
import { FAMILIES } from '../../../apis/family.ts';
import { isDeleting } from '../../../apis/kubernetes.ts';
import { providerKey } from '../../../apis/package.ts';
import { nearsBudget } from '../../format/crd/counts.ts';
import { currentReplicas } from '../../model/lifecycle/replicas.ts';
import { standbyAdvice, unreadAdvice } from '../../model/report/advice.ts';
import { describeUnsynced, type Evidence, type PackageEntry } from '../../model/report/packages.ts';
import {
  buildReport,
  describeSkew,
  rolloutProgress,
  skewAdvice,
  type StatusReport,
} from '../../model/report/report.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { count, listOf } from '../../util/text.ts';
import type { Diagnosis } from './diagnosis.ts';

export function overheadFindings(state: ClusterState, evidence: Required<Evidence>, budget: number): Diagnosis[] {
  const report = buildReport(state, { ...evidence, budget });
  const skews = report.families.flatMap((family): Diagnosis[] => {
    if (rolloutProgress(family, state).length > 0) return [];
    const summary = describeSkew(family);
    const cause =
      'The members share a ProviderConfig, and are tested together only at one version. A config provider that came as a dependency takes the highest version that its services allow.';
    const remedy = skewAdvice(family, report.packages);
    return summary ? [{ code: 'VersionSkew', subject: family.name, severity: 'warning', summary, cause, remedy }] : [];
  });
  const unsynced = report.packages.flatMap((entry): Diagnosis[] => {
    const cause = describeUnsynced(entry);
    if (cause === undefined) return [];
    return [
      {
        code: 'UnsyncedResources',
        subject: entry.name,
        severity: entry.resources?.synced === 0 ? 'problem' : 'warning',
        summary: `Provider ${entry.name} fails to reconcile ${entry.resources?.synced === 0 ? 'all' : 'some'} of its resources.`,
        cause,
        remedy:
          'Mend what the error names, which is often a ProviderConfig or its credentials. kubectl get managed lists the resources.',
      },
    ];
  });
  const unused = report.packages.filter((entry) => isUnused(entry, state));
  return [...unsynced, ...skews, ...unusedServiceFindings(unused, state, evidence), crdCountFinding(report, state)];
}

/**
 * True for a family member with no objects, no dependents and no Composition that uses it. False while it is staged,
 * migrating or being deleted, or if its objects could not be counted.
 */
function isUnused(entry: PackageEntry, state: ClusterState): boolean {
  const { family, neededBy, crds, composedBy, migration, keptBy = '' } = entry;
  const keeper = state.get(FAMILIES, keptBy);
  const isSettled = entry.state !== 'Staged' && migration === undefined && !(keeper && isDeleting(keeper));
  const isEmpty = crds.installed > 0 && crds.inUse?.length === 0 && !crds.unknown;
  return family !== undefined && isSettled && isEmpty && neededBy.length === 0 && composedBy?.length === 0;
}

function unusedServiceFindings(
  unused: readonly PackageEntry[],
  state: ClusterState,
  { compositions }: Required<Evidence>,
): Diagnosis[] {
  if (unused.length === 0) return [];
  const names = unused.map(({ name }) => name);
  const crds = unused.reduce((sum, one) => sum + one.crds.installed, 0);
  const pods = names.reduce((sum, name) => sum + currentReplicas(state.committedRevision(providerKey(name)), state), 0);
  const members = unused.some(({ keptBy }) => keptBy)
    ? ' Take a member out of spec.services of its ProviderFamily.'
    : '';
  return [
    {
      code: 'UnusedService',
      subject: names.join(', '),
      severity: 'note',
      summary: `No object uses ${listOf(names, 20)}, and no Composition is known to.`,
      cause: `That costs ${count(pods, 'pod')} and ${count(crds, 'CRD')}.`,
      remedy: unreadAdvice(compositions) ?? `Remove those that you have no plans for.${members}`,
    },
  ];
}

/** Reports the number of CRDs: a note, or a warning with a way to reduce it when it nears the budget. */
function crdCountFinding({ packages, crds }: StatusReport, state: ClusterState): Diagnosis {
  const [largest] = packages.toSorted((a, b) => b.crds.installed - a.crds.installed);
  const heavy = nearsBudget(crds.cluster, crds.budget);
  const monolith =
    heavy && largest?.family === undefined && largest && largest.crds.installed > crds.cluster / 2
      ? largest
      : undefined;
  const reduction = monolith
    ? (standbyAdvice(monolith.key, state) ?? `Split ${monolith.name} with xfam migrate.`)
    : 'Remove the services that are named as unused, if any, and see which kinds can go: xfam trim --dry-run';
  return {
    code: 'CrdCount',
    subject: 'cluster',
    severity: heavy ? 'warning' : 'note',
    summary: `The cluster has ${count(crds.cluster, 'CRD')}, against a budget of ${crds.budget}.`,
    cause: `Packages installed ${crds.packages}${crds.inUse === undefined ? '' : `, of which ${crds.inUse} hold objects`}. Each CRD costs the API server memory.`,
    remedy: heavy ? reduction : 'None is needed.',
    packages: heavy ? packages.filter(({ migration }) => migration).map(({ key }) => key) : undefined,
  };
}
