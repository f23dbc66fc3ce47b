// From a spec to images: draft the documents, check them, find the runtimes, and pack.
import { attempt } from '../../client/oci/artifact.ts';
import type { Image } from '../../client/oci/image.ts';
import { splitReference, versionOf } from '../../client/oci/reference.ts';
import { bytesOf, type Spool } from '../../client/oci/spool.ts';
import { packageNameOf } from '../../format/family/template.ts';
import { buildPackage } from '../../format/xpkg/build.ts';
import { UsageError } from '../../util/errors.ts';
import { mapParallel } from '../../util/parallel.ts';
import { count } from '../../util/text.ts';
import type { BuildContext, BuiltPackage } from '../source/context.ts';
import { documentFrom } from '../source/documents.ts';
import { exampleStream } from '../source/examples.ts';
import type { BuildSpec } from '../source/spec.ts';
import { checkBeforePublishing } from './checks.ts';
import { type PackageDraft, type ReleaseDraft, draftSingle } from './draft.ts';
import { findRuntimes } from './runtimes.ts';
import { refuseSharedRuntimes, refuseSharedLocation } from './shared-runtime.ts';
import { draftFamily } from './split.ts';

/** Prepares the documents of every package that a spec describes, without building images. */
export function draftRelease(spec: BuildSpec, context: BuildContext): Promise<ReleaseDraft> {
  return spec.kind === 'family' ? draftFamily(spec, context) : draftSingle(spec, context);
}

/** Builds the image of every package that a spec describes. Each package comes after its dependencies. */
export async function buildRelease(spec: BuildSpec, context: BuildContext): Promise<BuiltPackage[]> {
  if (spec.kind === 'family') refuseSharedLocation(spec.runtime);
  const { packages, monolith } = await draftRelease(spec, context);
  const running = packages.filter(({ hasRuntime }) => hasRuntime);
  if (running[0] && !spec.runtime) {
    throw new UsageError(
      `A ${running[0].meta.kind} needs a runtime. Give --runtime IMAGE or --binaries DIR, or else --no-runtime.`,
    );
  }
  checkBeforePublishing(packages, (text) => context.warn(text));
  const unanswered = packages.flatMap((it) =>
    it.hasRuntime ? [] : it.objects.filter(({ crd }) => crd?.conversionWebhook),
  );
  if (unanswered.length > 0) {
    context.warn(`With no runtime, nothing answers the conversion webhook of ${count(unanswered.length, 'CRD')}.`);
  }

  const request = {
    runtime: spec.runtime ?? { kind: 'none' },
    packages: running.map(({ service, reference }) => ({ service, name: packageNameOf(reference) })),
    version: versionOf(splitReference(spec.to)),
    platforms: monolith.filter(({ layers }) => layers.length > 0).map(({ platform }) => platform),
  };
  const runtimes = await findRuntimes(request, context);
  await refuseSharedRuntimes(runtimes, monolith);
  return mapParallel(packages, 4, (draft) => {
    const own = draft.hasRuntime ? runtimes.get(draft.service) : undefined;
    return attempt('build', draft.service, () => buildDraft(draft, own ?? [], context.spool));
  });
}

/** Builds one package's image from its documents, its examples and its runtime for each platform. */
export async function buildDraft(draft: PackageDraft, runtimes: readonly Image[], spool: Spool): Promise<BuiltPackage> {
  const { service, reference, metaDocument, objects, examples } = draft;
  const documents = [bytesOf(documentFrom(metaDocument)), ...objects.map(({ bytes }) => bytes)];
  return {
    service,
    reference,
    artifact: await buildPackage(documents, bytesOf(exampleStream(examples)), runtimes, spool),
    crds: objects.filter(({ crd }) => crd).length,
    platforms: runtimes.map(({ platform }) => platform),
  };
}
