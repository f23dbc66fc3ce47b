// The rules that hold between the documents of a package.
import { META_GROUP, type PackageMeta } from '../../../apis/package-meta.ts';
import { ContentError } from '../../client/oci/errors.ts';
import type { PackageContent, PackagedObject } from './content.ts';
import type { DocumentSummary } from './document.ts';
import { PACKAGE_FILE } from './read.ts';

export type AssembledPackage = Pick<PackageContent, 'meta' | 'objects' | 'warnings'>;

export function soleMeta(summaries: readonly DocumentSummary[]): PackageMeta {
  const [meta, ...others] = summaries.flatMap((summary) => (summary.role === 'meta' ? [summary.meta] : []));
  if (meta && others.length === 0) return meta;
  const found = meta ? `${others.length + 1} meta documents` : 'no meta document';
  throw new ContentError(`${PACKAGE_FILE} has ${found} (group ${META_GROUP}), and must have exactly one`);
}

/** What a package of these documents installs, in their order. */
export function assemble(summaries: readonly DocumentSummary[]): AssembledPackage {
  const meta = soleMeta(summaries);
  const objects = new Map<string, PackagedObject>();
  const warnings: string[] = [];
  for (const summary of summaries) {
    if (summary.role !== 'object') continue;
    const { object, installedBy } = summary;
    const name = nameOf(object);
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

/** Unique within a package. */
export function nameOf({ kind, name }: PackagedObject): string {
  return `${kind} ${name}`;
}
