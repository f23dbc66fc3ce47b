// Keeps a Provider's pods and CRDs when it is deleted while a ProviderFamily lists it, as in the commit that replaces
// the manifests of Providers by that of their family. The package loop, the deletion guard and `plan` share these rules.
import { FAMILIES, type ProviderFamily } from '../../../apis/family.ts';
import { isDeleting, type KubeObject } from '../../../apis/kubernetes.ts';
import {
  annotationOf,
  FAMILY_LABEL,
  hasProtectionFinalizer,
  isPaused,
  labelOf,
  ON_DELETE,
  UNDELETE,
} from '../../../apis/metadata.ts';
import { keyOf, type Package, type Provider, PROVIDERS } from '../../../apis/package.ts';
import { currentChoice, isMemberOf, readMembership, serviceRepository } from '../solver/members.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { dependencyGraph } from '../state/dependents.ts';
import { type Edit, editOf } from './edits.ts';
import { survivesDeletion } from './family.ts';
import { readDeletionPolicy } from './removal.ts';

/** How long a pruned Provider waits for the ProviderFamily that the same sync may still apply. */
const SYNC_MS = 10_000;

export const FLUX_LABEL = 'kustomize.toolkit.fluxcd.io/name';

/** The ProviderFamily that has `provider` as a member, or is about to adopt it, and is not being deleted. */
export function findKeepingFamily(provider: Package, state: ClusterState): ProviderFamily | undefined {
  if (provider.kind !== 'Provider') return undefined;
  const { of: identityOf } = state.identities;
  const identity = identityOf(provider.spec.package);
  const family = state
    .list(FAMILIES)
    .filter((one) => !isDeleting(one) && !isPaused(one))
    .find((one) => hasService(one, provider.spec.package, state) || isSharedMember(provider, one, state));
  if (!family || (isMemberOf(provider, family) && !isDeleting(provider))) return family;
  // Of two Providers of one package, the family takes the one that is not deleted.
  const isDuplicate = (other: Provider) =>
    keyOf(other) !== keyOf(provider) && !isDeleting(other) && identityOf(other.spec.package) === identity;
  return state.list(PROVIDERS).some(isDuplicate) ? undefined : family;
}

function hasService(family: ProviderFamily, reference: string, { identities }: ClusterState): boolean {
  const identity = identities.of(reference);
  return family.spec.services.some((service) => identities.of(serviceRepository(family, service)) === identity);
}

/** Until the family has chosen its version, this goes by the dependencies of its services as they are installed. */
function isSharedMember(provider: Provider, family: ProviderFamily, state: ClusterState): boolean {
  const { of: identityOf } = state.identities;
  const choice = currentChoice(family);
  if (choice) return choice.shared.map(identityOf).includes(identityOf(provider.spec.package));
  if (isMemberOf(provider, family)) return readMembership(provider)?.service === undefined;
  const label = labelOf(state.committedRevision(keyOf(provider)), FAMILY_LABEL);
  return dependencyGraph(state)
    .dependentsOf(provider)
    .some(
      ({ revision }) => labelOf(revision, FAMILY_LABEL) === label && hasService(family, revision.spec.image, state),
    );
}

/**
 * Why a deleted package keeps its pods and CRDs even if it has no objects: its deletion is being taken back, or may be
 * about to be. Undefined if the deletion may go on.
 */
export function reasonToAwaitReturn(
  pkg: Package,
  state: ClusterState,
  now: Date,
): { readonly message: string; readonly retryAfterMs?: number } | undefined {
  if (!state.committedRevision(keyOf(pkg))) return undefined;
  if (annotationOf(pkg, UNDELETE) === 'true') return { message: 'its deletion is being taken back' };
  if (pkg.kind !== 'Provider' || !survivesDeletion(pkg, state)) return undefined;
  const family = findKeepingFamily(pkg, state)?.metadata.name;
  if (family !== undefined) {
    return {
      message: `it keeps running until ProviderFamily ${family} takes the deletion back. To remove it, take it out of that family, or set its annotation ${ON_DELETE}.`,
    };
  }
  const sinceDeletionMs = now.getTime() - Date.parse(pkg.metadata.deletionTimestamp ?? '');
  // The API server's clock may be ahead of the manager's, which must not make the wait last.
  return removeGitOpsTracking(pkg) && Math.abs(sinceDeletionMs) < SYNC_MS
    ? {
        message: `it keeps running for ${SYNC_MS / 1000} s, in case the same sync applies a ProviderFamily that has it.`,
        retryAfterMs: SYNC_MS - sinceDeletionMs,
      }
    : undefined;
}

/**
 * True if the deletion guard is to refuse the prune of a family's Provider even when it has no objects, because
 * Crossplane would delete its pods and CRDs before the family creates it again.
 */
export function isLostByPrune(provider: Provider): boolean {
  return !hasProtectionFinalizer(provider) && readDeletionPolicy(provider) === 'Protect';
}

/**
 * Removes the labels and annotations by which Flux and Argo CD recognise an object as theirs. Without them, neither
 * tries to prune it again. Undefined if the object has none.
 */
export function removeGitOpsTracking<T extends KubeObject>(object: T): Edit<T> | undefined {
  const labels = {
    [FLUX_LABEL]: undefined,
    'kustomize.toolkit.fluxcd.io/namespace': undefined,
    'argocd.argoproj.io/instance': undefined,
    'app.kubernetes.io/instance': undefined,
  };
  return editOf(object, { metadata: { labels, annotations: { 'argocd.argoproj.io/tracking-id': undefined } } });
}
