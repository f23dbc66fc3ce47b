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

/**
 * Declares a cluster-scoped kind. `stored` is the schema for parsing objects from a cluster, if Crossplane's CRD allows
 * more fields than `kind.schema` does.
 */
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

/**
 * Clamps every number to JavaScript's safe integers. The API server accepts any int64, which zod would reject, and a
 * value that large only ever means "no limit".
 */
function withSafeIntegers(raw: unknown): unknown {
  const { MIN_SAFE_INTEGER: least, MAX_SAFE_INTEGER: most } = Number;
  return JSON.parse(JSON.stringify(raw), (_key, value: unknown) =>
    typeof value === 'number' ? Math.min(most, Math.max(least, value)) : value,
  );
}

/** The zod schema of an object of `kind`: apiVersion, kind, metadata and `fields`. */
export function objectSchema<const K extends string, F extends z.ZodRawShape>(kind: K, fields: F) {
  return z.object({ apiVersion: z.string(), kind: z.literal(kind), metadata: ObjectMeta, ...fields });
}

/** A column of `kubectl get`. With a `priority` above 0, only `-o wide` shows it. */
export function printerColumn(name: string, jsonPath: string, priority?: number): PrinterColumn {
  return { name, type: 'string', jsonPath, ...(priority === undefined ? {} : { priority }) };
}

/** A column of `kubectl get` that shows the status of the condition `type`. */
export function conditionColumn(name: string, type: string): PrinterColumn {
  return printerColumn(name, `.status.conditions[?(@.type=='${type}')].status`);
}

/** Schema metadata with CEL validation rules, each with the message that the API server gives when it fails. */
export function celRules(...list: readonly (readonly [rule: string, message: string])[]) {
  return { 'x-kubernetes-validations': list.map(([rule, message]) => ({ rule, message })) };
}

export function reasonColumn(name: string, type: string): PrinterColumn {
  return printerColumn(name, `.status.conditions[?(@.type=='${type}')].reason`);
}
