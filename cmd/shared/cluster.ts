// The flags that name a cluster, as in kubectl, and the connection that they open.
import { Option, type Command } from 'commander';
import { kubeOver } from '../../pkg/client/kube/client.ts';
import { findConnection } from '../../pkg/client/kube/connection.ts';
import { openTransport, type Transport } from '../../pkg/client/kube/transport.ts';
import { chooseNamespace, readManagerNamespaces } from '../../pkg/cluster/namespace.ts';
import type { ClusterClient } from '../../pkg/cluster/read.ts';

export interface ClusterFlags {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly namespace?: string;
}

export function withClusterFlags(command: Command, defaultNamespace = 'where the manager runs'): Command {
  const namespace = `the package manager's namespace (default: ${defaultNamespace})`;
  return command
    .option('--kubeconfig <file>', 'the kubeconfig to use (default: $KUBECONFIG, or ~/.kube/config)')
    .option('--context <name>', 'the kubeconfig context to use')
    .addOption(new Option('-n, --namespace <name>', namespace).env('POD_NAMESPACE'));
}

/** Connects to the cluster, finds the package manager's namespace, runs `work` and closes the connection. */
export async function withCluster<T>(
  { kubeconfig, context, namespace }: ClusterFlags,
  work: (cluster: ClusterClient, transport: Transport) => Promise<T>,
): Promise<T> {
  const transport = openTransport(await findConnection({ kubeconfig, context, env: process.env }));
  try {
    const kube = kubeOver(transport);
    return await work({ kube, namespace: chooseNamespace(await readManagerNamespaces(kube), namespace) }, transport);
  } finally {
    await transport.close();
  }
}
