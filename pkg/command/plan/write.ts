// Sends one edit, on condition that its object is still as the plan saw it.
import type { Kube } from '../../client/kube/api.ts';
import { hasStatus } from '../../client/kube/errors.ts';
import { patchIfUnchanged } from '../../cluster/patch.ts';
import { declaredKind, type Declared } from '../../format/manifests/kinds.ts';
import { UserError } from '../../util/errors.ts';
import { changedFields, patchFor, type DeclaredChange } from './edits.ts';

/** Somebody else changed an object after the plan was made. */
export class StalePlanError extends UserError {
  override name = 'StalePlanError';

  constructor({ kind, metadata }: Declared) {
    super(`${kind} ${metadata.name} changed after the plan was made.`);
  }
}

const CONFLICT_RETRIES = 10;

export async function write(
  kube: Kube,
  edit: DeclaredChange,
  options: { readonly dryRun?: boolean } = {},
): Promise<void> {
  const objects = kube.objects(declaredKind(edit.object));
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
      else await patchIfUnchanged(objects, { object: latest, patch: patchFor(seen, edit.object) }, options);
      return;
    } catch (error) {
      if (!hasStatus(error, 404, 409)) throw error;
    }
    // A new status also makes a conflict, and changes nothing that the plan rests on.
    const now = await objects.get(name);
    if (!now || now.metadata.uid !== uid || changedFields(seen, now).length > 0) break;
    latest = now;
  }
  throw new StalePlanError(seen);
}
