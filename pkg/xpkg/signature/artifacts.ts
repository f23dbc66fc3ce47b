// Where cosign keeps what it attaches to an image: under tags made from the digest, or as referrers.
import type { Repository } from '../../oci/repository.ts';

export interface Artifact {
  readonly digest: string;
  /** Absent for a referrer, which is found by its `subject`. */
  readonly tag?: string;
}

const SUFFIXES = ['sig', 'att', 'sbom'] as const;

export function artifactTag(digest: string, suffix: (typeof SUFFIXES)[number]): string {
  return `${digest.replace(':', '-')}.${suffix}`;
}

/** Every signature, attestation and SBOM manifest of one digest. */
export async function artifactsOf(repository: Repository, digest: string, signal?: AbortSignal): Promise<Artifact[]> {
  const tagged = SUFFIXES.map(async (suffix) => {
    const tag = artifactTag(digest, suffix);
    const found = await repository.resolve(tag, signal);
    return found === undefined ? [] : [{ tag, digest: found }];
  });
  const referrers = repository.referrers(digest, signal).then((all) => all.map((entry) => ({ digest: entry.digest })));
  return (await Promise.all([...tagged, referrers])).flat();
}
