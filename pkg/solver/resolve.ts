// Resolves the dependencies of a whole cluster. Pure but for the catalog, which is asked only what is needed.
import { sourceOf } from '../oci/reference.ts';
import { listOf } from '../util/text.ts';
import { changesOf, placementsOf, targetsOf, type Placement } from './changes.ts';
import { explain } from './explain.ts';
import { cyclesOf } from './graph.ts';
import { meets } from './requirement.ts';
import type { Catalog, Installation, Outcome, Resolution } from './resolution.ts';
import { Roster, type Cluster } from './roster.ts';
import { dependenciesOf, keyOfInstallation } from './slot.ts';
import { solve, type Solution } from './solve.ts';

/** An automatic package that `changes` moves or installs has the outcome of the release that it is to get. */
export async function resolveCluster(cluster: Cluster, catalog: Catalog): Promise<Resolution> {
  const { installations } = cluster;
  const roster = new Roster(cluster);
  const solution = await solve(roster, catalog);
  const placements = placementsOf(solution.chosen, roster, installations);

  const outcomes = new Map<string, Outcome>([
    ...installations.map((installation) => [keyOfInstallation(installation), { state: 'unknown' }] as const),
    ...refusals(roster, solution),
    ...successes(placements),
    ...displacements(roster, solution),
  ]);
  const unneeded = unneededOf(installations, placements, roster).filter(
    (key) => outcomes.get(key)?.state !== 'replaced',
  );
  return { outcomes, changes: changesOf(placements), unneeded };
}

type Entry = readonly [key: string, outcome: Outcome];

function* refusals(roster: Roster, { chosen, facts }: Solution): Iterable<Entry> {
  for (const slot of roster.slots.values()) {
    const choice = chosen.get(slot);
    const present = choice?.role === 'excuse' ? slot.find('present') : undefined;
    for (const candidate of [slot.find('wish'), present]) {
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
  return role === 'wish' || role === 'offer' || (role === 'running' && slot.open);
}

function resolved({ candidate, dependencies }: Placement): Outcome {
  const edges = dependencies.map(({ dependency, other }) => {
    // A dependent that is content with what runs does not wait for an upgrade, which may be held.
    const running = other.candidate.holder?.running?.reference;
    const reference = running && meets(running, dependency.constraint) ? running : other.candidate.reference;
    return { dependency, key: keyOfInstallation(other), reference };
  });
  const all = candidate.holder?.skipDependencyResolution ? [] : (candidate.release?.dependencies ?? []);
  return { state: 'resolved', edges, skipped: all.filter(({ kind }) => kind === 'Function') };
}

function* displacements(roster: Roster, { chosen }: Solution): Iterable<Entry> {
  const losers = new Map(roster.displaced);
  const seated = new Set([...chosen.values()].map(({ holder }) => holder));
  for (const [{ incumbent }, { holder }] of chosen) {
    if (incumbent && holder && holder !== incumbent) losers.set(incumbent, holder);
  }
  for (const [loser, winner] of losers) {
    const [key, by] = [keyOfInstallation(loser), keyOfInstallation(winner)];
    if (loser.automatic && !winner.automatic && seated.has(winner)) yield [key, { state: 'replaced', by }];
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
  roster: Roster,
): string[] {
  const releases = [
    ...installations.flatMap((it) => [[it, it.wanted] as const, [it, it.running] as const]),
    ...placements.map(({ candidate }) => [candidate.holder, candidate.release] as const),
  ];
  const needed = new Set(
    releases.flatMap((pair) => dependenciesOf(pair[0], pair[1])).map((it) => roster.identityOf(it.package)),
  );
  return installations
    .filter(({ automatic, deleting, reference }) => automatic && !deleting && !needed.has(roster.identityOf(reference)))
    .map(keyOfInstallation);
}
