// Which service an API group belongs to, before any rule.
import { CONFIG } from './template.ts';

export interface GroupedKind {
  readonly group: string;
  readonly kind: string;
}

/** Crossplane's marker for the namespaced twin of a group: `ec2.aws.m.upbound.io` gives `ec2.aws.upbound.io`. */
function withoutNamespacedMarker(group: string): string {
  return group.replace(/(^|\.)m\./, '$1');
}

const isUnder = (group: string, parent: string) => group.endsWith(`.${parent}`);

/**
 * Gives the group that a twin stands beside, and any other as it is. Providers have markers of their own, as in
 * `cloud.grafana.o.crossplane.io`. A label is one if some group differs from another by it alone, unless it could be a
 * level of nested services, as `network` is in `door.network.example.org`.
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
 * The groups of the config provider: the one that all others stand under, and the one with the ProviderConfig. Where
 * each service has a ProviderConfig of its own, these stay with their services.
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

/** The labels before the root group, or else the first label. */
export function serviceOfGroup(group: string, roots: readonly string[]): string {
  const plain = withoutNamespacedMarker(group);
  if (roots.includes(plain)) return CONFIG;
  const root = roots.find((parent) => isUnder(plain, parent));
  return root ? plain.slice(0, -root.length - 1).replaceAll('.', '-') : plain.replace(/\..*/, '');
}
