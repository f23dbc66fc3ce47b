// Reads what a plan starts from: the monolith, the kinds in use, and what else has a stake in it.
import { isDeleting, namesOf, type KubeObject, type Resource } from '../../../apis/kubernetes.ts';
import { isHandedOver, pauseAnnotationOf, PAUSED, STATE_PREFIX } from '../../../apis/metadata.ts';
import { WrittenPackage, type Dependent } from '../../../apis/migration.ts';
import { PACKAGE_KINDS } from '../../../apis/package-kinds.ts';
import { keyOf, providerKey, PROVIDERS, type Package, type Provider } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import { controllerConfigsInUse, type ControllerConfigUse } from '../../cluster/controller-config.ts';
import { deployersOf, type Deployer } from '../../cluster/deployers.ts';
import { countObjects } from '../../cluster/objects.ts';
import { readClusterState, type ClusterClient } from '../../cluster/read.ts';
import { readCompositions } from '../../cluster/compositions.ts';
import type { Kube } from '../../client/kube/api.ts';
import type { KnownKind } from '../../model/lifecycle/activation.ts';
import { closest } from '../../format/manifests/problems.ts';
import type { Identities } from '../../model/solver/identity.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { UserError } from '../../util/errors.ts';
import { listOf } from '../../util/text.ts';
import { distinctNeeds, needsOfMentions, needsOfObjects, type NeededKind } from '../../model/usage/needs.ts';

export interface MonolithState {
  readonly state: ClusterState;
  readonly identities: Identities;
  readonly monolith: Provider;
  readonly written: WrittenPackage;
  readonly revision: Revision;
  /** Those of the monolith. */
  readonly crds: readonly KubeObject[];
  readonly kinds: readonly KnownKind[];
  readonly needs: readonly NeededKind[];
  readonly unread: readonly string[];
  readonly dependents: readonly Dependent[];
  readonly controllerConfig: ControllerConfigUse | undefined;
  /** Of the monolith and its dependents. */
  readonly deployers: readonly (Deployer & { readonly of: string })[];
}

export async function readMonolith(place: ClusterClient, name: string): Promise<MonolithState> {
  const { kube } = place;
  const [state, served] = await Promise.all([readClusterState(place), kube.discoverAll()]);
  const legacy = await controllerConfigsInUse(kube, state.packages);
  const { monolith, revision } = monolithIn(state, name);
  const known = state.identities;
  const crds = state.crdsOf(providerKey(name));
  const names = crds.map(({ metadata }) => metadata.name).sort();
  const kinds = kindsOf(names, served);

  const { mentions, unread } = await readCompositions(kube);
  const needs = distinctNeeds([
    ...needsOfObjects(names, await countObjects(kube, names)),
    ...needsOfMentions(kinds, mentions),
  ]);

  const dependents = dependentsOf(state, monolith, known);
  const deployers = [monolith, ...dependents.map(({ pkg }) => pkg)].map(async (pkg) =>
    (await deployersOf(kube, served, pkg)).map((deployer) => ({ ...deployer, of: `${pkg.kind} ${pkg.metadata.name}` })),
  );
  return {
    state,
    identities: known,
    monolith,
    written: await asWritten(kube, monolith),
    revision,
    crds,
    kinds,
    needs,
    unread,
    dependents: await Promise.all(
      dependents.map(async ({ pkg, dependencies }) => ({ package: await asWritten(kube, pkg), dependencies })),
    ),
    controllerConfig: legacy.get(name),
    deployers: (await Promise.all(deployers)).flat(),
  };
}

function monolithIn(state: ClusterState, name: string): { monolith: Provider; revision: Revision } {
  const monolith = state.get(PROVIDERS, name);
  if (!monolith) {
    const names = namesOf(state.list(PROVIDERS));
    const meant = closest(name, names);
    const hint = meant
      ? `Did you mean ${meant}?`
      : names.length > 0
        ? `There are ${listOf(names)}.`
        : 'Check --context.';
    throw new UserError(`There is no Provider named ${name}. ${hint}`);
  }
  const revision = state.currentRevision(keyOf(monolith));
  if (isDeleting(monolith)) throw new UserError(`${name} is being deleted. Run xfam doctor to see where that stands.`);
  if (!revision) throw new UserError(`${name} has no revision, so it has nothing to hand over.`);
  const pause = pauseAnnotationOf(monolith) ?? pauseAnnotationOf(revision);
  if (pause) throw new UserError(`${name} is paused. Remove the annotation ${pause}.`);
  if (revision.spec.image !== monolith.spec.package) {
    throw new UserError(
      `${name} is between versions. Finish its upgrade, or set spec.package back to ${revision.spec.image}.`,
    );
  }
  return { monolith, revision };
}

function kindsOf(crdNames: readonly string[], served: readonly Resource[]): KnownKind[] {
  const byName = new Map(served.map(({ plural, group, kind }) => [`${plural}.${group}`, { group, kind }]));
  return crdNames.flatMap((name) => {
    const found = byName.get(name);
    return found ? [{ name, ...found }] : [];
  });
}

function dependentsOf(state: ClusterState, monolith: Provider, known: Identities) {
  const identity = known.of(monolith.spec.package);
  return state.packages.flatMap((pkg) => {
    const revision = state.currentRevision(keyOf(pkg));
    const dependencies = (revision && state.lockEntryOf(revision)?.dependencies) ?? [];
    return dependencies.some((needed) => known.of(needed.package) === identity) ? [{ pkg, dependencies }] : [];
  });
}

/** Read anew, because parsing drops the fields of Crossplane 1 that a rollback must restore. */
async function asWritten(kube: Kube, pkg: Package): Promise<WrittenPackage> {
  const resource = PACKAGE_KINDS[pkg.kind].packages;
  const { name } = pkg.metadata;
  const raw = await kube.objects({ ...resource, parse: (value) => WrittenPackage.parse(value) }).get(name);
  if (!raw) throw new UserError(`${pkg.kind} ${name} has just been deleted.`);
  // A copy with the pause that keeps Crossplane off it would count as paused by a user.
  const isState = (key: string) => key.startsWith(STATE_PREFIX) || (key === PAUSED && isHandedOver(pkg));
  const own = (entries: Record<string, string> = {}) => {
    const kept = Object.entries(entries).filter(
      ([key]) => !isState(key) && !key.endsWith('/last-applied-configuration'),
    );
    return kept.length > 0 ? Object.fromEntries(kept) : undefined;
  };
  const metadata = { name, labels: own(raw.metadata.labels), annotations: own(raw.metadata.annotations) };
  return { apiVersion: raw.apiVersion, kind: raw.kind, metadata, spec: raw.spec };
}
