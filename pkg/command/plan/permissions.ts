// What a forecast means for the providers' permissions, from the roles that the RBAC manager would render.
import type { ClusterRole } from '../../../apis/builtin.ts';
import { hasRoles, packageKeyOf } from '../../../apis/package-kinds.ts';
import type { Revision } from '../../../apis/revision.ts';
import { surplusRevisions } from '../../model/lifecycle/revisions.ts';
import { listGrantees, familyRoles } from '../../model/rbac/family.ts';
import { familyOf } from '../../model/rbac/membership.ts';
import { revisionRoleNames, revisionRoles, type Grantee } from '../../model/rbac/revision.ts';
import { hasNothingToRun } from '../../model/runtime/settings.ts';
import type { Identities } from '../../model/solver/identity.ts';
import { groupBy } from '../../util/collections.ts';
import type { PlanContext } from './context.ts';
import { effectiveIdentities } from './crossplane.ts';
import type { Forecast } from './forecast.ts';
import type { PermissionChange, PermissionRule, PlannedCrd } from './model.ts';
import { desiredRevision, activatesNewRevision, type PackagePlan } from './package-plan.ts';
import { runningRevisionAfter } from './plan-package.ts';

/** The permissions of one package or family, each as `group resource verb`, and the keys of a family's members. */
interface Grant {
  readonly permissions: ReadonlySet<string>;
  readonly members: readonly string[];
}

interface PlannedGrantee extends Grantee {
  /** True for the revision that runs. */
  readonly serves: boolean;
}

/**
 * Lists the permissions that are gained and lost. A family's shared role is listed once and not for each member, which
 * keeps the result linear in the size of the family.
 */
export function permissionChanges(
  { plans }: Forecast,
  crds: readonly PlannedCrd[],
  context: PlanContext,
): PermissionChange[] {
  const { before: cluster } = context;
  const isCommitted = (revision: Revision) => cluster.committedRevision(packageKeyOf(revision)) === revision;
  const present = listGrantees(cluster).map((grantee) => ({ ...grantee, serves: isCommitted(grantee.revision) }));
  const histories = groupBy(present, ({ revision }) => packageKeyOf(revision));
  const named = (action: PlannedCrd['action']) =>
    new Set(crds.filter((crd) => crd.action === action).map(({ name }) => name));
  const [added, removed] = [named('add'), named('remove')];
  const exists = (name: string) => added.has(name) || (cluster.crd(name) !== undefined && !removed.has(name));
  const future = plans
    .flatMap((plan) => granteesAfterPlan(plan, histories.get(plan.key) ?? [], context))
    .map((holder) => ({ ...holder, kinds: holder.kinds.filter(exists) }));

  const before = computeGrants(present, effectiveIdentities(cluster), context);
  const after = computeGrants(future, effectiveIdentities(context.state), context);
  return [...new Set([...after.keys(), ...before.keys()])].flatMap((subject) =>
    diffGrants(subject, before.get(subject), after.get(subject)),
  );
}

/**
 * A package's revisions after the plan, with their CRDs. Inactive ones count: a family's role covers their CRDs too.
 */
function granteesAfterPlan(
  plan: PackagePlan,
  history: readonly PlannedGrantee[],
  context: PlanContext,
): PlannedGrantee[] {
  const [current, committed] = [desiredRevision(plan), runningRevisionAfter(plan, context.state)];
  if (!hasRoles(current)) return [...history];
  const isNamed = (revision: Revision | undefined) => (other: Revision) =>
    other.metadata.name === revision?.metadata.name;
  const surplus = surplusRevisions(plan.pkg, context.before.revisionsOf(plan.key), [committed, current]);
  const others = history.filter(({ revision }) => !isNamed(current)(revision) && !surplus.includes(revision));
  const owned = history.find(({ revision }) => isNamed(current)(revision))?.kinds ?? [];
  const claimed = activatesNewRevision(plan) || plan.action !== 'switch' ? plan.crds.map(({ name }) => name) : [];
  const holders = [...others, { revision: current, kinds: [...new Set([...owned, ...claimed])], accounts: [] }];
  return holders.map((holder) => ({ ...holder, serves: isNamed(committed)(holder.revision) }));
}

