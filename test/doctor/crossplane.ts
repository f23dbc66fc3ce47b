// What Crossplane leaves in a cluster, written out without the code that is under test.
import { MRDS } from '../../apis/activation-policy.ts';
import {
  CLUSTER_ROLE_BINDINGS,
  CLUSTER_ROLES,
  CRDS,
  DEPLOYMENTS,
  SERVICE_ACCOUNTS,
  SERVICES,
} from '../../apis/builtin.ts';
import { splitCrdName } from '../../apis/crd.ts';
import { buildCrd } from '../../apis/definition.ts';
import { KINDS } from '../../apis/kinds.ts';
import { referenceTo, type KubeObject, type Resource } from '../../apis/kubernetes.ts';
import { LOCK_NAME, LOCKS } from '../../apis/lock.ts';
import { PROVIDERS } from '../../apis/package.ts';
import { PROVIDER_REVISIONS } from '../../apis/revision.ts';
import { RUNTIME_CONFIGS } from '../../apis/runtime-config.ts';
import { crd, packagesIn, type CrdOptions } from '../support/packages.ts';
import { runtimeConfig } from '../support/runtime.ts';
import { until, type TestSandbox } from '../support/sandbox.ts';

const PKG = 'pkg.crossplane.io';

function kindAt(group: string, version: string, kind: string): Resource {
  return { group, version, kind, plural: `${kind.toLowerCase()}s`, namespaced: false };
}

export const CONTROLLER_CONFIGS = kindAt(PKG, 'v1alpha1', 'ControllerConfig');
export const COMPOSITIONS = kindAt('apiextensions.crossplane.io', 'v1', 'Composition');

export interface Installation {
  /** CRD names. Their package is published too. */
  readonly kinds?: readonly string[];
  readonly crd?: CrdOptions;
  /** `mrd` is Crossplane 2.3 with its conversion to MRDs. */
  readonly shape?: '2.3' | 'mrd' | '1.20';
  /** The repository and the meta document's name, where the Provider is called otherwise. */
  readonly repository?: string;
  readonly tag?: string;
  /** The package that depends on it. Crossplane's field manager then writes it, as for a dependency. */
  readonly neededBy?: string;
  readonly revisionName?: string;
  readonly inFamily?: boolean;
  /** Kinds of siblings that its role covers too. */
  readonly siblingKinds?: readonly string[];
  /** Manual and never active, so it has no CRDs and no runtime. */
  readonly staged?: boolean;
  /** More of the spec of the Provider and of its revision. */
  readonly spec?: { readonly package?: string; readonly controllerConfigRef?: object };
}

/** The CRDs of Crossplane's APIs, which keep more of a spec than xfam's do, and less of a status. */
function crossplaneDefinitions(): object[] {
  const packageKinds = KINDS.filter(({ group }) => group.endsWith('crossplane.io')).map((kind) => {
    const definition = JSON.parse(JSON.stringify(buildCrd(kind)));
    const { spec, status } = definition.spec.versions[0].schema.openAPIV3Schema.properties;
    if (!kind.kind.startsWith('Provider')) return definition;
    spec.properties.controllerConfigRef = { type: 'object', properties: { name: { type: 'string' } } };
    delete spec.properties.package?.['x-kubernetes-validations'];
    for (const field of ['observedGeneration', 'capabilities', 'tlsServerSecretName', 'tlsClientSecretName']) {
      delete status.properties[field];
    }
    return definition;
  });
  const others = [MRDS, CONTROLLER_CONFIGS, COMPOSITIONS].map(({ group, version, kind, plural }) => {
    const definition = crd(`${plural}.${group}`, { versions: [version] });
    return { ...definition, spec: { ...definition.spec, names: { plural, kind } } };
  });
  return [...packageKinds, ...others];
}

/** Creates any object, and waits for its kind to be served. */
export function put(box: TestSandbox, resource: Resource<KubeObject>, metadata: object, fields: object = {}) {
  const apiVersion = [resource.group, resource.version].filter(Boolean).join('/');
  const object = { apiVersion, kind: resource.kind, metadata: { name: '', ...metadata }, ...fields };
  const place = resource.namespaced ? { namespace: box.namespace } : {};
  return until(`a ${resource.kind}`, () => box.kube.metadata(resource).create(object, place));
}

