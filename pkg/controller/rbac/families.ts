// Writes each family's ClusterRole and binding. The RBAC manager reports each member's CRDs and accounts, and a
// family's role is rendered again only when a report has changed.
import type { ProviderRevision } from '../../../apis/revision.ts';
import { Pacer, sleep } from '../../client/kube/timing.ts';
import { FAMILY_ROLE_PREFIX, familyRoles, type FamilyPolicy } from '../../model/rbac/family.ts';
import { findFamilyExclusions, familyOf } from '../../model/rbac/membership.ts';
import type { Grantee } from '../../model/rbac/revision.ts';
import { sameJson } from '../../util/hash.ts';
import type { RoleStore } from './store.ts';

/** A family's role holds every member's CRDs, so the minimum pause between two writes grows with the members. */
const PAUSE_PER_MEMBER_MS = 15;

type Member = Grantee & { readonly needsFamilyRole: boolean };

interface Hooks {
  readonly policy: () => FamilyPolicy;
  /** Whether the member's own role lacks the family's kinds. If no member's does, the family gets no role. */
  readonly needsFamilyRole: (revision: ProviderRevision) => boolean;
  /** Called when the family with this key needs `sync`. */
  readonly stale: (key: string) => void;
  readonly excluded: (revision: string, why: string) => void;
}

/** The key of the role set of the revision's family, if it has a family. */
export function familySetKey(revision: ProviderRevision): string | undefined {
  const family = familyOf(revision);
  return family && FAMILY_ROLE_PREFIX + family;
}

export class FamilyRoles {
  readonly #store: RoleStore;
  readonly #hooks: Hooks;
  /** By revision name. */
  readonly #members = new Map<string, Member>();

  readonly #stale = new Set<string>();
  /** By family key: the queued sync that has not read the members yet, which new callers can share. */
  readonly #nextSyncs = new Map<string, Promise<void>>();
  readonly #pacers = new Map<string, Pacer>();

  constructor(store: RoleStore, hooks: Hooks) {
    this.#store = store;
    this.#hooks = hooks;
  }

  /**
   * Records a revision's CRDs and accounts, and marks its family stale if they changed. Undefined removes the revision.
   */
  report(name: string, grantee: Grantee | undefined): void {
    const before = this.#members.get(name);
    const after =
      grantee && familySetKey(grantee.revision)
        ? { ...grantee, needsFamilyRole: this.#hooks.needsFamilyRole(grantee.revision) }
        : undefined;
    if (after) this.#members.set(name, after);
    else this.#members.delete(name);
    if (sameJson(before && familyRoleInputs(before), after && familyRoleInputs(after))) return;

    for (const member of [before, after]) {
      const key = member && familySetKey(member.revision);
      if (key) this.invalidate(key);
    }
  }

  invalidate(key: string): void {
    this.#stale.add(key);
    this.#hooks.stale(key);
  }

  /** Writes the family's role if it is stale. Resolves once every earlier report is stored. */
  sync(key: string): Promise<void> {
    const sync =
      this.#nextSyncs.get(key) ??
      this.#store.exclusively(key, async () => {
        if (this.#stale.has(key)) await sleep(this.#pacers.get(key)?.waitMs ?? 0);
        this.#nextSyncs.delete(key);
        if (this.#stale.delete(key)) await this.#write(key);
      });
    this.#nextSyncs.set(key, sync);
    return sync;
  }

  async #write(key: string): Promise<void> {
    const all = [...this.#members.values()].filter(({ revision }) => familySetKey(revision) === key);
    const members = all.some(({ needsFamilyRole }) => needsFamilyRole) ? all : [];
    const pacer = new Pacer();
    pacer.holdFor(PAUSE_PER_MEMBER_MS * members.length);
    if (members.length > 0) this.#pacers.set(key, pacer);
    else this.#pacers.delete(key);
    const policy = this.#hooks.policy();
    for (const [revision, why] of findFamilyExclusions(
      members.map((member) => member.revision),
      policy.publishers,
    ))
      this.#hooks.excluded(revision, why);
    try {
      await this.#store.replace(key, familyRoles(key.slice(FAMILY_ROLE_PREFIX.length), members, policy));
    } catch (error) {
      this.#stale.add(key);
      throw error;
    }
  }
}

function familyRoleInputs({ revision, kinds, accounts, needsFamilyRole }: Member) {
  const { image, desiredState, revision: number } = revision.spec;
  return [needsFamilyRole, familyOf(revision), image, desiredState, number, kinds, accounts];
}
