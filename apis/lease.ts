// Leases, and who holds one until when.
import type { KubeObject, Resource } from './kubernetes.ts';

export interface Lease extends KubeObject {
  readonly spec?: {
    readonly holderIdentity?: string;
    readonly leaseDurationSeconds?: number;
    readonly acquireTime?: string;
    readonly renewTime?: string;
    readonly leaseTransitions?: number;
  };
}

export const LEASES: Resource<Lease> = {
  group: 'coordination.k8s.io',
  version: 'v1',
  kind: 'Lease',
  plural: 'leases',
  namespaced: true,
};

export function leaseHolder(lease: Lease | undefined): string | undefined {
  return lease?.spec?.holderIdentity || undefined;
}

/** The time at which a Lease expires, counted from `renewed` or else from its `renewTime`. 0 when nobody holds it. */
export function leaseExpiryTime(lease: Lease | undefined, renewed = Date.parse(lease?.spec?.renewTime ?? '')): number {
  return leaseHolder(lease) && !Number.isNaN(renewed) ? renewed + 1000 * (lease?.spec?.leaseDurationSeconds ?? 0) : 0;
}
