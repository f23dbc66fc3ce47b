// Builds one Slot for each package identity in the cluster, with the candidates that come from the installed packages.
import type { Dependency } from '../../../apis/package-meta.ts';
import { packageReferenceProblem } from '../../../apis/package.ts';
import { isDigest, sourceOf, tryParseReference, withVersion } from '../../client/oci/reference.ts';
import { groupBy } from '../../util/collections.ts';
import { sameJson } from '../../util/hash.ts';
import { parseReleaseTag } from './constraint.ts';
import type { Identities } from './identity.ts';
import { parseRequirement, type VersionRequirement } from './requirement.ts';
import type { Installation, Release } from './resolution.ts';
import { dependenciesToResolve, installationKey, Slot, type Candidate } from './slot.ts';

export interface SolverInput {
  readonly installations: readonly Installation[];
  readonly identities: Identities;
  /** Whether the solver may change the version of packages that were installed as dependencies. */
  readonly moveDependencies: boolean;
  /** Whether dependencies on Functions are resolved too. The manager installs no Functions, and leaves this unset. */
  readonly includeFunctions?: boolean;
}

/** The repositories by which dependents name one identity. */
interface RepositoryNames {
  readonly all: Set<string>;
  /** A repository that only a requested release names, and no running one. */
  coming?: string;
}

export class PackageIndex {
  /** The slots by identity. Installed packages come first, those that run and then the oldest leading. */
  readonly slots = new Map<string, Slot>();
  /** Maps each duplicate package, which the solver ignores, to the package that is used in its place. */
  readonly displaced = new Map<Installation, Installation>();
  readonly #cluster: SolverInput;
  readonly identityOf = memoized((reference) => this.#cluster.identities.of(reference));
  readonly #parsedRequirement = memoized(parseRequirement);
  readonly #parseTagOrDigest = memoized((text) =>
    isDigest(text) ? { digest: text } : { version: parseReleaseTag(text) },
  );

  constructor(cluster: SolverInput) {
    this.#cluster = cluster;
    const installations = cluster.installations.toSorted(byRunningThenAge);
    const names = this.#collectRepositoryNames(installations);
    const byIdentity = groupBy(installations, ({ reference }) => this.identityOf(reference));
    for (const [identity, group] of byIdentity) this.#addSlot(identity, group, names.get(identity));
  }

  /** The dependencies of `release` that this solve has to meet. `holder` is the package that has the release, if any. */
  dependenciesOf(holder: Installation | undefined, release: Release | null | undefined): Dependency[] {
    return dependenciesToResolve(holder, release, this.#cluster.includeFunctions);
  }

  /** The dependency's parsed constraint or digest. Undefined if it is invalid. */
  parsedRequirement({ constraint }: Dependency): VersionRequirement | undefined {
    return this.#parsedRequirement(constraint);
  }

  /** The slot of the package that a dependency names. An empty slot is created if no such package is installed. */
  dependencySlot(dependency: Dependency): Slot {
    const identity = this.identityOf(dependency.package);
    const known = this.slots.get(identity);
    if (known) return known;
    const repository = sourceOf(dependency.package);
    const slot = new Slot({
      identity,
      repository,
      open: isInstallable(repository),
      parseTagOrDigest: this.#parseTagOrDigest,
    });
    this.slots.set(identity, slot);
    return slot;
  }

  /** True if an installed package meets the dependency. A dependency that is being moved counts at its new version. */
  isMet(dependency: Dependency): boolean {
    const requirement = this.parsedRequirement(dependency);
    const { candidates, open } = this.dependencySlot(dependency);
    const counts = ({ role }: Candidate) => role !== 'available' && !(open && role === 'running');
    return candidates.some((candidate) => counts(candidate) && requirement?.accepts(candidate));
  }

  /** For each identity, the repositories under which running and requested releases depend on it. */
  #collectRepositoryNames(installations: readonly Installation[]): Map<string, RepositoryNames> {
    const byIdentity = new Map<string, RepositoryNames>();
    for (const installation of installations) {
      const sources = (role: 'running' | 'wanted') =>
        this.dependenciesOf(installation, installation[role]).map((dependency) => sourceOf(dependency.package));
      const running = new Set(sources('running'));
      for (const source of [...running, ...sources('wanted')].filter(isInstallable)) {
        const names = byIdentity.get(this.identityOf(source)) ?? { all: new Set() };
        names.all.add(source);
        if (!running.has(source)) names.coming ??= source;
        byIdentity.set(this.identityOf(source), names);
      }
    }
    return byIdentity;
  }

