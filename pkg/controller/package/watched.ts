// The cluster as the package loop sees it. Whatever a package's turn reads, a change to that wakes the package.
import { ACTIVATION_POLICIES } from '../../../apis/activation-policy.ts';
import { ALIASES } from '../../../apis/alias.ts';
import { NAMESPACES } from '../../../apis/builtin.ts';
import { IMAGE_CONFIGS, type ImageConfig } from '../../../apis/image-config.ts';
import { ownersOf, referenceTo, type KubeObject, type Resource } from '../../../apis/kubernetes.ts';
import { ANCHOR_NAMESPACE, labelOf, OWNER_LABEL } from '../../../apis/marks.ts';
import { CONFIGURATIONS, keyOf, packageKey, PROVIDERS } from '../../../apis/package.ts';
import { CONFIGURATION_REVISIONS, packageKeyOf, PROVIDER_REVISIONS, type Revision } from '../../../apis/revision.ts';
import type { Cache } from '../../kube/api.ts';
import { objectKey } from '../../lifecycle/objects.ts';
import { CRD, type ClusterView } from '../../lifecycle/state.ts';
import { exclusionsOf, familyOf } from '../../rbac/membership.ts';
import { identities } from '../../solver/identity.ts';
import { UserError } from '../../util/errors.ts';
import { sameJson } from '../../util/hash.ts';
import type { Context } from '../context.ts';
import { BUILT_IN, CUSTOM } from './installable.ts';
import { Interests } from './interests.ts';

/** The notes that Kopf, Argo CD and Flux leave on objects. */
const FOREIGN_NOTES = /^(kopf\.zalando\.org|argocd\.argoproj\.io|[^/]+\.fluxcd\.io)\//;

export interface View extends ClusterView {
  imageConfigs(): readonly ImageConfig[];
  readonly exclusionOf: (revision: Revision) => string | undefined;
  readonly resourceVersionOf: (crdName: string) => string | undefined;
}

export interface Store {
  readonly resource: Resource<KubeObject>;
  readonly cache: Cache<KubeObject>;
}

export interface Watched {
  /** The keys of every package, and of every revision's. */
  keys(): Set<string>;
  /** Starts a turn of package `key`, and forgets what its earlier turns read. */
  viewFor(key: string): View;
  /** For a package that is gone. */
  forget(key: string): void;
  storeOf(kind: string): Store;
}

