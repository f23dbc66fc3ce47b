// Asks the registry which version a ProviderFamily gets, and which packages its services share.
import { type ProviderFamily, VersionChoice } from '../../../apis/family.ts';
import { annotationOf, FAMILY_LABEL, ROLLED_BACK } from '../../../apis/metadata.ts';
import type { Dependency, PackageMeta } from '../../../apis/package-meta.ts';
import { keyOf, PROVIDERS } from '../../../apis/package.ts';
import { isDigest, sourceOf, splitReference, withVersion } from '../../client/oci/reference.ts';
import type { PackageSource, PullOptions } from '../../format/xpkg/content.ts';
import { UserError } from '../../util/errors.ts';
import { hashOf } from '../../util/hash.ts';
import { mapParallel } from '../../util/parallel.ts';
import { listOf } from '../../util/text.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { highestFirst, parseConstraint, satisfies, type Constraint } from './constraint.ts';
import { connectedComponents } from './graph.ts';
import type { Identities } from './identity.ts';
import {
  currentChoice,
  expandMembers,
  type Expansion,
  isMemberOf,
  lastChoice,
  readMembership,
  serviceRepository,
} from './members.ts';
import { isInstallable } from './package-index.ts';
import { tagSpellings } from './requirement.ts';

const REQUESTS_AT_ONCE = 8;

/** The registry answered, and has no version that suits the family. */
export class NoVersionError extends UserError {
  override name = 'NoVersionError';
}

/**
 * The Providers that a family should have. Asks the registry only if no version has been chosen for the current spec.
 */
export async function expandFamily(
  family: ProviderFamily,
  state: ClusterState,
  source: PackageSource,
): Promise<Expansion> {
  return expandMembers(family, currentChoice(family) ?? (await chooseInCluster(family, state, source)), state);
}

/**
 * Chooses the version for a family's spec. The family keeps its version while that meets spec.version and has every
 * service. The members' names are recorded, so that a deleted member gets its revision and ServiceAccount back.
 */
export async function chooseInCluster(
  family: ProviderFamily,
  state: ClusterState,
  source: MetaSource,
  signal?: AbortSignal,
): Promise<VersionChoice> {
  const preferred = findVersionsToKeep(family, state);
  const choice = await chooseVersion(family, source, state.identities, { signal, preferred });
  const names = expandMembers(family, { ...choice, names: lastChoice(family)?.names }, state).members.map(
    ({ provider }) => [sourceOf(provider.spec.package), provider.metadata.name] as const,
  );
  return { ...choice, names: Object.fromEntries(names) };
}

/**
 * The versions that a family prefers to the highest one, best first: the version that it was rolled back to, so that
 * reverting a commit ends the failure, and then its last choice. A recreated family has only its members to go by.
 */
function findVersionsToKeep(family: ProviderFamily, state: ClusterState): string[] {
  const members = state.list(PROVIDERS).filter((provider) => isMemberOf(provider, family));
  const last = lastChoice(family)?.version;
  const tag = (reference = '') => splitReference(reference).tag ?? [];
  if (last === undefined) return highestFirst(members.flatMap((member) => tag(readMembership(member)?.reference)));
  const rolledBack = members.filter((member) =>
    state
      .revisionsOf(keyOf(member))
      .some((it) => it.spec.image === member.spec.package && annotationOf(it, ROLLED_BACK)),
  );
  return [...rolledBack.flatMap((member) => tag(state.committedRevision(keyOf(member))?.spec.image)), last];
}

type MetaSource = Omit<PackageSource, 'load'>;

/**
 * Chooses the highest version within spec.version at which every member exists, trying the `preferred` versions first.
 * Publishers often push a release one package at a time, so the newest tag may be incomplete.
 */
export async function chooseVersion(
  family: ProviderFamily,
  source: MetaSource,
  identities: Identities,
  { signal, preferred = [] }: { readonly signal?: AbortSignal; readonly preferred?: readonly string[] } = {},
): Promise<VersionChoice> {
  const { version: text } = family.spec;
  const constraint = parseConstraint(text);
  if (!constraint) {
    throw new NoVersionError(
      `spec.version, ${JSON.stringify(text)}, is no constraint. Write one such as "~v1.21" or "v1.21.0".`,
    );
  }
  const pullSecrets = family.spec.packagePullSecrets?.map(({ name }) => name);
  const services = family.spec.services.map((service) => serviceRepository(family, service));
  const search = new VersionSearch(services, source, identities, { pullSecrets, signal });
  const incomplete: string[] = [];
  for (const version of new Set([
    ...preferred.filter((tag) => satisfies(tag, text)),
    ...(await search.versions(constraint)),
  ])) {
    const found = await search.release(version);
    if ('shared' in found) return { spec: hashOf(family.spec), version, shared: found.shared };
    incomplete.push(`${version} lacks ${found.missing}`);
  }
  const detail = incomplete.length > 0 ? listOf(incomplete, 3) : `the registry lists none for ${listOf(services, 2)}`;
  throw new NoVersionError(
    `No version that meets ${text} has every member: ${detail}. Check spec.package and spec.services, or widen spec.version.`,
  );
}

