// What every Kubernetes object has in common.
import { z } from 'zod';

export const StringMap = z.record(z.string(), z.string());
export type StringMap = z.infer<typeof StringMap>;

export const OwnerReference = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  name: z.string(),
  uid: z.string(),
  controller: z.boolean().optional(),
  blockOwnerDeletion: z.boolean().optional(),
});
export type OwnerReference = z.infer<typeof OwnerReference>;

/** The fields that the API server assigns are absent from an object that is not stored yet. */
export const ObjectMeta = z.object({
  name: z.string(),
  namespace: z.string().optional(),
  uid: z.string().optional(),
  resourceVersion: z.string().optional(),
  generation: z.number().optional(),
  creationTimestamp: z.string().nullish(),
  deletionTimestamp: z.string().optional(),
  labels: StringMap.optional(),
  annotations: StringMap.optional(),
  finalizers: z.array(z.string()).optional(),
  ownerReferences: z.array(OwnerReference).optional(),
  managedFields: z
    .array(
      z.looseObject({
        manager: z.string().optional(),
        subresource: z.string().optional(),
        fieldsV1: z.record(z.string(), z.unknown()).optional(),
      }),
    )
    .optional(),
});
export type ObjectMeta = z.infer<typeof ObjectMeta>;

export interface KubeObject {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: ObjectMeta;
}

/** An object of any kind, with the fields that xfam does not know left as they are. */
export type Unstructured = KubeObject & Readonly<Record<string, unknown>>;

/** Where the API server serves a kind, and how to read its objects. */
export interface Resource<T extends KubeObject = Unstructured> {
  readonly group: string;
  readonly version: string;
  readonly kind: string;
  readonly plural: string;
  readonly namespaced: boolean;
  /** Throws on an object of another shape. Built-in kinds have none: the API server guarantees theirs. */
  readonly parse?: (raw: unknown) => T;
}

export const NameReference = z.object({ name: z.string() });
export type NameReference = z.infer<typeof NameReference>;

export function apiVersionOf({ group, version }: Pick<Resource, 'group' | 'version'>): string {
  return group === '' ? version : `${group}/${version}`;
}

/** The resource name of a kind with a regular plural: Provider gives providers, and Policy gives policies. */
export function pluralOf(kind: string): string {
  return `${kind.toLowerCase().replace(/y$/, 'ie')}s`;
}

/** Whether the object has a deletionTimestamp, and so is terminating. */
export function isDeleting(object: KubeObject): boolean {
  return object.metadata.deletionTimestamp !== undefined;
}

/** The names of the field managers that have written any part of the object's spec. */
export function specFieldManagers({ metadata }: KubeObject): string[] {
  return (metadata.managedFields ?? []).flatMap(({ manager = '', fieldsV1 }) =>
    fieldsV1?.['f:spec'] === undefined ? [] : [manager],
  );
}

export function ownersOf(object: KubeObject): readonly OwnerReference[] {
  return object.metadata.ownerReferences ?? [];
}

/** The owner reference with `controller: true`, if the object has one. */
export function controllerOf(object: KubeObject): OwnerReference | undefined {
  return ownersOf(object).find((owner) => owner.controller === true);
}

export function isOwnedBy(object: KubeObject, owner: KubeObject): boolean {
  return ownersOf(object).some(({ uid }) => uid === owner.metadata.uid);
}

/**
 * An owner reference to `owner`. If `controller` is given, the reference has that flag and `blockOwnerDeletion`;
 * otherwise it has neither.
 */
export function referenceTo(owner: KubeObject, controller?: boolean): OwnerReference {
  const { apiVersion, kind, metadata } = owner;
  const reference = { apiVersion, kind, name: metadata.name, uid: metadata.uid ?? '' };
  return controller === undefined ? reference : { ...reference, controller, blockOwnerDeletion: true };
}

export function isControlledBy(object: KubeObject, owner: KubeObject | undefined): boolean {
  return owner !== undefined && controllerOf(object)?.uid === owner.metadata.uid;
}

/**
 * Whether `owner` is in a foreground or orphan deletion. The garbage collector is then deleting its dependents or
 * removing their owner references, and would undo a write to them.
 */
export function isBeingCollected(owner: KubeObject): boolean {
  const collecting = (finalizer: string) => finalizer === 'foregroundDeletion' || finalizer === 'orphan';
  return isDeleting(owner) && (owner.metadata.finalizers?.some(collecting) ?? false);
}

/** The object's kind and name, such as `ImageConfig/mirror`. For a package, this equals its package key. */
export function idOf({ kind, metadata }: Pick<KubeObject, 'kind' | 'metadata'>): string {
  return `${kind}/${metadata.name}`;
}

export function namesOf(objects: readonly KubeObject[]): string[] {
  return objects.map(({ metadata }) => metadata.name);
}

/**
 * Whether a cache has left out some of the object's labels or annotations. It may be patched, but an update would
 * delete those.
 */
export function isAbridged({ metadata }: Pick<KubeObject, 'metadata'>): boolean {
  return 'abridged' in metadata;
}

/** The field manager of every write by xfam. */
export const FIELD_MANAGER = 'xfam';
