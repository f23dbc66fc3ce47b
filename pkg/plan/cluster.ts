// The cluster that a plan starts from.
import { MRDS } from '../../apis/activation-policy.ts';
import { ACTIVATION_RULES, type ActivationRule } from '../../apis/activation-rule.ts';
import { apiVersionOf, ownersOf, type KubeObject, type Resource } from '../../apis/kubernetes.ts';
import { annotationOf, DIGEST, labelOf, OWNER_LABEL } from '../../apis/marks.ts';
import { packageKey, PROVIDERS } from '../../apis/package.ts';
import { packageKeyOf, type Revision } from '../../apis/revision.ts';
import { whoManages, type Manager } from '../cluster/manager.ts';
import { listIfServed, readSnapshot, type Snapshot } from '../cluster/snapshot.ts';
import { ownersIn, type Owners } from '../crd/ownership.ts';
import type { Kube } from '../kube/api.ts';
import { hasStatus } from '../kube/errors.ts';
import { groupBy } from '../util/collections.ts';
import { idOf, type Declared } from './kinds.ts';

export interface Cluster {
  /** Absent from an offline plan. */
  readonly kube?: Kube;
  readonly manager: Manager;
  readonly snapshot: Snapshot;
  /** Everything that files may declare, by `idOf`. */
  readonly objects: ReadonlyMap<string, Declared>;
  /** By name. Where Crossplane makes a CRD from an MRD or an XRD, it has the owners of that. */
  readonly crds: ReadonlyMap<string, KubeObject>;
  readonly owners: Owners;
  revisionsOf(key: string): readonly Revision[];
  /** The CRDs that a package or one of its revisions owns. */
  crdsOf(key: string): readonly KubeObject[];
  readonly serves: (kind: Pick<Resource, 'group' | 'plural'>) => boolean;
}

export const XRDS: Resource = {
  ...MRDS,
  version: 'v1',
  kind: 'CompositeResourceDefinition',
  plural: 'compositeresourcedefinitions',
};

/** With `assumed`, no manager is looked for. Sends reads alone. */
export async function readCluster(kube: Kube, namespace: string, assumed?: Manager): Promise<Cluster> {
  const [snapshot, rules, xrds, seen] = await Promise.all([
    readSnapshot(kube),
    listIfServed(kube.objects(ACTIVATION_RULES)),
    listIfServed(kube.metadata(XRDS)),
    assumed ?? managerSeenIn(kube, namespace),
  ]);
  const cluster = clusterOf(snapshot, rules, xrds);
  return { ...cluster, kube, manager: seen === 'none' ? managerByTraces(cluster) : seen };
}

export function emptyCluster(manager: Manager): Cluster {
  const settings = { imageConfigs: [], runtimeConfigs: [], activationPolicies: [], aliases: [], families: [] };
  const snapshot = { packages: [], revisions: [], crds: [], mrds: [], lock: undefined, ...settings };
  return { ...clusterOf(snapshot, [], []), manager };
}

async function managerSeenIn(kube: Kube, namespace: string): Promise<Manager> {
  try {
    return (await whoManages(kube, namespace)).packages;
  } catch (error) {
    if (hasStatus(error, 403)) return 'none';
    throw error;
  }
}

/**
 * A manager in another namespace, or outside the cluster, shows in what it has written. In doubt it is Crossplane,
 * under which a plan counts on no protection.
 */
function managerByTraces({ snapshot, serves }: Omit<Cluster, 'manager'>): Manager {
  if (!serves(PROVIDERS)) return 'none';
  const active = snapshot.revisions.filter(({ spec }) => spec.desiredState === 'Active');
  const isXfam =
    active.length > 0
      ? active.every((revision) => annotationOf(revision, DIGEST))
      : !serves(MRDS) && serves(ACTIVATION_RULES);
  return isXfam ? 'xfam' : 'crossplane';
}

function clusterOf(
  snapshot: Snapshot,
  rules: readonly ActivationRule[],
  xrds: readonly KubeObject[],
): Omit<Cluster, 'manager'> {
  const { packages, revisions, aliases, families, imageConfigs, runtimeConfigs, activationPolicies } = snapshot;
  const declared = [packages, aliases, families, imageConfigs, runtimeConfigs, activationPolicies, rules].flat();
  const crds = withOwnersOf([...snapshot.mrds, ...xrds], snapshot.crds);
  const owners = ownersIn(packages, revisions);
  const histories = groupBy(revisions, packageKeyOf);
  const ties = crds.flatMap((crd) => packagesOwning(crd, owners).map((key) => ({ key, crd })));
  const belongings = groupBy(ties, ({ key }) => key);
  const byName = new Map(crds.map((crd) => [crd.metadata.name, crd]));
  return {
    snapshot,
    objects: new Map(declared.map((object) => [idOf(object), object])),
    crds: byName,
    owners,
    revisionsOf: (key) => histories.get(key) ?? [],
    crdsOf: (key) => belongings.get(key)?.map(({ crd }) => crd) ?? [],
    serves: ({ group, plural }) => byName.has(`${plural}.${group}`),
  };
}

function withOwnersOf(definitions: readonly KubeObject[], crds: readonly KubeObject[]): KubeObject[] {
  const byUid = new Map(definitions.map((definition) => [definition.metadata.uid, definition]));
  return crds.map((crd) => {
    const ownerReferences = ownersOf(crd).flatMap((owner) => {
      const definition = byUid.get(owner.uid);
      return definition ? ownersOf(definition) : [owner];
    });
    return { ...crd, metadata: { ...crd.metadata, ownerReferences } };
  });
}

function packagesOwning(crd: KubeObject, owners: Owners): string[] {
  const label = labelOf(crd, OWNER_LABEL);
  const keys = ownersOf(crd).flatMap(({ apiVersion, kind, name, uid }) => {
    const revision = owners.revisionOf(uid);
    return revision ? packageKeyOf(revision) : apiVersion === apiVersionOf(PROVIDERS) ? `${kind}/${name}` : [];
  });
  return [...new Set([...keys, ...(label ? [packageKey('Provider', label)] : [])])];
}
