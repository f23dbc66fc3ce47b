// The record of a migration. It is kept in a ConfigMap, so this is a stored format: add optional fields only, and
// give any other change a new version.
import { z } from 'zod';
import { ActivationPolicy } from './activation-policy.ts';
import { ObjectMeta } from './kubernetes.ts';
import { LockDependency } from './lock.ts';

export const MIGRATION_VERSION = 1;

/** An object as a user would write it. */
const Written = z.looseObject({ apiVersion: z.string(), kind: z.string(), metadata: ObjectMeta });

export const WrittenPackage = Written.extend({
  spec: z.looseObject({ package: z.string(), revisionActivationPolicy: z.string().optional() }),
});
export type WrittenPackage = z.infer<typeof WrittenPackage>;

const MigrationMember = z.object({
  provider: WrittenPackage,
  /** Absent for a dependency that the template does not match, such as the config provider. */
  service: z.string().optional(),
  /** From 0. A member depends on lower layers alone. */
  layer: z.int(),
  /** The monolith's CRDs that it takes over. */
  inherits: z.array(z.string()),
  /** It was there before the migration, so a rollback leaves it. */
  adopted: z.boolean(),
  /** Whether it is to have a Deployment. */
  runs: z.boolean(),
});
export type MigrationMember = z.infer<typeof MigrationMember>;

const Dependent = z.object({
  package: WrittenPackage,
  /** What its Lock entry listed. */
  dependencies: z.array(LockDependency),
});
export type Dependent = z.infer<typeof Dependent>;

const Inventory = z.object({
  /** How many ConfigMaps list the objects. */
  chunks: z.int(),
  objects: z.int(),
  synced: z.int(),
  /** The UID of each CRD that has a successor. */
  crds: z.record(z.string(), z.string()),
  /** Those of them that held objects. */
  occupied: z.array(z.string()),
});
export type Inventory = z.infer<typeof Inventory>;

const MigrationTrim = z.object({
  /** In the order to write them. */
  policies: z.array(ActivationPolicy),
  /** Those of them that existed, as they were before the migration. */
  replaced: z.array(ActivationPolicy),
  /** The monolith's CRDs that members take over only to remove them. */
  removed: z.array(z.string()),
});
export type MigrationTrim = z.infer<typeof MigrationTrim>;

export const Migration = z.object({
  version: z.literal(MIGRATION_VERSION),
  /** A GitOps tool makes the changes of a `gitops` migration, and owns this record too. */
  mode: z.enum(['direct', 'gitops']),
  template: z.string(),
  monolith: z.object({
    provider: WrittenPackage,
    uid: z.string(),
    digest: z.string().optional(),
    /** Where `spec.package` names no registry: the reference with the registry that Crossplane 1 filled in. */
    image: z.string().optional(),
    runs: z.boolean(),
    /** CRDs that it owned without control, as an earlier version of it left them. */
    dropped: z.array(z.string()),
  }),
  members: z.array(MigrationMember),
  /** The DeploymentRuntimeConfig that is made for the members, where the monolith's will not do. */
  runtimeConfig: Written.optional(),
  /** With --trim, where a member has safe-start. */
  trim: MigrationTrim.optional(),
  /** The packages that depend on the monolith. */
  dependents: z.array(Dependent),
  /** The names of the finished steps, of the rollback while `rollingBack`. */
  done: z.array(z.string()),
  rollingBack: z.boolean().optional(),
  /** What the plan could not read of the Compositions, where the user has agreed to drop kinds regardless. */
  acceptedUnread: z.array(z.string()).optional(),
  backup: z.string().optional(),
  inventory: Inventory.optional(),
  /** Set before the first member is activated: from then on the CRDs may be the family's. */
  activated: z.boolean().optional(),
  /** When the family was first seen healthy. */
  healthyAt: z.iso.datetime().optional(),
  /** Set while no controller is known to run. */
  downSince: z.iso.datetime().optional(),
  /** The length of the outages that are over. */
  downtimeMs: z.number().optional(),
});
export type Migration = z.infer<typeof Migration>;
