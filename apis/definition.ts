// Turns a kind's schema into its CustomResourceDefinition.
import { z } from 'zod';
import type { CustomResourceDefinition, JsonSchema } from './crd.ts';
import type { Kind } from './kind.ts';

const AGE = { name: 'AGE', type: 'date', jsonPath: '.metadata.creationTimestamp' };

/** Converts the kind's zod schema to the OpenAPI schema of its CRD. */
export function buildOpenApiSchema(kind: Kind): JsonSchema {
  const schema = toStructuralSchema(z.toJSONSchema(kind.schema, { io: 'input', target: 'openapi-3.0' }) as JsonSchema);
  const { required, ...rest } = schema;
  const common = { apiVersion: { type: 'string' }, kind: { type: 'string' }, metadata: { type: 'object' } };
  const own = required?.filter((field) => !(field in common)) ?? [];
  return { ...rest, properties: { ...schema.properties, ...common }, ...(own.length > 0 ? { required: own } : {}) };
}

/** Builds the cluster-scoped, single-version CRD that xfam installs for the kind. */
export function buildCrd(kind: Kind): CustomResourceDefinition {
  const { group, plural, categories, shortNames } = kind;
  const schema = buildOpenApiSchema(kind);
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: 'Cluster',
      names: {
        kind: kind.kind,
        listKind: `${kind.kind}List`,
        plural,
        singular: kind.kind.toLowerCase(),
        ...(categories && { categories }),
        ...(shortNames && { shortNames }),
      },
      versions: [
        {
          name: kind.version,
          served: true,
          storage: true,
          additionalPrinterColumns: [...(kind.columns ?? []), AGE],
          ...(schema.properties?.['status'] && { subresources: { status: {} } }),
          schema: { openAPIV3Schema: schema },
        },
      ],
    },
  };
}

/** Rewrites a JSON Schema from zod into the structural schema that the API server requires of a CRD. */
function toStructuralSchema(schema: JsonSchema): JsonSchema {
  const { properties, items, additionalProperties, propertyNames: _names, minimum, maximum, ...rest } = schema;
  const values = typeof additionalProperties === 'object' ? additionalProperties : undefined;
  const open = values !== undefined && values.type === undefined;
  const fields = Object.entries(properties ?? {}).map(([name, field]) => [name, toStructuralSchema(field)] as const);
  return {
    ...rest,
    ...(rest.type === 'integer' && { format: 'int64' }),
    ...(minimum !== undefined && minimum > Number.MIN_SAFE_INTEGER && { minimum }),
    ...(maximum !== undefined && maximum < Number.MAX_SAFE_INTEGER && { maximum }),
    ...(fields.length > 0 && { properties: Object.fromEntries(fields) }),
    ...(items && { items: toStructuralSchema(items) }),
    ...(open
      ? { 'x-kubernetes-preserve-unknown-fields': true }
      : values && { additionalProperties: toStructuralSchema(values) }),
  };
}
