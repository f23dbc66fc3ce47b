// The flags that name a cluster, as in kubectl, and the connection that they open.
import type { Command } from 'commander';
import { NO_TELEMETRY } from '../../pkg/client/kube/api.ts';
import { kubeOver } from '../../pkg/client/kube/client.ts';
import { findConnection } from '../../pkg/client/kube/connection.ts';
import { openTransport, type Transport } from '../../pkg/client/kube/transport.ts';
import { chooseNamespace, readManagerNamespaces } from '../../pkg/cluster/namespace.ts';
import type { ClusterClient } from '../../pkg/cluster/read.ts';
import { refusingUnsupportedWrites } from '../../pkg/cluster/supported-version.ts';
import { count } from '../../pkg/util/text.ts';
import { clusterOptions } from './options.ts';
import { withActivityLine } from './terminal.ts';

export interface ClusterFlags {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly namespace?: string;
  readonly as?: string;
  readonly asGroup?: readonly string[];
}

export function withClusterFlags(command: Command, defaultNamespace?: string): Command {
  for (const option of clusterOptions(defaultNamespace)) command.addOption(option);
  return command;
}

/** Connects to the cluster, finds the package manager's namespace, runs `work` and closes the connection. */
export async function withCluster<T>(
  flags: ClusterFlags & { readonly watch?: boolean },
  work: (cluster: ClusterClient, transport: Transport) => Promise<T>,
): Promise<T> {
  let requests = 0;
  const telemetry = { ...NO_TELEMETRY, request: () => requests++ };
  const connection = await findConnection({ ...flags, env: process.env });
  // A credential plugin may ask for a password on the terminal, so it runs before the activity line starts.
  await connection.credentials.current();
  const transport = openTransport(connection, telemetry);
  const describe = () =>
    requests > 0 ? `Working: ${count(requests, 'request')} to the cluster` : `Waiting for ${connection.server.host}`;
  try {
    return await withActivityLine(
      () => (flags.watch && requests > 0 ? undefined : describe()),
      async () => {
        const namespace = chooseNamespace(await readManagerNamespaces(kubeOver(transport)), flags.namespace);
        const guarded = refusingUnsupportedWrites(transport, namespace);
        return work({ kube: kubeOver(guarded), namespace }, guarded);
      },
    );
  } finally {
    await transport.close();
  }
}
