// Decisions about the members of a ProviderFamily, which change version together or not at all. The controller and
// `plan` share them.
import { FAMILY_HOLD, type ProviderFamily } from '../../../apis/family.ts';
import { ALLOW_UPGRADE, annotationOf, MIGRATE_STORAGE, ON_DELETE } from '../../../apis/metadata.ts';
import { keyOf, Provider } from '../../../apis/package.ts';
import type { Problem } from '../../../apis/reasons.ts';
import { describeFindings } from '../../format/crd/findings.ts';
import { hashOf } from '../../util/hash.ts';
import { type Expansion, type Member, readMembership } from '../solver/members.ts';
import { meets } from '../solver/requirement.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { dependencyGraph } from '../state/dependents.ts';
import { pauseOf } from './cutover.ts';
import { canOverride, type ReleaseVerdict } from './release-check.ts';
import { readDeletionPolicy } from './removal.ts';

/** True if the member is to be created, or its spec.package is to change. */
export function changesVersion({ provider, present }: Member): boolean {
  return provider.spec.package !== present?.spec.package;
}

export interface FamilyHold {
  readonly message: string;
  /** By key: the members that do not pass. */
  readonly culprits: ReadonlyMap<string, Problem>;
}

/**
 * Holds the whole family if any member fails its upgrade check, or would break the constraint of a package outside the
 * family. `verdicts` has an entry for each member that is to change. Returns undefined if all may be written.
 */
export function decideFamilyGate(
  family: ProviderFamily,
  expansion: Expansion,
  verdicts: ReadonlyMap<Member, ReleaseVerdict>,
  state: ClusterState,
): FamilyHold | undefined {
  const { of: identityOf } = state.identities;
  const inside = [...expansion.members.map(({ provider }) => provider), ...expansion.leaving];
  const insiders = new Set(inside.map(({ spec }) => identityOf(spec.package)));
  const { dependentsOf } = dependencyGraph(state);

  const objections = [...verdicts].flatMap(([{ provider, present }, { problem, blocking }]) => {
    const breaks = (constraint: string) =>
      present && meets(present.spec.package, constraint) && !meets(provider.spec.package, constraint);
    const broken = dependentsOf(provider).find(
      ({ revision, constraint }) => !insiders.has(identityOf(revision.spec.image)) && breaks(constraint),
    );
    if (broken) {
      const message = `${broken.revision.metadata.name} needs it at ${broken.constraint}. Change that package first, or choose another version.`;
      return [{ provider, problem: { reason: 'DependencyConflict', message } satisfies Problem, text: message }];
    }
    const override = ` To go on regardless, set the annotation ${ALLOW_UPGRADE} of ProviderFamily ${family.metadata.name} to that version.`;
    const text = blocking && describeFindings(blocking) + (canOverride(blocking) ? override : '');
    return problem ? [{ provider, problem, text: text ?? problem.message }] : [];
  });
  const [first, ...others] = objections;
  if (!first) return undefined;
  const more = others.length > 0 ? ` Of the other members, ${others.length} would be held too.` : '';
  return {
    message: `${expansion.version} is held back, and no member was changed. ${first.provider.metadata.name}: ${first.text}${more}`,
    culprits: new Map(objections.map(({ provider, problem }) => [keyOf(provider), problem])),
  };
}

/** Why a former member is kept as a plain Provider even if its CRDs are empty. Undefined if it may be deleted. */
export function reasonToKeepMember(family: ProviderFamily, member: Provider): string | undefined {
  if (annotationOf(family, ON_DELETE) === 'Orphan') return `${ON_DELETE} is Orphan`;
  // In a restore, its kinds may be empty only because their objects have not arrived yet.
  const recordedFamily = readMembership(member)?.family ?? family.metadata.uid;
  return recordedFamily === family.metadata.uid
    ? undefined
    : 'it was a member before the family was restored or made anew';
}

/**
 * True if a deleted member, such as one that a GitOps tool pruned, can be recreated while its revision keeps running.
 * Crossplane's revisions are deleted with their Provider, and a user's `xfam.dev/on-delete` is obeyed.
 */
export function survivesDeletion(member: Provider, state: ClusterState): boolean {
  return state.managerOf(keyOf(member)) === 'xfam' && readDeletionPolicy(member) === 'Protect' && !pauseOf(member);
}

/** The value of the FAMILY_HOLD annotation: the family's UID, and a hash of its spec and overrides. */
export function holdAnnotationValue(family: ProviderFamily): string {
  const overrides = [ALLOW_UPGRADE, MIGRATE_STORAGE].map((key) => annotationOf(family, key) ?? '');
  return `${family.metadata.uid} ${hashOf([family.spec, overrides])}`;
}

/**
 * A message if the family was restored from a backup in which this upgrade was held. The hold stays, because the
 * objects that caused it may not be restored yet.
 */
export function restoredHold(family: ProviderFamily): string | undefined {
  const [uid, request] = annotationOf(family, FAMILY_HOLD)?.split(' ') ?? [];
  if (uid === family.metadata.uid || !holdAnnotationValue(family).endsWith(` ${request}`)) return undefined;
  return `its upgrade was held when it was backed up. Once every object is restored, remove its annotation ${FAMILY_HOLD} to have it checked again.`;
}