export async function initCrossplane(box: TestSandbox): Promise<void> {
  for (const definition of crossplaneDefinitions()) await put(box, CRDS, {}, definition);
  await put(box, LOCKS, { name: LOCK_NAME });
  await put(box, RUNTIME_CONFIGS, {}, runtimeConfig('default'));
}

export async function enterInLock(box: TestSandbox, name: string, source: string, version = 'v1.0.0'): Promise<void> {
  const locks = box.kube.objects(LOCKS);
  const entry = { name, apiVersion: `${PKG}/v1`, kind: 'Provider', source, version, dependencies: [] };
  await locks.patch(LOCK_NAME, { packages: [...((await locks.get(LOCK_NAME))?.packages ?? []), entry] });
}

async function addLockDependency(box: TestSandbox, dependent: string, source: string): Promise<void> {
  const locks = box.kube.objects(LOCKS);
  const dependencies = [{ package: source, type: 'Provider', constraints: '*' }];
  const packages = (await locks.get(LOCK_NAME))?.packages?.map((entry) =>
    entry.name.startsWith(`${dependent}-`) ? { ...entry, dependencies } : entry,
  );
  await locks.patch(LOCK_NAME, { packages });
}

/** Gives the Provider and its revision. The revision's name is also that of the Deployment and the account. */
export async function installAsCrossplane(box: TestSandbox, org: string, name: string, options: Installation = {}) {
  const { kinds = [], shape = '2.3', repository = name, tag = 'v1.0.0', staged = false } = options;
  const packages = packagesIn(box, org);
  const family = options.inFamily ? packages.family : undefined;
  const definitions = kinds.map((kind) => crd(kind, options.crd));
  const digest = await packages.publish(repository, tag, definitions, { family });
  const image = packages.reference(repository, tag);
  const spec = { package: image, ...options.spec };
  const policy = staged ? 'Manual' : 'Automatic';
  const fields = { spec: { ...spec, revisionActivationPolicy: policy } };
  const body = { apiVersion: `${PKG}/v1`, kind: 'Provider', metadata: { name }, ...fields };
  const provider = await (options.neededBy
    ? box.kube.metadata(PROVIDERS).apply(body, { fieldManager: 'crossplane' })
    : put(box, PROVIDERS, { name }, fields));
  if (options.neededBy) await addLockDependency(box, options.neededBy, image.replace(/:[^:]+$/, ''));
  const revision = await put(
    box,
    PROVIDER_REVISIONS,
    {
      name: options.revisionName ?? `${name}-${digest.slice(7, 19)}`,
      labels: { [`${PKG}/package`]: name, ...(family && { [`${PKG}/provider-family`]: family }) },
      finalizers: [`revision.${PKG}`],
      ownerReferences: [referenceTo(provider, true)],
    },
    {
      spec: {
        image: spec.package,
        controllerConfigRef: spec.controllerConfigRef,
        desiredState: staged ? '' : 'Active',
        revision: 1,
        tlsServerSecretName: `${name}-tls-server`,
        tlsClientSecretName: `${name}-tls-client`,
      },
    },
  );
  await enterInLock(box, revision.metadata.name, spec.package.replace(/:[^:]+$/, ''), tag);
  if (staged) return { provider, revision };

  const owners = [referenceTo(revision, true), referenceTo(provider, false)];
  const objectRefs = [];
  for (const { metadata, spec: content } of definitions) {
    const wrapped = shape === 'mrd' && !metadata.name.startsWith('providerconfigs.');
    const mrd = wrapped ? await put(box, MRDS, { ...metadata, ownerReferences: owners }) : undefined;
    const ownerReferences = mrd ? [referenceTo(mrd), referenceTo(revision, true)] : owners;
    const clientConfig = { service: { name, namespace: box.namespace, port: 9443, path: '/convert' } };
    const conversion = content.conversion && {
      ...content.conversion,
      webhook: { conversionReviewVersions: ['v1'], clientConfig },
    };
    const made = await put(box, CRDS, { ...metadata, ownerReferences }, { spec: { ...content, conversion } });
    const { apiVersion, kind, name: listed, uid } = referenceTo(mrd ?? made);
    objectRefs.push({ apiVersion, kind, name: listed, uid });
  }
  const healthy = { status: 'True', reason: 'HealthyPackageRevision', lastTransitionTime: '2025-01-01T00:00:00Z' };
  const types = shape === '1.20' ? ['Healthy'] : ['RevisionHealthy', 'RuntimeHealthy'];
  const status = { objectRefs, conditions: types.map((type) => ({ type, ...healthy })) };
  await box.kube.objects(PROVIDER_REVISIONS).patch(revision.metadata.name, { status }, { subresource: 'status' });
  await startRuntime(box, revision, {
    name,
    image,
    label: shape === '1.20' ? repository : name,
    old: shape === '1.20',
  });
  await grant(box, revision, [...kinds, ...(options.siblingKinds ?? [])]);
  return { provider, revision };
}

