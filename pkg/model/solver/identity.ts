// Which repositories are one package, and which are one publisher's.
import type { PackageAlias } from '../../../apis/alias.ts';
import type { ImageConfig } from '../../../apis/image-config.ts';
import { canonicalRegistry, DOCKER_HUB, hasRegistry, sourceOf, tryParseReference } from '../../client/oci/reference.ts';
import { settingsFor } from '../../format/xpkg/image-configs.ts';

/** Both take a reference or a repository, and never throw. Compare their results; to users, show what they wrote. */
export interface Identities {
  /** Equal for all spellings, versions, aliases and mirrors of one package. */
  readonly of: (reference: string) => string;
  /** The registry, with its port, and the first path segment, after aliases. */
  readonly publisherOf: (reference: string) => string;
}

/** A prefix in a tree of path segments. Prefixes that are the same are merged, and so is all that lies below them. */
interface Prefix {
  readonly children: Map<string, Prefix>;
  mergedInto?: Prefix;
  /** The path that stands for all the merged ones. */
  name?: string;
}

export function identities(aliases: readonly PackageAlias[], imageConfigs: readonly ImageConfig[]): Identities {
  const declared = aliases.map(({ spec }) => spec.prefixes.map(segmentsOf));
  const rewrites = imageConfigs.flatMap(({ spec: { matchImages, rewriteImage } }) =>
    matchImages.map(({ prefix }) => [segmentsOf(prefix), segmentsOf(rewriteImage?.prefix ?? '')] as const),
  );
  const root: Prefix = { children: new Map() };
  for (const group of [...declared, ...rewrites]) {
    const [first, ...others] = group.filter((path) => path.length > 0).map((path) => insert(root, path));
    for (const other of others) if (first) merge(first, other);
  }
  // A mirror's layout says nothing about who publishes, so its paths are the last to give a name.
  const originals = [...declared.flat(), ...rewrites.map(([from]) => from)];
  nameAlong(root, originals);
  nameAlong(
    root,
    rewrites.map(([, to]) => to),
  );
  // A registry that is aliased to another's organisation is one publisher, although its paths have a single segment.
  const organisations = new Set(originals.filter((path) => path.length > 1).map((path) => nameOf(root, path)));

  return {
    // A rewrite matches plain text, so it may end within a segment, where the tree cannot follow.
    of: (reference) => nameOf(root, pathOf(settingsFor(sourceOf(reference), imageConfigs).image)),
    publisherOf(reference) {
      const [registry = '', ...path] = nameOf(root, pathOf(sourceOf(reference))).split('/');
      return path.length === 1 && organisations.has(registry) ? registry : `${registry}/${path[0] ?? ''}`;
    },
  };
}

function segmentsOf(prefix: string): string[] {
  const [registry, ...path] = prefix.split('/').filter((segment) => segment !== '');
  return registry === undefined ? [] : [canonicalRegistry(registry), ...path];
}

function pathOf(source: string): string[] {
  const segments = segmentsOf(source);
  // Only Docker Hub has defaults to fill in. Parsing is slow, and a family asks for the path of every member.
  const reference = hasRegistry(source) && segments[0] !== DOCKER_HUB ? undefined : tryParseReference(source);
  return reference ? [reference.registry, ...reference.repository.split('/')] : segments;
}

function current(prefix: Prefix): Prefix {
  return prefix.mergedInto ? current(prefix.mergedInto) : prefix;
}

function insert(root: Prefix, path: readonly string[]): Prefix {
  return path.reduce((parent, segment) => {
    const child = parent.children.get(segment) ?? { children: new Map() };
    parent.children.set(segment, child);
    return current(child);
  }, root);
}

function merge(one: Prefix, other: Prefix): void {
  const [kept, merged] = [current(one), current(other)];
  if (kept === merged) return;
  merged.mergedInto = kept;
  for (const [segment, child] of merged.children) {
    const { children } = current(kept);
    const twin = children.get(segment);
    if (twin) merge(twin, child);
    else children.set(segment, child);
  }
}

/** Names every unnamed prefix on `paths`. The shortest path wins, then the first in the alphabet. */
function nameAlong(root: Prefix, paths: readonly (readonly string[])[]): void {
  const prefixes = paths.flatMap((path) => path.map((_, depth) => path.slice(0, depth + 1)));
  prefixes.sort((a, b) => a.length - b.length || (a.join('/') < b.join('/') ? -1 : 1));
  for (const path of prefixes) insert(root, path).name ??= nameOf(root, path);
}

function nameOf(root: Prefix, path: readonly string[]): string {
  let prefix: Prefix | undefined = root;
  let name = '';
  for (const segment of path) {
    const child: Prefix | undefined = prefix?.children.get(segment);
    prefix = child && current(child);
    name = prefix?.name ?? (name === '' ? segment : `${name}/${segment}`);
  }
  return name;
}
