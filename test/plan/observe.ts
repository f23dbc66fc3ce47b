// What a cluster really has, and what a plan says that it will have, in one shape. Shares no code with the planner.
import { CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, CRDS, DEPLOYMENTS, type ClusterRole } from '../../apis/builtin.ts';
import { providerKey, PROVIDERS } from '../../apis/package.ts';
import { PROVIDER_REVISIONS } from '../../apis/revision.ts';
import type { PermissionRule, Plan } from '../../pkg/command/plan/model.ts';
import type { TestSandbox } from '../support/sandbox.ts';
import { stateWith } from '../support/state.ts';

export interface Observed {
  /** By name: the image that runs. */
  readonly packages: Record<string, string>;
  /** By name: its spec. */
  readonly crds: Record<string, string>;
  readonly crdCount: number;
  readonly pods: Record<string, { template: string; pods: number; memoryBytes: number }>;
  /** By package, and for `family`: `group resource verb`. */
  readonly permissions: Record<string, string[]>;
}

/** Stands for a value that must differ from the one before. */
const NEW = 'new';

/** All that has `org` in its name. */
export async function observe({ kube, namespace }: TestSandbox, org: string): Promise<Observed> {
  const [providers, revisions, crds, deployments, roles, bindings] = await Promise.all([
    kube.objects(PROVIDERS).list(),
    kube.objects(PROVIDER_REVISIONS).list(),
    kube.objects(CRDS).list(),
    kube.objects(DEPLOYMENTS).list({ namespace }),
    kube.objects(CLUSTER_ROLES).list(),
    kube.objects(CLUSTER_ROLE_BINDINGS).list(),
  ]);
  const ours = ({ metadata }: { metadata: { name: string } }) => metadata.name.includes(org);
  const committed = providers.filter(ours).flatMap(({ metadata: { name } }) => {
    const revision = stateWith({ revisions }).committedRevision(providerKey(name));
    return revision ? [{ name, revision }] : [];
  });
  const bound = roles.filter((role) =>
    bindings.some(({ roleRef, subjects }) => roleRef.name === role.metadata.name && subjects?.length),
  );
  const granted = (prefix: string) => permissionsOf(bound.filter(({ metadata }) => metadata.name.startsWith(prefix)));
  const permissions = [
    ...committed.map(
      ({ name, revision }) => [name, granted(`crossplane:provider:${revision.metadata.name}:system`)] as const,
    ),
    ['family', granted(`xfam:family:provider-family-${org}:`)] as const,
  ];
  return {
    packages: Object.fromEntries(committed.map(({ name, revision }) => [name, revision.spec.image])),
    crds: Object.fromEntries(crds.filter(ours).map(({ metadata, spec }) => [metadata.name, JSON.stringify(spec)])),
    crdCount: crds.length,
    pods: Object.fromEntries(
      deployments
        .filter((one) => ours(one) && one.spec?.replicas !== 0)
        .map(({ spec }) => {
          const pods = spec?.replicas ?? 1;
          const mebibytes = Number.parseInt(spec?.template.spec?.containers[0]?.resources?.requests?.['memory'] ?? '0');
          const load = { template: JSON.stringify(spec?.template), pods, memoryBytes: pods * mebibytes * 2 ** 20 };
          return [spec?.selector.matchLabels?.['pkg.crossplane.io/provider'], load];
        }),
    ),
    permissions: Object.fromEntries(permissions.filter(([, list]) => list.length > 0)),
  };
}

function permissionsOf(roles: readonly ClusterRole[]): string[] {
  const rules = roles.flatMap((role) => role.rules ?? []);
  return flatten(
    rules.flatMap(({ apiGroups = [], resources = [], verbs }) =>
      apiGroups.map((apiGroup) => ({ apiGroup, resources, verbs })),
    ),
  );
}

function flatten(rules: readonly PermissionRule[]): string[] {
  const all = rules.flatMap(({ apiGroup, resources, verbs }) =>
    resources.flatMap((it) => verbs.map((verb) => `${apiGroup} ${it} ${verb}`)),
  );
  return [...new Set(all)].sort();
}

/** `before`, changed in just the ways that `plan` lists. */
export function predicted(before: Observed, plan: Plan): Observed {
  const { packages, crds, pods, permissions } = structuredClone(before);
  const nameOf = (subject: string) => (subject.startsWith('Family/') ? 'family' : subject.replace('Provider/', ''));
  for (const { name, to } of plan.packages.filter(({ outcome }) => outcome === 'proceeds')) {
    if (to) packages[name] = to.reference;
    else delete packages[name];
  }
  for (const { action, name } of plan.crds) {
    if (action === 'add' || action === 'change') crds[name] = NEW;
    if (action === 'remove') delete crds[name];
  }
  for (const { action, package: key, after } of plan.pods) {
    if (after.pods === 0) delete pods[nameOf(key)];
    else pods[nameOf(key)] = { ...after, template: action === 'scale' ? (pods[nameOf(key)]?.template ?? NEW) : NEW };
  }
  for (const { subject, gained, lost } of plan.permissions) {
    const [name, gone] = [nameOf(subject), flatten(lost)];
    permissions[name] = [...(permissions[name] ?? []), ...flatten(gained)].filter((it) => !gone.includes(it)).sort();
    if (permissions[name].length === 0) delete permissions[name];
  }
  return { packages, crds, crdCount: plan.totals.crds.after, pods, permissions };
}

/** `after`, with `NEW` for the specs and templates that differ from `before`. */
export function actual(before: Observed, after: Observed): Observed {
  const marked = (value: string, earlier: string | undefined) => (value === earlier ? value : NEW);
  return {
    ...after,
    crds: Object.fromEntries(Object.entries(after.crds).map(([name, spec]) => [name, marked(spec, before.crds[name])])),
    pods: Object.fromEntries(
      Object.entries(after.pods).map(([name, load]) => [
        name,
        { ...load, template: marked(load.template, before.pods[name]?.template) },
      ]),
    ),
  };
}
