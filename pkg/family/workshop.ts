// What every curation command works with, and what it reports.
import type { ImageSource, ImageTarget } from '../oci/artifact.ts';
import { publish, type Change, type Publication } from '../oci/publish.ts';
import { formatReference } from '../oci/reference.ts';
import type { Spool } from '../oci/spool.ts';

export interface Workshop {
  /** Where images are read from. */
  readonly source: ImageSource;
  readonly spool: Spool;
  progress(text: string): void;
  warn(text: string): void;
}

export interface Output {
  readonly target: ImageTarget;
  readonly overwrite?: boolean;
  readonly dryRun?: boolean;
}

export interface BuiltPackage extends Publication {
  /** Its service in a family, and otherwise its name. */
  readonly service: string;
  readonly crds: number;
  readonly platforms: readonly string[];
}

export interface PublishedPackage extends Omit<BuiltPackage, keyof Publication> {
  readonly reference: string;
  readonly digest: string;
  readonly change: Change;
}

/** Tags move in the order of `packages`. */
export async function release(
  packages: readonly BuiltPackage[],
  { target, ...options }: Output,
  workshop: Workshop,
): Promise<PublishedPackage[]> {
  const published = await publish(target, packages, { ...options, progress: (text) => workshop.progress(text) });
  return published.map(({ service, reference, artifact, crds, platforms, change }) => ({
    service,
    reference: formatReference(reference),
    digest: artifact.digest,
    crds,
    platforms,
    change,
  }));
}
