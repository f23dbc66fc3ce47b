// Sends Kubernetes Events in the background. An Event that cannot be sent is dropped, and never delays a reconcile.
import { randomBytes } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { timestamp } from '../../../apis/conditions.ts';
import type { KubeObject, Resource } from '../../../apis/kubernetes.ts';
import { messageOf } from '../../util/errors.ts';
import type { Logger } from '../../util/logger.ts';
import type { Kube, Recorder } from './api.ts';
import pLimit from 'p-limit';

const EVENTS: Resource = { group: '', version: 'v1', kind: 'Event', plural: 'events', namespaced: true };
const MAX_BACKLOG = 1000;
const MAX_REMEMBERED = 2000;
const MAX_MESSAGE = 1024;

/** A recorder that logs each Event and sends it, unless it repeats the object's previous Event. */
export function createRecorder(kube: Kube, log: Logger): Recorder {
  const limit = pLimit(2);
  /** The reason and message of each object's latest Event, by UID. */
  const latest = new LRUCache<string, string>({ max: MAX_REMEMBERED });

  function isRepeat({ kind, metadata }: KubeObject, text: string): boolean {
    const key = metadata.uid ?? `${kind}/${metadata.name}`;
    if (latest.get(key) === text) return true;
    latest.set(key, text);
    return false;
  }

  const record = (type: 'Normal' | 'Warning') => (object: KubeObject, reason: string, message: string) => {
    if (isRepeat(object, `${reason} ${message}`)) return;
    log[type === 'Normal' ? 'info' : 'warn'](message, { kind: object.kind, name: object.metadata.name, reason });
    if (limit.pendingCount >= MAX_BACKLOG) return;
    const event = newEvent(object, { type, reason, message: message.slice(0, MAX_MESSAGE) });
    limit(() => kube.metadata(EVENTS).create(event)).catch((error: unknown) => {
      log.debug('Dropping an Event', { reason, error: messageOf(error) });
    });
  };
  return { normal: record('Normal'), warning: record('Warning') };
}

function newEvent({ apiVersion, kind, metadata }: KubeObject, what: { type: string; reason: string; message: string }) {
  const { name, namespace, uid } = metadata;
  const now = timestamp(new Date());
  return {
    apiVersion: 'v1',
    kind: 'Event',
    // Kubernetes looks for a cluster-scoped object's Events in `default`.
    metadata: { name: `${name.slice(0, 200)}.${randomBytes(8).toString('hex')}`, namespace: namespace ?? 'default' },
    involvedObject: { apiVersion, kind, name, namespace, uid },
    ...what,
    source: { component: 'xfam' },
    firstTimestamp: now,
    lastTimestamp: now,
    count: 1,
  };
}
