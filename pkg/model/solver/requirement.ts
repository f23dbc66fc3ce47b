// Checks an image against a dependency's `version` field, which holds a constraint or a digest.
import { isDigest, splitReference } from '../../client/oci/reference.ts';
import { parseConstraint, parseVersion, type Version } from './constraint.ts';

/** The version and digest in an image reference. In `tag@digest`, the tag gives the version. */
export interface VersionOrDigest {
  readonly version?: Version;
  readonly digest?: string;
}

export interface VersionRequirement {
  accepts(parsed: VersionOrDigest): boolean;
  /** Set if the requirement allows exactly one tag or digest. That image can be fetched without listing tags. */
  readonly pin?: string;
}

export function parseVersionOrDigest(reference: string): VersionOrDigest {
  const { tag = '', digest } = splitReference(reference);
  return { version: parseVersion(tag), digest };
}

/** The tag of a reference or, failing that, its digest. */
export function versionLabel(reference: string): string {
  const { tag, digest } = splitReference(reference);
  return tag ?? digest ?? 'latest';
}

/** Parses a dependency's `version`. Returns undefined for text that is neither a digest nor a constraint. */
export function parseRequirement(text: string): VersionRequirement | undefined {
  if (isDigest(text)) return { accepts: ({ digest }) => digest === text, pin: text };
  const constraint = parseConstraint(text);
  if (!constraint) return undefined;
  return { accepts: ({ version }) => version !== undefined && constraint.allows(version), pin: constraint.exact };
}

/** Whether the image at `reference` meets a dependency's constraint or digest. */
export function meets(reference: string, requirement: string): boolean {
  return parseRequirement(requirement)?.accepts(parseVersionOrDigest(reference)) ?? false;
}

/**
 * The tags to try for an exact version: as written, then with the leading `v` added or removed. A digest has one
 * spelling.
 */
export function tagSpellings(pin: string): string[] {
  return isDigest(pin) ? [pin] : [pin, pin.startsWith('v') ? pin.slice(1) : `v${pin}`];
}
