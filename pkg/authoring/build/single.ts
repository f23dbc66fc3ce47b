// Drafts one package from a folder and its meta document.
import { RUNTIME } from '../../../apis/metadata.ts';
import { attempt } from '../../client/oci/artifact.ts';
import { UsageError, UserError } from '../../util/errors.ts';
import { assemble } from '../../format/xpkg/assemble.ts';
import type { BuildContext } from '../source/context.ts';
import { draftOf, type ReleaseDraft } from './draft.ts';
import { withOverrides } from '../source/meta.ts';
import { readSource } from '../source/source.ts';
import type { SinglePackageSpec } from '../source/spec.ts';

export async function draftSingle(spec: SinglePackageSpec, context: BuildContext): Promise<ReleaseDraft> {
  const meta = withOverrides(spec.metaDocument, [spec.meta]);
  const { kind, metadata } = meta;
  const isMarked = metadata.annotations?.[RUNTIME] === 'none';
  const hasRuntime = kind !== 'Configuration' && !isMarked && spec.runtime?.kind !== 'none';
  if (!hasRuntime && spec.runtime && spec.runtime.kind !== 'none') {
    const why = isMarked ? `has the annotation ${RUNTIME}: none` : 'is a Configuration';
    throw new UsageError(`${metadata.name} ${why}, so it takes no runtime.`);
  }
  if (spec.conversionWebhook && kind !== 'Provider') {
    throw new UsageError(`${metadata.name} is a ${kind}, and only a Provider serves a conversion webhook.`);
  }
  return attempt('build', spec.source.name, async () => {
    const { meta: found, objects, examples } = await readSource(spec, context);
    if (found && !spec.hasInlineObjects) {
      throw new UserError(`it has a second meta document, of ${found.name}. Leave that file out with --ignore`);
    }
    const draft = draftOf(spec.to, meta, { objects, examples, hasRuntime });
    const summaries = objects.map((object) => ({ role: 'object', object, installedBy: object.installedBy }) as const);
    const { warnings } = assemble([{ role: 'meta', meta: draft.meta }, ...summaries]);
    for (const warning of warnings) context.warn(`An installer will say: ${warning}`);
    return { packages: [draft], monolith: [] };
  });
}
