// What a dependency's `version` asks for, and whether an image meets it.
import { isDigest, splitReference } from '../../client/oci/reference.ts';
import { parseConstraint, parseVersion, type Version } from './constraint.ts';

/** What a reference says about its image. In `tag@digest`, the tag is the version and the digest the content. */
export interface VersionOrDigest {
  readonly version?: Version;
  readonly digest?: string;
}

export interface VersionRequirement {
  accepts(parsed: VersionOrDigest): boolean;
  /** The one tag or digest that it asks for, which needs no list of tags to be found. */
  readonly pin?: string;
}

export function versionOrDigestOf(reference: string): VersionOrDigest {
  const { tag = '', digest } = splitReference(reference);
  return { version: parseVersion(tag), digest };
}

/** The tag of a reference or, failing that, its digest. */
export function versionLabel(reference: string): string {
  const { tag, digest } = splitReference(reference);
  return tag ?? digest ?? 'latest';
}

/** Undefined for text that is neither a digest nor a constraint. */
export function parseRequirement(text: string): VersionRequirement | undefined {
  if (isDigest(text)) return { accepts: ({ digest }) => digest === text, pin: text };
  const constraint = parseConstraint(text);
  if (!constraint) return undefined;
  return { accepts: ({ version }) => version !== undefined && constraint.allows(version), pin: constraint.exact };
}

/** Whether the image at `reference` meets a dependency's constraint or digest. */
export function meets(reference: string, requirement: string): boolean {
  return parseRequirement(requirement)?.accepts(versionOrDigestOf(reference)) ?? false;
}

/** The tags under which a pinned version may be found: it may have a `v` where the tag has none, or the other way round. */
export function spellingsOf(pin: string): string[] {
  return isDigest(pin) ? [pin] : [pin, pin.startsWith('v') ? pin.slice(1) : `v${pin}`];
}
