// Combines the checked documents of a package, and checks the rules that involve several documents.
import { META_GROUP, type PackageMeta } from '../../../apis/package-meta.ts';
import { ContentError, excerpt } from '../../client/oci/errors.ts';
import type { PackageContent, PackagedObject } from './content.ts';
import type { DocumentSummary } from './document.ts';
import { PACKAGE_FILE } from './read.ts';

export type AssembledPackage = Pick<PackageContent, 'meta' | 'objects' | 'warnings'>;

/** The package's meta document. Throws a ContentError unless there is exactly one. */
export function soleMeta(summaries: readonly DocumentSummary[]): PackageMeta {
  const [meta, ...others] = summaries.flatMap((summary) => (summary.role === 'meta' ? [summary.meta] : []));
  if (meta && others.length === 0) return meta;
  const found = meta ? `${others.length + 1} meta documents` : 'no meta document';
  throw new ContentError(`${PACKAGE_FILE} has ${found} (group ${META_GROUP}), and must have exactly one`);
}

/**
 * The objects that a package installs, in document order. Skips, with a warning, identical copies and kinds that this
 * type of package does not install.
 */
export function assemble(summaries: readonly DocumentSummary[]): AssembledPackage {
  const meta = soleMeta(summaries);
  const objects = new Map<string, PackagedObject>();
  const warnings = controllerSectionWarnings(meta);
  for (const summary of summaries) {
    if (summary.role !== 'object') continue;
    const { object, installedBy } = summary;
    const name = kindAndName(object);
    const earlier = objects.get(name);
    if (installedBy !== meta.kind) {
      const describesInput = meta.kind === 'Function' && object.crd !== undefined;
      if (!describesInput) warnings.push(`Skipped ${name}: a ${meta.kind} package does not install that kind.`);
    } else if (!earlier) {
      objects.set(name, object);
    } else if (earlier.hash === object.hash) {
      warnings.push(`Skipped a second copy of ${name}.`);
    } else {
      throw new ContentError(`${PACKAGE_FILE} has duplicates of ${name} that differ`);
    }
  }
  return { meta, objects: [...objects.values()], warnings };
}

/** An object's kind and name, which identify the object within its package. */
export function kindAndName({ kind, name }: PackagedObject): string {
  return `${kind} ${name}`;
}

/** Warns of `spec.controller` in the meta document. xfam and Crossplane 2 ignore that section. */
function controllerSectionWarnings({ controllerImage, requestsPermissions }: PackageMeta): string[] {
  const warnings = [
    controllerImage &&
      `The package names the image ${excerpt(controllerImage, 200)} in spec.controller.image, which only Crossplane 1 runs. If the package has no program of its own, set that image in a DeploymentRuntimeConfig.`,
    requestsPermissions &&
      'The package has spec.controller.permissionRequests, which only Crossplane 1 grants. Bind those permissions to its ServiceAccount yourself.',
  ];
  return warnings.flatMap((warning) => warning || []);
}
