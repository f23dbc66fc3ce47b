// The API groups in which no package may define a kind, and in which no provider is granted one.

const KUBERNETES_DOMAINS = ['k8s.io', 'kubernetes.io'];

/** Crossplane's own groups. They are listed singly, as providers also use crossplane.io, such as nop.crossplane.io. */
const MANAGER_GROUPS: ReadonlySet<string> = new Set([
  'crossplane.io',
  'apiextensions.crossplane.io',
  'meta.pkg.crossplane.io',
  'ops.crossplane.io',
  'pkg.crossplane.io',
  'protection.crossplane.io',
  'secrets.crossplane.io',
]);

/** Why a package may not claim `group`, as a clause such as "the API group apps belongs to Kubernetes". */
export function reservedGroupProblem(group: string): string | undefined {
  const owner = reservedGroupOwner(group.toLowerCase());
  return owner && `the API group ${group === '' ? '""' : group} belongs to ${owner}`;
}

function reservedGroupOwner(group: string): string | undefined {
  if (MANAGER_GROUPS.has(group)) return 'Crossplane';
  if (group === 'xfam.dev') return 'xfam';
  const builtIn = !group.includes('.') || KUBERNETES_DOMAINS.some((domain) => `.${group}`.endsWith(`.${domain}`));
  return builtIn ? 'Kubernetes' : undefined;
}
