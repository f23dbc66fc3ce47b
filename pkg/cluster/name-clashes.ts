// Finds the new CRDs of a release that the API server would not serve, as their names are taken.
import { CRDS } from '../../apis/builtin.ts';
import { splitCrdName } from '../../apis/crd.ts';
import { isDeleting, namesOf } from '../../apis/kubernetes.ts';
import { keyOf } from '../../apis/package.ts';
import type { Kube } from '../client/kube/api.ts';
import type { Finding } from '../format/crd/findings.ts';
import { clashFinding, type CrdNames, listCrdNames, nameClashes } from '../format/crd/names.ts';
import { readCrd } from '../format/xpkg/content.ts';
import { wantedObjects } from '../model/lifecycle/objects.ts';
import type { PendingRevision } from '../model/lifecycle/release-check.ts';
import { crdsDeletedWithPackage } from '../model/lifecycle/removal.ts';
import { ClusterState } from '../model/state/cluster-state.ts';
import { groupBy } from '../util/collections.ts';
import { countObjects } from './objects.ts';

/** Returns a finding for each name clash. Reads the CRDs only of the API groups to which the release adds one. */
export async function findNameClashes(
  kube: Kube,
  { pkg, content }: PendingRevision,
  state: ClusterState,
  signal: AbortSignal | undefined,
): Promise<Finding[]> {
  const key = keyOf(pkg);
  const groupOf = (name: string) => splitCrdName(name).group;
  const wanted = wantedObjects(key, content, state).filter(({ object }) => object.crd);
  const findings: Finding[] = [];
  for (const [group, own] of groupBy(wanted, ({ name }) => groupOf(name))) {
    if (own.every(({ live }) => live)) continue;
    const others = state.crds.filter(
      (crd) => groupOf(crd.metadata.name) === group && !isDeleting(crd) && !own.some(({ live }) => live === crd),
    );
    const [present, added]: [CrdNames[], CrdNames[]] = [[], []];
    for (const { object, live } of own) (live ? present : added).push(listCrdNames(await readCrd(content, object)));
    for (const name of namesOf(others)) {
      const crd = await kube.objects(CRDS).get(name, { signal });
      if (crd) present.push(listCrdNames(crd));
    }
    for (const clash of nameClashes(present, added)) {
      const isDropped = crdsDeletedWithPackage(key, state).some(
        (crd) => others.includes(crd) && crd.metadata.name === clash.holder,
      );
      const objects = isDropped ? (await countObjects(kube, [clash.holder], { signal })).get(clash.holder) : undefined;
      findings.push(clashFinding(clash, typeof objects === 'number' ? objects : undefined));
    }
  }
  return findings;
}
