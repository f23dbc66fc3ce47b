// Renders a revision's Deployment and its webhook Service. Every list keeps Crossplane's order, so that adopting a
// Deployment restarts no pod.
import type { Service, Deployment } from '../../../apis/builtin.ts';
import { type KubeObject, referenceTo, type StringMap } from '../../../apis/kubernetes.ts';
import { annotationOf, KINDS_REMOVED, PROVIDER_LABEL, REVISION_LABEL, STATE_PREFIX } from '../../../apis/metadata.ts';
import { packageNameOf, type ProviderRevision } from '../../../apis/revision.ts';
import { pinConfiguredImage } from './images.ts';
import { ownersWithController, mergeMetadata } from './metadata.ts';
import { RUNTIME_CONTAINER } from './pods.ts';
import { serviceName, type RuntimeSettings, accountName, deploymentName, replicasOf, secretNames } from './settings.ts';
import type * as k8s from '@kubernetes/client-node';

export const WEBHOOK_PORT = { name: 'webhook', containerPort: 9443 } as const;

const METRICS_PORT = { name: 'metrics', containerPort: 8080 } as const;
const NON_ROOT = { runAsNonRoot: true, runAsUser: 2000, runAsGroup: 2000 } as const;
const SIDES = ['client', 'server'] as const;

/**
 * Annotation on a revision that began under Crossplane 1: the name in its package's meta document. The revision's pods
 * get that version's selector and variables, so that neither a handover nor a hand-back has to replace the Deployment.
 */
export const META_NAME = `${STATE_PREFIX}meta-name`;

/** The labels by which a revision's Deployment and Service select its pods. */
export function podSelector(revision: ProviderRevision): StringMap {
  const provider = annotationOf(revision, META_NAME) ?? packageNameOf(revision);
  return { [REVISION_LABEL]: revision.metadata.name, [PROVIDER_LABEL]: provider };
}

/** The revision's Deployment: the runtime config's template, completed with xfam's selector, owner and pod. */
export function renderDeployment(settings: RuntimeSettings, namespace: string): Deployment {
  const { revision, config, template } = settings;
  const { labels, annotations } = config.spec?.deploymentTemplate?.metadata ?? {};
  const ownerReferences = [referenceTo(revision, true)];
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name: deploymentName(settings), namespace, labels, annotations, ownerReferences },
    spec: {
      ...template,
      replicas: replicasOf(settings),
      selector: { ...template.selector, matchLabels: podSelector(revision) },
      template: renderPod(settings),
    },
  };
}

/** The pod template: the runtime config's, completed with the account, pull secrets and TLS volumes. */
export function renderPod(settings: RuntimeSettings): k8s.V1PodTemplateSpec {
  const { revision, pullSecret } = settings;
  const { metadata, spec } = settings.template.template ?? {};
  const configured = spec?.containers?.find(({ name }) => name === RUNTIME_CONTAINER);
  const container = renderContainer(settings, configured ?? { name: RUNTIME_CONTAINER });
  const pullSecrets = [...(revision.spec.packagePullSecrets ?? []), ...(pullSecret ? [{ name: pullSecret }] : [])];
  const pin = (other: k8s.V1Container) => ({
    ...other,
    image: other.image && pinConfiguredImage(other.image, settings.images),
  });
  const removedAt = annotationOf(revision, KINDS_REMOVED);
  return {
    metadata: {
      ...metadata,
      labels: { ...metadata?.labels, ...podSelector(revision) },
      annotations: withPrometheusAnnotations(
        { ...metadata?.annotations, ...(removedAt && { [KINDS_REMOVED]: removedAt }) },
        container,
      ),
    },
    spec: {
      ...spec,
      serviceAccountName: accountName(settings),
      securityContext: spec?.securityContext ?? NON_ROOT,
      imagePullSecrets: pullSecrets.length > 0 ? pullSecrets : undefined,
      containers: [container, ...(spec?.containers ?? []).filter((other) => other !== configured).map(pin)],
      initContainers: spec?.initContainers?.map(pin),
      volumes: [...(spec?.volumes ?? []), ...SIDES.map((side) => tlsVolume(side, secretNames(revision)[side]))],
    },
  };
}

