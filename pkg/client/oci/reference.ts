// Image references: `[host[:port]/]path[:tag][@sha256:<64 hex>]`.
import { UserError } from '../../util/errors.ts';
import { printable } from '../../util/text.ts';

export const DOCKER_HUB = 'index.docker.io';

export interface Reference {
  /** Host and port, in lower case. Docker Hub is always `index.docker.io`. */
  readonly registry: string;
  /** The path within the registry. */
  readonly repository: string;
  readonly tag?: string;
  readonly digest?: string;
}

export function isDigest(text: string): boolean {
  return /^sha256:[0-9a-f]{64}$/.test(text);
}

export function isTag(text: string): boolean {
  // As a URL segment, `.` and `..` would name another endpoint.
  return /^[\w.-]{1,128}$/.test(text) && text !== '.' && text !== '..';
}

/** Whether `text` is a host name or address, with or without a port. */
export function isRegistry(text: string): boolean {
  return (
    /^(\[[0-9a-f:.]{2,45}\]|[a-z0-9_][a-z0-9_.-]{0,252})(:\d{1,5})?$/i.test(text) && URL.canParse(`https://${text}`)
  );
}

/** A registry's host in lower case, with `docker.io` spelled `index.docker.io`. */
export function canonicalRegistry(host: string): string {
  const lower = host.toLowerCase();
  return lower === 'docker.io' ? DOCKER_HUB : lower;
}

/** Splits a reference into its source, tag and digest, without validating it or filling in defaults. */
export function splitReference(text: string): { source: string; tag?: string; digest?: string } {
  const at = text.indexOf('@');
  const name = at < 0 ? text : text.slice(0, at);
  const colon = name.lastIndexOf(':');
  const tagged = colon > name.lastIndexOf('/');
  return {
    source: tagged ? name.slice(0, colon) : name,
    ...(tagged && { tag: name.slice(colon + 1) }),
    ...(at >= 0 && { digest: text.slice(at + 1) }),
  };
}

/** A reference without its tag and digest. */
export function sourceOf(text: string): string {
  return splitReference(text).source;
}

/** The same source at another tag or digest. */
export function withVersion(text: string, version: string): string {
  return `${sourceOf(text)}${version.startsWith('sha256:') ? '@' : ':'}${version}`;
}

/** What to ask a registry for: the digest, else the tag, else `latest`. */
export function versionOf({ tag, digest }: Pick<Reference, 'tag' | 'digest'>): string {
  return digest ?? tag ?? 'latest';
}

/** Whether a reference starts with a registry's host. */
export function hasRegistry(text: string): boolean {
  const slash = text.indexOf('/');
  return slash > 0 && /[.:]/.test(text.slice(0, slash));
}

/**
 * Parses a reference, with Docker Hub as the default registry. Throws a UserError that says what is wrong with `text`.
 */
export function parseReference(text: string): Reference {
  const { source, ...version } = splitReference(text);
  const host = hasRegistry(source) ? source.slice(0, source.indexOf('/')) : undefined;
  const path = host === undefined ? source : source.slice(host.length + 1);
  const problem = describeInvalidPart(host, path, version);
  if (problem) throw new UserError(`"${printable(text.slice(0, 300))}" is not an image reference: ${problem}.`);

  const registry = canonicalRegistry(host ?? DOCKER_HUB);
  const repository = registry === DOCKER_HUB && !path.includes('/') ? `library/${path}` : path;
  return { registry, repository, ...version };
}

/** Undefined for text that is no reference. */
export function tryParseReference(text: string): Reference | undefined {
  try {
    return parseReference(text);
  } catch {
    return undefined;
  }
}

export function formatReference({ registry, repository, tag, digest }: Reference): string {
  return `${registry}/${repository}${tag === undefined ? '' : `:${tag}`}${digest === undefined ? '' : `@${digest}`}`;
}

function describeInvalidPart(
  host: string | undefined,
  path: string,
  { tag, digest }: Partial<Reference>,
): string | undefined {
  if (path.startsWith('/') && /^https?:$/i.test(host ?? '')) return 'leave out the scheme';
  if (host !== undefined && !isRegistry(host)) return 'the registry must be a host name or address, and maybe a port';
  if (!/^[a-z0-9_./-]{2,255}$/.test(path)) return 'the path must be 2 to 255 lower-case letters, digits and "_-./"';
  if (path.split('/').some((segment) => /^\.{0,2}$/.test(segment))) return 'a path segment is empty, "." or ".."';
  if (tag !== undefined && !isTag(tag)) return 'the tag must be 1 to 128 letters, digits and "_-."';
  if (digest !== undefined && !isDigest(digest)) return 'the digest must be "sha256:" and 64 lower-case hex digits';
  return undefined;
}
