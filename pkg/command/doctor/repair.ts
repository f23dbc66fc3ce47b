// Makes the repairs that cannot lose an object.
import { setTimeout as sleep } from 'node:timers/promises';
import { hasProtectionFinalizer } from '../../../apis/metadata.ts';
import { providerKey, PROVIDERS } from '../../../apis/package.ts';
import { PROVIDER_REVISIONS } from '../../../apis/revision.ts';
import { RUNTIME_CONFIGS } from '../../../apis/runtime-config.ts';
import { applyEdits } from '../../cluster/patch.ts';
import { readClusterState, type ClusterClient } from '../../cluster/read.ts';
import { crdsDeletedWithPackage } from '../../model/lifecycle/removal.ts';
import { groupBy } from '../../util/collections.ts';
import type { Diagnosis, Repair } from './diagnosis.ts';
import { examineStructure } from './examine.ts';

const ROUNDS = 8;
const PAUSE_MS = 400;

/**
 * Applies the repairs in rounds, because one repair can uncover another finding. A finding is repaired only if the
 * previous round reported it too: lists are not read at one instant, and a manager may be halfway through a change.
 * Returns the findings that were repaired.
 */
export async function repairAll(
  client: ClusterClient,
  seen: readonly Diagnosis[],
  report: (line: string) => void,
): Promise<Diagnosis[]> {
  const repaired = new Map<string, Diagnosis>();
  let earlier = seen;
  for (let round = 0; round < ROUNDS; round++) {
    await sleep(PAUSE_MS);
    const open = (await examineStructure(client)).findings.filter(({ repair }) => repair);
    if (open.length === 0) break;
    const confirmed = new Set(earlier.map(findingId));
    for (const [repair, findings] of groupBy(open, (finding) => finding.repair)) {
      if (
        !repair ||
        !findings.every((finding) => confirmed.has(findingId(finding))) ||
        !(await applyRepair(client, repair))
      )
        continue;
      for (const finding of findings.filter((one) => !repaired.has(findingId(one)))) {
        repaired.set(findingId(finding), finding);
        report(`Done: ${finding.remedy}`);
      }
    }
    earlier = open;
  }
  return [...repaired.values()];
}

/** Makes a repair's writes. Resolves to false if an object changed meanwhile, so that the next round tries again. */
async function applyRepair(client: ClusterClient, { create, patches, deleteProvider }: Repair): Promise<boolean> {
  if (create) await client.kube.metadata(RUNTIME_CONFIGS).apply(create);
  if (!(await applyEdits(client.kube, patches))) return false;
  return deleteProvider === undefined || deleteIfCoOwned(client, deleteProvider);
}

/** Deletes Provider `name` only if each of its CRDs has another owner. Resolves to whether it was deleted. */
async function deleteIfCoOwned(client: ClusterClient, name: string): Promise<boolean> {
  const state = await readClusterState(client);
  const pkg = state.packageOf(providerKey(name));
  if (!pkg || crdsDeletedWithPackage(providerKey(name), state).length > 0) return false;
  await client.kube.metadata(PROVIDERS).delete(name, { preconditions: { uid: pkg.metadata.uid } });
  // Under Crossplane, delete the revisions too: their Lock entries stay until the garbage collector gets to them.
  for (const { metadata } of hasProtectionFinalizer(pkg) ? [] : state.revisionsOf(providerKey(name))) {
    await client.kube.metadata(PROVIDER_REVISIONS).delete(metadata.name, { preconditions: { uid: metadata.uid } });
  }
  return true;
}

function findingId({ code, subject }: Diagnosis): string {
  return `${code} ${subject}`;
}
