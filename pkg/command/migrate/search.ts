// Finds a family's packages. Registries cannot be listed, so package names are guessed from API groups, and each
// package is then read to learn which CRDs it really contains.
import type { Dependency } from '../../../apis/package-meta.ts';
import { sourceOf, tryParseReference, withVersion } from '../../client/oci/reference.ts';
import { rootGroups, serviceOfGroup, type GroupedKind } from '../../format/family/groups.ts';
import { configNameIn, nameIn, referenceIn, serviceIn, type Template } from '../../format/family/template.ts';
import type { PackageContent, PackageSource } from '../../format/xpkg/content.ts';
import { parseReleaseTag } from '../../model/solver/constraint.ts';
import type { Identities } from '../../model/solver/identity.ts';
import { meets, parseRequirement, versionLabel } from '../../model/solver/requirement.ts';
import { describeNeed, kindId, type NeededKind } from '../../model/usage/needs.ts';
import { messageOf, UserError, refuse } from '../../util/errors.ts';
import { mapParallel } from '../../util/parallel.ts';
import { choosePackages, type PackageOption, type ServiceChoice } from './choice.ts';

export interface ServicePackage extends PackageOption {
  readonly reference: string;
  readonly service: string | undefined;
  readonly content: PackageContent;
}

export interface SearchOptions {
  readonly template: Template;
  readonly source: PackageSource;
  readonly pullSecrets: readonly string[];
  readonly identities: Identities;
  /** The package reference of each installed Provider, by identity. An installed dependency keeps its version. */
  readonly installed: ReadonlyMap<string, string>;
  /** Every kind of the monolith, used or not. */
  readonly kinds: readonly GroupedKind[];
  readonly keep: readonly string[];
}

export interface SearchResult extends ServiceChoice<ServicePackage> {
  /** Every package that was read, chosen or not. */
  readonly seen: readonly ServicePackage[];
  /** Registry errors other than "not found". */
  readonly failures: readonly string[];
}

const CONCURRENCY = 4;

/**
 * Finds and chooses the packages that provide `needs`. Tries the services named after the needed API groups first, and
 * further guesses only while a needed kind is still missing.
 */
export async function findServices(needs: readonly NeededKind[], options: SearchOptions): Promise<SearchResult> {
  const { template, identities } = options;
  const cache = new PackageCache(options);
  const roots = rootGroups(options.kinds);
  const guessServices = (some: readonly { group: string }[]) => some.map(({ group }) => serviceOfGroup(group, roots));
  const named = (services: readonly string[]) => [...new Set(services)].map((service) => nameIn(template, service));
  const kept = named(options.keep).map((name) => referenceIn(template, name));
  for (const reference of kept) {
    if (!(await cache.loadWithDependencies(reference)))
      throw new UserError(`There is no ${reference}. Check --keep and --to.`);
  }
  const choice = () => choosePackages(needs, cache.packages(), kept.map(identities.of));

  await cache.loadGuesses(named(guessServices(needs)));
  const guesses = [
    ...[configNameIn(template) ?? []].flat(),
    ...named(guessServices(choice().unmet).map((service) => `${service}-core`)),
    ...named(guessServices(options.kinds)),
  ];
  while (guesses.length > 0 && choice().unmet.length > 0) await cache.loadGuesses(guesses.splice(0, CONCURRENCY));
  return { ...choice(), seen: cache.packages(), failures: cache.failures };
}

/** Throws, naming the kinds, if some kind in use is in none of the packages that were found. */
export function assertAllKindsProvided({ unmet, seen, failures }: SearchResult, template: Template): void {
  const pattern = referenceIn(template, nameIn(template, '{service}'));
  const advice =
    seen.length === 0
      ? 'No service was found there at all. Check --to and the credentials.'
      : 'If a service of another name holds them, add --keep SERVICE. Otherwise choose another version, or stop using them.';
  const details = unmet.length === 0 ? [] : [...unmet.map(describeNeed), ...failures.slice(0, 3), advice];
  refuse(`Nothing was changed. These kinds are in use, and no package of ${pattern} holds them`, details);
}

