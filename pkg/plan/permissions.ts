// What a forecast means for the providers' permissions, from the roles that the RBAC manager would render.
import type { ClusterRole } from '../../apis/builtin.ts';
import { packageKeyOf, servingRevision, type Revision } from '../../apis/revision.ts';
import { surplusRevisions } from '../lifecycle/revisions.ts';
import { granteesIn } from '../rbac/cluster.ts';
import { familyRoles } from '../rbac/family.ts';
import { familyOf } from '../rbac/membership.ts';
import { revisionRoleNames, revisionRoles, type Grantee } from '../rbac/revision.ts';
import { hasNothingToRun } from '../runtime/settings.ts';
import type { Identities } from '../solver/identity.ts';
import { groupBy } from '../util/collections.ts';
import { revisionFor, servingAfter, takesOver, type Course } from './course.ts';
import type { Forecast } from './forecast.ts';
import type { CrdChange, PermissionChange, Rule } from './model.ts';
import { identitiesIn, type Scene } from './scene.ts';

/** What one subject may do, as `group resource verb`, and which packages' pods that is. */
interface Grant {
  readonly permissions: ReadonlySet<string>;
  readonly members: readonly string[];
}

interface Holder extends Grantee {
  readonly serves: boolean;
}

/** A package's own role and its family's are told apart, which keeps the result linear in the size of a family. */
export function permissionChanges({ courses }: Forecast, crds: readonly CrdChange[], scene: Scene): PermissionChange[] {
  const { cluster } = scene;
  const isServing = (revision: Revision) => servingRevision(cluster.revisionsOf(packageKeyOf(revision))) === revision;
  const present = granteesIn(cluster.snapshot).map((grantee) => ({ ...grantee, serves: isServing(grantee.revision) }));
  const histories = groupBy(present, ({ revision }) => packageKeyOf(revision));
  const named = (action: CrdChange['action']) =>
    new Set(crds.filter((crd) => crd.action === action).map(({ name }) => name));
  const [added, removed] = [named('add'), named('remove')];
  const exists = (name: string) => added.has(name) || (cluster.crds.has(name) && !removed.has(name));
  const future = courses
    .flatMap((course) => holdersAfter(course, histories.get(course.key) ?? [], scene))
    .map((holder) => ({ ...holder, kinds: holder.kinds.filter(exists) }));

  const before = grantsOf(present, identitiesIn(cluster.objects, cluster.manager), scene);
  const after = grantsOf(future, scene.identities, scene);
  return [...new Set([...after.keys(), ...before.keys()])].flatMap((subject) =>
    changeOf(subject, before.get(subject), after.get(subject)),
  );
}

/** Earlier revisions count: a family keeps a kind that an upgrade dropped for as long as one of them owns it. */
function holdersAfter(course: Course, history: readonly Holder[], scene: Scene): Holder[] {
  const [current, serving] = [revisionFor(course), servingAfter(course, scene)];
  if (current?.kind !== 'ProviderRevision') return [...history];
  const isNamed = (revision: Revision | undefined) => (other: Revision) =>
    other.metadata.name === revision?.metadata.name;
  const surplus = surplusRevisions(
    course.pkg,
    history.map(({ revision }) => revision),
    [serving, current],
  );
  const others = history.filter(({ revision }) => !isNamed(current)(revision) && !surplus.includes(revision));
  const owned = history.find(({ revision }) => isNamed(current)(revision))?.kinds ?? [];
  const claimed = takesOver(course) || course.heading !== 'switch' ? course.crds.map(({ name }) => name) : [];
  const holders = [...others, { revision: current, kinds: [...new Set([...owned, ...claimed])], accounts: [] }];
  return holders.map((holder) => ({ ...holder, serves: isNamed(serving)(holder.revision) }));
}

function grantsOf(
  holders: readonly Holder[],
  publishers: Identities,
  { namespace, familyAccess }: Scene,
): Map<string, Grant> {
  const grants = new Map<string, Grant>();
  const runs = ({ serves, revision }: Holder) => serves && !hasNothingToRun(revision);
  for (const holder of holders.filter(runs)) {
    const { system } = revisionRoleNames(holder.revision.metadata.name);
    const roles = revisionRoles(holder, namespace).roles.filter(({ metadata }) => metadata.name === system);
    grants.set(packageKeyOf(holder.revision), { permissions: permissionsIn(roles), members: [] });
  }
  const members = holders.filter(({ revision }) => familyOf(revision));
  const subjectOf = ({ revision }: Holder) =>
    `Family/${familyOf(revision)} of ${publishers.publisherOf(revision.spec.image)}`;
  for (const [subject, circle] of groupBy(members, subjectOf)) {
    const { roles } = familyRoles(subject, circle, { publishers, access: familyAccess, namespace });
    grants.set(subject, {
      permissions: permissionsIn(roles),
      members: circle.filter(runs).map(({ revision }) => packageKeyOf(revision)),
    });
  }
  return grants;
}

function permissionsIn(roles: readonly ClusterRole[]): Set<string> {
  const rules = roles.flatMap((role) => role.rules ?? []);
  return new Set(
    rules.flatMap(({ apiGroups = [], resources = [], verbs }) =>
      apiGroups.flatMap((group) =>
        resources.flatMap((resource) => verbs.map((verb) => `${group} ${resource} ${verb}`)),
      ),
    ),
  );
}

function changeOf(subject: string, before: Grant | undefined, after: Grant | undefined): PermissionChange[] {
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
    { subject, gained: rulesOf(gained), lost: rulesOf(lost), ...(subject.startsWith('Family/') && { joined, left }) },
  ];
}

/** One rule for the resources of a group that have the same verbs. */
function rulesOf(permissions: readonly string[]): Rule[] {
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
