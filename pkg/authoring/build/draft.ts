// Drafts packages: their documents are final, and their images are not built yet.
import { RUNTIME } from '../../../apis/metadata.ts';
import type { MetaDocument } from '../../../apis/package-meta.ts';
import { attempt } from '../../client/oci/artifact.ts';
import type { Image } from '../../client/oci/image.ts';
import { assemble } from '../../format/xpkg/assemble.ts';
import { parseMeta } from '../../format/xpkg/meta.ts';
import { UsageError, UserError } from '../../util/errors.ts';
import type { BuildContext } from '../source/context.ts';
import type { PackageDocuments, StoredObject } from '../source/documents.ts';
import type { ExampleFile } from '../source/examples.ts';
import { withOverrides, withoutRuntime } from '../source/meta.ts';
import { readSource } from '../source/source.ts';
import type { SinglePackageSpec } from '../source/spec.ts';

export interface PackageDraft extends PackageDocuments {
  /** The package's service in a family. For a single package, its name. */
  readonly service: string;
  readonly metaDocument: MetaDocument;
  readonly examples: readonly ExampleFile[];
  readonly hasRuntime: boolean;
}

/** All that one spec builds. */
export interface ReleaseDraft {
  /** The packages, each after its dependencies. */
  readonly packages: readonly PackageDraft[];
  /** When a monolith's image is split: its runtime for each platform. */
  readonly monolith: readonly Image[];
}

/** A draft from a meta document and objects. A Provider without a runtime gets the annotation that says so. */
export function newDraft(
  reference: string,
  written: MetaDocument,
  parts: {
    service?: string;
    objects?: readonly StoredObject[];
    examples?: readonly ExampleFile[];
    hasRuntime?: boolean;
  },
): PackageDraft {
  const { service = written.metadata.name, objects = [], examples = [], hasRuntime = false } = parts;
  const metaDocument = hasRuntime ? written : withoutRuntime(written);
  const meta = parseMeta(metaDocument, `The meta document of ${written.metadata.name}`);
  return { reference, service, meta, metaDocument, objects, examples, hasRuntime };
}

/** Reads one package's objects and examples, and checks that its runtime and conversion webhook suit its kind. */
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
    const draft = newDraft(spec.to, meta, { objects, examples, hasRuntime });
    const summaries = objects.map((object) => ({ role: 'object', object, installedBy: object.installedBy }) as const);
    const { warnings } = assemble([{ role: 'meta', meta: draft.meta }, ...summaries]);
    for (const warning of warnings) context.warn(`An installer will say: ${warning}`);
    return { packages: [draft], monolith: [] };
  });
}
