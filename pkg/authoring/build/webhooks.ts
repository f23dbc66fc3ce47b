// Divides a monolith's admission webhooks among the members, because only the runtime that has a kind can serve that
// kind's webhook.
import { z } from 'zod';
import { CONFIG } from '../../format/family/template.ts';
import type { CrdIdentity, PartitionMember, Partition } from './partition.ts';

const Rule = z.looseObject({ apiGroups: z.array(z.string()).default([]), resources: z.array(z.string()).default([]) });
type Rule = z.infer<typeof Rule>;

export const WebhookConfiguration = z.looseObject({
  webhooks: z.array(z.looseObject({ name: z.string(), rules: z.array(Rule).default([]) })).default([]),
});
export type WebhookConfiguration = z.infer<typeof WebhookConfiguration>;

/**
 * The webhook configurations, narrowed to one member's kinds. Rules for kinds that are not the provider's own, such as
 * Pods, go to the config provider, which every installation has.
 */
export function memberWebhooks(
  member: PartitionMember<CrdIdentity>,
  configurations: readonly WebhookConfiguration[],
  { members, leftOut }: Partition<CrdIdentity>,
): WebhookConfiguration[] {
  const everyCrd = member.service === CONFIG ? [...members, ...leftOut].flatMap(({ crds }) => crds) : undefined;
  const share = (rule: Rule) =>
    everyCrd && narrowRule(rule, everyCrd).length === 0 ? [rule] : narrowRule(rule, member.crds);
  return configurations
    .map((configuration) => ({
      ...configuration,
      webhooks: configuration.webhooks
        .map((webhook) => ({ ...webhook, rules: webhook.rules.flatMap(share) }))
        .filter(({ rules }) => rules.length > 0),
    }))
    .filter(({ webhooks }) => webhooks.length > 0);
}

/** Rewrites an admission rule as one rule for each API group, naming only those of `crds` that the rule covers. */
function narrowRule(rule: Rule, crds: readonly CrdIdentity[]): Rule[] {
  const byGroup = new Map<string, Set<string>>();
  for (const { group, plural } of crds) {
    if (!rule.apiGroups.includes(group) && !rule.apiGroups.includes('*')) continue;
    for (const resource of rule.resources) {
      const [name = '', subresource] = resource.split('/');
      if (name !== plural && name !== '*') continue;
      const resources = byGroup.get(group) ?? new Set();
      // `*/*` covers the resource itself too, which `things/*` does not.
      if (subresource === undefined || resource === '*/*') resources.add(plural);
      if (subresource !== undefined) resources.add(`${plural}/${subresource}`);
      byGroup.set(group, resources);
    }
  }
  return [...byGroup].map(([group, resources]) => ({ ...rule, apiGroups: [group], resources: [...resources] }));
}
