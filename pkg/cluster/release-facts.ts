// Runs `decideRelease` with facts fetched from the API server, for commands and for a family's upgrade check.
import { type Package, pullSecretNames } from '../../apis/package.ts';
import type { Kube } from '../client/kube/api.ts';
import type { PackageSource } from '../format/xpkg/content.ts';
import { decideWith } from '../model/lifecycle/facts.ts';
import {
  decideRelease,
  type PendingRevision,
  type ReleaseFacts,
  type ReleaseVerdict,
} from '../model/lifecycle/release-check.ts';
import type { ClusterState } from '../model/state/cluster-state.ts';
import { mapParallel } from '../util/parallel.ts';
import { listDryRuns, sendDryRuns } from './dry-runs.ts';
import { preflightRelease, type Preflight, type ReleaseCheckOptions } from './preflight.ts';

/**
 * Returns a test of whether one of `packages` provides a CRD. The packages are fetched at the first call, and one that
 * cannot be fetched provides nothing.
 */
export function crdsProvidedBy(
  source: PackageSource,
  packages: readonly Package[],
): (name: string) => Promise<boolean> {
  const crdNames = async (pkg: Package) => {
    const content = await source.load(pkg.spec.package, { pullSecrets: pullSecretNames(pkg) }).catch(() => undefined);
    return content?.objects.map(({ name }) => name) ?? [];
  };
  let provided: Promise<Set<string>> | undefined;
  return async (name) => {
    provided ??= mapParallel(packages, 4, crdNames).then((lists) => new Set(lists.flat()));
    return (await provided).has(name);
  };
}

export interface CheckedRelease extends ReleaseVerdict {
  readonly facts: Partial<ReleaseFacts>;
  /** Absent if the decision was made before the CRDs were compared. */
  readonly preflight?: Preflight;
}

/** Decides whether the pending release can be installed. Without `kube`, it assumes that there are no findings. */
export async function judgeRelease(
  kube: Kube | undefined,
  pending: PendingRevision,
  state: ClusterState,
  options: ReleaseCheckOptions,
): Promise<CheckedRelease> {
  const found: { preflight?: Preflight; facts: Partial<ReleaseFacts> } = { facts: {} };
  const verdict = await decideWith<ReleaseFacts, ReleaseVerdict>(
    {
      async findings() {
        found.preflight = kube && (await preflightRelease(kube, pending, state, options));
        return found.preflight?.findings ?? [];
      },
      refusals: () => (kube && options.dryRun ? sendDryRuns(kube, listDryRuns(pending, state)) : []),
    },
    (facts) => decideRelease(pending, state, (found.facts = facts)),
  );
  return { ...verdict, ...found };
}
