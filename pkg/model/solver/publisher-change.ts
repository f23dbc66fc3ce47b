// Lets a dependency follow its dependents to another publisher, with no PackageAlias.
import { basename } from 'node:path/posix';
import { sourceOf } from '../../client/oci/reference.ts';
import type { SolverInput } from './package-index.ts';
import type { Installation, Release } from './resolution.ts';

/**
 * Finds each automatic dependency whose dependents have all been repointed to releases that name a repository of the same
 * name under another publisher, which is not installed. Returns the input with the two repositories as one package and
 * the old name dropped from the running releases, so that the solver moves the dependency in place, CRDs and all.
 */
export function followPublisherChange(input: SolverInput): SolverInput {
  const { installations, identities } = input;
  const changing = installations.filter(
    ({ wanted, running }) => wanted && running && sourceOf(wanted.reference) !== sourceOf(running.reference),
  );
  if (changing.length === 0 || !input.moveDependencies) return input;

  const isSame = (one: string, other: string) => identities.of(one) === identities.of(other);
  const repositories = (release: Release | undefined) => release?.dependencies.map((it) => sourceOf(it.package)) ?? [];
  const names = (release: Release | undefined, repository: string) =>
    repositories(release).some((it) => isSame(it, repository));
  /** By the identity of a dependency, the repository that it moves to. */
  const moves = new Map<string, string>();
  for (const { reference } of installations.filter(({ automatic, deleting }) => automatic && !deleting)) {
    if (installations.some(({ wanted, running }) => names(wanted ?? running, reference))) continue;
    const successor = changing
      .filter(({ running }) => names(running, reference))
      .flatMap(({ wanted }) => repositories(wanted))
      .find((repository) => basename(repository) === basename(sourceOf(reference)));
    if (successor && !installations.some((other) => isSame(other.reference, successor)))
      moves.set(identities.of(reference), successor);
  }

  const renamed = ({ running, ...installation }: Installation): Installation => {
    const dependencies =
      running?.dependencies.map((it) => ({ ...it, package: moves.get(identities.of(it.package)) ?? it.package })) ?? [];
    return { ...installation, running: running && { ...running, dependencies } };
  };
  const of = (reference: string) => identities.of(moves.get(identities.of(reference)) ?? reference);
  return { ...input, installations: installations.map(renamed), identities: { ...identities, of } };
}