/** Finds the versions at which all the repositories in `services` exist, along with the members that they depend on. */
export class VersionSearch {
  readonly #services: readonly string[];
  readonly #source: MetaSource;
  readonly #identities: Identities;
  readonly #options: PullOptions;
  readonly #listed = new Map<string, readonly string[]>();

  constructor(services: readonly string[], source: MetaSource, identities: Identities, options: PullOptions) {
    this.#services = services;
    this.#source = source;
    this.#identities = identities;
    this.#options = options;
  }

  /**
   * The versions that meet the constraint, highest first. A tag of any service counts, because a pull-through cache
   * lists only the tags that it holds.
   */
  async versions(constraint: Constraint): Promise<string[]> {
    if (constraint.exact !== undefined) return tagSpellings(constraint.exact);
    const tags = await this.#each(this.#services, (repository) => this.#tags(repository));
    return highestFirst(new Set(tags.flat()), constraint);
  }

  /**
   * Checks that every service exists at `version`. Returns the shared members that the services depend on, dependencies
   * first, or else a repository that lacks the version.
   */
  async release(version: string): Promise<{ shared: string[] } | { missing: string }> {
    for (const repository of this.#services) {
      const isUnlisted = this.#listed.get(repository)?.includes(version) === false;
      if (isUnlisted && !(await this.#source.resolve(withVersion(repository, version), this.#options))) {
        return { missing: repository };
      }
    }
    const references = this.#services.map((repository) => withVersion(repository, version));
    const metas = await this.#each(references, (reference) => this.#meta(reference));
    const members = new Map(
      references.map((reference, index) => [this.#identities.of(reference), { reference, meta: metas[index] }]),
    );
    const considered = new Set(members.keys());

    for (const { reference, meta } of members.values()) {
      if (!meta) return { missing: sourceOf(reference) };
      for (const dependency of meta.dependencies) {
        const identity = this.#identities.of(dependency.package);
        if (considered.has(identity)) continue;
        considered.add(identity);
        const member = await this.#asMember(dependency, version, reference, meta);
        if (member) members.set(identity, member);
      }
    }
    const dependencyIdentities = (identity: string) =>
      members.get(identity)?.meta?.dependencies.map((it) => this.#identities.of(it.package)) ?? [];
    const ordered = connectedComponents(members.keys(), dependencyIdentities).flatMap((group) =>
      group.flatMap((it) => members.get(it)?.reference ?? []),
    );
    return { shared: ordered.filter((reference) => !references.includes(reference)) };
  }

  /**
   * Returns the dependency at `version` if it is a member: a Provider of the same family that is released along with
   * the services. Its `meta` is undefined if that release is missing.
   */
  async #asMember(dependency: Dependency, version: string, dependent: string, { labels }: PackageMeta) {
    const { kind, package: repository, constraint } = dependency;
    const isPinned = isDigest(constraint);
    if (kind !== 'Provider' || !isInstallable(repository) || !(isPinned || satisfies(version, constraint)))
      return undefined;

    const reference = withVersion(repository, isPinned ? constraint : version);
    const family = labels[FAMILY_LABEL];
    const { publisherOf } = this.#identities;
    if (family === undefined && publisherOf(repository) !== publisherOf(dependent)) return undefined;
    const meta = await this.#meta(reference);
    if (family !== undefined && sourceOf(repository).endsWith(`/${family}`)) return { reference, meta };
    if (meta) return meta.labels[FAMILY_LABEL] === family ? { reference, meta } : undefined;

    // The version is missing. The family label of the latest release tells a member that is not pushed yet from a
    // library with versions of its own.
    const [latest] = family === undefined ? [] : highestFirst(await this.#tags(sourceOf(repository)));
    const sample = latest === undefined ? undefined : await this.#meta(withVersion(repository, latest));
    return sample && sample.labels[FAMILY_LABEL] === family ? { reference, meta } : undefined;
  }

  async #tags(repository: string): Promise<readonly string[]> {
    const tags = this.#listed.get(repository) ?? (await this.#source.tags(repository, this.#options));
    this.#listed.set(repository, tags);
    return tags;
  }

  async #meta(reference: string): Promise<PackageMeta | undefined> {
    const digest = await this.#source.resolve(reference, this.#options);
    return digest === undefined ? undefined : (await this.#source.meta(reference, { ...this.#options, digest })).meta;
  }

  #each<T>(items: readonly string[], ask: (item: string) => Promise<T>): Promise<T[]> {
    return mapParallel(items, REQUESTS_AT_ONCE, ask);
  }
}
