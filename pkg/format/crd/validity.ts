// Validates one CRD without an API server.
import { z } from 'zod';
import type { CustomResourceDefinition } from '../../../apis/crd.ts';
import { UserError } from '../../util/errors.ts';
import { count } from '../../util/text.ts';
import { formatPath } from './field-path.ts';
import { compareSchemas } from './schema-changes.ts';
import { convertsByWebhook, storageVersionName, findVersion } from './spec.ts';
import { schemaProblems } from './structural.ts';

const Label = z.string().regex(/^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$/, 'use lower-case letters, digits and hyphens');

const Column = z.object({
  name: z.string().min(1),
  type: z.enum(['integer', 'number', 'string', 'boolean', 'date']),
  jsonPath: z.string().startsWith('.'),
});

const Conversion = z.discriminatedUnion('strategy', [
  z.object({ strategy: z.literal('None').optional(), webhook: z.null('goes with the strategy Webhook').optional() }),
  z.object({
    strategy: z.literal('Webhook'),
    // The installer fills in clientConfig.
    webhook: z.object({
      conversionReviewVersions: z
        .array(z.string())
        .refine((all) => all.some((it) => /^v1(beta1)?$/.test(it)), 'needs v1'),
    }),
  }),
]);

/** The fields that reading a package has not checked already. */
const Spec = z.object({
  group: z.string().includes('.', { error: 'needs a dot' }),
  names: z.object({
    singular: Label.or(z.literal('')).nullish(),
    shortNames: z.array(Label).nullish(),
    categories: z.array(Label).nullish(),
  }),
  versions: z.array(z.object({ additionalPrinterColumns: z.array(Column).nullish() })),
  conversion: Conversion.nullish(),
  preserveUnknownFields: z.literal(false, 'cannot be true').nullish(),
});

/** Why the API server would refuse the CRD, in clauses. Throws a UserError if a schema cannot even be decoded. */
export function crdProblems({ metadata, spec }: CustomResourceDefinition): string[] {
  const { group, names, versions } = spec;
  const issues = Spec.safeParse(spec).error?.issues ?? [];
  const problems = issues.map(({ path, message }) => `spec.${path.join('.')}: ${message}`);
  const storage = versions.filter((version) => version.storage).length;
  if (storage !== 1) problems.push(`it has ${count(storage, 'storage version')}, and needs exactly one`);
  if (new Set(versions.map(({ name }) => name)).size < versions.length) problems.push('it has a version twice');
  if (names.listKind === names.kind) problems.push('its kind and listKind are the same');
  if (/(^|\.)(k8s|kubernetes)\.io$/.test(group) && !metadata.annotations?.['api-approved.kubernetes.io']) {
    problems.push('its group belongs to Kubernetes, so it needs the annotation api-approved.kubernetes.io');
  }
  return [...problems, ...versions.flatMap(({ name, schema }) => versionProblems(name, schema?.openAPIV3Schema))];
}

function versionProblems(name: string, schema: unknown): string[] {
  if (!schema) return [`version ${name} has no schema`];
  try {
    return schemaProblems(schema).map((problem) => `in ${name}, ${problem}`);
  } catch (error) {
    throw error instanceof UserError ? new UserError(`in ${name}, ${error.message}`) : error;
  }
}

/**
 * A field in which a served version differs from the stored one, if no webhook converts between them. The API server
 * then changes only an object's apiVersion, and drops what the other schema lacks.
 */
export function unconvertedField(crd: CustomResourceDefinition): string | undefined {
  if (convertsByWebhook(crd)) return undefined;
  const storage = storageVersionName(crd);
  for (const { name, schema } of crd.spec.versions.filter((version) => version.served && !version.storage)) {
    const changes = compareSchemas(schema?.openAPIV3Schema, findVersion(crd, storage)?.schema?.openAPIV3Schema);
    const lossy = changes.find(({ code }) => ['FieldAdded', 'FieldRemoved', 'FieldRetyped'].includes(code));
    if (lossy) return `${name} and ${storage} differ in ${formatPath(lossy.path)}`;
  }
  return undefined;
}
