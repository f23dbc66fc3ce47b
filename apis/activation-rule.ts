// ActivationRule: holds revisions back until what they need is ready.
import { z } from 'zod';
import { Conditions } from './conditions.ts';
import { printerColumn, conditionColumn, defineKind, objectSchema, celRules, XFAM_GROUP } from './kind.ts';

// Every list and string is bounded, because the API server refuses a CEL rule whose cost it cannot bound.
const MAX_ITEMS = 16;
const boundedString = (max: number) => z.string().min(1).max(max);

const Expression = z
  .object({
    key: boundedString(317),
    operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']),
    values: z.array(z.string().max(63)).max(MAX_ITEMS).optional(),
  })
  .meta(
    celRules([
      "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
      'In and NotIn need values; Exists and DoesNotExist take none',
    ]),
  );
export type Expression = z.infer<typeof Expression>;

const LABELS_AGREE = `!has(self.matchLabels) || !has(self.matchExpressions) || self.matchExpressions.all(e,
  !(e.key in self.matchLabels) || e.operator == 'Exists' ||
  (e.operator != 'DoesNotExist' && has(e.values) && (self.matchLabels[e.key] in e.values) == (e.operator == 'In')))`;

const EXPRESSIONS_AGREE = `!has(self.matchExpressions) || self.matchExpressions.all(a, self.matchExpressions.all(b,
  a.key != b.key || (a.operator == 'Exists' ? b.operator != 'DoesNotExist' :
  a.operator != 'In' || !has(a.values) || b.operator == 'Exists' ||
  (b.operator != 'DoesNotExist' && has(b.values) && a.values.exists(v, (v in b.values) == (b.operator == 'In'))))))`;

const Selector = z
  .object({
    matchLabels: z.record(z.string(), z.string().max(63)).meta({ maxProperties: MAX_ITEMS }).optional(),
    matchExpressions: z.array(Expression).max(8).optional(),
  })
  .meta(
    celRules(
      [LABELS_AGREE, 'matchExpressions rule out what matchLabels ask for'],
      [EXPRESSIONS_AGREE, 'two matchExpressions rule each other out'],
    ),
  );
export type Selector = z.infer<typeof Selector>;

const Requirement = z
  .object({
    apiVersion: boundedString(317).regex(/^([a-z0-9][-a-z0-9.]*[/])?[a-z0-9][-a-z0-9]*$/),
    kind: boundedString(63),
    namespace: boundedString(63)
      .regex(/^[a-z0-9][-a-z0-9]*$/)
      .optional()
      .describe("For a namespaced kind. The manager's own unless given."),
    name: boundedString(253),
    condition: boundedString(316)
      .optional()
      .describe('The type of a status condition. Without one, the object need only exist.'),
    status: z.enum(['True', 'False', 'Unknown']).default('True').describe('The status that the condition must have.'),
  })
  .meta(celRules(["has(self.condition) || self.status == 'True'", 'a status needs a condition']));
export type Requirement = z.infer<typeof Requirement>;

const REQUIREMENTS_AGREE = `self.all(a, self.all(b, a.status == b.status || !has(a.condition) || !has(b.condition) ||
  a.condition != b.condition || a.name != b.name || a.kind != b.kind || a.apiVersion != b.apiVersion ||
  (has(a.__namespace__) ? a.__namespace__ : '') != (has(b.__namespace__) ? b.__namespace__ : '')))`;

const RevisionState = z.object({
  name: z.string(),
  uid: z.string().optional(),
  state: z
    .enum(['Released', 'Held', 'InGracePeriod', 'Suspended', 'WouldHold', 'WouldSuspend'])
    .describe('What the rule does to the revision. Released means that it may run; under BootstrapOnly that is final.'),
  bootstrapped: z.boolean().optional().describe('True once the rule has let the revision start.'),
});
export type RevisionState = z.infer<typeof RevisionState>;

const RuleStatus = z.object({
  conditions: Conditions,
  observedGeneration: z.int().optional(),
  unmetSince: z.string().meta({ format: 'date-time' }).optional().describe('When the grace period began.'),
  requirements: z
    .array(z.object({ requirement: z.string(), met: z.boolean(), message: z.string().optional() }))
    .optional()
    .describe('One entry for each of spec.requires.'),
  revisions: z.array(RevisionState).optional().describe('The selected revisions that run, or that would run next.'),
});
export type RuleStatus = z.infer<typeof RuleStatus>;

export const ActivationRule = objectSchema('ActivationRule', {
  spec: z.object({
    selector: Selector.describe('Selects revisions by their labels. An empty one selects all.'),
    requires: z
      .array(Requirement)
      .min(1)
      .max(MAX_ITEMS)
      .describe('All must be met. A missing object or condition is unmet.')
      .meta(celRules([REQUIREMENTS_AGREE, 'two requirements ask for different statuses of one condition'])),
    enforcement: z
      .enum(['BootstrapOnly', 'Continuous'])
      .default('BootstrapOnly')
      .describe('BootstrapOnly holds a revision until it first starts. Continuous also scales its runtime to zero.'),
    gracePeriod: boundedString(32)
      .regex(/^([0-9]+([.][0-9]+)?(ms|s|m|h))+$/)
      .default('30s')
      .describe('How long requirements may be unmet before Continuous acts.'),
    dryRun: z.boolean().default(false).describe('Only report what the rule would hold.'),
  }),
  status: RuleStatus.optional(),
}).describe('Holds revisions back until the things that they need are ready.');
export type ActivationRule = z.infer<typeof ActivationRule>;

export const ACTIVATION_RULES = defineKind({
  group: XFAM_GROUP,
  version: 'v1alpha1',
  kind: 'ActivationRule',
  plural: 'activationrules',
  categories: ['xfam'],
  columns: [
    conditionColumn('READY', 'Ready'),
    conditionColumn('SATISFIED', 'Satisfied'),
    printerColumn('ENFORCEMENT', '.spec.enforcement'),
    printerColumn('DRY-RUN', '.spec.dryRun'),
  ],
  schema: ActivationRule,
});
