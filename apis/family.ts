// ProviderFamily: several services of one family, at one version.
import { z } from 'zod';
import { Conditions } from './conditions.ts';
import {
  printerColumn,
  conditionColumn,
  reasonColumn,
  defineKind,
  objectSchema,
  celRules,
  XFAM_GROUP,
} from './kind.ts';
import { StringMap } from './kubernetes.ts';
import { STATE_PREFIX } from './metadata.ts';
import { PullSecrets, RuntimeConfigReference } from './package.ts';

export const SERVICE_PLACEHOLDER = '{service}';

/** Finalizer on a ProviderFamily: keeps the deleted family until its members have been deleted or detached. */
export const FAMILY_FINALIZER = 'xfam.dev/protect-members';
/**
 * Annotation on a ProviderFamily: the version that xfam chose for its spec, as JSON. Once it is written, the members
 * move to that version.
 */
export const FAMILY_CHOICE = `${STATE_PREFIX}choice`;
/**
 * Annotation on a ProviderFamily whose upgrade is held: its UID and a hash of the requested upgrade, so that the
 * upgrade stays held after a restore from a backup.
 */
export const FAMILY_HOLD = `${STATE_PREFIX}held`;
/**
 * Annotation on a member of a ProviderFamily: its service, and the image and settings that the family set on it, as
 * JSON.
 */
export const MEMBERSHIP = `${STATE_PREFIX}membership`;

/** A dotted host and a path, with neither tag nor digest. */
const TEMPLATE = '^[^./{}]+([.][^./{}]+)+(/([a-z0-9._-]|[{]service[}])+)+$';
const TEMPLATE_HINT =
  'must be a repository with {service} in its path and no tag, as in registry.example.com/org/provider-{service}';

/**
 * The fields that a family sets on each member. None has a default, so that a member keeps its own value where the
 * family sets none.
 */
const settings = {
  runtimeConfigRef: RuntimeConfigReference.optional().describe(
    "The DeploymentRuntimeConfig of every member's runtime.",
  ),
  packagePullSecrets: PullSecrets,
  packagePullPolicy: z.enum(['IfNotPresent', 'Always', 'Never']).optional().describe('As on a Provider.'),
  revisionActivationPolicy: z.enum(['Automatic', 'Manual']).optional().describe('As on a Provider.'),
  revisionHistoryLimit: z.int().min(0).optional().describe('As on a Provider.'),
  ignoreCrossplaneConstraints: z.boolean().optional().describe('As on a Provider.'),
  commonLabels: StringMap.optional().describe('Labels for every object that a member installs.'),
  commonAnnotations: StringMap.optional().describe('Annotations for every object that a member installs.'),
};
export const FamilySetting = z.object(settings).keyof();
export type FamilySetting = z.infer<typeof FamilySetting>;

const MemberStatus = z.object({
  name: z.string().describe('The name of its Provider.'),
  package: z.string(),
  service: z.string().optional().describe('Absent for a member that the services share, such as the config provider.'),
  healthy: z.boolean(),
  crds: z.int().describe('How many of its CRDs are installed.'),
  message: z.string().optional().describe('Why it is not healthy, or why it has not left yet.'),
});
export type MemberStatus = z.infer<typeof MemberStatus>;

export const VersionChoice = z.object({
  spec: z.string().describe('The hash of the spec that it was made for.'),
  version: z.string(),
  shared: z.array(z.string()).describe('The members that the services depend on, such as the config provider.'),
  names: StringMap.optional().describe('By repository, the name of the Provider of each member.'),
});
export type VersionChoice = z.infer<typeof VersionChoice>;

const RolloutSettings = z.object({
  steps: z
    .boolean()
    .optional()
    .describe('False moves all members at once. Each is still tried, and rolled back alone.'),
  canary: z
    .string()
    .max(128)
    .optional()
    .describe('The service that moves first. By default, the one with the fewest Synced resources, and at least one.'),
  wait: z
    .string()
    .max(32)
    .regex(/^([0-9]+[smh])+$/)
    .optional()
    .describe("How long each step's resources must stay Synced, such as 5m. By default 30s."),
  tolerance: z
    .string()
    .regex(/^(100|[0-9]{1,2}([.][0-9]{1,3})?)%$/)
    .optional()
    .describe("The share of a member's Synced resources that may fail, such as 10%. By default 5%."),
});

