// The Service through which the API server reaches a package's webhooks.
import type { Service } from '../../../apis/builtin.ts';
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { podSelector, WEBHOOK_PORT } from './deployment.ts';
import { ownersWithController, mergeMetadata } from './metadata.ts';
import { serviceName, type RuntimeSettings } from './settings.ts';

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
