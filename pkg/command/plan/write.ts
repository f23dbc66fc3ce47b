// Sends a plan's edits to the API server, for real or as dry runs.
import { idOf } from '../../../apis/kubernetes.ts';
import type { Kube } from '../../client/kube/api.ts';
import { hasStatus } from '../../client/kube/errors.ts';
import { listDryRuns, sendDryRuns } from '../../cluster/dry-runs.ts';
import { patchIfUnchanged } from '../../cluster/patch.ts';
import { declaredKind, type Declared } from '../../format/manifests/kinds.ts';
import { UserError } from '../../util/errors.ts';
import type { PlanContext, PlanTarget } from './context.ts';
import { type DeclaredChange, changedFields, editAsMergePatch } from './edits.ts';
import type { Forecast } from './forecast.ts';
import { Notice } from './model.ts';
import { activatesNewRevision } from './package-plan.ts';

/** Somebody else changed an object after the plan was made. */
export class StalePlanError extends UserError {
  override name = 'StalePlanError';

  constructor({ kind, metadata }: Declared) {
    super(`${kind} ${metadata.name} changed after the plan was made.`);
  }
}

const CONFLICT_RETRIES = 10;

/** Sends one edit. Throws StalePlanError if the object's spec, labels or annotations changed after the plan read it. */
export async function write(
  kube: Kube,
  edit: DeclaredChange,
  options: { readonly dryRun?: boolean } = {},
): Promise<void> {
  const objects = kube.objects({ ...declaredKind(edit.object), version: edit.object.apiVersion.replace(/.*\//, '') });
  if (edit.action === 'create') {
    await objects.create(edit.object, options).catch((error: unknown) => {
      throw hasStatus(error, 409) ? new StalePlanError(edit.object) : error;
    });
    return;
  }
  const seen = edit.action === 'update' ? edit.live : edit.object;
  const { name, uid } = seen.metadata;
  let latest = seen;
  for (let attempt = 0; attempt < CONFLICT_RETRIES; attempt++) {
    try {
      if (edit.action === 'delete')
        await objects.delete(name, { preconditions: { uid, resourceVersion: latest.metadata.resourceVersion } });
      else await patchIfUnchanged(objects, { object: latest, patch: editAsMergePatch(seen, edit.object) }, options);
      return;
    } catch (error) {
      if (!hasStatus(error, 404, 409)) throw error;
    }
    // A status update also causes a conflict but does not affect the plan, so retry with the new resourceVersion.
    const now = await objects.get(name);
    if (!now || now.metadata.uid !== uid || changedFields(seen, now).length > 0) break;
    latest = now;
  }
  throw new StalePlanError(seen);
}

/** Sends each write as a dry run, which passes it through the API server's validation and admission. */
export async function dryRunEdits({ kube, before }: PlanTarget, edits: readonly DeclaredChange[]): Promise<Notice[]> {
  const notices: Notice[] = [];
  for (const edit of edits.filter(({ action, object }) => action !== 'delete' && before.serves(declaredKind(object)))) {
    try {
      if (kube) await write(kube, edit, { dryRun: true });
    } catch (error) {
      if (!hasStatus(error, 400, 403, 422)) throw error;
      notices.push(Notice.refusal('DryRunRefused', error.message, idOf(edit.object)));
    }
  }
  return notices;
}

/**
 * Dry-runs the Deployment and webhooks of each upgrade by Crossplane, which stops the old revision before it finds out.
 */
export async function dryRunCrossplaneUpgrades({ plans }: Forecast, { kube, state }: PlanContext): Promise<Notice[]> {
  const notices: Notice[] = [];
  for (const { key: subject, pending, committed } of plans.filter(activatesNewRevision)) {
    if (!kube || !pending || !committed || state.managerOf(subject) === 'xfam') continue;
    const [refusal] = await sendDryRuns(kube, listDryRuns(pending, state));
    const message = `${refusal} Crossplane does not check this, and deactivates the running revision first.`;
    if (refusal) notices.push(Notice.breaks('DryRunRefused', message, subject));
  }
  return notices;
}
