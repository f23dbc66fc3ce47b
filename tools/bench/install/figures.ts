// What the benchmark reports, worked out from the audit log and from several runs.
import { type Audited, isWrite } from '../../../test/support/audit.ts';

/** By the label of its row. */
export type Figures = Record<string, number>;

/** The names of a package's Deployments before and after an upgrade. */
export type Replacement = readonly [before: string, after: string];

export function tookEffect(request: Audited): boolean {
  return isWrite(request) && !request.dryRun && request.status < 300;
}

/** The seconds in which no controller can run: from the first write to the old Deployment until the last to the new. */
export function gapOf(requests: readonly Audited[], [before, after]: Replacement): number {
  const writes = requests.filter((it) => it.resource === 'deployments' && tookEffect(it));
  const [stopped, started] = [
    writes.find(({ name }) => name === before),
    writes.findLast(({ name }) => name === after),
  ];
  if (!stopped || !started) throw new Error(`The audit log does not show that ${after} replaced ${before}.`);
  return Math.max(0, started.at - stopped.at) / 1000;
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const at = (round: (index: number) => number) => sorted[round((sorted.length - 1) / 2)] ?? NaN;
  return (at(Math.floor) + at(Math.ceil)) / 2;
}

export function medians(runs: readonly Figures[]): Figures {
  const labels = Object.keys(runs[0] ?? {});
  return Object.fromEntries(labels.map((label) => [label, median(runs.map((run) => run[label] ?? NaN))]));
}
