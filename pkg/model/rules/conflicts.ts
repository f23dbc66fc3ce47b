// Finds ActivationRules that would hold their revisions for ever.
import type { ActivationRule, Requirement } from '../../../apis/activation-rule.ts';
import { PKG_GROUP } from '../../../apis/kind.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import { readRecordedMeta, type Revision } from '../../../apis/revision.ts';
import { sourceOf } from '../../client/oci/reference.ts';
import { closure } from '../../util/collections.ts';
import { listOf } from '../../util/text.ts';
import { covers, selects } from './enforcement.ts';
import { describeRequirement } from './requirement.ts';

export interface Conflict {
  readonly reason: 'Contradiction' | 'Deadlock';
  readonly message: string;
}

interface Wait {
  readonly requirement: Requirement;
  /** A rule that holds a revision which must run before `requirement` can be met. */
  readonly holder: ActivationRule;
}

/** The conflict of each rule that has one, by the rule's name. `namespace` is where the providers' Deployments are. */
export function findRuleConflicts(
  rules: readonly ActivationRule[],
  revisions: readonly Revision[],
  namespace: string,
): Map<string, Conflict> {
  const waits = new Map(rules.map((rule) => [rule, findWaits(rule, rules, revisions, namespace)]));
  const conflicts = new Map<string, Conflict>();
  for (const rule of rules) {
    const conflict = findContradiction(rule, rules, revisions, namespace) ?? findDeadlock(rule, waits);
    if (conflict) conflicts.set(rule.metadata.name, conflict);
  }
  return conflicts;
}

/** Finds other rules that select the same revisions as `rule`, and require another status of the same condition. */
function findContradiction(
  rule: ActivationRule,
  rules: readonly ActivationRule[],
  revisions: readonly Revision[],
  namespace: string,
): Conflict | undefined {
  const subject = (one: Requirement) =>
    JSON.stringify([apiGroup(one), one.kind, one.namespace ?? namespace, one.name, one.condition]);
  const sentences = rules.flatMap((other) => {
    const opposed = other.spec.requires.find((theirs) =>
      rule.spec.requires.some((own) => subject(own) === subject(theirs) && own.status !== theirs.status),
    );
    if (!opposed || !selectorsOverlap(rule, other, revisions)) return [];
    return `ActivationRule ${other.metadata.name} wants ${describeRequirement(opposed)} for the same revisions.`;
  });
  if (sentences.length === 0) return undefined;
  return { reason: 'Contradiction', message: `${sentences.join(' ')} Change or delete one of the rules.` };
}

function selectorsOverlap(
  { spec: a }: ActivationRule,
  { spec: b }: ActivationRule,
  revisions: readonly Revision[],
): boolean {
  const both = (revision: Revision) => selects(a.selector, revision) && selects(b.selector, revision);
  return covers(a.selector, b.selector) || covers(b.selector, a.selector) || revisions.some(both);
}

/** Finds a requirement of `rule` that depends, directly or through other rules, on a revision that `rule` holds. */
function findDeadlock(rule: ActivationRule, waits: ReadonlyMap<ActivationRule, readonly Wait[]>): Conflict | undefined {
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

/** Pairs each requirement of `rule` with every rule that holds a revision which the requirement depends on. */
function findWaits(
  rule: ActivationRule,
  rules: readonly ActivationRule[],
  revisions: readonly Revision[],
  namespace: string,
): Wait[] {
  return rule.spec.requires.flatMap((requirement) => {
    const direct = revisions.filter((revision) => needsRevision(requirement, revision, namespace));
    const needed = [...closure(direct, (revision) => dependencyRevisions(revision, revisions))];
    const holders = rules.filter(({ spec }) => needed.some((revision) => selects(spec.selector, revision)));
    return holders.map((holder) => ({ requirement, holder }));
  });
}

/**
 * Whether `requirement` can be met only after `revision` is active: it names the revision, its package, its Deployment
 * or one of its objects.
 */
function needsRevision(requirement: Requirement, revision: Revision, namespace: string): boolean {
  const { kind, name, condition, status } = requirement;
  if (status !== 'True') return false;
  if (apiGroup(requirement) === PKG_GROUP) {
    const named =
      packageKeyOf(revision) === `${kind}/${name}` || (kind === revision.kind && name === revision.metadata.name);
    return named && condition !== undefined;
  }
  if (kind === 'Deployment')
    return name === revision.metadata.name && (requirement.namespace ?? namespace) === namespace;
  return revision.status?.objectRefs?.some((object) => object.kind === kind && object.name === name) ?? false;
}

function dependencyRevisions(revision: Revision, revisions: readonly Revision[]): Revision[] {
  const sources = readRecordedMeta(revision)?.dependencies.map((dependency) => dependency.package) ?? [];
  return revisions.filter(({ spec }) => sources.includes(sourceOf(spec.image)));
}

function apiGroup({ apiVersion }: Requirement): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf('/')));
}
