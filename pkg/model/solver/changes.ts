// The writes that take a cluster's automatic packages to a solution.
import { dependencyName } from '../../../apis/names.ts';
import { packageKindOf } from '../../../apis/package-kinds.ts';
import type { Dependency } from '../../../apis/package-meta.ts';
import type { PackageKind } from '../../../apis/package.ts';
import { tryParseReference } from '../../client/oci/reference.ts';
import { hashOf } from '../../util/hash.ts';
import { componentsOf } from './graph.ts';
import type { PackageIndex } from './package-index.ts';
import { meets } from './requirement.ts';
import type { Change, Installation } from './resolution.ts';
import { keyOfInstallation, onSameRegistry, type Candidate, type Slot } from './slot.ts';

/** A package as it is once the solution is carried out. */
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

/** Names the new packages, and links all. Dependencies come before their dependents. */
export function placementsOf(
  chosen: ReadonlyMap<Slot, Candidate>,
  index: PackageIndex,
  installations: readonly Installation[],
): Placement[] {
  const needs = [...chosen.values()].flatMap((from) =>
    index.dependenciesOf(from.holder, from.release).map((dependency) => ({
      from,
      dependency,
      to: index.slotOf(dependency),
    })),
  );
  const kinds = new Map(needs.map(({ to, dependency }) => [to, packageKindOf(dependency.kind)]));
  const taken = new Set(installations.map(keyOfInstallation));
  const placements = new Map<Slot, Placement>();
  for (const [slot, candidate] of chosen) {
    const kind = candidate.holder?.kind ?? kinds.get(slot);
    if (!kind) continue;
    const name =
      candidate.holder?.name ?? freeName(slot.repository, (it) => taken.has(keyOfInstallation({ kind, name: it })));
    taken.add(keyOfInstallation({ kind, name }));
    placements.set(slot, { kind, name, candidate, dependencies: [], dependents: [] });
  }
  for (const { from, dependency, to } of needs) {
    const [dependent, target] = [placements.get(from.slot), placements.get(to)];
    if (!dependent || !target) continue;
    dependent.dependencies.push({ dependency, other: target });
    target.dependents.push({ dependency, other: dependent });
  }
  return componentsOf(placements.values(), targetsOf).flat();
}

export function targetsOf({ dependencies }: Placement): Placement[] {
  return dependencies.map(({ other }) => other);
}

/** Two registries may have the same path, and a user may have taken the name for something else. */
export function freeName(repository: string, isTaken: (name: string) => boolean): string {
  const usual = dependencyName(tryParseReference(repository)?.repository ?? '');
  let name = usual;
  for (let attempt = 0; name === '' || isTaken(name); attempt += 1) {
    name = dependencyName(`${usual.slice(0, 40)}-${hashOf([repository, attempt]).slice(0, 8)}`);
  }
  return name;
}

export function changesOf(placements: readonly Placement[]): Change[] {
  const secrets = new Map<Placement, readonly string[]>();
  const configs = new Map<Placement, string | undefined>();
  const changes: Change[] = [];
  for (const placement of placements.toReversed()) {
    const { kind, name, candidate } = placement;
    const { holder, reference } = candidate;
    const isOurs = candidate.slot.open && candidate.role !== 'desired';
    const pullSecrets = isOurs ? pullSecretsOf(placement, secrets) : (holder?.pullSecrets ?? []);
    secrets.set(placement, pullSecrets);
    const runtimeConfig = holder
      ? undefined
      : placement.dependents.flatMap(({ other }) => configs.get(other) ?? []).sort()[0];
    configs.set(placement, holder?.runtimeConfig ?? runtimeConfig);
    if (!isOurs || (holder?.reference === reference && holder.pullSecrets.length === pullSecrets.length)) continue;
    changes.push({
      action: holder ? 'move' : 'install',
      kind,
      name,
      reference,
      pullSecrets,
      ...(runtimeConfig && { runtimeConfig }),
      reason: reasonOf(placement),
    });
  }
  return changes.reverse();
}

/** A change of secrets restarts the runtime, so one that stays put keeps its own while any dependent shares one. */
function pullSecretsOf(placement: Placement, secrets: ReadonlyMap<Placement, readonly string[]>): readonly string[] {
  const { holder, reference } = placement.candidate;
  const own = holder && onSameRegistry(holder.reference, reference) ? holder.pullSecrets : [];
  const inherited = placement.dependents.flatMap(({ other }) => {
    const names = secrets.get(other) ?? [];
    return names.length > 0 && onSameRegistry(other.candidate.reference, reference) ? names : [];
  });
  const isContent = holder?.reference === reference && own.some((name) => inherited.includes(name));
  return isContent ? own : [...new Set([...own, ...inherited])];
}

function reasonOf({ candidate: { holder, reference, slot }, dependents }: Placement): string {
  const cause = dependents.find(({ dependency }) => !holder || !meets(holder.reference, dependency.constraint));
  if (cause) return `${cause.other.name} needs ${cause.dependency.constraint}`;
  if (holder?.reference === reference) return 'its dependents have other pull secrets';
  return slot.leaving ? `its dependents now name ${slot.repository}` : 'its own dependencies call for another version';
}
