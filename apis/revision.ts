// ProviderRevision and ConfigurationRevision: one digest of a package.
import { z } from 'zod';
import { Conditions } from './conditions.ts';
import { printerColumn, conditionColumn, defineKind, objectSchema, PKG_GROUP } from './kind.ts';
import { controllerOf } from './kubernetes.ts';
import {
  annotationOf,
  COMMITTED_AT,
  DIGEST,
  jsonAnnotationOf,
  PACKAGE_LABEL,
  RECORDED_META,
  COMMITTED_UID,
} from './metadata.ts';
import { PackageMeta } from './package-meta.ts';
import { AppliedImageConfigs, inheritedFields, legacyFields, runtimeFields } from './package.ts';

export const ObjectReference = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  name: z.string(),
  uid: z.string().optional(),
});
export type ObjectReference = z.infer<typeof ObjectReference>;

const specFields = {
  image: z.string().describe("The package's spec.package, verbatim."),
  desiredState: z.string().describe('Active, Inactive, or empty while it is staged.'),
  revision: z.int().describe('Its place in the history. The current revision has the highest.'),
  ...inheritedFields,
};

const statusFields = {
  conditions: Conditions,
  objectRefs: z.array(ObjectReference).optional().describe('The objects of the package.'),
  foundDependencies: z.int().optional(),
  installedDependencies: z.int().optional(),
  invalidDependencies: z.int().optional(),
  capabilities: z.array(z.string()).optional(),
  resolvedImage: z.string().optional().describe('The image after ImageConfig rewrites.'),
  appliedImageConfigRefs: AppliedImageConfigs,
};

const tlsFields = {
  tlsServerSecretName: z.string().optional(),
  tlsClientSecretName: z.string().optional(),
};

export const ProviderRevision = objectSchema('ProviderRevision', {
  spec: z.object({ ...specFields, ...runtimeFields, ...tlsFields }),
  status: z.object({ ...statusFields, ...tlsFields }).optional(),
}).describe('One digest of a Provider. The manager makes these.');

const StoredProviderRevision = ProviderRevision.extend({
  spec: ProviderRevision.shape.spec.extend(legacyFields),
  status: ProviderRevision.shape.status
    .unwrap()
    .extend({ permissionRequests: z.array(z.unknown()).optional() })
    .optional(),
});
export type ProviderRevision = z.infer<typeof StoredProviderRevision>;

export const ConfigurationRevision = objectSchema('ConfigurationRevision', {
  spec: z.object(specFields),
  status: z.object(statusFields).optional(),
}).describe('One digest of a Configuration. The manager makes these.');
export type ConfigurationRevision = z.infer<typeof ConfigurationRevision>;

const FunctionRevision = objectSchema('FunctionRevision', ProviderRevision.pick({ spec: true, status: true }).shape);

export type Revision = ProviderRevision | ConfigurationRevision | z.infer<typeof FunctionRevision>;

const shared = { group: PKG_GROUP, version: 'v1', categories: ['crossplane', 'pkgrev'] };
const health = conditionColumn('HEALTHY', 'RevisionHealthy');
const details = [
  printerColumn('IMAGE', '.spec.image'),
  printerColumn('STATE', '.spec.desiredState'),
  printerColumn('REVISION', '.spec.revision', 1),
  printerColumn('DEP-FOUND', '.status.foundDependencies', 1),
  printerColumn('DEP-INSTALLED', '.status.installedDependencies', 1),
];

export const PROVIDER_REVISIONS = defineKind<ProviderRevision>(
  {
    ...shared,
    kind: 'ProviderRevision',
    plural: 'providerrevisions',
    schema: ProviderRevision,
    columns: [health, conditionColumn('RUNTIME', 'RuntimeHealthy'), ...details],
  },
  StoredProviderRevision,
);

export const CONFIGURATION_REVISIONS = defineKind({
  ...shared,
  kind: 'ConfigurationRevision',
  plural: 'configurationrevisions',
  schema: ConfigurationRevision,
  columns: [health, ...details],
});

export const FUNCTION_REVISIONS = defineKind({
  ...shared,
  kind: 'FunctionRevision',
  plural: 'functionrevisions',
  schema: FunctionRevision,
});

export function isActive(revision: Revision): boolean {
  return revision.spec.desiredState === 'Active';
}

/** The name of a revision's package: its controller's or, once the garbage collector took that off, its label's. */
export function packageNameOf(revision: Revision): string {
  return controllerOf(revision)?.name ?? revision.metadata.labels?.[PACKAGE_LABEL] ?? '';
}

/** The part of a package's meta document that its revision records. */
export const RecordedMeta = PackageMeta.pick({ dependencies: true, capabilities: true, crossplaneConstraint: true });
export type RecordedMeta = z.infer<typeof RecordedMeta>;

/** Undefined for a revision that Crossplane made and xfam has not read yet. */
export function recordedMetaOf(revision: Revision): RecordedMeta | undefined {
  return jsonAnnotationOf(revision, RECORDED_META, RecordedMeta);
}

/** Crossplane keeps no digest on its revisions, so xfam has yet to read such a one. */
export function isUnread(revision: Revision): boolean {
  return annotationOf(revision, DIGEST) === undefined;
}

/**
 * Whether the revision has been the running one. Crossplane lists the objects of a revision that it has run. A revision
 * that xfam adopted while it ran has a recorded UID and no time of commit.
 */
export function hasRun(revision: Revision | undefined): boolean {
  if (!revision) return false;
  return isUnread(revision)
    ? revision.spec.desiredState === 'Inactive' && Boolean(revision.status?.objectRefs?.length)
    : [COMMITTED_AT, COMMITTED_UID].some((key) => annotationOf(revision, key) !== undefined);
}
