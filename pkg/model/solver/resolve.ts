// The solver's entry point. It does no I/O but through the Catalog, and asks that only for the versions that it tries.
import { sourceOf } from '../../client/oci/reference.ts';
import { closure } from '../../util/collections.ts';
import { listOf } from '../../util/text.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { listChanges, buildPlacements, dependencyPlacements, type Placement } from './changes.ts';
import { explain } from './explain.ts';
import { findCycles } from './graph.ts';
import { type SolverInput, PackageIndex } from './package-index.ts';
import { followPublisherChange } from './publisher-change.ts';
import { meets } from './requirement.ts';
import {
  type Catalog,
  directDependencyKeys,
  type Installation,
  type Release,
  type Resolution,
  type Outcome,
} from './resolution.ts';
import { installationKey, dependenciesToResolve } from './slot.ts';
import { solve, type Solution } from './solve.ts';
import { recordedCopies, standInInstallation, findInstalledCopy, removeStandIns } from './twins.ts';

/**
 * Resolves the dependencies of every package in the cluster. If a dependency to install turns out to be installed
 * already from another registry, the solve is repeated with that package in its place. The outcome of a package that
 * `changes` moves or installs is about its new release.
 */
export async function resolveCluster(given: SolverInput, catalog: Catalog): Promise<Resolution> {
  const cluster = followPublisherChange(given);
  for (const copies = recordedCopies(cluster); ;) {
    const input = { ...cluster, installations: [...cluster.installations, ...copies.map(standInInstallation)] };
    const index = new PackageIndex(input);
    const solution = await solve(index, catalog);
    const placements = buildPlacements(solution.chosen, index, input.installations);
    const [known, refused] = [copies.length, new Map<string, Outcome>()];
    for (const placement of placements.filter(({ candidate }) => !candidate.holder)) {
      const duplicate = await findInstalledCopy(placement.candidate, cluster.installations, catalog);
      if (duplicate && 'state' in duplicate) refused.set(installationKey(placement), duplicate);
      else if (duplicate) copies.push(duplicate);
    }
    if (copies.length === known)
      return removeStandIns(buildResolution(input, index, solution, placements), copies, refused);
  }
}

/** Turns a solution into an outcome for each package, the writes to make, and the dependencies that nothing needs. */
function buildResolution(
  { installations }: SolverInput,
  index: PackageIndex,
  solution: Solution,
  placements: readonly Placement[],
): Resolution {
  const outcomes = new Map<string, Outcome>([
    ...installations.map((installation) => [installationKey(installation), { state: 'unknown' }] as const),
    ...rejectedOutcomes(index, solution),
    ...acceptedOutcomes(placements),
    ...duplicateOutcomes(index, solution),
  ]);
  const unneeded = findUnneeded(installations, placements, index).filter(
    (key) => outcomes.get(key)?.state !== 'replaced',
  );
  return { outcomes, changes: listChanges(placements), unneeded };
}

type Entry = readonly [key: string, outcome: Outcome];

/** An explained failure for each package whose requested release the solver could not choose. */
function* rejectedOutcomes(index: PackageIndex, { chosen, facts }: Solution): Iterable<Entry> {
  for (const slot of index.slots.values()) {
    const choice = chosen.get(slot);
    const present = choice?.role === 'unsatisfied' ? slot.find('present') : undefined;
    for (const candidate of [slot.find('desired'), present]) {
      if (!candidate?.holder?.wanted || candidate === choice) continue;
      yield [installationKey(candidate.holder), explain(candidate, facts.reasonsAgainst(candidate))];
    }
  }
}

/** `resolved` for each package that got the release it should have, or `cycle` if it is part of a dependency cycle. */
function* acceptedOutcomes(placements: readonly Placement[]): Iterable<Entry> {
  const granted = new Set(placements.filter(hasRequestedRelease));
  for (const placement of granted) yield [installationKey(placement), resolvedOutcome(placement)];
  for (const members of findCycles(placements, dependencyPlacements)) {
    const keys = members.map(installationKey).sort();
    const loop = keys.length > 1 ? `${listOf(keys, 10)} depend on each other` : `${keys.join()} depends on itself`;
    const message = `${loop}, so none can be installed first. Choose versions without the cycle, or declare one of its members with skipDependencyResolution.`;
    for (const member of members) if (granted.has(member)) yield [installationKey(member), { state: 'cycle', message }];
  }
}

