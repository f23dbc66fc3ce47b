// Opens the cluster that the flags name. Nothing is sent until the first call. Close it when done.
import type { Kube } from '../pkg/client/kube/api.ts';
import { kubeOver } from '../pkg/client/kube/client.ts';
import { findConnection } from '../pkg/client/kube/connection.ts';
import { openTransport } from '../pkg/client/kube/transport.ts';
import type { ClusterFlags } from './options.ts';

export async function connect({ kubeconfig, context }: ClusterFlags): Promise<Kube> {
  return kubeOver(openTransport(await findConnection({ kubeconfig, context, env: process.env })));
}
