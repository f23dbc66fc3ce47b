// Builds CRDs whose schemas matter.
import type { CrdVersion, CustomResourceDefinition, JsonSchema } from '../../apis/crd.ts';

type Spec = CustomResourceDefinition['spec'];

export const TEXT: JsonSchema = { type: 'string' };
export const OPEN: JsonSchema = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };

/** Conversion as a package declares it. */
export const WEBHOOK: Partial<Spec> = {
  conversion: {
    strategy: 'Webhook',
    webhook: { clientConfig: { service: { path: '/convert' } }, conversionReviewVersions: ['v1'] },
  },
};

export function object(properties: Record<string, JsonSchema>, required?: readonly string[]): JsonSchema {
  return { type: 'object', properties, required };
}

export function list(items: JsonSchema): JsonSchema {
  return { type: 'array', items };
}

export function map(values: JsonSchema): JsonSchema {
  return { type: 'object', additionalProperties: values };
}

export function version(name: string, fields: Record<string, JsonSchema>): CrdVersion {
  return {
    name,
    served: true,
    storage: false,
    schema: { openAPIV3Schema: object(fields) },
    subresources: { status: {} },
  };
}

/** The last version is the stored one. */
export function bucketCrd(versions: readonly CrdVersion[], spec: Partial<Spec> = {}): CustomResourceDefinition {
  const { group = 's3.acme.io', names = { kind: 'Bucket', plural: 'buckets' } } = spec;
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${names.plural}.${group}` },
    spec: {
      group,
      names,
      scope: 'Cluster',
      versions: versions.map((one) => ({ ...one, storage: one === versions.at(-1) })),
      ...spec,
    },
  };
}