interface Runtime {
  readonly name: string;
  readonly image: string;
  readonly label: string;
  readonly old: boolean;
}

async function startRuntime(box: TestSandbox, revision: KubeObject, { name, image, label, old }: Runtime) {
  const metadata = { name: revision.metadata.name, ownerReferences: [referenceTo(revision, true)] };
  const labels = { [`${PKG}/revision`]: metadata.name, [`${PKG}/provider`]: label };
  const user = { runAsUser: 2000, runAsGroup: 2000, runAsNonRoot: true };
  const from = (variable: string, fieldPath: string) => ({ name: variable, valueFrom: { fieldRef: { fieldPath } } });
  const identity = [
    from('PROVIDER_NAME', `metadata.labels['${PKG}/provider']`),
    from('REVISION_NAME', `metadata.labels['${PKG}/revision']`),
    { name: 'REVISION_UID', value: revision.metadata.uid },
  ];
  const sides = ['client', 'server'];
  const container = {
    name: 'package-runtime',
    image,
    imagePullPolicy: 'IfNotPresent',
    securityContext: { ...user, privileged: false, allowPrivilegeEscalation: false },
    ports: [
      { name: 'metrics', containerPort: 8080 },
      { name: 'webhook', containerPort: 9443 },
    ],
    volumeMounts: sides.map((side) => ({ name: `tls-${side}-certs`, mountPath: `/tls/${side}`, readOnly: true })),
    env: [
      ...sides.map((side) => ({ name: `TLS_${side.toUpperCase()}_CERTS_DIR`, value: `/tls/${side}` })),
      from('POD_NAMESPACE', 'metadata.namespace'),
      ...(old ? [{ name: 'ESS_TLS_CERTS_DIR', value: '$(TLS_CLIENT_CERTS_DIR)' }] : identity),
      { name: 'WEBHOOK_TLS_CERT_DIR', value: '$(TLS_SERVER_CERTS_DIR)' },
    ],
  };
  const items = ['tls.crt', 'tls.key', 'ca.crt'].map((key) => ({ key, path: key }));
  const volumes = sides.map((side) => ({
    name: `tls-${side}-certs`,
    secret: { secretName: `${name}-tls-${side}`, items },
  }));
  const annotations = {
    'prometheus.io/scrape': 'true',
    'prometheus.io/port': '8080',
    'prometheus.io/path': '/metrics',
  };
  const pod = { serviceAccountName: metadata.name, securityContext: user, containers: [container], volumes };
  const template = { metadata: { labels, annotations }, spec: pod };
  const ports = [{ name: 'webhook', port: 9443, targetPort: 'webhook' }];
  await put(box, SERVICE_ACCOUNTS, metadata);
  await put(box, SERVICES, { ...metadata, name }, { spec: { selector: labels, ports } });
  await put(box, DEPLOYMENTS, metadata, { spec: { replicas: 1, selector: { matchLabels: labels }, template } });
}

async function grant(box: TestSandbox, revision: KubeObject, kinds: readonly string[]) {
  const account = revision.metadata.name;
  const metadata = { name: `crossplane:provider:${account}:system`, ownerReferences: [referenceTo(revision, true)] };
  const verbs = ['get', 'list', 'watch', 'update', 'patch', 'create'];
  const rules = kinds
    .map(splitCrdName)
    .map(({ group, plural }) => ({ apiGroups: [group], resources: [plural, `${plural}/status`], verbs }));
  await put(box, CLUSTER_ROLES, metadata, {
    rules: [...rules, { apiGroups: [''], resources: ['secrets'], verbs: ['*'] }],
  });
  await put(box, CLUSTER_ROLE_BINDINGS, metadata, {
    roleRef: { apiGroup: CLUSTER_ROLES.group, kind: 'ClusterRole', name: metadata.name },
    subjects: [{ kind: 'ServiceAccount', name: account, namespace: box.namespace }],
  });
}
