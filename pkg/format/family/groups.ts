// Derives from a provider's API groups which service each belongs to by default.
import { CONFIG } from './template.ts';

export interface GroupedKind {
  readonly group: string;
  readonly kind: string;
}

/**
 * Removes the label `m` with which Crossplane marks a group of namespaced kinds: `ec2.aws.m.upbound.io` gives
 * `ec2.aws.upbound.io`.
 */
function withoutNamespacedMarker(group: string): string {
  return group.replace(/(^|\.)m\./, '$1');
}

const isUnder = (group: string, parent: string) => group.endsWith(`.${parent}`);

/**
 * Returns a function that maps a variant of an API group, such as its namespaced twin, to the base group. Besides `m`,
 * providers have markers of their own, as in `cloud.grafana.o.crossplane.io`. A label counts as a marker if two groups
 * differ only by that label, unless it could name a parent service, as `network` does in `door.network.example.org`.
 */
export function twinResolver(all: readonly GroupedKind[]): (group: string) => string {
  const groups = new Set(all.map(({ group }) => withoutNamespacedMarker(group)));
  const domainOfMarked = new Map<string, string>();
  for (const labels of [...groups].map((group) => group.split('.'))) {
    for (let at = 1; at < labels.length - 2; at++) {
      const [marked, domain] = [labels.slice(at).join('.'), labels.slice(at + 1).join('.')];
      if (groups.has(marked) || !groups.has(labels.toSpliced(at, 1).join('.'))) continue;
      const couldBeNested = [...groups].some((group) => group === domain || isUnder(domain, group));
      if (labels[at]?.length === 1 || !couldBeNested) domainOfMarked.set(marked, domain);
    }
  }
  return (group) => {
    const plain = withoutNamespacedMarker(group);
    const [marked, domain] = [...domainOfMarked].find(([suffix]) => isUnder(plain, suffix)) ?? [];
    return marked ? `${plain.slice(0, -marked.length)}${domain}` : plain;
  };
}

/**
 * The API groups of the config provider: the parent of all other groups, and the group of the ProviderConfig. Where
 * each service has its own ProviderConfig, those groups stay with their services.
 */
export function rootGroups(kinds: readonly GroupedKind[]): string[] {
  const plainGroup = twinResolver(kinds);
  const distinct = (some: readonly GroupedKind[]) => [...new Set(some.map(({ group }) => plainGroup(group)))];
  const groups = distinct(kinds);
  const configured = distinct(kinds.filter(({ kind }) => /^(Cluster)?ProviderConfig$/.test(kind)));
  const isRoot = (group: string) => {
    const children = groups.filter((other) => isUnder(other, group)).length;
    if (configured.includes(group)) return configured.length === 1 || children > 0;
    return children > 0 && children === groups.length - 1;
  };
  return groups.filter(isRoot).sort();
}

/** The default service of an API group: its labels before the root group, or else its first label. */
export function serviceOfGroup(group: string, roots: readonly string[]): string {
  const plain = withoutNamespacedMarker(group);
  if (roots.includes(plain)) return CONFIG;
  const root = roots.find((parent) => isUnder(plain, parent));
  return root ? plain.slice(0, -root.length - 1).replaceAll('.', '-') : plain.replace(/\..*/, '');
}