export async function watchCluster({ kube, caches }: Context, wake: (key: string) => void): Promise<Watched> {
  const [
    providers,
    configurations,
    providerRevisions,
    configurationRevisions,
    imageConfigs,
    policies,
    aliases,
    namespace,
    installed,
  ] = await Promise.all([
    caches.objects(PROVIDERS),
    caches.objects(CONFIGURATIONS),
    caches.objects(PROVIDER_REVISIONS),
    caches.objects(CONFIGURATION_REVISIONS),
    caches.objects(IMAGE_CONFIGS),
    caches.objects(ACTIVATION_POLICIES),
    caches.objects(ALIASES),
    kube.metadata(NAMESPACES).get(ANCHOR_NAMESPACE),
    Promise.all(
      [...BUILT_IN, ...CUSTOM].map(async (resource) => ({ resource, cache: await caches.metadata(resource) })),
    ),
  ]);
  if (!namespace) throw new UserError(`The namespace ${ANCHOR_NAMESPACE}, which anchors CRDs, does not exist.`);
  const anchor = referenceTo(namespace);
  const stores = new Map<string, Store>(
    [
      ...installed,
      { resource: PROVIDERS, cache: providers },
      { resource: CONFIGURATIONS, cache: configurations },
      { resource: PROVIDER_REVISIONS, cache: providerRevisions },
      { resource: CONFIGURATION_REVISIONS, cache: configurationRevisions },
    ].map((store) => [store.resource.kind, store]),
  );
  const revisionCaches = [providerRevisions, configurationRevisions];
  const revisionIndexes = revisionCaches.map((cache) => cache.index(revisionTopics));
  const revisionsAt = (topic: string) => revisionIndexes.flatMap((index): Revision[] => index(topic));
  const belongingIndexes = installed.map(({ cache }) => cache.index(ownerTopics));

  const interests = new Interests(wake);
  const follow = <T extends KubeObject>(cache: Pick<Cache<T>, 'subscribe'>, topicsOf: (object: T) => string[]) =>
    cache.subscribe((after, before) => {
      if (after && before && !differs(after, before)) return;
      interests.notify([after, before].flatMap((object) => (object ? topicsOf(object) : [])));
    });
  for (const cache of [providers, configurations]) {
    cache.subscribe((after, before) => after && !before && wake(keyOf(after)));
  }
  follow(providers, (pkg) => [keyOf(pkg)]);
  follow(configurations, (pkg) => [keyOf(pkg)]);
  for (const cache of revisionCaches) {
    cache.subscribe((after, before) => after && !before && wake(packageKeyOf(after)));
    follow<Revision>(cache, revisionTopics);
  }
  follow(imageConfigs, () => [IMAGE_CONFIGS.plural]);
  follow(aliases, () => [ALIASES.plural]);
  follow(policies, () => [ACTIVATION_POLICIES.plural]);
  for (const { cache } of installed)
    follow(cache, (live) => [objectKey(live.kind, live.metadata.name), ...ownerTopics(live)]);

  const crds = stores.get(CRD)?.cache;
  crds?.subscribe((after) => after && interests.notify([versionTopic(after.metadata.name)]));

  function viewFor(key: string): View {
    const read = interests.renew(key);
    const live = (kind: string, name: string) => read(objectKey(kind, name), stores.get(kind)?.cache.get(name));
    const revisionsOf = (of: string) => read(of, revisionsAt(of));
    return {
      anchor,
      live,
      revisionsOf,
      revisionOf: (uid) => read(uid, revisionsAt(uid)[0]),
      packageOf: (of) =>
        read(of, (of.startsWith('Provider/') ? providers : configurations).get(of.slice(of.indexOf('/') + 1))),
      belongingsOf: (of) => {
        const topics = [ownedTopic(of), ...revisionsOf(of).map(({ metadata }) => ownedTopic(metadata.uid ?? ''))];
        return [
          ...new Set(
            topics.flatMap((topic) =>
              read(
                topic,
                belongingIndexes.flatMap((index) => index(topic)),
              ),
            ),
          ),
        ];
      },
      serves: (kind) => {
        const custom = CUSTOM.find((resource) => resource.kind === kind);
        return custom ? live(CRD, `${custom.plural}.${custom.group}`) !== undefined : stores.has(kind);
      },
      exclusionOf: (revision) => {
        const family = familyOf(revision);
        if (family === undefined) return undefined;
        const publishers = identities(
          read(ALIASES.plural, aliases.list()),
          read(IMAGE_CONFIGS.plural, imageConfigs.list()),
        );
        return exclusionsOf(read(familyTopic(family), revisionsAt(familyTopic(family))), publishers).get(
          revision.metadata.name,
        );
      },
      resourceVersionOf: (name) => read(versionTopic(name), crds?.get(name)?.metadata.resourceVersion),
      policies: () => read(ACTIVATION_POLICIES.plural, policies.list()),
      imageConfigs: () => read(IMAGE_CONFIGS.plural, imageConfigs.list()),
    };
  }

  return {
    viewFor,
    forget: (key) => interests.forget(key),
    keys: () =>
      new Set([
        ...[...providers.list(), ...configurations.list()].map(keyOf),
        ...[...providerRevisions.list(), ...configurationRevisions.list()].map(packageKeyOf),
      ]),
    storeOf: (kind) => {
      const store = stores.get(kind);
      if (!store) throw new UserError(`xfam does not install objects of kind ${kind}`);
      return store;
    },
  };
}

function revisionTopics(revision: Revision): string[] {
  const family = familyOf(revision);
  return [packageKeyOf(revision), revision.metadata.uid ?? '', ...(family ? [familyTopic(family)] : [])];
}

function versionTopic(crdName: string): string {
  return `version of ${crdName}`;
}

function familyTopic(family: string): string {
  return `family ${family}`;
}

/** Who an installed object belongs to: revisions by UID, packages by name, which outlasts a restore. */
function ownerTopics(live: KubeObject): string[] {
  const owners = ownersOf(live).flatMap(({ kind, name, uid }) => {
    if (kind === 'Provider' || kind === 'Configuration') return [packageKey(kind, name)];
    return kind.endsWith('Revision') ? [uid] : [];
  });
  const label = labelOf(live, OWNER_LABEL);
  const kind = BUILT_IN.some((resource) => resource.kind === live.kind) ? 'Provider' : 'Configuration';
  return [...new Set([...owners, ...(label === undefined ? [] : [packageKey(kind, label)])])].map(ownedTopic);
}

function ownedTopic(owner: string): string {
  return `owned by ${owner}`;
}

/** Whether a change is more than another controller's notes, or the API server's own bookkeeping. */
function differs(after: KubeObject & { status?: unknown }, before: KubeObject & { status?: unknown }): boolean {
  const essence = ({ metadata: { resourceVersion: _version, annotations, ...metadata }, status }: typeof after) => [
    metadata,
    Object.entries(annotations ?? {}).filter(([key]) => !FOREIGN_NOTES.test(key)),
    status,
  ];
  return !sameJson(essence(after), essence(before));
}
