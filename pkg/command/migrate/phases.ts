// A migration as a series of commits, for clusters where Argo CD or Flux makes every change.
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { ON_DELETE, PACKAGE_LABEL } from '../../../apis/metadata.ts';
import type { MigrationMember, Migration, WrittenPackage } from '../../../apis/migration.ts';
import { packageNameOf, type Revision } from '../../../apis/revision.ts';
import { UsageError } from '../../util/errors.ts';
import { listOf } from '../../util/text.ts';
import { layersOf, memberName, monolithName } from '../../cluster/migration-journal.ts';
import { withPolicy } from './actions.ts';

export interface Phase {
  /** Its folder, such as `3-deactivate`. */
  readonly name: string;
  readonly purpose: string;
  readonly stage: 'staging' | 'staged' | 'deactivate' | 'activate' | 'finalize';
  /** The members that exist by the end of it. */
  readonly members: readonly MigrationMember[];
}

/** The revision belongs to its Provider, and goes with that. */
const NEVER_PRUNED = {
  'argocd.argoproj.io/sync-options': 'Prune=false',
  'argocd.argoproj.io/compare-options': 'IgnoreExtraneous',
  'kustomize.toolkit.fluxcd.io/prune': 'disabled',
};

/** A sync applies everything at once, so each layer of dependencies needs a phase of its own. */
export function phasesOf(migration: Migration): Phase[] {
  const { members } = migration;
  const monolith = monolithName(migration);
  const layers = layersOf(migration);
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

/** By its number, its word or both. */
export function phaseNamed(phases: readonly Phase[], text: string): Phase {
  const phase = phases.findLast(({ name }) => name === text || name.split('-').includes(text));
  if (!phase)
    throw new UsageError(
      `There is no phase ${text}. There are ${listOf(
        phases.map(({ name }) => name),
        9,
      )}.`,
    );
  return phase;
}

export interface PhaseRevisions {
  readonly monolith: Revision;
  /** Those of the members, where going back to a staging phase is to stop them. */
  readonly members: readonly Revision[];
  /** The family runs already, and a service is being added to it. */
  readonly isHandedOver: boolean;
}

/**
 * Everything that is to exist once the phase is applied, by file. What a later phase leaves out is pruned, but a
 * revision never is. So the staging phases state which revisions run, for those who come back to them.
 */
export function manifestsOf(
  { stage, members }: Phase,
  migration: Migration,
  revisions: PhaseRevisions,
): Record<string, KubeObject[]> {
  const running = stage === 'activate' || stage === 'finalize';
  const monolithRuns = stage.startsWith('stag') && !revisions.isHandedOver;
  const staged = revisions.members.filter(
    (one) => monolithRuns && members.map(memberName).includes(packageNameOf(one)),
  );
  const monolith = [
    protect(withPolicy(migration.monolith.provider, 'Manual')),
    withState(revisions.monolith, monolithRuns ? 'Active' : 'Inactive'),
  ];
  return {
    'monolith.yaml': stage === 'finalize' ? [] : monolith,
    'family.yaml': [
      ...(migration.runtimeConfig ? [migration.runtimeConfig] : []),
      ...members.map(({ provider }) => withPolicy(provider, running ? 'Automatic' : 'Manual')),
      ...staged.map((revision) => withState(revision, '')),
    ],
    ...(migration.trim && { 'activation.yaml': migration.trim.policies }),
    'dependents.yaml': migration.dependents.map(({ package: pkg }) => ({
      ...pkg,
      spec: { ...pkg.spec, skipDependencyResolution: true },
    })),
  };
}

function withState(revision: Revision, desiredState: string) {
  const { apiVersion, kind, metadata, spec } = revision;
  return {
    apiVersion,
    kind,
    metadata: { name: metadata.name, labels: { [PACKAGE_LABEL]: packageNameOf(revision) }, annotations: NEVER_PRUNED },
    spec: { image: spec.image, revision: spec.revision, desiredState },
  };
}

/** Without the annotation, the prune takes the empty CRDs and waits for any other. */
function protect(provider: WrittenPackage): WrittenPackage {
  const kept = Object.entries(provider.metadata.annotations ?? {}).filter(([key]) => key !== ON_DELETE);
  const annotations = kept.length > 0 ? Object.fromEntries(kept) : undefined;
  return { ...provider, metadata: { ...provider.metadata, annotations } };
}
