// Resolves the dependencies of a whole cluster. Pure but for the catalog, which is asked only what is needed.
import { sourceOf } from '../../client/oci/reference.ts';
import { listOf } from '../../util/text.ts';
import { changesOf, placementsOf, targetsOf, type Placement } from './changes.ts';
import { explain } from './explain.ts';
import { cyclesOf } from './graph.ts';
import { PackageIndex, type SolverInput } from './package-index.ts';
import { meets } from './requirement.ts';
import type { Catalog, Installation, Outcome, Resolution } from './resolution.ts';
import { dependenciesToResolve, keyOfInstallation } from './slot.ts';
import { solve, type Solution } from './solve.ts';
import { recordedCopies, standInFor, twinOf, withoutTwins } from './twins.ts';

/** An automatic package that `changes` moves or installs has the outcome of the release that it is to get. */
export async function resolveCluster(cluster: SolverInput, catalog: Catalog): Promise<Resolution> {
  for (const copies = recordedCopies(cluster); ;) {
    const input = { ...cluster, installations: [...cluster.installations, ...copies.map(standInFor)] };
    const index = new PackageIndex(input);
    const solution = await solve(index, catalog);
    const placements = placementsOf(solution.chosen, index, input.installations);
    const [known, refused] = [copies.length, new Map<string, Outcome>()];
    for (const placement of placements.filter(({ candidate }) => !candidate.holder)) {
      const twin = await twinOf(placement.candidate, cluster.installations, catalog);
      if (twin && 'state' in twin) refused.set(keyOfInstallation(placement), twin);
      else if (twin) copies.push(twin);
    }
    if (copies.length === known) return withoutTwins(resolutionOf(input, index, solution, placements), copies, refused);
  }
}

function resolutionOf(
  { installations }: SolverInput,
  index: PackageIndex,
  solution: Solution,
  placements: readonly Placement[],
): Resolution {
  const outcomes = new Map<string, Outcome>([
    ...installations.map((installation) => [keyOfInstallation(installation), { state: 'unknown' }] as const),
    ...refusals(index, solution),
    ...successes(placements),
    ...displacements(index, solution),
  ]);
  const unneeded = unneededOf(installations, placements, index).filter(
    (key) => outcomes.get(key)?.state !== 'replaced',
  );
  return { outcomes, changes: changesOf(placements), unneeded };
}

type Entry = readonly [key: string, outcome: Outcome];

function* refusals(index: PackageIndex, { chosen, facts }: Solution): Iterable<Entry> {
  for (const slot of index.slots.values()) {
    const choice = chosen.get(slot);
    const present = choice?.role === 'unsatisfied' ? slot.find('present') : undefined;
    for (const candidate of [slot.find('desired'), present]) {
      if (!candidate?.holder?.wanted || candidate === choice) continue;
      yield [keyOfInstallation(candidate.holder), explain(candidate, facts.whyNot(candidate))];
    }
  }
}

function* successes(placements: readonly Placement[]): Iterable<Entry> {
  const granted = new Set(placements.filter(isGranted));
  for (const placement of granted) yield [keyOfInstallation(placement), resolved(placement)];
  for (const members of cyclesOf(placements, targetsOf)) {
    const keys = members.map(keyOfInstallation).sort();
    const loop = keys.length > 1 ? `${listOf(keys, 10)} depend on each other` : `${keys.join()} depends on itself`;
    const message = `${loop}, so none can be installed first. Choose versions without the cycle, or declare one of its members with skipDependencyResolution.`;
    for (const member of members)
      if (granted.has(member)) yield [keyOfInstallation(member), { state: 'cycle', message }];
  }
}

function isGranted({ candidate: { role, holder, slot } }: Placement): boolean {
  if (role === 'present') return slot.open && holder?.wanted !== undefined;
  return role === 'desired' || role === 'available' || (role === 'running' && slot.open);
}

function resolved({ candidate, dependencies }: Placement): Outcome {
  const edges = dependencies.map(({ dependency, other }) => {
    // A dependent that is content with what runs does not wait for an upgrade, which may be held.
    const running = other.candidate.holder?.running?.reference;
    const reference = running && meets(running, dependency.constraint) ? running : other.candidate.reference;
    return { dependency, key: keyOfInstallation(other), reference };
  });
  const all = dependenciesToResolve(candidate.holder, candidate.release, true);
  return { state: 'resolved', edges, skipped: all.filter((one) => !edges.some((edge) => edge.dependency === one)) };
}

function* displacements(index: PackageIndex, { chosen }: Solution): Iterable<Entry> {
  const displaced = new Map(index.displaced);
  const placed = new Set([...chosen.values()].map(({ holder }) => holder));
  for (const [{ installed: incumbent }, { holder }] of chosen) {
    if (incumbent && holder && holder !== incumbent) displaced.set(incumbent, holder);
  }
  for (const [loser, winner] of displaced) {
    const [key, by] = [keyOfInstallation(loser), keyOfInstallation(winner)];
    if (loser.automatic && !winner.automatic && placed.has(winner)) yield [key, { state: 'replaced', by }];
    else if (!loser.deleting) yield [key, { state: 'duplicate', of: by, message: duplicateMessage(loser, winner) }];
  }
}

function duplicateMessage(loser: Installation, winner: Installation): string {
  const [own, other] = [sourceOf(loser.reference), sourceOf(winner.reference)];
  const alias = own === other ? '' : `, which is the same package as ${own}`;
  const key = keyOfInstallation(winner);
  return `${key} already installs ${other}${alias}. Delete one of the two, or change the version of ${key} instead.`;
}

function unneededOf(
  installations: readonly Installation[],
  placements: readonly Placement[],
  index: PackageIndex,
): string[] {
  const releases = [
    ...installations.flatMap((it) => [[it, it.wanted] as const, [it, it.running] as const]),
    ...placements.map(({ candidate }) => [candidate.holder, candidate.release] as const),
  ];
  const needed = new Set(
    releases.flatMap((pair) => index.dependenciesOf(pair[0], pair[1])).map((it) => index.identityOf(it.package)),
  );
  return installations
    .filter(({ automatic, deleting, reference }) => automatic && !deleting && !needed.has(index.identityOf(reference)))
    .map(keyOfInstallation);
}
