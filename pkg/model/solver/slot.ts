// A Slot is one package identity in a solve. Its candidates are the releases among which the solver chooses for that
// package.
import type { Dependency } from '../../../apis/package-meta.ts';
import { packageKey } from '../../../apis/package.ts';
import { tryParseReference, withVersion } from '../../client/oci/reference.ts';
import {
  parseVersionOrDigest,
  tagSpellings,
  versionLabel,
  type VersionOrDigest,
  type VersionRequirement,
} from './requirement.ts';
import type { Catalog, Installation, Release } from './resolution.ts';
import { bisect } from './search.ts';

/** The value of a slot whose package is not installed. Each candidate has one of the higher bits. */
export const ABSENT = 1n;

/**
 * Where a candidate comes from:
 * - `desired`: the spec.package of a package that a user declared.
 * - `present`: the spec.package of a movable dependency, or of a package whose release has not been fetched.
 * - `running`: the running release, where spec.package names another.
 * - `unsatisfied`: the package stays as it is, although its dependencies cannot be met. This is the last resort.
 * - `available`: a version in the registry.
 */
export type Role = 'desired' | 'present' | 'running' | 'unsatisfied' | 'available';

/**
 * The order in which roles are tried, lowest first. A slot that is changing repository tries available versions at tier
 * 1.
 */
const TIERS: Readonly<Record<Role, number>> = { desired: 0, present: 2, running: 3, available: 4, unsatisfied: 5 };

export interface Candidate extends VersionOrDigest {
  readonly slot: Slot;
  readonly bit: bigint;
  readonly role: Role;
  /** The existing package that would have this release. Undefined if a package would be created. */
  readonly holder: Installation | undefined;
  /** The image. When an available version is read, this may change to the spelling with or without `v`. */
  reference: string;
  /** Undefined until it is read, and null if the registry has no such image. */
  release: Release | null | undefined;
}

export function installationKey({ kind, name }: Pick<Installation, 'kind' | 'name'>): string {
  return packageKey(kind, name);
}

export function onSameRegistry(one: string, other: string): boolean {
  return tryParseReference(one)?.registry === tryParseReference(other)?.registry;
}

/** The dependencies of `release` that are to be resolved. Those on Functions count only with `includeFunctions`. */
export function dependenciesToResolve(
  holder: Installation | undefined,
  release: Release | null | undefined,
  includeFunctions = false,
): Dependency[] {
  if (holder?.skipDependencyResolution) return [];
  return release?.dependencies.filter(({ kind }) => includeFunctions || kind !== 'Function') ?? [];
}

interface SlotOptions {
  readonly identity: string;
  /** The repository whose tags are the available versions. */
  readonly repository: string;
  /** Whether the solver may choose a version from the registry. False for a package that a user declared. */
  readonly open: boolean;
  /** The package that stays if nothing else is chosen. */
  readonly installed?: Installation;
  /** True if no dependent names the installed repository any more, so the package should move to `repository`. */
  readonly leaving?: boolean;
  /**
   * Parses a tag or digest. All slots share one memoized function, because a family's repositories have the same tags.
   */
  readonly parseTagOrDigest: (tagOrDigest: string) => VersionOrDigest;
}

export class Slot {
  readonly identity: string;
  readonly repository: string;
  readonly open: boolean;
  readonly installed: Installation | undefined;
  readonly leaving: boolean;
  readonly candidates: Candidate[] = [];
  /** The pull secrets for registry requests: the package's own, and those of its dependents on the same registry. */
  readonly pullSecrets = new Set<string>();
  /** True once the repository's tags have been added as candidates. */
  listed = false;
  /** True once the catalog has been asked for the release of any candidate. */
  wasRead = false;
  /** The error of a failed registry request for this slot. */
  failure: { readonly cause: unknown } | undefined;

  readonly #parseTagOrDigest: SlotOptions['parseTagOrDigest'];
  readonly #known = new Set<string>();
  readonly #matches = new Map<VersionRequirement, { bits: bigint; checked: number }>();
  #ranked: Candidate[] = [];
  /** At index n, the union of the bits of the first n + 1 ranked candidates. */
  #cumulativeBits: bigint[] = [];

  constructor({ identity, repository, open, installed, leaving = false, parseTagOrDigest }: SlotOptions) {
    this.identity = identity;
    this.repository = repository;
    this.open = open;
    this.installed = installed;
    this.leaving = leaving;
    this.#parseTagOrDigest = parseTagOrDigest;
    if (installed && onSameRegistry(installed.reference, repository)) {
      for (const name of installed.pullSecrets) this.pullSecrets.add(name);
    }
  }

  /** The bits of the candidates that are not known yet. */
  get unknown(): bigint {
    return -1n << BigInt(this.candidates.length + 1);
  }

