// Makes the repairs that cannot lose an object.
import { setTimeout as sleep } from 'node:timers/promises';
import { isProtected } from '../../../apis/metadata.ts';
import { providerKey, PROVIDERS } from '../../../apis/package.ts';
import { PROVIDER_REVISIONS } from '../../../apis/revision.ts';
import { RUNTIME_CONFIGS } from '../../../apis/runtime-config.ts';
import { applyEdits } from '../../cluster/patch.ts';
import { readClusterState, type ClusterClient } from '../../cluster/read.ts';
import { crdsGoingWith } from '../../model/lifecycle/removal.ts';
import { groupBy } from '../../util/collections.ts';
import type { Diagnosis, Repair } from './diagnosis.ts';
import { examineStructure } from './examine.ts';

const ROUNDS = 8;
const PAUSE_MS = 400;

/**
 * One repair can uncover another, so this goes in rounds. A finding is repaired only if the round before saw it too:
 * lists are not read at one instant, and a manager may be halfway through a change. Gives what was repaired.
 */
export async function repairAll(
  place: ClusterClient,
  seen: readonly Diagnosis[],
  report: (line: string) => void,
): Promise<Diagnosis[]> {
  const repaired = new Map<string, Diagnosis>();
  let earlier = seen;
  for (let round = 0; round < ROUNDS; round++) {
    await sleep(PAUSE_MS);
    const open = (await examineStructure(place)).findings.filter(({ repair }) => repair);
    if (open.length === 0) break;
    const confirmed = new Set(earlier.map(({ summary }) => summary));
    for (const [repair, findings] of groupBy(open, (finding) => finding.repair)) {
      if (!repair || !findings.every(({ summary }) => confirmed.has(summary)) || !(await make(place, repair))) continue;
      for (const finding of findings.filter(({ summary }) => !repaired.has(summary))) {
        repaired.set(finding.summary, finding);
        report(`Done: ${finding.remedy}`);
      }
    }
    earlier = open;
  }
  return [...repaired.values()];
}

async function make(place: ClusterClient, { create, patches, deleteProvider }: Repair): Promise<boolean> {
  if (create) await place.kube.metadata(RUNTIME_CONFIGS).apply(create);
  if (!(await applyEdits(place.kube, patches))) return false;
  return deleteProvider === undefined || deleteIfCoOwned(place, deleteProvider);
}

async function deleteIfCoOwned(place: ClusterClient, name: string): Promise<boolean> {
  const state = await readClusterState(place);
  const pkg = state.packageOf(providerKey(name));
  if (!pkg || crdsGoingWith(providerKey(name), state).length > 0) return false;
  await place.kube.metadata(PROVIDERS).delete(name, { preconditions: { uid: pkg.metadata.uid } });
  // The Lock is free once its revisions go, and the garbage collector can be slow to take them.
  for (const { metadata } of isProtected(pkg) ? [] : state.revisionsOf(providerKey(name))) {
    await place.kube.metadata(PROVIDER_REVISIONS).delete(metadata.name, { preconditions: { uid: metadata.uid } });
  }
  return true;
}
