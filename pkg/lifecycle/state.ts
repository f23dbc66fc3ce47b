// What the lifecycle's decisions read, and the writes that they give.
import type { ActivationPolicy } from '../../apis/activation-policy.ts';
import type { KubeObject, OwnerReference } from '../../apis/kubernetes.ts';
import type { Package, PackageKind } from '../../apis/package.ts';
import type { Revision } from '../../apis/revision.ts';
import type { Owners } from '../crd/ownership.ts';

/** The cluster as it is known. */
export interface ClusterView extends Owners {
  readonly anchor: OwnerReference;
  revisionsOf(key: string): readonly Revision[];
  /** The metadata of an installable object, or of an MRD. */
  live(kind: string, name: string): KubeObject | undefined;
  /** Every such object that names package `key` or one of its revisions, as an owner or in its label. */
  belongingsOf(key: string): readonly KubeObject[];
  serves(kind: string): boolean;
  policies(): readonly ActivationPolicy[];
}

/** One package. Its revisions can outlive it, when someone takes its finalizer off. */
export interface Subject {
  readonly key: string;
  readonly kind: PackageKind;
  readonly name: string;
  readonly pkg: Package | undefined;
  readonly revisions: readonly Revision[];
}

export function subjectOf(key: string, view: ClusterView): Subject {
  const kind = key.startsWith('Provider/') ? 'Provider' : 'Configuration';
  return { key, kind, name: key.slice(kind.length + 1), pkg: view.packageOf(key), revisions: view.revisionsOf(key) };
}

/** A merge patch that holds only while `object` is as it was read. */
export interface Edit<T extends KubeObject = KubeObject> {
  readonly object: T;
  readonly patch: {
    readonly metadata?: Readonly<Record<string, unknown>>;
    readonly spec?: unknown;
    readonly status?: unknown;
  };
}

export const CRD = 'CustomResourceDefinition';
export const MRD = 'ManagedResourceDefinition';
