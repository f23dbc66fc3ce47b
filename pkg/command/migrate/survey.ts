// Reads what a migration plan starts from: the monolith, its kinds in use, the packages that depend on it, and the
// GitOps tools that deploy them.
import { crdNameOf } from '../../../apis/crd.ts';
import { isDeleting, namesOf, type KubeObject, type Resource } from '../../../apis/kubernetes.ts';
import { LAST_APPLIED, isHandedOver, findPauseAnnotation, PAUSED, STATE_PREFIX } from '../../../apis/metadata.ts';
import { WrittenPackage, type Dependent } from '../../../apis/migration.ts';
import { PACKAGE_KINDS, packageKeyOf } from '../../../apis/package-kinds.ts';
import { keyOf, providerKey, PROVIDERS, type Package, type Provider } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import type { Kube } from '../../client/kube/api.ts';
import { readCompositions } from '../../cluster/compositions.ts';
import { controllerConfigsInUse, type ControllerConfigUse } from '../../cluster/controller-config.ts';
import { findDeployers, type Deployer } from '../../cluster/deployers.ts';
import { countObjects } from '../../cluster/objects.ts';
import { readClusterState, type ClusterClient } from '../../cluster/read.ts';
import { closest } from '../../format/manifests/problems.ts';
import type { KnownKind } from '../../model/lifecycle/activation.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { dependencyGraph } from '../../model/state/dependents.ts';
import { distinctNeeds, kindsMentioned, kindsWithObjects, type NeededKind } from '../../model/usage/needs.ts';
import { omitKeys } from '../../util/collections.ts';
import { UserError } from '../../util/errors.ts';
import { listOf } from '../../util/text.ts';

export interface MonolithState {
  readonly state: ClusterState;

  readonly monolith: Provider;
  readonly written: WrittenPackage;
  readonly revision: Revision;
  /** The monolith's CRDs. */
  readonly crds: readonly KubeObject[];
  readonly kinds: readonly KnownKind[];
  readonly needs: readonly NeededKind[];
  readonly unread: readonly string[];
  readonly dependents: readonly Dependent[];
  readonly controllerConfig: ControllerConfigUse | undefined;
  /** The GitOps tools that deploy the monolith or a package that depends on it. */
  readonly deployers: readonly (Deployer & { readonly of: string })[];
}

export async function readMonolith(client: ClusterClient, name: string): Promise<MonolithState> {
  const { kube } = client;
  const [state, served] = await Promise.all([readClusterState(client), kube.discoverAll()]);
  const legacy = await controllerConfigsInUse(kube, state.packages);
  const { monolith, revision } = findMigratableMonolith(state, name);

  const crds = state.crdsOf(providerKey(name));
  const names = crds.map(({ metadata }) => metadata.name).sort();
  const kinds = lookUpKinds(names, served);

  const { mentions, unread } = await readCompositions(kube);
  const needs = distinctNeeds([
    ...kindsWithObjects(names, await countObjects(kube, names)),
    ...kindsMentioned(kinds, mentions),
  ]);

  const dependents = findDependents(state, monolith);
  const deployers = [monolith, ...dependents.map(({ pkg }) => pkg)].map(async (pkg) =>
    (await findDeployers(kube, served, pkg)).map((tool) => ({ ...tool, of: `${pkg.kind} ${pkg.metadata.name}` })),
  );
  return {
    state,

    monolith,
    written: await readAsManifest(kube, monolith),
    revision,
    crds,
    kinds,
    needs,
    unread,
    dependents: await Promise.all(
      dependents.map(async ({ pkg, dependencies }) => ({ package: await readAsManifest(kube, pkg), dependencies })),
    ),
    controllerConfig: legacy.get(name),
    deployers: (await Promise.all(deployers)).flat(),
  };
}

/** Returns the Provider and its current revision. Throws if it is missing, paused, being deleted or being upgraded. */
function findMigratableMonolith(state: ClusterState, name: string): { monolith: Provider; revision: Revision } {
  const monolith = state.get(PROVIDERS, name);
  if (!monolith) {
    const names = namesOf(state.list(PROVIDERS));
    const meant = closest(name, names);
    const others = names.length > 0 ? `There are ${listOf(names)}.` : 'Check --context.';
    throw new UserError(`There is no Provider named ${name}. ${meant ? `Did you mean ${meant}?` : others}`);
  }
  const revision = state.currentRevision(keyOf(monolith));
  if (isDeleting(monolith)) throw new UserError(`${name} is being deleted. Run xfam doctor to see where that stands.`);
  if (!revision) throw new UserError(`${name} has no revision, so it has nothing to hand over.`);
  const pause = findPauseAnnotation(monolith) ?? findPauseAnnotation(revision);
  if (pause) throw new UserError(`${name} is paused. Remove the annotation ${pause}.`);
  if (revision.spec.image !== monolith.spec.package) {
    throw new UserError(
      `${name} is between versions. Finish its upgrade, or set spec.package back to ${revision.spec.image}.`,
    );
  }
  return { monolith, revision };
}

/** Looks up the group and kind of each CRD in API discovery. CRDs that are not served are left out. */
export function lookUpKinds(crdNames: readonly string[], served: readonly Resource[]): KnownKind[] {
  const names = new Set(crdNames);
  return served.flatMap((one) => (names.has(crdNameOf(one)) ? { ...one, name: crdNameOf(one) } : []));
}

/** The packages whose current revision has a Lock entry that depends on the monolith, with that entry's dependencies. */
function findDependents(state: ClusterState, monolith: Provider) {
  const graph = dependencyGraph(state, (revision) => revision === state.currentRevision(packageKeyOf(revision)));
  return [...new Set(graph.dependentsOf(monolith).map(({ revision }) => revision))].flatMap((revision) => {
    const [pkg, dependencies] = [state.packageOf(packageKeyOf(revision)), state.lockEntryOf(revision)?.dependencies];
    return pkg && dependencies?.length ? [{ pkg, dependencies }] : [];
  });
}

/**
 * Reads a package as a user would write it, without status or xfam's own annotations. It is fetched again because the
 * parsed object lacks Crossplane 1 fields that a rollback must restore.
 */
async function readAsManifest(kube: Kube, pkg: Package): Promise<WrittenPackage> {
  const resource = PACKAGE_KINDS[pkg.kind].packages;
  const { name } = pkg.metadata;
  const raw = await kube.objects({ ...resource, parse: (value) => WrittenPackage.parse(value) }).get(name);
  if (!raw) throw new UserError(`${pkg.kind} ${name} has just been deleted.`);
  // Drop the pause annotation that xfam set for the handover. On a recreated Provider it would count as a user's pause.
  const isDropped = (key: string) =>
    key.startsWith(STATE_PREFIX) || key === LAST_APPLIED || (key === PAUSED && isHandedOver(pkg));
  const { labels, annotations } = raw.metadata;
  const metadata = { name, labels: omitKeys(labels, isDropped), annotations: omitKeys(annotations, isDropped) };
  return { apiVersion: raw.apiVersion, kind: raw.kind, metadata, spec: raw.spec };
}

/** True if package `key` is managed by a Crossplane that replaces the revision at every change to the package's spec. */
export function hasRevisionPerGeneration(state: ClusterState, key: string): boolean {
  return state.managerOf(key) === 'crossplane' && state.crossplaneTraits.hasRevisionPerGeneration;
}
