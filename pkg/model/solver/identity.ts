// Decides which repositories hold the same package and which belong to the same publisher, given the PackageAliases and
// the rewrites of ImageConfigs.
import type { PackageAlias } from '../../../apis/alias.ts';
import type { ImageConfig } from '../../../apis/image-config.ts';
import { canonicalRegistry, DOCKER_HUB, hasRegistry, sourceOf, tryParseReference } from '../../client/oci/reference.ts';
import { settingsFor } from '../../format/xpkg/image-configs.ts';

/**
 * Both functions take a reference or a repository, and never throw. Their results are for comparing only: show users
 * the text that they wrote.
 */
export interface Identities {
  /** A package's identity: a key that is equal for all its spellings, versions, aliases and mirrors. */
  readonly of: (reference: string) => string;
  /** The registry, with its port, and the first path segment, after aliases. */
  readonly publisherOf: (reference: string) => string;
}

/** A node in a tree of path segments. Prefixes that are aliases of each other are merged, and so are their subtrees. */
interface Prefix {
  readonly children: Map<string, Prefix>;
  mergedInto?: Prefix;
  /** The canonical path of all the prefixes that were merged into this one. */
  name?: string;
}

/** Builds the lookups, treating the prefixes of each alias, and both sides of each rewrite, as equal. */
export function identities(aliases: readonly PackageAlias[], imageConfigs: readonly ImageConfig[]): Identities {
  const declared = aliases.map(({ spec }) => spec.prefixes.map(splitPrefix));
  const rewrites = imageConfigs.flatMap(({ spec: { matchImages, rewriteImage } }) =>
    matchImages.map(({ prefix }) => [splitPrefix(prefix), splitPrefix(rewriteImage?.prefix ?? '')] as const),
  );
  const root: Prefix = { children: new Map() };
  for (const group of [...declared, ...rewrites]) {
    const [first, ...others] = group.filter((path) => path.length > 0).map((path) => insert(root, path));
    for (const other of others) if (first) merge(first, other);
  }
  // A mirror's paths do not show the publisher, so the original paths are named first and become the canonical ones.
  const originals = [...declared.flat(), ...rewrites.map(([from]) => from)];
  assignCanonicalNames(root, originals);
  assignCanonicalNames(
    root,
    rewrites.map(([, to]) => to),
  );
  // A registry that is aliased to another's organisation is one publisher, although its paths have a single segment.
  const organisations = new Set(originals.filter((path) => path.length > 1).map((path) => canonicalPath(root, path)));

  const known = new Map<string, string>();
  const canonicalRepository = (source: string) => {
    const path = known.get(source) ?? canonicalPath(root, splitRepository(source));
    known.set(source, path);
    return path;
  };

  return {
    // Rewrites are applied first, because a rewrite prefix may end in the middle of a segment, which the tree cannot
    // represent.
    of: (reference) => canonicalRepository(settingsFor(sourceOf(reference), imageConfigs).image),
    publisherOf(reference) {
      const [registry = '', ...path] = canonicalRepository(sourceOf(reference)).split('/');
      return path.length === 1 && organisations.has(registry) ? registry : `${registry}/${path[0] ?? ''}`;
    },
  };
}

/** Splits a prefix into its canonical registry host and its path segments. */
function splitPrefix(prefix: string): string[] {
  const [registry, ...path] = prefix.split('/').filter((segment) => segment !== '');
  return registry === undefined ? [] : [canonicalRegistry(registry), ...path];
}

/** Splits a repository like a prefix, after filling in Docker Hub's defaults. */
function splitRepository(source: string): string[] {
  const segments = splitPrefix(source);
  // Only Docker Hub has defaults to fill in. Parsing is slow, and a family asks for the path of every member.
  const reference = hasRegistry(source) && segments[0] !== DOCKER_HUB ? undefined : tryParseReference(source);
  return reference ? [reference.registry, ...reference.repository.split('/')] : segments;
}

/** The node that `prefix` was merged into, or `prefix` itself. */
function representative(prefix: Prefix): Prefix {
  return prefix.mergedInto ? representative(prefix.mergedInto) : prefix;
}

/** Adds the nodes of `path` that the tree lacks, and returns the last node. */
function insert(root: Prefix, path: readonly string[]): Prefix {
  return path.reduce((parent, segment) => {
    const child = parent.children.get(segment) ?? { children: new Map() };
    parent.children.set(segment, child);
    return representative(child);
  }, root);
}

/** Makes two prefixes one node, and merges their children of the same name. */
function merge(one: Prefix, other: Prefix): void {
  const [kept, merged] = [representative(one), representative(other)];
  if (kept === merged) return;
  merged.mergedInto = kept;
  for (const [segment, child] of merged.children) {
    const { children } = representative(kept);
    const counterpart = children.get(segment);
    if (counterpart) merge(counterpart, child);
    else children.set(segment, child);
  }
}

/**
 * Gives a canonical path to each node on `paths` that has none. The shortest path wins, then the first in the alphabet.
 */
function assignCanonicalNames(root: Prefix, paths: readonly (readonly string[])[]): void {
  const prefixes = paths.flatMap((path) => path.map((_, depth) => path.slice(0, depth + 1)));
  prefixes.sort((a, b) => a.length - b.length || (a.join('/') < b.join('/') ? -1 : 1));
  for (const path of prefixes) insert(root, path).name ??= canonicalPath(root, path);
}

/** Rewrites `path` so that its longest known prefix has the canonical spelling. */
function canonicalPath(root: Prefix, path: readonly string[]): string {
  let prefix: Prefix | undefined = root;
  let name = '';
  for (const segment of path) {
    const child: Prefix | undefined = prefix?.children.get(segment);
    prefix = child && representative(child);
    name = prefix?.name ?? (name === '' ? segment : `${name}/${segment}`);
  }
  return name;
}