/** Renders the roles of `holders`, and returns the permissions by package key or `Family/…`. */
function computeGrants(
  holders: readonly PlannedGrantee[],
  publishers: Identities,
  { namespace, familyAccess }: PlanContext,
): Map<string, Grant> {
  const grants = new Map<string, Grant>();
  const runs = ({ serves, revision }: PlannedGrantee) => serves && !hasNothingToRun(revision);
  for (const holder of holders.filter(runs)) {
    const { system } = revisionRoleNames(holder.revision.metadata.name);
    const roles = revisionRoles(holder, namespace).roles.filter(({ metadata }) => metadata.name === system);
    grants.set(packageKeyOf(holder.revision), { permissions: flattenPermissions(roles), members: [] });
  }
  const members = holders.filter(({ revision }) => familyOf(revision));
  const subjectOf = ({ revision }: PlannedGrantee) =>
    `Family/${familyOf(revision)} of ${publishers.publisherOf(revision.spec.image)}`;
  for (const [subject, familyMembers] of groupBy(members, subjectOf)) {
    const { roles } = familyRoles(subject, familyMembers, { publishers, access: familyAccess, namespace });
    grants.set(subject, {
      permissions: flattenPermissions(roles),
      members: familyMembers.filter(runs).map(({ revision }) => packageKeyOf(revision)),
    });
  }
  return grants;
}

/** Expands the roles' rules into `group resource verb` triples. */
function flattenPermissions(roles: readonly ClusterRole[]): Set<string> {
  const rules = roles.flatMap((role) => role.rules ?? []);
  return new Set(
    rules.flatMap(({ apiGroups = [], resources = [], verbs }) =>
      apiGroups.flatMap((group) =>
        resources.flatMap((resource) => verbs.map((verb) => `${group} ${resource} ${verb}`)),
      ),
    ),
  );
}

/** What a package or family gains and loses. Empty if neither its permissions nor its members change. */
function diffGrants(subject: string, before: Grant | undefined, after: Grant | undefined): PermissionChange[] {
  const beyond = (one: Iterable<string> = [], other: Iterable<string> = []) => {
    const known = new Set(other);
    return [...one].filter((item) => !known.has(item));
  };
  const [gained, lost] = [
    beyond(after?.permissions, before?.permissions),
    beyond(before?.permissions, after?.permissions),
  ];
  const [joined, left] = [
    beyond(after?.members, before?.members).sort(),
    beyond(before?.members, after?.members).sort(),
  ];
  if ([gained, lost, joined, left].every((list) => list.length === 0)) return [];
  return [
    {
      subject,
      gained: groupIntoRules(gained),
      lost: groupIntoRules(lost),
      ...(subject.startsWith('Family/') && { joined, left }),
    },
  ];
}

/** Groups `group resource verb` triples into one rule for the resources of an API group that have the same verbs. */
function groupIntoRules(permissions: readonly string[]): PermissionRule[] {
  const triples = permissions.map((permission) => permission.split(' '));
  const resources = [...groupBy(triples, ([group, resource]) => `${group} ${resource}`).values()].map((alike) => {
    const [apiGroup = '', resource = ''] = alike[0] ?? [];
    return { apiGroup, resource, verbs: alike.map(([, , verb = '']) => verb) };
  });
  return [...groupBy(resources, ({ apiGroup, verbs }) => `${apiGroup} ${verbs.join()}`).values()].flatMap(
    ([first, ...rest]) =>
      first
        ? [
            {
              apiGroup: first.apiGroup,
              resources: [first, ...rest].map(({ resource }) => resource),
              verbs: first.verbs,
            },
          ]
        : [],
  );
}
