// Finds ActivationRules that can never let their revisions through.
import type { ActivationRule, Requirement } from '../../../apis/activation-rule.ts';
import { PKG_GROUP } from '../../../apis/kind.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import { recordedMetaOf, type Revision } from '../../../apis/revision.ts';
import { sourceOf } from '../../client/oci/reference.ts';
import { closure } from '../../util/collections.ts';
import { listOf } from '../../util/text.ts';
import { describeRequirement } from './requirement.ts';
import { covers, selects } from './selector.ts';

export interface Conflict {
  readonly reason: 'Contradiction' | 'Deadlock';
  readonly message: string;
}

interface Wait {
  readonly requirement: Requirement;
  /** The rule that holds what the requirement waits for. */
  readonly holder: ActivationRule;
}

/** By rule name. `namespace` is the manager's, where runtimes are. */
export function conflictsOf(
  rules: readonly ActivationRule[],
  revisions: readonly Revision[],
  namespace: string,
): Map<string, Conflict> {
  const waits = new Map(rules.map((rule) => [rule, waitsOf(rule, rules, revisions, namespace)]));
  const conflicts = new Map<string, Conflict>();
  for (const rule of rules) {
    const conflict = contradiction(rule, rules, revisions, namespace) ?? deadlock(rule, waits);
    if (conflict) conflicts.set(rule.metadata.name, conflict);
  }
  return conflicts;
}

function contradiction(
  rule: ActivationRule,
  rules: readonly ActivationRule[],
  revisions: readonly Revision[],
  namespace: string,
): Conflict | undefined {
  const subject = (one: Requirement) =>
    JSON.stringify([groupOf(one), one.kind, one.namespace ?? namespace, one.name, one.condition]);
  const sentences = rules.flatMap((other) => {
    const opposed = other.spec.requires.find((theirs) =>
      rule.spec.requires.some((own) => subject(own) === subject(theirs) && own.status !== theirs.status),
    );
    if (!opposed || !overlap(rule, other, revisions)) return [];
    return `ActivationRule ${other.metadata.name} wants ${describeRequirement(opposed)} for the same revisions.`;
  });
  if (sentences.length === 0) return undefined;
  return { reason: 'Contradiction', message: `${sentences.join(' ')} Change or delete one of the rules.` };
}

function overlap({ spec: a }: ActivationRule, { spec: b }: ActivationRule, revisions: readonly Revision[]): boolean {
  const both = (revision: Revision) => selects(a.selector, revision) && selects(b.selector, revision);
  return covers(a.selector, b.selector) || covers(b.selector, a.selector) || revisions.some(both);
}

function deadlock(rule: ActivationRule, waits: ReadonlyMap<ActivationRule, readonly Wait[]>): Conflict | undefined {
  for (const { requirement, holder } of waits.get(rule) ?? []) {
    const reached = closure([holder], (next) => waits.get(next)?.map((wait) => wait.holder) ?? []);
    if (!reached.has(rule)) continue;
    const others = listOf([...reached].filter((other) => other !== rule).map(({ metadata }) => metadata.name));
    const cause =
      holder === rule ? 'this rule itself holds that back' : `that is held by ${others}, which waits for this rule`;
    const message = `It waits for ${describeRequirement(requirement)}, but ${cause}. Narrow a selector.`;
    return { reason: 'Deadlock', message };
  }
  return undefined;
}

function waitsOf(
  rule: ActivationRule,
  rules: readonly ActivationRule[],
  revisions: readonly Revision[],
  namespace: string,
): Wait[] {
  return rule.spec.requires.flatMap((requirement) => {
    const direct = revisions.filter((revision) => mustRunFor(requirement, revision, namespace));
    const needed = [...closure(direct, (revision) => dependenciesOf(revision, revisions))];
    const holders = rules.filter(({ spec }) => needed.some((revision) => selects(spec.selector, revision)));
    return holders.map((holder) => ({ requirement, holder }));
  });
}

/** Whether a requirement can only be met once this revision has been let through. */
function mustRunFor(requirement: Requirement, revision: Revision, namespace: string): boolean {
  const { kind, name, condition, status } = requirement;
  if (status !== 'True') return false;
  if (groupOf(requirement) === PKG_GROUP) {
    const named =
      packageKeyOf(revision) === `${kind}/${name}` || (kind === revision.kind && name === revision.metadata.name);
    return named && condition !== undefined;
  }
  if (kind === 'Deployment')
    return name === revision.metadata.name && (requirement.namespace ?? namespace) === namespace;
  return revision.status?.objectRefs?.some((object) => object.kind === kind && object.name === name) ?? false;
}

function dependenciesOf(revision: Revision, revisions: readonly Revision[]): Revision[] {
  const sources = recordedMetaOf(revision)?.dependencies.map((dependency) => dependency.package) ?? [];
  return revisions.filter(({ spec }) => sources.includes(sourceOf(spec.image)));
}

function groupOf({ apiVersion }: Requirement): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf('/')));
}
