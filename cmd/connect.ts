// Opens the cluster that the flags name. Nothing is sent until the first call. Close it when done.
import type { Kube } from '../pkg/kube/api.ts';
import { kubeOver } from '../pkg/kube/client.ts';
import { findConnection } from '../pkg/kube/connection.ts';
import { openTransport } from '../pkg/kube/transport.ts';
import type { ClusterFlags } from './options.ts';

export async function connect({ kubeconfig, context }: ClusterFlags): Promise<Kube> {
  return kubeOver(openTransport(await findConnection({ kubeconfig, context, env: process.env })));
}
