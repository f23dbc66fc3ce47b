// Keeps each family's role and binding. Members report in; a family is rendered only when a report has changed.
import type { ProviderRevision } from '../../../apis/revision.ts';
import { Pacer, sleep } from '../../client/kube/timing.ts';
import { FAMILY_ROLE_PREFIX, familyRoles, type FamilyPolicy } from '../../model/rbac/family.ts';
import { exclusionsOf, familyOf } from '../../model/rbac/membership.ts';
import type { Grantee } from '../../model/rbac/revision.ts';
import { sameJson } from '../../util/hash.ts';
import type { RoleStore } from './store.ts';

/** Every write of a family's role carries every member's kinds, so the pause between two grows with their number. */
const PAUSE_PER_MEMBER_MS = 8;

type Member = Grantee & { readonly isKept: boolean };

interface Hooks {
  readonly policy: () => FamilyPolicy;
  /** Whether a member rests on xfam's family role. A family in which none does has no such role. */
  readonly isKept: (revision: ProviderRevision) => boolean;
  /** The set of this key needs `sync`. */
  readonly stale: (key: string) => void;
  readonly excluded: (revision: string, why: string) => void;
}

export function familyKey(revision: ProviderRevision): string | undefined {
  const family = familyOf(revision);
  return family && FAMILY_ROLE_PREFIX + family;
}

export class FamilyRoles {
  readonly #store: RoleStore;
  readonly #hooks: Hooks;
  /** By revision name. */
  readonly #members = new Map<string, Member>();

  readonly #stale = new Set<string>();
  /** By key: the sync that has yet to read the members. */
  readonly #nextSyncs = new Map<string, Promise<void>>();
  readonly #pacers = new Map<string, Pacer>();

  constructor(store: RoleStore, hooks: Hooks) {
    this.#store = store;
    this.#hooks = hooks;
  }

  /** With undefined, the revision is gone. */
  report(name: string, grantee: Grantee | undefined): void {
    const before = this.#members.get(name);
    const after =
      grantee && familyKey(grantee.revision) ? { ...grantee, isKept: this.#hooks.isKept(grantee.revision) } : undefined;
    if (after) this.#members.set(name, after);
    else this.#members.delete(name);
    if (sameJson(before && contribution(before), after && contribution(after))) return;

    for (const member of [before, after]) {
      const key = member && familyKey(member.revision);
      if (key) this.invalidate(key);
    }
  }

  invalidate(key: string): void {
    this.#stale.add(key);
    this.#hooks.stale(key);
  }

  /** Resolves once all that was reported so far is stored. Members that report during one write share the next. */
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
    const all = [...this.#members.values()].filter(({ revision }) => familyKey(revision) === key);
    const members = all.some(({ isKept }) => isKept) ? all : [];
    const pacer = new Pacer();
    pacer.holdFor(PAUSE_PER_MEMBER_MS * members.length);
    if (members.length > 0) this.#pacers.set(key, pacer);
    else this.#pacers.delete(key);
    const policy = this.#hooks.policy();
    for (const [revision, why] of exclusionsOf(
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

function contribution({ revision, kinds, accounts, isKept }: Member) {
  return [isKept, familyOf(revision), revision.spec.image, revision.spec.desiredState, kinds, accounts];
}
