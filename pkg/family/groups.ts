// Which service an API group belongs to, before any rule.
import { CONFIG } from './spec.ts';

export interface GroupedKind {
  readonly group: string;
  readonly kind: string;
}

/** The group that a namespaced twin stands beside: `ec2.aws.m.upbound.io` gives `ec2.aws.upbound.io`. */
export function withoutTwinMark(group: string): string {
  return group.replace(/(^|\.)m\./, '$1');
}

const isUnder = (group: string, parent: string) => group.endsWith(`.${parent}`);

/**
 * The groups of the config provider: the one that all others stand under, and the one with the ProviderConfig. Where
 * each service has a ProviderConfig of its own, these stay with their services.
 */
export function rootGroups(kinds: readonly GroupedKind[]): string[] {
  const distinct = (some: readonly GroupedKind[]) => [...new Set(some.map(({ group }) => withoutTwinMark(group)))];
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
  const plain = withoutTwinMark(group);
  if (roots.includes(plain)) return CONFIG;
  const root = roots.find((parent) => isUnder(plain, parent));
  return root ? plain.slice(0, -root.length - 1).replaceAll('.', '-') : plain.replace(/\..*/, '');
}