  /**
   * Creates the slot for a group of packages with one identity, and marks all but one or two as duplicates. A newly
   * declared package replaces an automatic or deleted one only if the solver can choose its release.
   */
  #addSlot(identity: string, group: readonly Installation[], names: RepositoryNames | undefined): void {
    const declared = group.find(({ automatic, deleting }) => !automatic && !deleting);
    const other = group.find(({ automatic, deleting }) => automatic && !deleting) ?? group.find((it) => it.deleting);
    const incumbent = declared?.running ? declared : (other ?? (declared?.wanted ? undefined : declared));
    const holder = declared ?? other;
    if (!holder) return;
    for (const other of group) if (other !== holder && other !== incumbent) this.displaced.set(other, holder);

    const open = this.#cluster.moveDependencies && incumbent?.automatic === true && !incumbent.deleting;
    const home = sourceOf((incumbent ?? holder).reference);
    const leaving = open && names !== undefined && !names.all.has(home);
    const repository = (open && (names?.coming ?? (leaving && [...names.all][0]))) || home;
    const slot = new Slot({
      identity,
      repository,
      open,
      installed: incumbent,
      leaving,
      parseTagOrDigest: this.#parseTagOrDigest,
    });
    this.slots.set(identity, slot);

    const requester = declared ?? (open || holder.deleting ? undefined : holder);
    if (requester?.wanted) slot.add('desired', requester, requester.wanted.reference, requester.wanted);
    if (incumbent && open) addMovableCandidates(slot, incumbent);
    else if (incumbent) addFixedCandidates(slot, incumbent, incumbent === requester);
  }
}

/**
 * Adds the candidates of a dependency that the solver may move: its spec's version, its running version, and staying
 * unsatisfied.
 */
function addMovableCandidates(slot: Slot, holder: Installation): void {
  const { reference, wanted, running } = holder;
  const runsIt = running?.reference === reference;
  slot.add('present', holder, reference, wanted ?? (runsIt ? running : undefined));
  if (running && !runsIt) slot.add('running', holder, running.reference, running);
  slot.add('unsatisfied', holder, reference, { reference, dependencies: [] });
}

/**
 * Adds the fallback candidates of a package whose version the solver may not change: its running version, and staying
 * unsatisfied.
 */
function addFixedCandidates(slot: Slot, holder: Installation, isDesired: boolean): void {
  const { wanted, running } = holder;
  const reference = running?.reference ?? holder.reference;
  const runsDesired =
    isDesired && wanted?.reference === reference && sameJson(wanted.dependencies, running?.dependencies);
  if (running && !runsDesired) slot.add('running', holder, reference, running);
  slot.add(running || (isDesired && wanted) ? 'unsatisfied' : 'present', holder, reference, {
    reference,
    dependencies: [],
  });
}

/** True if `repository` is valid in spec.package, which must name a registry. */
export function isInstallable(repository: string): boolean {
  const reference = withVersion(repository, 'v1');
  return packageReferenceProblem(reference) === undefined && tryParseReference(reference) !== undefined;
}

/** Sorts running packages first, then older ones, then by key. */
function byRunningThenAge(a: Installation, b: Installation): number {
  const order = (one: string, other: string) => (one < other ? -1 : Number(one > other));
  return (
    Number(!a.running) - Number(!b.running) ||
    order(a.createdAt, b.createdAt) ||
    order(installationKey(a), installationKey(b))
  );
}

function memoized<T>(compute: (text: string) => T): (text: string) => T {
  const results = new Map<string, T>();
  return (text) => {
    if (!results.has(text)) results.set(text, compute(text));
    return results.get(text) as T;
  };
}
