// The deletion guard: a validating webhook that refuses to delete a package or a definition that is in use.
// Every replica of the manager serves it from watches of its own, so it keeps answering while the leader changes.
import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import { buffer } from 'node:stream/consumers';
import { DELETION_STATE } from '../../cluster/deletion-cost.ts';
import { probeGuard } from '../../cluster/guard.ts';
import { AdmissionReview, admissionResponse } from '../../model/guard/admission.ts';
import type { ClusterState } from '../../model/state/cluster-state.ts';
import { messageOf, UserError } from '../../util/errors.ts';
import { jsonAs } from '../../util/json.ts';
import { MIB } from '../../util/limits.ts';
import type { Context } from '../context.ts';
import { maintainCertificate } from './certificate.ts';
import { reviewRequest } from './review.ts';

export interface Guard {
  /** The guard's own view of the cluster, which also has the Functions. */
  readonly state: ClusterState;
  /** True once this replica has its certificate and has filled its caches. */
  isReady(): boolean;
  /** Whether the API server reaches a replica of the guard now. */
  isWorking(): Promise<boolean>;
}

/** A review holds one object, and the API server accepts objects of up to 3 MiB. */
const LARGEST_REVIEW_BYTES = 8 * MIB;
const PROBE_TIMEOUT_MS = 4000;

/** Resolves once the port is open. The guard stops when the context's signal fires. */
export async function startGuard(context: Context, address: { port: number; host?: string }): Promise<Guard> {
  const { cluster, kube, log, signal } = context;
  let isReady = false;
  const server = createServer((request, response) => {
    answer(request, response, context).catch(() => response.destroy());
  });
  await once(server.listen({ ...address, signal }), 'listening').catch((error: unknown) => {
    throw new UserError(`Cannot serve the deletion guard: ${messageOf(error)}. Choose a port with --guard-port.`);
  });
  signal.addEventListener('abort', () => server.closeAllConnections());

  // The certificate comes last: no TLS connection succeeds, and so nothing is answered, while the caches are empty.
  cluster
    .watch(DELETION_STATE)
    .then(() =>
      maintainCertificate(context, (pair) => {
        server.setSecureContext(pair);
        isReady = true;
      }),
    )
    .catch(
      (error: unknown) => signal.aborted || log.error('Cannot start the deletion guard', { error: messageOf(error) }),
    );

  return {
    state: cluster.state,
    isReady: () => isReady,
    isWorking: () =>
      probeGuard(kube, AbortSignal.timeout(PROBE_TIMEOUT_MS)).then(
        ({ state }) => state === 'working',
        () => false,
      ),
  };
}

async function answer(request: IncomingMessage, response: ServerResponse, context: Context): Promise<void> {
  const hasAcceptableSize = Number(request.headers['content-length']) <= LARGEST_REVIEW_BYTES;
  const review = hasAcceptableSize ? jsonAs(AdmissionReview, await buffer(request)) : undefined;
  if (!review) {
    response.writeHead(400, { connection: 'close' }).end('Send an AdmissionReview of at most 8 MiB.\n');
    return;
  }
  const refusal = await reviewRequest(review.request, context);
  response.writeHead(200, { 'content-type': 'application/json' });
  response.end(JSON.stringify(admissionResponse(review.request.uid, refusal)));
}
