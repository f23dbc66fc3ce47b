// Which kinds of a package are installed.
import type { CrdSummary } from '../../../apis/crd.ts';
import { hasCapability } from '../../../apis/package-meta.ts';
import type { PackageContent, PackagedObject } from '../xpkg/content.ts';

/** True for the CRDs of ProviderConfigs and their usages. They are installed whatever the activation policies say. */
export function isConfigCrd(name: string): boolean {
  return /^(cluster)?providerconfig(usage)?s\./.test(name);
}

/** Tests CRD names against globs: `*` spans dots, `?` is one character, `[a-z]` a class. A broken glob matches nothing. */
export function globMatcher(globs: readonly string[]): (name: string) => boolean {
  // A trim writes one plain name for each kind in use, so there may be thousands of those.
  const isPlain = (glob: string) => !/[*?[\\]/.test(glob);
  const names = new Set(globs.filter(isPlain));
  const patterns = globs.flatMap((glob) => (isPlain(glob) ? [] : (compileGlob(glob) ?? [])));
  return (name) => names.has(name) || patterns.some(({ pieces }) => matchesPieces(name, pieces));
}

export function isValidGlob(glob: string): boolean {
  return compileGlob(glob) !== undefined;
}

/** Whether a glob matches every name. */
export function isCatchAll(glob: string): boolean {
  return /^\*+(\.\*+)?$/.test(glob);
}

/**
 * True if activation policies decide whether `object` is installed. That needs the safe-start capability: other
 * providers crash when a CRD is missing.
 */
export function isOptional(
  { meta }: Pick<PackageContent, 'meta'>,
  { crd, name, declaredState }: PackagedObject,
): boolean {
  return (
    crd !== undefined &&
    !isConfigCrd(name) &&
    declaredState !== 'Active' &&
    hasCapability(meta.capabilities, 'safe-start')
  );
}

export function optionalCrds(content: Pick<PackageContent, 'meta' | 'objects'>): CrdSummary[] {
  return content.objects.flatMap((object) => (object.crd && isOptional(content, object) ? [object.crd] : []));
}

/** The objects that are not optional, and the optional CRDs that match `globs`. Undefined `globs` match all. */
export function requestedObjects(content: PackageContent, globs: readonly string[] | undefined): PackagedObject[] {
  const activated = globs && globMatcher(globs);
  return content.objects.filter((object) => !activated || !isOptional(content, object) || activated(object.name));
}

/** The objects to install: those that are asked for, and the CRDs that are there already. */
export function selectObjects(
  content: PackageContent,
  globs: readonly string[] | undefined,
  crdExists: (name: string) => boolean,
): PackagedObject[] {
  const requested = new Set(requestedObjects(content, globs));
  return content.objects.filter((object) => requested.has(object) || crdExists(object.name));
}

/**
 * Compiles the parts between a glob's stars. Each has a fixed length, so matching never backtracks. Undefined for an
 * invalid glob.
 */
function compileGlob(glob: string): { pieces: RegExp[] } | undefined {
  const sources = [''];
  for (const [token] of glob.matchAll(/\[\^?[^\]]+\]|\\?[^]/g)) {
    if (token === '[' || token === '\\') return undefined;
    if (token === '*') sources.push('');
    else sources.push(`${sources.pop() ?? ''}${tokenToRegExpSource(token)}`);
  }
  try {
    const anchored = (source: string, index: number) => (index === sources.length - 1 ? `${source}$` : source);
    return { pieces: sources.map((source, index) => new RegExp(anchored(index === 0 ? `^${source}` : source, index))) };
  } catch {
    return undefined;
  }
}

function tokenToRegExpSource(token: string): string {
  if (token === '?') return '.';
  return token.startsWith('[') ? token : token.slice(-1).replace(/[^\w-]/, '\\$&');
}

function matchesPieces(name: string, pieces: readonly RegExp[]): boolean {
  let rest = name;
  for (const piece of pieces) {
    const match = piece.exec(rest);
    if (!match) return false;
    rest = rest.slice(match.index + match[0].length);
  }
  return true;
}
