// Reads what a plan starts from: the monolith, the kinds in use, and what else has a stake in it.
import { isDeleting, type KubeObject, type Resource } from '../../apis/kubernetes.ts';
import { isPaused, PAUSED, STATE_PREFIX } from '../../apis/marks.ts';
import { WrittenPackage, type Dependent } from '../../apis/migration.ts';
import { CONFIGURATIONS, PROVIDERS, type Package, type Provider } from '../../apis/package.ts';
import type { Revision } from '../../apis/revision.ts';
import { controllerConfigsInUse, type ControllerConfigUse } from '../cluster/controller-config.ts';
import { deployersOf, type Deployer } from '../cluster/deployers.ts';
import { census } from '../cluster/objects.ts';
import { currentRevision, lockEntryOf, look, providerKey, type Place, type Scene } from '../cluster/scene.ts';
import type { Kube } from '../kube/api.ts';
import { hasStatus } from '../kube/errors.ts';
import { closest } from '../manifests/problems.ts';
import { identities, type Identities } from '../solver/identity.ts';
import { messageOf, UserError } from '../util/errors.ts';
import { listOf } from '../util/text.ts';
import { mentionsIn, mergeMentions, type Mentions } from './mentions.ts';
import { distinctNeeds, needsOfMentions, needsOfObjects, type KnownKind, type Need } from './needs.ts';

export interface Survey {
  readonly scene: Scene;
  readonly identities: Identities;
  readonly monolith: Provider;
  readonly written: WrittenPackage;
  readonly revision: Revision;
  /** Those of the monolith. */
  readonly crds: readonly KubeObject[];
  readonly kinds: readonly KnownKind[];
  readonly needs: readonly Need[];
  readonly unread: readonly string[];
  readonly dependents: readonly Dependent[];
  readonly controllerConfig: ControllerConfigUse | undefined;
  /** Of the monolith and its dependents. */
  readonly deployers: readonly (Deployer & { readonly of: string })[];
}

export async function survey(place: Place, name: string): Promise<Survey> {
  const { kube } = place;
  const [scene, served] = await Promise.all([look(place), kube.discoverAll()]);
  const legacy = await controllerConfigsInUse(kube, scene.packages);
  const { monolith, revision } = monolithIn(scene, name);
  const known = identities(scene.aliases, scene.imageConfigs);
  const crds = scene.crdsOf(providerKey(name));
  const names = crds.map(({ metadata }) => metadata.name).sort();
  const kinds = kindsOf(names, served);

  const { mentions, unread } = await compositionMentions(kube, served);
  const needs = distinctNeeds([
    ...needsOfObjects(names, await census(kube, names)),
    ...needsOfMentions(kinds, mentions),
  ]);

  const dependents = dependentsOf(scene, monolith, known);
  const deployers = [monolith, ...dependents.map(({ pkg }) => pkg)].map(async (pkg) =>
    (await deployersOf(kube, served, pkg)).map((deployer) => ({ ...deployer, of: `${pkg.kind} ${pkg.metadata.name}` })),
  );
  return {
    scene,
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

function monolithIn(scene: Scene, name: string): { monolith: Provider; revision: Revision } {
  const monolith = scene.packageOf(providerKey(name));
  if (monolith?.kind !== 'Provider') {
    const names = scene.packages.filter(({ kind }) => kind === 'Provider').map(({ metadata }) => metadata.name);
    const meant = closest(name, names);
    const hint = meant
      ? `Did you mean ${meant}?`
      : names.length > 0
        ? `There are ${listOf(names)}.`
        : 'Check --context.';
    throw new UserError(`There is no Provider named ${name}. ${hint}`);
  }
  const revision = currentRevision(scene, monolith);
  if (isDeleting(monolith)) throw new UserError(`${name} is being deleted. Run xfam doctor to see where that stands.`);
  if (!revision) throw new UserError(`${name} has no revision, so it has nothing to hand over.`);
  if (isPaused(monolith) || isPaused(revision))
    throw new UserError(`${name} is paused. Remove the annotation ${PAUSED}.`);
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

async function compositionMentions(kube: Kube, served: readonly Resource[]): Promise<Mentions> {
  const resource = served.find(({ group, kind }) => group === 'apiextensions.crossplane.io' && kind === 'Composition');
  const parts: Mentions[] = [];
  try {
    for await (const page of resource ? kube.objects(resource).pages({ pageSize: 100 }) : []) {
      parts.push(...page.map((composition) => mentionsIn(composition, `Composition ${composition.metadata.name}`)));
    }
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    parts.push({ mentions: [], unread: [`any Composition: ${messageOf(error)}`] });
  }
  return mergeMentions(parts);
}

function dependentsOf(scene: Scene, monolith: Provider, known: Identities) {
  const identity = known.of(monolith.spec.package);
  return scene.packages.flatMap((pkg) => {
    const revision = currentRevision(scene, pkg);
    const dependencies = (revision && lockEntryOf(scene, revision)?.dependencies) ?? [];
    return dependencies.some((needed) => known.of(needed.package) === identity) ? [{ pkg, dependencies }] : [];
  });
}

/** Read anew, because parsing drops the fields of Crossplane 1 that a rollback must restore. */
async function asWritten(kube: Kube, pkg: Package): Promise<WrittenPackage> {
  const resource = pkg.kind === 'Provider' ? PROVIDERS : CONFIGURATIONS;
  const { name } = pkg.metadata;
  const raw = await kube.objects({ ...resource, parse: (value) => WrittenPackage.parse(value) }).get(name);
  if (!raw) throw new UserError(`${pkg.kind} ${name} has just been deleted.`);
  const own = (marks: Record<string, string> = {}) => {
    const kept = Object.entries(marks).filter(
      ([key]) => !key.startsWith(STATE_PREFIX) && !key.endsWith('/last-applied-configuration'),
    );
    return kept.length > 0 ? Object.fromEntries(kept) : undefined;
  };
  const metadata = { name, labels: own(raw.metadata.labels), annotations: own(raw.metadata.annotations) };
  return { apiVersion: raw.apiVersion, kind: raw.kind, metadata, spec: raw.spec };
}
