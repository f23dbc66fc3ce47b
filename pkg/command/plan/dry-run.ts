// What `--server-dry-run` tries beyond the check of a release.
import { idOf } from '../../../apis/kubernetes.ts';
import { hasStatus } from '../../client/kube/errors.ts';
import { dryRunsOf, refusalsOf } from '../../cluster/dry-runs.ts';
import { declaredKind } from '../../format/manifests/kinds.ts';
import type { PlanContext, PlanTarget } from './context.ts';
import type { DeclaredChange } from './edits.ts';
import type { Forecast } from './forecast.ts';
import type { Notice } from './model.ts';
import { takesOver } from './package-plan.ts';
import { write } from './write.ts';

/** Sends each write as a dry run, which passes it through the API server's validation and admission. */
export async function tryOut({ kube, before }: PlanTarget, edits: readonly DeclaredChange[]): Promise<Notice[]> {
  const notices: Notice[] = [];
  for (const edit of edits.filter(({ action, object }) => action !== 'delete' && before.serves(declaredKind(object)))) {
    try {
      if (kube) await write(kube, edit, { dryRun: true });
    } catch (error) {
      if (!hasStatus(error, 400, 403, 422)) throw error;
      notices.push({ severity: 'refusal', code: 'DryRunRefused', subject: idOf(edit.object), message: error.message });
    }
  }
  return notices;
}

/** xfam's check of a release tries its runtime and webhooks. Crossplane meets a refusal only after the switch. */
export async function tryCrossplanesUpgrades({ plans }: Forecast, { kube, state }: PlanContext): Promise<Notice[]> {
  const notices: Notice[] = [];
  for (const { key: subject, pending, committed } of plans.filter(takesOver)) {
    if (!kube || !pending || !committed || !state.isCrossplanes(subject)) continue;
    const [refusal] = await refusalsOf(kube, dryRunsOf(pending, state));
    const message = `${refusal} Crossplane does not check this, and deactivates the running revision first.`;
    if (refusal) notices.push({ severity: 'warning', code: 'DryRunRefused', subject, message, harm: true });
  }
  return notices;
}
