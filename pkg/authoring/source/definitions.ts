// CRDs and XRDs in one form, so that one set of checks serves both.
import { z } from 'zod';
import type { CustomResourceDefinition, JsonSchema } from '../../../apis/crd.ts';
import { XRDS } from '../../../apis/installed.ts';
import type { Unstructured } from '../../../apis/kubernetes.ts';
import { shaped } from '../../client/oci/errors.ts';
import { CRD } from '../../format/xpkg/document.ts';

const Names = z.looseObject({ kind: z.string(), plural: z.string() });
const Schema = z.custom<JsonSchema>();
const flag = z.boolean().nullish().transform(Boolean);

const Xrd = z.object({
  spec: z.object({
    group: z.string(),
    scope: z.string().nullish(),
    names: Names,
    claimNames: Names.nullish(),
    conversion: z.looseObject({ strategy: z.string().default('None') }).nullish(),
    versions: z.array(
      z.looseObject({
        name: z.string(),
        served: flag,
        referenceable: flag,
        schema: z.object({ openAPIV3Schema: Schema.optional() }).nullish(),
      }),
    ),
  }),
});

export interface ApiDefinition extends CustomResourceDefinition {
  /** The kind of an XRD's claim. */
  readonly claim?: string;
}

/**
 * A CRD as it is, or for an XRD the CRD that Crossplane derives from it, without the fields that Crossplane adds.
 * Undefined for any other kind.
 */
export function toApiDefinition(object: Unstructured): ApiDefinition | undefined {
  if (object.kind === CRD.kind) return object as Unstructured & CustomResourceDefinition;
  if (object.kind !== XRDS.kind) return undefined;
  const { claimNames, scope, conversion, versions, ...spec } = shaped(Xrd, object, 'it').spec;
  return {
    ...CRD,
    metadata: object.metadata,
    claim: claimNames?.kind,
    spec: {
      ...spec,
      scope: scope ?? (object.apiVersion.endsWith('/v1') ? 'LegacyCluster' : 'Namespaced'),
      conversion: conversion ?? undefined,
      versions: versions.map(({ referenceable, schema, ...version }) => ({
        ...version,
        storage: referenceable,
        schema: { openAPIV3Schema: schema?.openAPIV3Schema && compositeSchema(schema.openAPIV3Schema) },
      })),
    },
  };
}

/**
 * The parts of an XRD's schema that Crossplane copies into the composite's CRD. A mistake in any other part has no
 * effect.
 */
function compositeSchema(schema: JsonSchema): JsonSchema {
  const [rules, preserve] = ['x-kubernetes-validations', 'x-kubernetes-preserve-unknown-fields'] as const;
  const part = (name: string): JsonSchema => {
    const { properties, required, oneOf, ...rest } = schema.properties?.[name] ?? {};
    const preserves = (name === 'spec' && rest[preserve]) || undefined;
    return { type: 'object', properties, required, oneOf, [rules]: rest[rules], [preserve]: preserves };
  };
  return { type: 'object', [rules]: schema[rules], properties: { spec: part('spec'), status: part('status') } };
}
