// How a custom kind is declared: one schema gives its type, its parser and its CRD.
import { z } from 'zod';
import type { PrinterColumn } from './crd.ts';
import { ObjectMeta, type KubeObject, type Resource } from './kubernetes.ts';

export const PKG_GROUP = 'pkg.crossplane.io';
export const XFAM_GROUP = 'xfam.dev';

/** A cluster-scoped kind whose CRD xfam ships. */
export interface Kind<T extends KubeObject = KubeObject> extends Resource<T> {
  readonly schema: z.ZodType<T>;
  readonly parse: (raw: unknown) => T;
  readonly categories?: readonly string[];
  readonly shortNames?: readonly string[];
  readonly columns?: readonly PrinterColumn[];
}

/** `stored` reads objects from a cluster, where a CRD of Crossplane's may allow more than the schema. */
export function defineKind<T extends KubeObject>(
  kind: Omit<Kind<T>, 'parse' | 'namespaced'>,
  stored = kind.schema,
): Kind<T> {
  return {
    ...kind,
    namespaced: false,
    parse: (raw) => stored.safeParse(raw).data ?? stored.parse(withSafeIntegers(raw)),
  };
}

/** The API server takes any int64. Beyond what a double holds, every one of them means "no limit". */
function withSafeIntegers(raw: unknown): unknown {
  const { MIN_SAFE_INTEGER: least, MAX_SAFE_INTEGER: most } = Number;
  return JSON.parse(JSON.stringify(raw), (_key, value: unknown) =>
    typeof value === 'number' ? Math.min(most, Math.max(least, value)) : value,
  );
}

/** The schema of an object of `kind`, with `fields` beside its metadata. */
export function objectOf<const K extends string, F extends z.ZodRawShape>(kind: K, fields: F) {
  return z.object({ apiVersion: z.string(), kind: z.literal(kind), metadata: ObjectMeta, ...fields });
}

export function column(name: string, jsonPath: string, priority?: number): PrinterColumn {
  return { name, type: 'string', jsonPath, ...(priority === undefined ? {} : { priority }) };
}

export function conditionColumn(name: string, type: string): PrinterColumn {
  return column(name, `.status.conditions[?(@.type=='${type}')].status`);
}

/** Metadata for a schema: CEL rules that the API server enforces, each with its message. */
export function rules(...list: readonly (readonly [rule: string, message: string])[]) {
  return { 'x-kubernetes-validations': list.map(([rule, message]) => ({ rule, message })) };
}
