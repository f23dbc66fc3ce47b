// Keeps each family's role and binding. Members report in; a family is rendered only when a report has changed.
import { pause } from '../../kube/timing.ts';
import { FAMILY_ROLE_PREFIX, familyRoles, type FamilyPolicy } from '../../rbac/family.ts';
import { exclusionsOf, familyOf } from '../../rbac/membership.ts';
import type { Grantee } from '../../rbac/revision.ts';
import type { ProviderRevision } from '../../../apis/revision.ts';
import { sameJson } from '../../util/hash.ts';
import type { RoleStore } from './store.ts';

/** Every write of a family's role carries every member's kinds, so the pause between two grows with their number. */
const PAUSE_PER_MEMBER_MS = 4;

interface Hooks {
  readonly policy: () => FamilyPolicy;
  /** The set of this key needs `sync`. */
  readonly stale: (key: string) => void;
  /** A revision has been left out of its family, or with undefined let in. */
  readonly excluded: (revision: ProviderRevision, why: string | undefined) => void;
}

export function familyKey(revision: ProviderRevision): string | undefined {
  const family = familyOf(revision);
  return family && FAMILY_ROLE_PREFIX + family;
}

export class Families {
  readonly #store: RoleStore;
  readonly #hooks: Hooks;
  /** By revision name. */
  readonly #members = new Map<string, Grantee>();
  readonly #exclusions = new Map<string, string>();
  readonly #stale = new Set<string>();
  /** By key: the turn that has yet to look at the members. */
  readonly #nextTurns = new Map<string, Promise<void>>();
  /** By key: when the family may be rendered again. */
  readonly #quietUntil = new Map<string, number>();

  constructor(store: RoleStore, hooks: Hooks) {
    this.#store = store;
    this.#hooks = hooks;
  }

  /** With undefined, the revision is gone. */
  report(name: string, grantee: Grantee | undefined): void {
    const before = this.#members.get(name);
    const after = grantee && familyKey(grantee.revision) ? grantee : undefined;
    if (after) this.#members.set(name, after);
    else this.#members.delete(name);
    if (sameJson(before && contribution(before), after && contribution(after))) return;
    if (!after) this.#exclusions.delete(name);
    for (const member of [before, after]) {
      const key = member && familyKey(member.revision);
      if (key) this.invalidate(key);
    }
  }

  invalidate(key: string): void {
    this.#stale.add(key);
    this.#hooks.stale(key);
  }

  exclusionOf(revision: ProviderRevision): string | undefined {
    return this.#exclusions.get(revision.metadata.name);
  }

  /** Resolves once all that was reported so far is stored. Members that report during one write share the next. */
  sync(key: string): Promise<void> {
    const turn =
      this.#nextTurns.get(key) ??
      this.#store.exclusively(key, async () => {
        if (this.#stale.has(key)) await pause(Math.max(0, (this.#quietUntil.get(key) ?? 0) - performance.now()));
        this.#nextTurns.delete(key);
        if (this.#stale.delete(key)) await this.#write(key);
      });
    this.#nextTurns.set(key, turn);
    return turn;
  }

  async #write(key: string): Promise<void> {
    const members = [...this.#members.values()].filter(({ revision }) => familyKey(revision) === key);
    if (members.length > 0) this.#quietUntil.set(key, performance.now() + PAUSE_PER_MEMBER_MS * members.length);
    else this.#quietUntil.delete(key);
    const policy = this.#hooks.policy();
    this.#judge(
      members.map(({ revision }) => revision),
      policy,
    );
    try {
      await this.#store.replace(key, familyRoles(key.slice(FAMILY_ROLE_PREFIX.length), members, policy));
    } catch (error) {
      this.#stale.add(key);
      throw error;
    }
  }

  #judge(revisions: readonly ProviderRevision[], { publishers }: FamilyPolicy): void {
    const exclusions = exclusionsOf(revisions, publishers);
    for (const revision of revisions) {
      const { name } = revision.metadata;
      const why = exclusions.get(name);
      if (why === this.#exclusions.get(name)) continue;
      if (why === undefined) this.#exclusions.delete(name);
      else this.#exclusions.set(name, why);
      this.#hooks.excluded(revision, why);
    }
  }
}

function contribution({ revision, kinds, accounts }: Grantee) {
  return [familyOf(revision), revision.spec.image, revision.spec.desiredState, kinds, accounts];
}
