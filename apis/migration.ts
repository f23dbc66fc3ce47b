// The record of a migration. It is kept in a ConfigMap, so this is a stored format: add optional fields only, and
// give any other change a new version.
import { z } from 'zod';
import { ActivationPolicy } from './activation-policy.ts';
import { ObjectMeta } from './kubernetes.ts';
import { LockDependency } from './lock.ts';

export const MIGRATION_VERSION = 1;

/** An object as a user would write it, without status or the metadata that the API server assigns. */
const Written = z.looseObject({ apiVersion: z.string(), kind: z.string(), metadata: ObjectMeta });

export const WrittenPackage = Written.extend({
  spec: z.looseObject({ package: z.string(), revisionActivationPolicy: z.string().optional() }),
});
export type WrittenPackage = z.infer<typeof WrittenPackage>;

const MigrationMember = z.object({
  provider: WrittenPackage,
  /** Absent for a dependency that the template does not match, such as the config provider. */
  service: z.string().optional(),
  /** The order of installation, from 0. A member depends only on members of lower layers. */
  layer: z.int(),
  /** The names of the monolith's CRDs that this member takes over. */
  inherits: z.array(z.string()),
  /** True if the Provider existed before the migration. A rollback then does not delete it. */
  adopted: z.boolean(),
  /** Whether the member gets a Deployment. */
  runs: z.boolean(),
});
export type MigrationMember = z.infer<typeof MigrationMember>;

const Dependent = z.object({
  package: WrittenPackage,
  /** The dependencies that its Lock entry had before the migration, for a rollback. */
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
  /** The names of the CRDs in `crds` that had objects. */
  occupied: z.array(z.string()),
});
export type Inventory = z.infer<typeof Inventory>;

const MigrationTrim = z.object({
  /** The activation policies to write, in order. */
  policies: z.array(ActivationPolicy),
  /** The policies that those replace, as they were before the migration. */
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
    /** CRDs that an earlier version of the monolith installed, and that it still owns but does not control. */
    dropped: z.array(z.string()),
  }),
  members: z.array(MigrationMember),
  /** The DeploymentRuntimeConfig that is made for the members, if they cannot use the monolith's. */
  runtimeConfig: Written.optional(),
  /** Set with --trim, if a member has the capability safe-start. */
  trim: MigrationTrim.optional(),
  /** The packages that depend on the monolith. */
  dependents: z.array(Dependent),
  /** The names of the finished steps. While `rollingBack` is set, they are the rollback's steps. */
  done: z.array(z.string()),
  rollingBack: z.boolean().optional(),
  /** What the plan could not read of the Compositions, where the user has agreed to drop kinds regardless. */
  acceptedUnread: z.array(z.string()).optional(),
  backup: z.string().optional(),
  inventory: Inventory.optional(),
  /** Set before the first member is activated: from then on, members may control the CRDs. */
  activated: z.boolean().optional(),
  /** When the family was first seen healthy. */
  healthyAt: z.iso.datetime().optional(),
  /** Set while no controller is known to run. */
  downSince: z.iso.datetime().optional(),
  /** The total time without a controller so far, not counting the outage since `downSince`. */
  downtimeMs: z.number().optional(),
});
export type Migration = z.infer<typeof Migration>;