const RolloutStatus = z.object({
  version: z.string(),
  step: z.int().describe('The number of the latest step that has started. 0 while the members are being checked.'),
  kind: z.enum(['checks', 'shared', 'canary', 'wave']),
  members: z.array(z.string()).describe('The Providers of that step.'),
  waiting: z.int().describe('How many Providers have not had their step yet.'),
});
export type RolloutStatus = z.infer<typeof RolloutStatus>;

const FamilyStatus = z.object({
  conditions: Conditions,
  observedGeneration: z.int().optional(),
  version: z
    .string()
    .optional()
    .describe('The version of every member. After a rollback, the one that they went back to.'),
  rollout: RolloutStatus.optional().describe('Present while an upgrade is under way, or has stopped.'),
  choice: VersionChoice.optional().describe('A copy of what xfam chose, for when its annotation is taken off.'),
  members: z.array(MemberStatus).optional(),
  healthyMembers: z.string().optional().describe('Such as 3/4.'),
  crds: z.int().optional().describe('How many CRDs the members have installed.'),
});
export type FamilyStatus = z.infer<typeof FamilyStatus>;

export const ProviderFamily = objectSchema('ProviderFamily', {
  spec: z
    .object({
      package: z
        .string()
        .max(512)
        .refine((text) => new RegExp(TEMPLATE).test(text) && text.includes(SERVICE_PLACEHOLDER), TEMPLATE_HINT)
        .describe('A repository with {service} in it, and no tag.')
        .meta(celRules([`self.matches('${TEMPLATE}') && self.contains('${SERVICE_PLACEHOLDER}')`, TEMPLATE_HINT])),
      version: z
        .string()
        .min(1)
        .max(512)
        .describe(
          'A constraint. The highest version at which every member exists is taken, and kept while it meets the constraint and has every service.',
        ),
      services: z
        .array(
          z
            .string()
            .max(128)
            .regex(/^[a-z0-9]([a-z0-9._-]*[a-z0-9])?$/),
        )
        .min(1)
        .max(1000)
        .describe(
          'What takes the place of {service}. The Provider of a removed service is deleted once its CRDs have no objects.',
        )
        .meta({ 'x-kubernetes-list-type': 'set' }),
      kinds: z
        .array(z.string().min(1).max(253))
        .optional()
        .describe(
          'Globs over CRD names. Members with safe-start get only these kinds and those that a policy names, whatever a catch-all says.',
        ),
      rollout: RolloutSettings.optional().describe('How an upgrade reaches the members that xfam manages.'),
      sleepAfter: z
        .string()
        .max(32)
        .regex(/^(\d+(\.\d+)?(ms|s|m|h))+$/, 'use a duration such as 30m')
        .optional()
        .describe(
          'A member whose kinds have all been empty for this long, such as 30m, has no pod until its next object.',
        ),
      ...settings,
    })
    .refine(({ rollout, services }) => rollout?.canary === undefined || services.includes(rollout.canary), {
      path: ['rollout', 'canary'],
      message: 'must be one of spec.services',
    })
    .meta(
      celRules([
        '!has(self.rollout) || !has(self.rollout.canary) || self.rollout.canary in self.services',
        'rollout.canary must be one of the services',
      ]),
    ),
  // With this default, tools that wait for observedGeneration do not take a new family for a reconciled one.
  status: FamilyStatus.meta({ default: { observedGeneration: -1 } }).optional(),
})
  .describe('Keeps one Provider for each service, and the config provider, at one version.')
  .meta(
    celRules(['size(self.metadata.name) <= 63', 'the name labels the members, so it can have 63 characters at most']),
  );
export type ProviderFamily = z.infer<typeof ProviderFamily>;

export const FAMILIES = defineKind({
  group: XFAM_GROUP,
  version: 'v1alpha1',
  kind: 'ProviderFamily',
  plural: 'providerfamilies',
  categories: ['xfam'],
  columns: [
    conditionColumn('HEALTHY', 'Healthy'),
    reasonColumn('STATE', 'Ready'),
    printerColumn('VERSION', '.status.version'),
    printerColumn('MEMBERS', '.status.healthyMembers'),
    printerColumn('CRDS', '.status.crds'),
    printerColumn('PACKAGE', '.spec.package', 1),
  ],
  schema: ProviderFamily,
});

/** The reasons of a family's Ready condition that a sound change passes through. They are no cause for a warning. */
export const ROUTINE_FAMILY_REASONS: ReadonlySet<string> = new Set([
  'Progressing',
  'CheckingMembers',
  'RollingOut',
  'Deleting',
]);
