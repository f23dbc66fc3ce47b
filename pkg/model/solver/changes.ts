// Turns the solver's solution into writes: the dependencies to install, and those to move to another version.
import { dependencyName } from '../../../apis/names.ts';
import { packageKindOf } from '../../../apis/package-kinds.ts';
import type { Dependency } from '../../../apis/package-meta.ts';
import type { PackageKind } from '../../../apis/package.ts';
import { tryParseReference } from '../../client/oci/reference.ts';
import { hashOf } from '../../util/hash.ts';
import { connectedComponents } from './graph.ts';
import type { PackageIndex } from './package-index.ts';
import { meets } from './requirement.ts';
import type { Change, Installation } from './resolution.ts';
import { installationKey, onSameRegistry, type Candidate, type Slot } from './slot.ts';

/** A package as it will be after the solution is applied, linked to its dependencies and dependents. */
export interface Placement {
  readonly kind: PackageKind;
  readonly name: string;
  readonly candidate: Candidate;
  readonly dependencies: Link[];
  readonly dependents: Link[];
}

interface Link {
  readonly dependency: Dependency;
  readonly other: Placement;
}

/**
 * Builds a Placement for each chosen candidate, and gives new packages a name. Dependencies precede their dependents.
 */
export function buildPlacements(
  chosen: ReadonlyMap<Slot, Candidate>,
  index: PackageIndex,
  installations: readonly Installation[],
): Placement[] {
  const needs = [...chosen.values()].flatMap((from) =>
    index.dependenciesOf(from.holder, from.release).map((dependency) => ({
      from,
      dependency,
      to: index.dependencySlot(dependency),
    })),
  );
  const kinds = new Map(needs.map(({ to, dependency }) => [to, packageKindOf(dependency.kind)]));
  const taken = new Set(installations.map(installationKey));
  const placements = new Map<Slot, Placement>();
  for (const [slot, candidate] of chosen) {
    const kind = candidate.holder?.kind ?? kinds.get(slot);
    if (!kind) continue;
    const name =
      candidate.holder?.name ??
      unusedPackageName(slot.repository, (it) => taken.has(installationKey({ kind, name: it })));
    taken.add(installationKey({ kind, name }));
    placements.set(slot, { kind, name, candidate, dependencies: [], dependents: [] });
  }
  for (const { from, dependency, to } of needs) {
    const [dependent, target] = [placements.get(from.slot), placements.get(to)];
    if (!dependent || !target) continue;
    dependent.dependencies.push({ dependency, other: target });
    target.dependents.push({ dependency, other: dependent });
  }
  return connectedComponents(placements.values(), dependencyPlacements).flat();
}

/** The packages that this one depends on directly. */
export function dependencyPlacements({ dependencies }: Placement): Placement[] {
  return dependencies.map(({ other }) => other);
}

/**
 * The default name of a dependency from `repository`. If another package has that name, such as one with the same path
 * on another registry, a hash is appended.
 */
export function unusedPackageName(repository: string, isTaken: (name: string) => boolean): string {
  const usual = dependencyName(tryParseReference(repository)?.repository ?? '');
  let name = usual;
  for (let attempt = 0; name === '' || isTaken(name); attempt += 1) {
    name = dependencyName(`${usual.slice(0, 40)}-${hashOf([repository, attempt]).slice(0, 8)}`);
  }
  return name;
}

/**
 * The installs and moves that lead to `placements`, dependencies first. Pull secrets and the runtime config pass from a
 * dependent to its dependencies.
 */
export function listChanges(placements: readonly Placement[]): Change[] {
  const secrets = new Map<Placement, readonly string[]>();
  const configs = new Map<Placement, string | undefined>();
  const changes: Change[] = [];
  for (const placement of placements.toReversed()) {
    const { kind, name, candidate } = placement;
    const { holder, reference } = candidate;
    const isMovable = candidate.slot.open && candidate.role !== 'desired';
    const pullSecrets = isMovable ? choosePullSecrets(placement, secrets) : (holder?.pullSecrets ?? []);
    secrets.set(placement, pullSecrets);
    const runtimeConfig = holder
      ? undefined
      : placement.dependents.flatMap(({ other }) => configs.get(other) ?? []).sort()[0];
    configs.set(placement, holder?.runtimeConfig ?? runtimeConfig);
    if (!isMovable || (holder?.reference === reference && holder.pullSecrets.length === pullSecrets.length)) continue;
    changes.push({
      action: holder ? 'move' : 'install',
      kind,
      name,
      reference,
      pullSecrets,
      ...(runtimeConfig && { runtimeConfig }),
      reason: describeChangeReason(placement),
    });
  }
  return changes.reverse();
}

/**
 * A dependency's own pull secrets, plus those of its dependents on the same registry. A change of secrets restarts the
 * pod, so a package that keeps its version gets no new ones while it shares one with a dependent.
 */
function choosePullSecrets(
  placement: Placement,
  secrets: ReadonlyMap<Placement, readonly string[]>,
): readonly string[] {
  const { holder, reference } = placement.candidate;
  const own = holder && onSameRegistry(holder.reference, reference) ? holder.pullSecrets : [];
  const inherited = placement.dependents.flatMap(({ other }) => {
    const names = secrets.get(other) ?? [];
    return names.length > 0 && onSameRegistry(other.candidate.reference, reference) ? names : [];
  });
  const keepsOwnSecrets = holder?.reference === reference && own.some((name) => inherited.includes(name));
  return keepsOwnSecrets ? own : [...new Set([...own, ...inherited])];
}

/** Says why a dependency is installed or moved, such as `aws-s3 needs >=v1.21.0`. */
function describeChangeReason({ candidate: { holder, reference, slot }, dependents }: Placement): string {
  const cause = dependents.find(({ dependency }) => !holder || !meets(holder.reference, dependency.constraint));
  if (cause) return `${cause.other.name} needs ${cause.dependency.constraint}`;
  if (holder?.reference === reference) return 'its dependents have other pull secrets';
  return slot.leaving ? `its dependents now name ${slot.repository}` : 'its own dependencies call for another version';
}
