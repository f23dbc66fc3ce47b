// The names that Crossplane derives, derived the same way.

export const LABEL_LENGTH = 63;

/** Turns text into a DNS label. */
export function labelForm(text: string): string {
  return text
    .slice(0, LABEL_LENGTH)
    .replace(/[./:]/g, '-')
    .replace(/[^a-z0-9-]/g, '')
    .replace(/^-+|-+$/g, '');
}

export function revisionName(packageName: string, digest: string): string {
  return labelForm(`${packageName.slice(0, 50)}-${digest.replace(/^[^:]*:/, '').slice(0, 12)}`);
}

/** The name of a package that is installed as a dependency, from its repository's path without the host. */
export function dependencyName(repositoryPath: string): string {
  return labelForm(repositoryPath);
}