/** The `package-runtime` container: the runtime config's, completed with the image, ports, mounts and variables. */
function renderContainer({ revision, images }: RuntimeSettings, configured: k8s.V1Container): k8s.V1Container {
  const ports = configured.ports ?? [];
  const mounts = SIDES.map((side) => ({ name: `tls-${side}-certs`, mountPath: `/tls/${side}`, readOnly: true }));
  return {
    ...configured,
    image: configured.image ? pinConfiguredImage(configured.image, images) : images.pinned,
    imagePullPolicy: revision.spec.packagePullPolicy,
    securityContext: configured.securityContext ?? { ...NON_ROOT, privileged: false, allowPrivilegeEscalation: false },
    ports: [...ports, ...[METRICS_PORT, WEBHOOK_PORT].filter(({ name }) => !ports.some((port) => port.name === name))],
    volumeMounts: [...(configured.volumeMounts ?? []), ...mounts],
    env: [
      ...(configured.env ?? []),
      { name: 'TLS_CLIENT_CERTS_DIR', value: '/tls/client' },
      { name: 'TLS_SERVER_CERTS_DIR', value: '/tls/server' },
      downwardApiVariable('POD_NAMESPACE', 'metadata.namespace'),
      ...versionSpecificVariables(revision),
      { name: 'WEBHOOK_TLS_CERT_DIR', value: '$(TLS_SERVER_CERTS_DIR)' },
    ],
  };
}

/** The environment variables in which the pods of Crossplane 1 and 2 differ. */
function versionSpecificVariables(revision: ProviderRevision): k8s.V1EnvVar[] {
  if (annotationOf(revision, META_NAME)) return [{ name: 'ESS_TLS_CERTS_DIR', value: '$(TLS_CLIENT_CERTS_DIR)' }];
  return [
    downwardApiVariable('PROVIDER_NAME', `metadata.labels['${PROVIDER_LABEL}']`),
    downwardApiVariable('REVISION_NAME', `metadata.labels['${REVISION_LABEL}']`),
    { name: 'REVISION_UID', value: revision.metadata.uid },
  ];
}

function downwardApiVariable(name: string, fieldPath: string): k8s.V1EnvVar {
  return { name, valueFrom: { fieldRef: { fieldPath } } };
}

function tlsVolume(side: string, secretName: string): k8s.V1Volume {
  const items = ['tls.crt', 'tls.key', 'ca.crt'].map((key) => ({ key, path: key }));
  return { name: `tls-${side}-certs`, secret: { secretName, items } };
}

/**
 * Adds the `prometheus.io/` annotations for the metrics port, unless the runtime config sets `prometheus.io/scrape`.
 */
function withPrometheusAnnotations(annotations: StringMap, { ports }: k8s.V1Container): StringMap {
  if ('prometheus.io/scrape' in annotations) return annotations;
  const { containerPort } = ports?.find(({ name }) => name === METRICS_PORT.name) ?? METRICS_PORT;
  return {
    ...annotations,
    'prometheus.io/scrape': 'true',
    'prometheus.io/port': String(containerPort),
    'prometheus.io/path': '/metrics',
  };
}

const PORT = { name: WEBHOOK_PORT.name, protocol: 'TCP', port: WEBHOOK_PORT.containerPort, targetPort: 'webhook' };

/** The Service to store in place of `live`. Of its spec, xfam sets only the selector and the ports. */
export function nextService(
  live: Service | undefined,
  settings: RuntimeSettings,
  provider: KubeObject | undefined,
): Service {
  const { revision, config } = settings;
  const port = live?.spec?.ports?.find(({ name }) => name === PORT.name);
  return {
    apiVersion: 'v1',
    kind: 'Service',
    ...live,
    metadata: {
      ...live?.metadata,
      name: serviceName(settings),
      ...mergeMetadata(live, config.spec?.serviceTemplate?.metadata),
      ownerReferences: ownersWithController(live, revision, provider),
    },
    spec: { ...live?.spec, selector: podSelector(revision), ports: [{ ...port, ...PORT }] },
  };
}

/** The DNS names of a Service, which its server certificate must cover. */
export function serviceHosts(service: string, namespace: string): string[] {
  return [service, `${service}.${namespace}`, `${service}.${namespace}.svc`];
}
