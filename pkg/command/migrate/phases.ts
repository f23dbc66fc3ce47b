// A migration as a series of commits, for clusters where Argo CD or Flux makes every change.
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { ON_DELETE, PACKAGE_LABEL } from '../../../apis/metadata.ts';
import type { MigrationMember, Migration, WrittenPackage } from '../../../apis/migration.ts';
import { packageNameOf, type Revision } from '../../../apis/revision.ts';
import { membersByLayer, memberName, monolithName } from '../../cluster/migration-journal.ts';
import { omitKeys } from '../../util/collections.ts';
import { UsageError } from '../../util/errors.ts';
import { listOf } from '../../util/text.ts';
import { withActivationPolicy } from './actions.ts';

export interface Phase {
  /** The phase's folder name, such as `3-deactivate`. */
  readonly name: string;
  readonly purpose: string;
  readonly stage: 'staging' | 'staged' | 'deactivate' | 'activate' | 'finalize';
  /** The members that exist once the phase is applied. */
  readonly members: readonly MigrationMember[];
}

/** Annotations that stop Argo CD and Flux from pruning a revision. It is deleted with its Provider instead. */
const NEVER_PRUNED = {
  'argocd.argoproj.io/sync-options': 'Prune=false',
  'argocd.argoproj.io/compare-options': 'IgnoreExtraneous',
  'kustomize.toolkit.fluxcd.io/prune': 'disabled',
};

/** Lists the phases in order. A sync applies a whole commit at once, so each dependency layer is a phase of its own. */
export function listPhases(migration: Migration): Phase[] {
  const { members } = migration;
  const monolith = monolithName(migration);
  const layers = membersByLayer(migration);
  const staging = layers.map((layer, index): Phase => {
    const last = index === layers.length - 1;
    return {
      name: last ? 'services' : index === 0 ? 'config' : 'dependencies',
      purpose: `stages ${listOf(layer.map(memberName), 3)}`,
      stage: last ? 'staged' : 'staging',
      members: layers.slice(0, index + 1).flat(),
    };
  });
  const phases: Phase[] = [
    ...staging,
    { name: 'deactivate', purpose: `stops ${monolith}`, stage: 'deactivate', members },
    { name: 'activate', purpose: 'starts the family', stage: 'activate', members },
    { name: 'finalize', purpose: `deletes ${monolith}`, stage: 'finalize', members },
  ];
  return phases.map((phase, index) => ({ ...phase, name: `${index + 1}-${phase.name}` }));
}

/** Finds a phase by its number (`3`), its word (`deactivate`) or its full name. Throws if there is none. */
export function findPhase(phases: readonly Phase[], text: string): Phase {
  const phase = phases.findLast(({ name }) => name === text || name.split('-').includes(text));
  const names = phases.map(({ name }) => name);
  if (!phase) throw new UsageError(`There is no phase ${text}. There are ${listOf(names, 9)}.`);
  return phase;
}

export interface PhaseRevisions {
  readonly monolith: Revision;
  /** The members' revisions, if going back to a staging phase should stop the members. */
  readonly members: readonly Revision[];
  /** The family runs already, and a service is being added to it. */
  readonly isHandedOver: boolean;
  /**
   * Set where Crossplane replaces a revision at every change to its Provider's spec: the names of the members that run
   * already. The phases then start and stop Providers through their spec alone.
   */
  readonly runningMembers?: readonly string[];
}

/**
 * Returns every object that should exist once a phase is applied, by file name. The GitOps tool prunes what a later
 * phase omits, except revisions. So the staging phases declare each revision's `desiredState`, for users who go back to
 * them.
 */
export function phaseManifests(
  { stage, members }: Phase,
  migration: Migration,
  revisions: PhaseRevisions,
): Record<string, KubeObject[]> {
  const running = stage === 'activate' || stage === 'finalize';
  const monolithRuns = stage.startsWith('stag') && !revisions.isHandedOver;
  const staged = revisions.members.filter(
    (one) => monolithRuns && members.map(memberName).includes(packageNameOf(one)),
  );
  const { runningMembers } = revisions;
  const { provider: original } = migration.monolith;
  // A revision that is created while its Provider skips dependency resolution never enters the Lock. So no entry is left
  // behind when Crossplane replaces that revision, which would list the source twice and stop all resolution.
  const stopped = (provider: WrittenPackage) =>
    withActivationPolicy(runningMembers ? withoutResolution(provider) : provider, 'Manual');
  const monolith =
    runningMembers && original.spec.revisionActivationPolicy !== 'Manual'
      ? [withoutOnDelete(monolithRuns ? original : stopped(original))]
      : [
          withoutOnDelete(withActivationPolicy(original, 'Manual')),
          revisionManifest(revisions.monolith, monolithRuns ? 'Active' : 'Inactive'),
        ];
  return {
    'monolith.yaml': stage === 'finalize' ? [] : monolith,
    'family.yaml': [
      ...(migration.runtimeConfig ? [migration.runtimeConfig] : []),
      ...members.map(({ provider }) =>
        running || runningMembers?.includes(provider.metadata.name)
          ? withActivationPolicy(provider, 'Automatic')
          : stopped(provider),
      ),
      ...staged.map((revision) => revisionManifest(revision, '')),
    ],
    ...(migration.trim && { 'activation.yaml': migration.trim.policies }),
    'dependents.yaml': migration.dependents.map((dependent) => withoutResolution(dependent.package)),
  };
}

function withoutResolution(pkg: WrittenPackage): WrittenPackage {
  return { ...pkg, spec: { ...pkg.spec, skipDependencyResolution: true } };
}

/** Builds a minimal manifest that sets the `desiredState` of an existing revision. */
function revisionManifest(revision: Revision, desiredState: string) {
  const { apiVersion, kind, metadata, spec } = revision;
  return {
    apiVersion,
    kind,
    metadata: { name: metadata.name, labels: { [PACKAGE_LABEL]: packageNameOf(revision) }, annotations: NEVER_PRUNED },
    spec: { image: spec.image, revision: spec.revision, desiredState },
  };
}

/** Removes the on-delete annotation, so that pruning the Provider deletes only empty CRDs and waits for the rest. */
function withoutOnDelete(provider: WrittenPackage): WrittenPackage {
  const annotations = omitKeys(provider.metadata.annotations, (key) => key === ON_DELETE);
  return { ...provider, metadata: { ...provider.metadata, annotations } };
}