/** The packages that have been read, each with its dependencies. */
class PackageCache {
  readonly failures: string[] = [];
  readonly #options: SearchOptions;
  readonly #reads = new Map<string, Promise<ServicePackage | undefined>>();
  readonly #whole = new Map<string, ServicePackage>();
  /** How dependents spell each package's repository. Crossplane compares that text, so it overrides the template's. */
  readonly #spellings = new Map<string, string>();

  constructor(options: SearchOptions) {
    this.#options = options;
  }

  packages(): ServicePackage[] {
    return [...this.#whole.values()]
      .map((found) => {
        const spelling = this.#options.installed.has(found.key) ? undefined : this.#spellings.get(found.key);
        return spelling ? { ...found, reference: withVersion(spelling, versionLabel(found.reference)) } : found;
      })
      .sort((a, b) => (a.key < b.key ? -1 : 1));
  }

  /**
   * Loads packages by guessed name. Errors go to `failures` and are not thrown, because many registries answer "denied"
   * for a repository that does not exist.
   */
  async loadGuesses(names: readonly string[]): Promise<void> {
    const attempt = (name: string) =>
      this.loadWithDependencies(referenceIn(this.#options.template, name)).catch((error: unknown) => {
        if (!this.failures.includes(messageOf(error))) this.failures.push(messageOf(error));
      });
    await mapParallel(names, CONCURRENCY, attempt);
  }

  /** Loads a package and its transitive Provider dependencies. Resolves to false if the image does not exist. */
  async loadWithDependencies(reference: string): Promise<boolean> {
    const first = await this.#once(reference, async () => reference);
    const closure = new Set(first ? [first] : []);
    for (const found of closure) {
      for (const dependency of providerDependencies(found.content)) {
        const next = await this.#once(dependency.package, () => this.#chooseVersion(dependency));
        if (!next)
          throw new UserError(
            `${found.reference} needs ${dependency.package} ${dependency.constraint}, which does not exist.`,
          );
        this.#spellings.set(next.key, dependency.package);
        closure.add(next);
      }
    }
    for (const found of closure) this.#whole.set(found.key, found);
    return first !== undefined;
  }

  /** Reads one version of each package. If an earlier call found no image, `find` may name another version. */
  async #once(repository: string, find: () => Promise<string | undefined>): Promise<ServicePackage | undefined> {
    const key = this.#options.identities.of(repository);
    const earlier = this.#reads.get(key);
    const read = (async () => (await earlier) ?? this.#read(key, await find()))();
    this.#reads.set(key, read);
    return read;
  }

  async #read(key: string, reference: string | undefined): Promise<ServicePackage | undefined> {
    const { source, pullSecrets, identities, template } = this.#options;
    const digest = reference && (await source.resolve(reference, { pullSecrets }));
    if (!reference || !digest) return undefined;
    const content = await source.load(reference, { pullSecrets, digest });
    const service = serviceIn(template, tryParseReference(reference)?.repository.split('/').at(-1) ?? '');
    return {
      key,
      reference,
      content,
      service: service && identities.of(referenceIn(template, nameIn(template, service))) === key ? service : undefined,
      holds: new Set(content.objects.flatMap(({ crd }) => (crd ? [crd.name, kindId(crd)] : []))),
      requires: providerDependencies(content).map((dependency) => identities.of(dependency.package)),
    };
  }

  /**
   * Chooses a dependency's version: the installed one, else the family's if it meets the constraint, else the highest
   * that does.
   */
  async #chooseVersion({ package: repository, constraint }: Dependency): Promise<string | undefined> {
    const { source, pullSecrets, identities, installed, template } = this.#options;
    const present = installed.get(identities.of(repository));
    if (present) return present;
    const pin = parseRequirement(constraint)?.pin;
    for (const version of pin ? [template.version, pin] : [template.version]) {
      const reference = withVersion(repository, version);
      if (meets(reference, constraint) && (await source.resolve(reference, { pullSecrets }))) return reference;
    }
    const [highest] = (await source.tags(sourceOf(repository), { pullSecrets }))
      .flatMap((tag) => {
        const [reference, version] = [withVersion(repository, tag), parseReleaseTag(tag)];
        return version && meets(reference, constraint) ? [{ reference, version }] : [];
      })
      .sort((a, b) => b.version.compare(a.version));
    return highest?.reference;
  }
}

function providerDependencies({ meta }: PackageContent): Dependency[] {
  return meta.dependencies.filter(({ kind }) => kind === 'Provider');
}
