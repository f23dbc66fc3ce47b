// ProviderRevision and ConfigurationRevision: one digest of a package.
import { z } from 'zod';
import { Conditions } from './conditions.ts';
import { column, conditionColumn, defineKind, objectOf, PKG_GROUP } from './kind.ts';
import { controllerOf } from './kubernetes.ts';
import { annotationOf, DIGEST, isAnchored, PACKAGE_LABEL, RECORDED_META } from './marks.ts';
import { PackageMeta } from './package-meta.ts';
import { AppliedImageConfigs, inheritedFields, legacyFields, packageKey, runtimeFields } from './package.ts';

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

export const ProviderRevision = objectOf('ProviderRevision', {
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

export const ConfigurationRevision = objectOf('ConfigurationRevision', {
  spec: z.object(specFields),
  status: z.object(statusFields).optional(),
}).describe('One digest of a Configuration. The manager makes these.');
export type ConfigurationRevision = z.infer<typeof ConfigurationRevision>;

export type Revision = ProviderRevision | ConfigurationRevision;

const shared = { group: PKG_GROUP, version: 'v1', categories: ['crossplane', 'pkgrev'] };
const health = conditionColumn('HEALTHY', 'RevisionHealthy');
const details = [
  column('IMAGE', '.spec.image'),
  column('STATE', '.spec.desiredState'),
  column('REVISION', '.spec.revision', 1),
  column('DEP-FOUND', '.status.foundDependencies', 1),
  column('DEP-INSTALLED', '.status.installedDependencies', 1),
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

export function isActive(revision: Revision): boolean {
  return revision.spec.desiredState === 'Active';
}

/** The name of a revision's package: its controller's or, once the garbage collector took that off, its label's. */
export function packageNameOf(revision: Revision): string {
  return controllerOf(revision)?.name ?? revision.metadata.labels?.[PACKAGE_LABEL] ?? '';
}

export function packageKeyOf(revision: Revision): string {
  return packageKey(revision.kind === 'ProviderRevision' ? 'Provider' : 'Configuration', packageNameOf(revision));
}

/** The part of a package's meta document that its revision records. */
export const RecordedMeta = PackageMeta.pick({ dependencies: true, capabilities: true, crossplaneConstraint: true });
export type RecordedMeta = z.infer<typeof RecordedMeta>;

/** Undefined for a revision that Crossplane made and xfam has not read yet. */
export function recordedMetaOf(revision: Revision): RecordedMeta | undefined {
  try {
    return RecordedMeta.parse(JSON.parse(annotationOf(revision, RECORDED_META) ?? ''));
  } catch {
    return undefined;
  }
}

/**
 * The one revision of a package that runs, or is taking over. Anchoring a revision is what commits to it, so among
 * the anchored ones the newest wins. An Active revision that xfam has never handled is Crossplane's, and serves too.
 */
export function servingRevision<R extends Revision>(revisions: readonly R[]): R | undefined {
  const newestFirst = revisions.toSorted((a, b) => b.spec.revision - a.spec.revision);
  const foreign = (revision: R) => isActive(revision) && annotationOf(revision, DIGEST) === undefined;
  return newestFirst.find(isAnchored) ?? newestFirst.find(foreign);
}
