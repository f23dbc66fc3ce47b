// The names of revisions and of installed dependencies. They equal Crossplane's, so either manager finds the other's objects.

export const LABEL_LENGTH = 63;

/**
 * Turns text into a DNS label as Crossplane does: at most 63 characters, with `.`, `/` and `:` as dashes and other
 * characters dropped.
 */
export function toDnsLabel(text: string): string {
  return text
    .slice(0, LABEL_LENGTH)
    .replace(/[./:]/g, '-')
    .replace(/[^a-z0-9-]/g, '')
    .replace(/^-+|-+$/g, '');
}

/** The name of a package's revision: up to 50 characters of the package's name, and the first 12 of the digest. */
export function revisionName(packageName: string, digest: string): string {
  return toDnsLabel(`${packageName.slice(0, 50)}-${digest.replace(/^[^:]*:/, '').slice(0, 12)}`);
}

/** The name of a package that is installed as a dependency, from its repository's path without the host. */
export function dependencyName(repositoryPath: string): string {
  return toDnsLabel(repositoryPath);
}
