// A trim's plan as text.
import { describeSleep } from '../../model/report/sleep.ts';
import { labelledLines, bullets, paragraphs, table, wrap } from '../../util/layout.ts';
import { count, listOf } from '../../util/text.ts';
import type { Change, TrimPlan } from './plan.ts';

export function describeTrim(plan: TrimPlan, width: number): string {
  const { crds, pods, providers, kept, untrimmed, leftByCrossplane: left } = plan;
  const rows = providers.map((one) => [`  ${one.name}`, formatChange(one.crds), formatChange(one.pods)]);

  const names = plan.policies.map(
    ({ metadata, spec }) => `${metadata.name} (${count(spec.activate.length, 'pattern')})`,
  );
  const facts = {
    CRDs: `${crds.before} before, ${crds.after} after`,
    Removed: crds.removed.length > 0 ? `${crds.removed.length}, all empty: ${listOf(crds.removed, 4)}` : '',
    Added: crds.added.length > 0 ? `${crds.added.length}: ${listOf(crds.added, 4)}` : '',
    Pods: `${pods.before} before, ${pods.after} after`,
    Policies: listOf(names),
    Deleted: plan.deleted.length > 0 ? `the policy ${listOf(plan.deleted)}` : '',
  };
  const reasons = untrimmed.map(({ name, reason }) => `${name}: ${reason}`);
  return paragraphs([
    kept.length > 0
      ? [
          `${count(kept.length, 'kind stays', 'kinds stay')}, beside the ProviderConfigs and their usages:`,
          table(kept.map(({ kind, reasons }) => [`  ${kind}`, listOf(reasons, 3)])),
        ].join('\n')
      : '',
    rows.length > 0 ? table([['  PROVIDER', 'CRDS', 'PODS'], ...rows]) : '',
    labelledLines(facts, width),
    bullets('These cannot be trimmed, and keep their kinds:', reasons, width),
    bullets('Could not read these. If they need other kinds, add --keep GLOB:', plan.unread, width),
    bullets('Sleep, after this trim:', describeSleep(plan.sleep ?? []), width),
    bullets('Notes:', plan.notes, width),
    left
      ? wrap(
          `Crossplane manages every Provider, and will not remove a CRD that it has installed${left.length > 0 ? `: ${count(left.length, 'unused CRD')} will stay (${listOf(left, 4)})` : ''}. ` +
            'These policies keep unused kinds out of new clusters and new releases. To have them removed here, let xfam manage the Providers.',
          width,
        )
      : '',
  ]);
}

function formatChange({ before, after }: Change): string {
  return before === after ? String(before) : `${before} -> ${after}`;
}
