// ProviderRevision and ConfigurationRevision: one digest of a package.
import { z } from 'zod';
import { Conditions } from './conditions.ts';
import { printerColumn, conditionColumn, defineKind, objectSchema, PKG_GROUP } from './kind.ts';
import { controllerOf } from './kubernetes.ts';
import {
  annotationOf,
  COMMITTED_AT,
  DIGEST,
  parseJsonAnnotation,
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
  revision: z
    .int()
    .describe('The number of this revision in the history of its package. The current revision has the highest.'),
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
}).describe('One digest of a Provider. The package manager creates these.');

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
}).describe('One digest of a Configuration. The package manager creates these.');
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

/**
 * The name of a revision's package, from its controller reference or, if the garbage collector has removed that, from
 * its label.
 */
export function packageNameOf(revision: Revision): string {
  return controllerOf(revision)?.name ?? revision.metadata.labels?.[PACKAGE_LABEL] ?? '';
}

/** The part of a package's meta document that its revision records. */
export const RecordedMeta = PackageMeta.pick({ dependencies: true, capabilities: true, crossplaneConstraint: true });
export type RecordedMeta = z.infer<typeof RecordedMeta>;

/**
 * The dependencies and capabilities in the revision's annotation. Undefined for a revision of Crossplane's whose
 * package xfam has not downloaded yet.
 */
export function readRecordedMeta(revision: Revision): RecordedMeta | undefined {
  return parseJsonAnnotation(revision, RECORDED_META, RecordedMeta);
}

/**
 * True for a revision that Crossplane created and whose package xfam has not downloaded yet. Only xfam records the
 * digest.
 */
export function lacksDigestAnnotation(revision: Revision): boolean {
  return annotationOf(revision, DIGEST) === undefined;
}

/**
 * Whether the revision has been the running revision before. xfam annotates such a revision. One of Crossplane's must
 * be Inactive and list objects in its status.
 */
export function hasRunBefore(revision: Revision | undefined): boolean {
  if (!revision) return false;
  return lacksDigestAnnotation(revision)
    ? revision.spec.desiredState === 'Inactive' && Boolean(revision.status?.objectRefs?.length)
    : [COMMITTED_AT, COMMITTED_UID].some((key) => annotationOf(revision, key) !== undefined);
}
