// What is not broken, but costs: version skew, services that nothing uses, and the number of CRDs.
import type { Scene } from '../cluster/scene.ts';
import { nearsBudget } from '../crd/budget.ts';
import type { Census } from '../lifecycle/deletion.ts';
import { buildReport } from '../status/report.ts';
import { count, listOf } from '../util/text.ts';
import type { Finding } from './finding.ts';

export function weightFindings(scene: Scene, usage: Census, budget: number): Finding[] {
  const { packages, notices, crds } = buildReport(scene, { usage, budget });
  const skews = notices.filter(({ code }) => code === 'VersionSkew');
  const unused = packages.filter(
    ({ family, neededBy, crds: own }) =>
      family && neededBy.length === 0 && own.installed > 0 && own.inUse?.length === 0,
  );
  const [largest] = packages.toSorted((a, b) => b.crds.installed - a.crds.installed);
  const heavy = nearsBudget(crds.cluster, budget);
  const isMonolith = largest !== undefined && largest.family === undefined && largest.crds.installed > crds.cluster / 2;
  const unusedFinding: Finding = {
    code: 'UnusedService',
    severity: 'note',
    summary: `No object uses ${listOf(
      unused.map(({ name }) => name),
      20,
    )}.`,
    cause: `That costs ${count(unused.length, 'pod')} and ${count(
      unused.reduce((sum, one) => sum + one.crds.installed, 0),
      'CRD',
    )}.`,
    remedy: 'Delete those that no Composition needs either.',
  };
  return [
    ...skews.map(({ message }): Finding => ({
      code: 'VersionSkew',
      severity: 'warning',
      summary: message.replace(/ Move the members.*/, ''),
      cause: 'Members were upgraded one by one. They share a ProviderConfig, and are tested only at one version.',
      remedy: 'Move them to one version, the config provider first. A ProviderFamily does that by itself.',
    })),
    ...(unused.length > 0 ? [unusedFinding] : []),
    {
      code: 'CrdCount',
      severity: heavy ? 'warning' : 'note',
      summary: `The cluster has ${count(crds.cluster, 'CRD')}, against a budget of ${budget}.`,
      cause: `Packages installed ${crds.packages}${crds.inUse === undefined ? '' : `, of which ${crds.inUse} hold objects`}. Each CRD costs the API server memory.`,
      remedy: !heavy
        ? 'None is needed.'
        : isMonolith
          ? `Split ${largest.name} with xfam migrate.`
          : 'Delete unused services, or select kinds with a ManagedResourceActivationPolicy.',
    },
  ];
}
