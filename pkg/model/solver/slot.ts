// One package identity, and the candidates that could fill it.
import type { Dependency } from '../../../apis/package-meta.ts';
import { packageKey } from '../../../apis/package.ts';
import { tryParseReference, withVersion } from '../../client/oci/reference.ts';
import {
  versionOrDigestOf,
  spellingsOf,
  versionLabel,
  type VersionOrDigest,
  type VersionRequirement,
} from './requirement.ts';
import type { Catalog, Installation, Release } from './resolution.ts';
import { bisect } from './search.ts';

/** The value of a slot that nothing fills. Each candidate has one of the bits above it. */
export const ABSENT = 1n;

/**
 * - `desired`: what a user asks for.
 * - `present`: what the spec says, of a package that may be moved or whose release is not known yet.
 * - `running`: what runs while the spec says something else.
 * - `unsatisfied`: staying as it is although its dependencies cannot be met. The last resort.
 * - `available`: a version in the registry.
 */
export type Role = 'desired' | 'present' | 'running' | 'unsatisfied' | 'available';

/** The lowest is tried first. Available versions jump the queue where a slot is leaving its repository. */
const TIERS: Readonly<Record<Role, number>> = { desired: 0, present: 2, running: 3, available: 4, unsatisfied: 5 };

export interface Candidate extends VersionOrDigest {
  readonly slot: Slot;
  readonly bit: bigint;
  readonly role: Role;
  /** The package that has it, or would. Undefined for one that would be created. */
  readonly holder: Installation | undefined;
  /** For an available version, this may change its spelling until it is read. */
  reference: string;
  /** Undefined until it is read, and null if the registry has no such image. */
  release: Release | null | undefined;
}

export function keyOfInstallation({ kind, name }: Pick<Installation, 'kind' | 'name'>): string {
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
  /** Where its available versions come from. */
  readonly repository: string;
  /** Whether it takes available versions at all. */
  readonly open: boolean;
  /** The package that stays if nothing else is chosen. */
  readonly installed?: Installation;
  /** Its dependents have all gone to another publisher or mirror, and it should follow. */
  readonly leaving?: boolean;
  /** Reads a tag or digest. A family's repositories have the same tags, so the slots share this. */
  readonly versionAt: (tagOrDigest: string) => VersionOrDigest;
}

export class Slot {
  readonly identity: string;
  readonly repository: string;
  readonly open: boolean;
  readonly installed: Installation | undefined;
  readonly leaving: boolean;
  readonly candidates: Candidate[] = [];
  /** For asking the registry: its own, and those of its dependents there. */
  readonly pullSecrets = new Set<string>();
  /** Its registry's tags have been added. */
  listed = false;
  /** The catalog has been asked for one of its candidates. */
  wasRead = false;
  /** What the catalog rejected a question about it with. */
  failure: { readonly cause: unknown } | undefined;

  readonly #versionAt: SlotOptions['versionAt'];
  readonly #known = new Set<string>();
  readonly #matches = new Map<VersionRequirement, { bits: bigint; checked: number }>();
  #ranked: Candidate[] = [];
  /** The bits of the first one, two, three and so on of the ranked candidates. */
  #leaders: bigint[] = [];

  constructor({ identity, repository, open, installed, leaving = false, versionAt }: SlotOptions) {
    this.identity = identity;
    this.repository = repository;
    this.open = open;
    this.installed = installed;
    this.leaving = leaving;
    this.#versionAt = versionAt;
    if (installed && onSameRegistry(installed.reference, repository)) {
      for (const name of installed.pullSecrets) this.pullSecrets.add(name);
    }
  }

  /** The bits of the candidates that are not known yet. */
  get unknown(): bigint {
    return -1n << BigInt(this.candidates.length + 1);
  }

  get domain(): bigint {
    return (this.open ? -1n : ~this.unknown) & (this.installed ? ~ABSENT : -1n);
  }

  find(role: Role): Candidate | undefined {
    return this.candidates.find((candidate) => candidate.role === role);
  }

  bitsOf(test: (candidate: Candidate) => boolean): bigint {
    return this.candidates.reduce((bits, candidate) => (test(candidate) ? bits | candidate.bit : bits), 0n);
  }

  add(
    role: Role,
    holder: Installation | undefined,
    reference: string,
    release?: Release,
    parsed?: VersionOrDigest,
  ): Candidate {
    const { version, digest } = parsed ?? versionOrDigestOf(reference);
    const bit = ABSENT << BigInt(this.candidates.length + 1);
    const candidate = { slot: this, bit, role, holder, reference, release, version, digest };
    this.candidates.push(candidate);
    if (role === 'available' || (role !== 'desired' && !this.leaving)) {
      for (const name of [version?.version, digest]) if (name !== undefined) this.#known.add(name);
    }
    return candidate;
  }

  /** Adds a tag or digest of the repository, unless it floats or that version is here already. */
  addAvailable(tagOrDigest: string): void {
    const parsed = this.#versionAt(tagOrDigest);
    const name = parsed.version?.version ?? parsed.digest;
    if (!this.open || name === undefined || this.#known.has(name)) return;
    this.add('available', this.installed, withVersion(this.repository, tagOrDigest), undefined, parsed);
  }

  async list(catalog: Catalog): Promise<void> {
    try {
      const tags = await catalog.tags(this.repository, [...this.pullSecrets]);
      // Backwards, so that `v1.2.3` beats `1.2.3` in whatever order the registry lists them.
      for (const tag of tags.toSorted().reverse()) this.addAvailable(tag);
      this.listed = true;
    } catch (cause) {
      this.failure = { cause };
    }
  }

  async read(candidate: Candidate, catalog: Catalog): Promise<void> {
    const { role, holder, reference } = candidate;
    const pullSecrets = role === 'available' ? [...this.pullSecrets] : (holder?.pullSecrets ?? []);
    this.wasRead = true;
    try {
      let release = await catalog.release(reference, pullSecrets);
      const [, other] = !release && role === 'available' ? spellingsOf(versionLabel(reference)) : [];
      if (other !== undefined) release = await catalog.release(withVersion(reference, other), pullSecrets);
      candidate.release = release ?? null;
      candidate.reference = release?.reference ?? reference;
    } catch (cause) {
      // What a package's spec already says is no choice to be made. It stands, whatever it turns out to need.
      if (role === 'available') this.failure = { cause };
      else candidate.release = { reference, dependencies: [] };
    }
  }

  /** The candidates that meet a requirement. For a range, those that are not known yet may too. */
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
      this.#ranked = this.candidates.toSorted((a, b) => this.#tier(a) - this.#tier(b) || this.#nearer(a, b));
      let bits = 0n;
      this.#leaders = this.#ranked.map(({ bit }) => (bits |= bit));
    }
    return this.#ranked[bisect(this.#leaders, (bits) => (allowed & bits) !== 0n)];
  }

  #tier({ role }: Candidate): number {
    return role === 'available' && this.leaving ? 1 : TIERS[role];
  }

  /** A new package takes the highest version. One that must move takes the least step up or, failing that, down. */
  #nearer({ version: a }: Candidate, { version: b }: Candidate): number {
    if (!a || !b) return Number(!a) - Number(!b);
    const present = this.installed && this.find('present')?.version;
    const areSteps = present && a.compare(present) >= 0 && b.compare(present) >= 0;
    return areSteps ? a.compare(b) : b.compare(a);
  }
}