/** True if the solver chose the release that the user requested or, for a dependency, any fetched release that fits. */
function hasRequestedRelease({ candidate: { role, holder, slot } }: Placement): boolean {
  if (role === 'present') return slot.open && holder?.wanted !== undefined;
  return role === 'desired' || role === 'available' || (role === 'running' && slot.open);
}

function resolvedOutcome({ candidate, dependencies }: Placement): Outcome {
  const edges = dependencies.map(({ dependency, other }) => {
    // If the dependency's running version meets the constraint, the dependent does not wait for its upgrade, which may
    // be held.
    const running = other.candidate.holder?.running?.reference;
    const reference = running && meets(running, dependency.constraint) ? running : other.candidate.reference;
    return { dependency, key: installationKey(other), reference };
  });
  const all = dependenciesToResolve(candidate.holder, candidate.release, true);
  return { state: 'resolved', edges, skipped: all.filter((one) => !edges.some((edge) => edge.dependency === one)) };
}

/** `replaced` or `duplicate` for each package whose identity went to another package. */
function* duplicateOutcomes(index: PackageIndex, { chosen }: Solution): Iterable<Entry> {
  const displaced = new Map(index.displaced);
  const placed = new Set([...chosen.values()].map(({ holder }) => holder));
  for (const [{ installed: incumbent }, { holder }] of chosen) {
    if (incumbent && holder && holder !== incumbent) displaced.set(incumbent, holder);
  }
  for (const [loser, winner] of displaced) {
    const [key, by] = [installationKey(loser), installationKey(winner)];
    if (loser.automatic && !winner.automatic && placed.has(winner)) yield [key, { state: 'replaced', by }];
    else if (!loser.deleting) yield [key, { state: 'duplicate', of: by, message: duplicateMessage(loser, winner) }];
  }
}

function duplicateMessage(loser: Installation, winner: Installation): string {
  const [own, other] = [sourceOf(loser.reference), sourceOf(winner.reference)];
  const alias = own === other ? '' : `, which is the same package as ${own}`;
  const key = installationKey(winner);
  return `${key} already installs ${other}${alias}. Delete one of the two, or change the version of ${key} instead.`;
}

/** The keys of the automatic packages that no running, requested or chosen release depends on. */
function findUnneeded(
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
    .map(installationKey);
}

/**
 * Like `resolveCluster`, but Crossplane's packages only constrain the result. The changes are limited to what xfam's
 * packages need.
 */
export async function resolveXfamPackages(
  input: SolverInput,
  state: ClusterState,
  catalog: Catalog,
): Promise<Resolution> {
  const { of: identityOf } = input.identities;
  const isOwn = (installation: Installation) => state.managerOf(installationKey(installation)) === 'xfam';
  const own = input.installations.filter(isOwn);
  const theirs = new Set(input.installations.filter((it) => !isOwn(it)).map(({ reference }) => identityOf(reference)));
  for (const { reference } of own) theirs.delete(identityOf(reference));
  // Dependencies among Crossplane's own packages are dropped. A conflict there would otherwise make the solver ignore
  // those packages' constraints on xfam's Providers.
  const narrowed = (release: Release | undefined) =>
    release && {
      ...release,
      dependencies: release.dependencies.filter((it) => it.kind === 'Provider' && !theirs.has(identityOf(it.package))),
    };
  const installations = input.installations.map((it) =>
    isOwn(it)
      ? it
      : { ...it, automatic: false, wanted: narrowed(it.wanted ?? it.running), running: narrowed(it.running) },
  );
  const resolution = await resolveCluster({ ...input, installations }, catalog);
  const needed = closure(own.map(installationKey), (key) => directDependencyKeys(key, resolution));
  const changes = resolution.changes
    .filter((change) => needed.has(installationKey(change)))
    .map((change) => ({ ...change, isTaken: change.action === 'install' && change.kind === 'Provider' }));
  return { ...resolution, changes };
}
