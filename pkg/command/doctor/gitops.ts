// Keeps `doctor --fix` from making a repair that Argo CD or Flux would revert, and gives the change for Git instead.
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { providerKey } from '../../../apis/package.ts';
import type { Kube } from '../../client/kube/api.ts';
import { findDeployers, readGitOpsOwners } from '../../cluster/deployers.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { listOf } from '../../util/text.ts';
import { toYamlStream } from '../../util/yaml/emit.ts';
import type { Diagnosis, Repair } from './diagnosis.ts';

/**
 * For each repair that changes or deletes a package deployed from Git, adds the change to commit. If the GitOps tool
 * reverts drift by itself, the repair is also dropped, because `--fix` would report a success that does not last.
 */
export async function deferToGitOps(
  kube: Kube,
  state: ClusterState,
  findings: readonly Diagnosis[],
): Promise<Diagnosis[]> {
  const packagesOf = ({ repair }: Diagnosis) => (repair ? changedPackages(repair, state) : []);
  if (findings.flatMap(packagesOf).flatMap(readGitOpsOwners).length === 0) return [...findings];
  const served = await kube.discoverAll();
  return Promise.all(
    findings.map(async (finding) => {
      const deployers = (await Promise.all(packagesOf(finding).map((pkg) => findDeployers(kube, served, pkg)))).flat();
      if (!finding.repair || deployers.length === 0) return finding;
      const isReverted = deployers.some(({ heals }) => heals);
      const tools = listOf([...new Set(deployers.map(({ name }) => name))]);
      return {
        ...finding,
        remedy: `${finding.remedy} ${tools} would revert that${isReverted ? '' : ' at its next sync'}, so make the change in Git.`,
        gitChange: describeGitChange(finding.repair, state),
        repair: isReverted ? undefined : finding.repair,
      };
    }),
  );
}

/** The packages that a repair patches or deletes. */
function changedPackages({ patches, deleteProvider }: Repair, state: ClusterState): KubeObject[] {
  const deleted = deleteProvider === undefined ? undefined : state.packageOf(providerKey(deleteProvider));
  return state.packages.filter((pkg) => pkg === deleted || patches.some(({ object }) => object === pkg));
}

/** A repair as YAML: the object to add, and the fields to merge into each package's manifest. */
function describeGitChange(repair: Repair, state: ClusterState): string {
  const { create, patches, deleteProvider } = repair;
  const packages = changedPackages(repair, state);
  const merges = patches
    .filter(({ object }) => packages.includes(object))
    .map(({ object: { apiVersion, kind, metadata }, patch }) => ({
      apiVersion,
      kind,
      metadata: { name: metadata.name },
      ...patch,
    }));
  return [
    create && `# Add this object.\n${toYamlStream([create])}`,
    merges.length > 0 && `# Merge this into the manifest. A null removes the field.\n${toYamlStream(merges)}`,
    deleteProvider &&
      `# Suspend the sync, run xfam doctor --fix, and remove the manifest of Provider ${deleteProvider}.\n`,
  ]
    .filter((part) => typeof part === 'string')
    .join('---\n');
}
