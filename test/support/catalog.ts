// Packages in memory, for the solver's tests and its benchmark.
import type { Dependency } from '../../apis/package-meta.ts';
import { isDigest, sourceOf, withVersion } from '../../pkg/client/oci/reference.ts';
import type { Catalog, Installation, Release } from '../../pkg/model/solver/resolution.ts';

export const ORG = 'registry.example.com/acme';

/** A bare name is one of ORG. */
export function repositoryOf(name: string): string {
  return name.includes('/') ? name : `${ORG}/${name}`;
}

export function needing(needs: Readonly<Record<string, string>>): Dependency[] {
  return Object.entries(needs).map(([name, constraint]) => ({
    kind: 'Provider',
    package: repositoryOf(name),
    constraint,
  }));
}

export class MemoryCatalog implements Catalog {
  readonly unreachable = new Set<string>();
  /** References that exist, but are left out of the list of tags. */
  readonly unlisted = new Set<string>();
  readonly #questions: string[][] = [];
  readonly #releases = new Map<string, Release>();
  /** By repository, from tag to reference. */
  readonly #tags = new Map<string, Map<string, string>>();

  /** Every question, as `tags REPOSITORY` or `release REFERENCE`, with any pull secrets after it. */
  get asked(): string[] {
    return this.#questions.map((words) => words.join(' ').replace(`${ORG}/`, ''));
  }

  publish(name: string, version: string, needs: Readonly<Record<string, string>> = {}): Release {
    const repository = repositoryOf(name);
    const release = { reference: withVersion(repository, version), dependencies: needing(needs) };
    this.#releases.set(release.reference, release);
    const tags = this.#tags.get(repository) ?? new Map<string, string>();
    if (!isDigest(version)) this.#tags.set(repository, tags.set(version, release.reference));
    return release;
  }

  get(name: string, version: string): Release {
    const reference = withVersion(repositoryOf(name), version);
    return this.#releases.get(reference) ?? { reference, dependencies: [] };
  }

  /** A declared package that wants this version and runs nothing, but for what `rest` says. */
  declare(name: string, version: string, rest: Partial<Installation> = {}): Installation {
    const wanted = this.get(name, version);
    return {
      kind: 'Provider',
      name: name.replace(/.*\//, ''),
      reference: wanted.reference,
      createdAt: '2025-01-01T00:00:00Z',
      automatic: false,
      skipDependencyResolution: false,
      pullSecrets: [],
      wanted,
      ...rest,
    };
  }

  /** A package that runs one version and wants another, or the same. */
  running(name: string, version: string, wanted = version, rest: Partial<Installation> = {}): Installation {
    return this.declare(name, wanted, { running: this.get(name, version), ...rest });
  }

  automatic(name: string, version: string, rest: Partial<Installation> = {}): Installation {
    return this.running(name, version, version, { name: `acme-${name.replace(/.*\//, '')}`, automatic: true, ...rest });
  }

  async tags(repository: string, pullSecrets: readonly string[]): Promise<string[]> {
    this.#note('tags', repository, pullSecrets);
    const listed = [...(this.#tags.get(repository) ?? [])].filter(([, reference]) => !this.unlisted.has(reference));
    return listed.map(([tag]) => tag);
  }

  async release(reference: string, pullSecrets: readonly string[]): Promise<Release | undefined> {
    this.#note('release', reference, pullSecrets);
    return this.#releases.get(reference);
  }

  #note(question: string, subject: string, pullSecrets: readonly string[]): void {
    this.#questions.push([question, subject, ...pullSecrets]);
    if (this.unreachable.size > 0 && this.unreachable.has(sourceOf(subject)))
      throw new Error('the registry does not answer');
  }
}
