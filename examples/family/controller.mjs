// The controller of Nimbus. It treats managed resources as a provider does, and the cloud is only a pause.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, request } from 'node:https';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';

const FINALIZER = 'finalizer.managedresource.crossplane.io';
const CREATE_MS = 1000;
const DELETE_MS = 3000;
const RETRY_MS = 1000;

const { env } = process;
const ACCOUNT_DIR = env.SERVICE_ACCOUNT_DIR ?? '/var/run/secrets/kubernetes.io/serviceaccount';

/** Reconciles the managed resources of `groups` until the process is ended. */
export function run(groups) {
  if (process.argv.includes('--help')) return console.log('The controller of a Nimbus provider. It takes no flags.');
  // As process 1 of a container, Node ignores a signal that it has no listener for.
  process.on('SIGTERM', () => process.exit());

  // A real provider serves its webhooks here. Nimbus has none, and only says that it is up.
  const [cert, key] = ['tls.crt', 'tls.key'].map((name) => readFileSync(join(env.TLS_SERVER_CERTS_DIR, name)));
  createServer({ cert, key }, (_request, response) => response.end('ok')).listen(env.WEBHOOK_PORT ?? 9443, env.POD_IP);

  console.log(`Started as ${env.REVISION_NAME}`);
  for (const group of groups) void watchGroup(`/apis/${group}/v1beta1`);
}

/** Keeps a watch on each kind that is served, which an activation policy may change at any time. */
async function watchGroup(api) {
  const watched = new Set();
  for (;;) {
    const { resources = [] } = await send('GET', api)
      .then(json, () => ({}))
      .catch(() => ({}));
    for (const { name } of resources.filter(({ name }) => !name.includes('/') && !watched.has(name))) {
      watched.add(name);
      void watchKind(api, name)
        .catch((error) => error.status === 429 || console.error(`Cannot watch ${name}: ${error.message}`))
        .finally(() => watched.delete(name));
    }
    await sleep(2 * RETRY_MS);
  }
}

/** A watch from version 0 starts with every object that exists. */
async function watchKind(api, plural) {
  const latest = new Map();

  async function work(path) {
    for (let done; latest.get(path) !== done;) {
      const object = latest.get(path);
      try {
        await reconcile(path, object);
        done = object;
      } catch (error) {
        if (error.status === 404) break;
        if (error.status !== 409) console.error(`Cannot reconcile ${path}: ${error.message}`);
        await sleep(RETRY_MS);
        if (events.destroyed) break;
      }
    }
    latest.delete(path);
  }

  const events = await send('GET', `${api}/${plural}?watch=1&resourceVersion=0`);
  for await (const line of createInterface({ input: events })) {
    const { type, object } = JSON.parse(line);
    if (type === 'ERROR') throw new Error(object.message);
    if (type !== 'ADDED' && type !== 'MODIFIED') continue;
    const { namespace, name } = object.metadata;
    const path = `${api}/${namespace ? `namespaces/${namespace}/` : ''}${plural}/${name}`;
    const busy = latest.has(path);
    latest.set(path, object);
    if (!busy) void work(path);
  }
}

/** Makes one write. Its event brings the next. */
async function reconcile(path, { kind, metadata, status }) {
  const { name, uid, resourceVersion, deletionTimestamp, finalizers = [], annotations } = metadata;
  const reason = status?.conditions?.find(({ type }) => type === 'Ready')?.reason;
  const patch = (target, body) => send('PATCH', target, body).then(json);
  const setFinalizers = (list) => patch(path, { metadata: { resourceVersion, finalizers: list } });
  const report = async (next, atProvider) => {
    const lastTransitionTime = new Date().toISOString().replace(/\.\d+/, '');
    const conditions = [
      { type: 'Ready', status: next === 'Available' ? 'True' : 'False', reason: next, lastTransitionTime },
      { type: 'Synced', status: 'True', reason: 'ReconcileSuccess', lastTransitionTime },
    ];
    await patch(`${path}/status`, { metadata: { resourceVersion }, status: { conditions, atProvider } });
    console.log(`${kind} ${name}: ${next}`);
  };

  if (annotations?.['crossplane.io/paused'] === 'true') return;
  if (deletionTimestamp) {
    if (!finalizers.includes(FINALIZER)) return;
    if (reason !== 'Deleting') return report('Deleting');
    await sleep(DELETE_MS);
    return setFinalizers(finalizers.filter((other) => other !== FINALIZER));
  }
  if (!finalizers.includes(FINALIZER)) return setFinalizers([...finalizers, FINALIZER]);
  if (reason === 'Available') return;
  if (reason !== 'Creating') return report('Creating');
  await sleep(CREATE_MS);
  return report('Available', { id: `${kind.toLowerCase()}-${uid.slice(0, 8)}` });
}

async function send(method, path, body) {
  const sent = request({
    host: env.KUBERNETES_SERVICE_HOST,
    port: env.KUBERNETES_SERVICE_PORT,
    method,
    path,
    ca: readFileSync(join(ACCOUNT_DIR, 'ca.crt')),
    headers: {
      authorization: `Bearer ${readFileSync(join(ACCOUNT_DIR, 'token'), 'utf8')}`,
      'content-type': 'application/merge-patch+json',
    },
  });
  // A later failure shows on the response.
  const [response] = await once(sent.on('error', () => {}).end(body && JSON.stringify(body)), 'response');
  if (response.statusCode < 300) return response;
  const { message } = await json(response).catch(() => ({ message: `HTTP ${response.statusCode}` }));
  throw Object.assign(new Error(message), { status: response.statusCode });
}
