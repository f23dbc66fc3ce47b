// A CustomResourceDefinition as it is on the wire. The Kubernetes client's own type renames several of these fields.
import type { KubeObject, Resource, StringMap } from './kubernetes.ts';

export interface JsonSchema {
  readonly type?: string;
  readonly format?: string;
  readonly description?: string;
  readonly default?: unknown;
  readonly nullable?: boolean;
  readonly enum?: readonly unknown[];
  readonly pattern?: string;
  readonly minimum?: number;
  readonly maximum?: number;
  readonly exclusiveMinimum?: boolean;
  readonly exclusiveMaximum?: boolean;
  readonly multipleOf?: number;
  readonly minLength?: number;
  readonly maxLength?: number;
  readonly minItems?: number;
  readonly maxItems?: number;
  readonly minProperties?: number;
  readonly maxProperties?: number;
  readonly required?: readonly string[];
  readonly properties?: Readonly<Record<string, JsonSchema>>;
  readonly additionalProperties?: JsonSchema | boolean;
  readonly items?: JsonSchema;
  readonly 'x-kubernetes-preserve-unknown-fields'?: boolean;
  readonly 'x-kubernetes-int-or-string'?: boolean;
  readonly 'x-kubernetes-embedded-resource'?: boolean;
  readonly 'x-kubernetes-validations'?: readonly { readonly rule: string; readonly message?: string }[];
  readonly [keyword: string]: unknown;
}

export interface PrinterColumn {
  readonly name: string;
  readonly type: string;
  readonly jsonPath: string;
  readonly priority?: number;
}

export interface CrdVersion {
  readonly name: string;
  readonly served: boolean;
  readonly storage: boolean;
  readonly schema?: { readonly openAPIV3Schema?: JsonSchema };
  readonly subresources?: { readonly status?: object };
  readonly additionalPrinterColumns?: readonly PrinterColumn[];
}

export interface WebhookClientConfig {
  readonly url?: string;
  readonly caBundle?: string;
  readonly service?: {
    readonly name?: string;
    readonly namespace?: string;
    readonly port?: number;
    readonly path?: string;
  };
}

export interface CustomResourceDefinition extends KubeObject {
  readonly spec: {
    readonly group: string;
    readonly scope: string;
    readonly names: {
      readonly kind: string;
      readonly plural: string;
      readonly singular?: string;
      readonly listKind?: string;
      readonly shortNames?: readonly string[];
      readonly categories?: readonly string[];
    };
    readonly versions: readonly CrdVersion[];
    readonly conversion?: {
      readonly strategy: string;
      readonly webhook?: {
        readonly clientConfig?: WebhookClientConfig;
        readonly conversionReviewVersions?: readonly string[];
      };
    };
  };
  readonly status?: {
    readonly storedVersions?: readonly string[];
    readonly conditions?: readonly { type: string; status: string; reason?: string; message?: string }[];
  };
}

/** A CRD without its schemas, which is small enough to keep thousands in memory. */
export interface CrdSummary {
  readonly name: string;
  readonly group: string;
  readonly kind: string;
  readonly plural: string;
  readonly namespaced: boolean;
  readonly versions: readonly Pick<CrdVersion, 'name' | 'served' | 'storage'>[];
  readonly conversionWebhook: boolean;
  readonly labels?: StringMap;
  readonly annotations?: StringMap;
  /** True if the labels and annotations were too large to keep here. They are then only in the full CRD. */
  readonly abridged?: boolean;
}

export function summarizeCrd({ metadata, spec }: CustomResourceDefinition): CrdSummary {
  return {
    name: metadata.name,
    group: spec.group,
    kind: spec.names.kind,
    plural: spec.names.plural,
    namespaced: spec.scope === 'Namespaced',
    versions: spec.versions.map(({ name, served, storage }) => ({ name, served, storage })),
    conversionWebhook: spec.conversion?.strategy === 'Webhook',
    labels: metadata.labels,
    annotations: metadata.annotations,
  };
}

/**
 * The resource at which to read a CRD's objects: the storage version if it is served, as that needs no conversion, or
 * else the first served version. Undefined if no version is served.
 */
export function preferredResource({ group, kind, plural, namespaced, versions }: CrdSummary): Resource | undefined {
  const served = versions.filter((version) => version.served);
  const version = served.find(({ storage }) => storage) ?? served[0];
  return version && { group, version: version.name, kind, plural, namespaced };
}

export function crdNameOf({ plural, group }: Pick<Resource, 'plural' | 'group'>): string {
  return `${plural}.${group}`;
}

/** Splits a CRD's name, `<plural>.<group>`, at the first dot. */
export function splitCrdName(name: string): { plural: string; group: string } {
  const dot = name.indexOf('.');
  return dot < 0 ? { plural: name, group: '' } : { plural: name.slice(0, dot), group: name.slice(dot + 1) };
}
