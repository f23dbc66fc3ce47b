// An admission webhook on loopback, whose answers the test times.
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import type { TestSandbox } from '../support/sandbox.ts';

export interface Admission {
  readonly uid: string;
  readonly operation: string;
  readonly name: string;
}

/** Allows each request that `rules` match, once `before` has resolved. Gives what removes the webhook. */
export async function delayAdmission(
  box: TestSandbox,
  rules: readonly object[],
  before: (request: Admission) => Promise<unknown>,
): Promise<() => Promise<void>> {
  const [cert, key] = await Promise.all(['crt', 'key'].map((ending) => readFile(join(box.dir, `apiserver.${ending}`))));
  const server = createServer({ cert, key }, (incoming, outgoing) => {
    void json(incoming).then(async (body) => {
      const { request, ...review } = body as { request: Admission };
      await before(request);
      outgoing.setHeader('content-type', 'application/json');
      outgoing.end(JSON.stringify({ ...review, response: { uid: request.uid, allowed: true } }));
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const stdin = JSON.stringify({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingWebhookConfiguration',
    metadata: { name: 'slow' },
    webhooks: [
      {
        name: 'slow.example.org',
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        clientConfig: { url, caBundle: cert?.toString('base64') },
        rules: rules.map((rule) => ({ apiVersions: ['*'], ...rule })),
      },
    ],
  });
  await box.kubectl(['create', '-f', '-'], { stdin });
  return async () => {
    await box.kubectl(['delete', '-f', '-'], { stdin });
    server.close();
  };
}
