// Small packages, and a user's verbs for them.
import { isConditionTrue } from '../../apis/conditions.ts';
import { splitCrdName, type CustomResourceDefinition, type JsonSchema } from '../../apis/crd.ts';
import { isDeleting, type Resource, type StringMap } from '../../apis/kubernetes.ts';
import { FAMILY_LABEL, PACKAGE_LABEL } from '../../apis/metadata.ts';
import { Provider, PROVIDERS } from '../../apis/package.ts';
import { isActive, PROVIDER_REVISIONS, type ProviderRevision } from '../../apis/revision.ts';
import type { Sandbox } from '../../pkg/command/sandbox/sandbox.ts';
import { pushImage } from './images.ts';
import { until } from './until.ts';

export interface CrdOptions {
  /** The last is the stored one. */
  readonly versions?: readonly string[];
  readonly scope?: 'Cluster' | 'Namespaced';
  readonly schema?: JsonSchema;
  readonly conversion?: CustomResourceDefinition['spec']['conversion'];
}

export interface MetaOptions {
  readonly kind?: 'Provider' | 'Configuration';
  readonly family?: string;
  /** Repository, or a name in the same organisation, to constraint. */
  readonly needs?: StringMap;
  readonly annotations?: StringMap;
  /** More of the meta document's spec, such as `capabilities`. */
  readonly spec?: object;
}

function kindOf(crdName: string): string {
  const singular = splitCrdName(crdName).plural.slice(0, -1);
  const known: StringMap = { providerconfig: 'ProviderConfig', providerconfigusage: 'ProviderConfigUsage' };
  return known[singular] ?? singular.charAt(0).toUpperCase() + singular.slice(1);
}

/** A CRD named `<plural>.<group>` that takes any object. */
export function crd(name: string, options: CrdOptions = {}): CustomResourceDefinition {
  const { versions = ['v1'], scope = 'Cluster', conversion } = options;
  const { plural, group } = splitCrdName(name);
  const openAPIV3Schema = options.schema ?? { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
  const common = { served: true, schema: { openAPIV3Schema }, subresources: { status: {} } };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name },
    spec: {
      group,
      scope,
      names: { plural, kind: kindOf(name) },
      versions: versions.map((version) => ({ name: version, storage: version === versions.at(-1), ...common })),
      ...(conversion && { conversion }),
    },
  };
}

/** Where the objects of a cluster-scoped `crd(name)` are served. */
export function resourceNamed(crdName: string, version = 'v1'): Resource {
  return { ...splitCrdName(crdName), version, kind: kindOf(crdName), namespaced: false };
}

/** Packages under `<registry>/<org>/`. Give each test its own `org`: its API groups end in `<org>.io`. */
export function packagesIn({ kube, registry }: Pick<Sandbox, 'kube' | 'registry'>, org = 'acme') {
  const providers = kube.objects(PROVIDERS);
  const family = `provider-family-${org}`;
  const source = (name: string) => (name.includes('/') ? name : `${registry}/${org}/${name}`);
  const reference = (name: string, tag: string) => `${source(name)}${tag.startsWith('sha256:') ? '@' : ':'}${tag}`;
  const revisions = (name: string) =>
    kube.objects(PROVIDER_REVISIONS).list({ labelSelector: `${PACKAGE_LABEL}=${name}` });

  /** A string among `objects` is the name of a small CRD. Gives the digest. */
  function publish(name: string, tag: string, objects: readonly (string | object)[], options: MetaOptions = {}) {
    const needs = Object.entries(options.needs ?? {});
    const meta = {
      apiVersion: 'meta.pkg.crossplane.io/v1',
      kind: options.kind ?? 'Provider',
      metadata: {
        name: name.split('/').at(-1),
        labels: options.family ? { [FAMILY_LABEL]: options.family } : undefined,
        annotations: options.annotations,
      },
      spec: { dependsOn: needs.map(([needed, version]) => ({ provider: source(needed), version })), ...options.spec },
    };
    return pushImage(reference(name, tag), [meta, ...objects.map((it) => (typeof it === 'string' ? crd(it) : it))]);
  }

  /** The messages of every condition that is not True, on a Provider and its revisions. */
  async function complaints(name: string): Promise<string> {
    const objects = [await providers.get(name), ...(await revisions(name))];
    const conditions = objects.flatMap((object) => object?.status?.conditions ?? []);
    return conditions
      .flatMap(({ status, reason, message }) => (status === 'True' ? [] : [message ?? reason]))
      .join(' | ');
  }

  return {
    /** The config provider's repository name, and the family's label. As a dependency it is `<org>-<family>`. */
    family,
    source,
    reference,
    publish,
    revisions,
    complaints,

    /** The config provider with `providerconfigs.<org>.io`, and each service with `things.<service>.<org>.io`. */
    async publishFamily(tag: string, ...services: readonly string[]): Promise<void> {
      await publish(family, tag, [`providerconfigs.${org}.io`], { family });
      for (const service of services) {
        await publish(service, tag, [`things.${service}.${org}.io`], { family, needs: { [family]: `>=${tag}` } });
      }
    },

    /** Creates a Provider, named `called` or else `name`. The other options are its spec. */
    install(name: string, tag: string, options: { called?: string } & Record<string, unknown> = {}): Promise<Provider> {
      const { called = name, ...spec } = options;
      const object = { apiVersion: 'pkg.crossplane.io/v1', kind: 'Provider', metadata: { name: called } };
      return providers.create(Provider.parse({ ...object, spec: { package: reference(name, tag), ...spec } }));
    },

    /** Moves the Provider called `name` to another tag of its repository, and patches its spec. */
    async change(name: string, tag?: string, spec: object = {}): Promise<Provider> {
      const repository = (await providers.get(name))?.spec.package.replace(/(:[^:/@]+)?(@.*)?$/, '') ?? name;
      return providers.patch(name, { spec: { ...(tag && { package: reference(repository, tag) }), ...spec } });
    },

    /** Waits until the Provider called `name` runs `tag`. Gives its active revision. */
    healthy(name: string, tag = ''): Promise<ProviderRevision> {
      return until(`${name} ${tag} to be healthy`, async () => {
        const [provider, revision] = [await providers.get(name), (await revisions(name)).find(isActive)];
        const running = isConditionTrue(revision, 'RevisionHealthy') && isConditionTrue(revision, 'RuntimeHealthy');
        const healthy = running && isConditionTrue(provider, 'Installed') && isConditionTrue(provider, 'Healthy');
        if (!healthy || !revision?.spec.image.endsWith(tag)) throw new Error(await complaints(name));
        return revision;
      });
    },

    /** Creates the object `precious` of a CRD. Gives a check that throws unless that very object is still there. */
    async keep(crdName: string, version = 'v1', fields: object = {}): Promise<() => Promise<void>> {
      const resource = resourceNamed(crdName, version);
      const body = { apiVersion: `${resource.group}/${version}`, kind: resource.kind, metadata: { name: 'precious' } };
      const created = await until(`${crdName} to be served`, () =>
        kube.objects(resource).create({ ...body, ...fields }),
      );
      return async () => {
        const found = await kube.objects(resource).get('precious');
        const intact = found && found.metadata.uid === created.metadata.uid && !isDeleting(found);
        if (!intact) throw new Error(`The object of ${crdName} was lost`);
      };
    },
  };
}

export type Packages = ReturnType<typeof packagesIn>;
