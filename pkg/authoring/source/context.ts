// The dependencies and results that the `xfam family` commands share.
import type { Artifact, ImageSource, ImageTarget } from '../../client/oci/artifact.ts';
import { publish, type TagChange } from '../../client/oci/publish.ts';
import { formatReference } from '../../client/oci/reference.ts';
import type { Spool } from '../../client/oci/spool.ts';
import { parsePackage } from '../../format/family/template.ts';

export interface BuildContext {
  /** Where images are read from. */
  readonly source: ImageSource;
  readonly spool: Spool;
  progress(text: string): void;
  warn(text: string): void;
}

export interface Destination {
  readonly target: ImageTarget;
  readonly overwrite?: boolean;
  readonly dryRun?: boolean;
}

export interface BuiltPackage {
  readonly reference: string;
  readonly artifact: Artifact;
  /** The package's service in a family. For a single package, its name. */
  readonly service: string;
  readonly crds: number;
  readonly platforms: readonly string[];
}

export interface PublishedPackage extends Omit<BuiltPackage, 'artifact'> {
  readonly digest: string;
  readonly change: TagChange;
}

/** Pushes built packages, and sets their tags in the order of `packages`. */
export async function publishPackages(
  packages: readonly BuiltPackage[],
  { target, ...options }: Destination,
  context: BuildContext,
): Promise<PublishedPackage[]> {
  const items = packages.map((item) => ({ ...item, reference: parsePackage(item.reference, { tagged: true }) }));
  const published = await publish(target, items, { ...options, progress: (text) => context.progress(text) });
  return published.map(({ service, reference, artifact, crds, platforms, change }) => ({
    service,
    reference: formatReference(reference),
    digest: artifact.digest,
    crds,
    platforms,
    change,
  }));
}
