// A proxy before the sandbox's API server that holds one request back, as if its client had been suspended.
import { EventEmitter, once } from 'node:events';
import { readFile, writeFile } from 'node:fs/promises';
import { createServer, request } from 'node:https';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import type { TestSandbox } from '../support/sandbox.ts';

/** Holds the first request whose `METHOD path` matches. Run the command with `env`. */
export async function holdRequest(box: TestSandbox, pattern: RegExp) {
  const [cert, key] = await Promise.all(['crt', 'key'].map((ending) => readFile(join(box.dir, `apiserver.${ending}`))));
  const events = new EventEmitter();
  let isFirst = true;
  const server = createServer({ cert, key }, (incoming, outgoing) => {
    const { method, url, headers } = incoming;
    const isHeld = isFirst && pattern.test(`${method} ${url}`);
    const forward = () =>
      incoming.pipe(
        request(`${box.kube.server}${url}`, { method, headers, ca: cert }, (answer) => {
          if (isHeld) events.emit('answered', answer.statusCode);
          answer.pipe(outgoing.writeHead(answer.statusCode ?? 502, answer.headers));
        }),
      );
    if (!isHeld) return void forward();
    isFirst = false;
    events.once('released', forward).emit('arrived');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  const kubeconfig = join(box.dir, `held-${port}.kubeconfig`);
  const original = await readFile(box.kubeconfigOf('cli'), 'utf8');
  await writeFile(kubeconfig, original.replace(box.kube.server, `https://127.0.0.1:${port}`));
  return {
    env: { KUBECONFIG: kubeconfig },
    arrived: once(events, 'arrived'),
    release: () => events.emit('released'),
    status: once(events, 'answered').then(([status]) => status),
    close: () => void server.close(),
  };
}