  /**
   * The values that the slot can take. An installed package is never absent, and only an open slot can gain candidates.
   */
  get domain(): bigint {
    return (this.open ? -1n : ~this.unknown) & (this.installed ? ~ABSENT : -1n);
  }

  find(role: Role): Candidate | undefined {
    return this.candidates.find((candidate) => candidate.role === role);
  }

  bitsWhere(test: (candidate: Candidate) => boolean): bigint {
    return this.candidates.reduce((bits, candidate) => (test(candidate) ? bits | candidate.bit : bits), 0n);
  }

  add(
    role: Role,
    holder: Installation | undefined,
    reference: string,
    release?: Release,
    parsed?: VersionOrDigest,
  ): Candidate {
    const { version, digest } = parsed ?? parseVersionOrDigest(reference);
    const bit = ABSENT << BigInt(this.candidates.length + 1);
    const candidate = { slot: this, bit, role, holder, reference, release, version, digest };
    this.candidates.push(candidate);
    if (role === 'available' || (role !== 'desired' && !this.leaving)) {
      for (const name of [version?.version, digest]) if (name !== undefined) this.#known.add(name);
    }
    return candidate;
  }

  /**
   * Adds a tag or digest as an available candidate, unless it is a floating tag or the slot has that version already.
   */
  addAvailable(tagOrDigest: string): void {
    const parsed = this.#parseTagOrDigest(tagOrDigest);
    const name = parsed.version?.version ?? parsed.digest;
    if (!this.open || name === undefined || this.#known.has(name)) return;
    this.add('available', this.installed, withVersion(this.repository, tagOrDigest), undefined, parsed);
  }

  /** Adds the repository's tags as candidates. A registry error is stored in `failure`. */
  async list(catalog: Catalog): Promise<void> {
    try {
      const tags = await catalog.tags(this.repository, [...this.pullSecrets]);
      // Sorted in reverse, so that `v1.2.3` is preferred to `1.2.3` whatever order the registry lists them in.
      for (const tag of tags.toSorted().reverse()) this.addAvailable(tag);
      this.listed = true;
    } catch (cause) {
      this.failure = { cause };
    }
  }

  /** Fetches the candidate's release, which has its dependencies. */
  async read(candidate: Candidate, catalog: Catalog): Promise<void> {
    const { role, holder, reference } = candidate;
    const pullSecrets = role === 'available' ? [...this.pullSecrets] : (holder?.pullSecrets ?? []);
    this.wasRead = true;
    try {
      let release = await catalog.release(reference, pullSecrets);
      const [, other] = !release && role === 'available' ? tagSpellings(versionLabel(reference)) : [];
      if (other !== undefined) release = await catalog.release(withVersion(reference, other), pullSecrets);
      candidate.release = release ?? null;
      candidate.reference = release?.reference ?? reference;
    } catch (cause) {
      // A version that a package's spec already names stays a candidate when it cannot be read, with no known
      // dependencies.
      if (role === 'available') this.failure = { cause };
      else candidate.release = { reference, dependencies: [] };
    }
  }

  /**
   * The bits of the candidates that meet a requirement. For a range, this includes candidates that are not known yet.
   */
  matching(requirement: VersionRequirement): bigint {
    const match = this.#matches.get(requirement) ?? { bits: 0n, checked: 0 };
    for (const candidate of this.candidates.slice(match.checked)) {
      if (requirement.accepts(candidate)) match.bits |= candidate.bit;
    }
    match.checked = this.candidates.length;
    this.#matches.set(requirement, match);
    return requirement.pin === undefined ? match.bits | this.unknown : match.bits;
  }

  /** The candidate to try first among those that are allowed. */
  best(allowed: bigint): Candidate | undefined {
    if (this.#ranked.length < this.candidates.length) {
      this.#ranked = this.candidates.toSorted((a, b) => this.#tier(a) - this.#tier(b) || this.#compareVersions(a, b));
      let bits = 0n;
      this.#cumulativeBits = this.#ranked.map(({ bit }) => (bits |= bit));
    }
    return this.#ranked[bisect(this.#cumulativeBits, (bits) => (allowed & bits) !== 0n)];
  }

  #tier({ role }: Candidate): number {
    return role === 'available' && this.leaving ? 1 : TIERS[role];
  }

  /**
   * Orders candidates by preference. A new package takes the highest version. An installed one takes the smallest
   * upgrade or, failing that, the smallest downgrade.
   */
  #compareVersions({ version: a }: Candidate, { version: b }: Candidate): number {
    if (!a || !b) return Number(!a) - Number(!b);
    const present = this.installed && this.find('present')?.version;
    const areSteps = present && a.compare(present) >= 0 && b.compare(present) >= 0;
    return areSteps ? a.compare(b) : b.compare(a);
  }
}
