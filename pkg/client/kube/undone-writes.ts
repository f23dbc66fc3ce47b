// Slows down a write that something keeps undoing, so that two controllers do not fight at full speed.
import { FIELD_MANAGER, type KubeObject, type ObjectMeta } from '../../../apis/kubernetes.ts';
import { UserError } from '../../util/errors.ts';
import { hashOf } from '../../util/hash.ts';
import { listOf } from '../../util/text.ts';

import type { ApiRequest, Transport } from './transport.ts';

/** This many equal writes in a row go through at once. From then on, the pause between two doubles. */
const FREE_WRITES = 5;
const FIRST_PAUSE_MS = 2000;
const LONGEST_PAUSE_MS = 60_000;
const FORGET_AFTER_MS = 3 * LONGEST_PAUSE_MS;

/** What differs between two writes that want the same. A status for a newer generation is no repeat. */
const INCIDENTAL = /^(resourceVersion|generation|lastTransitionTime|.*\/(applied|revision))$/;

interface History {
  readonly at: number;
  readonly repeats: number;
  /** Undefined for the first write, which most objects never get beyond. */
  readonly content?: string;
  readonly written?: Pick<ObjectMeta, 'name' | 'managedFields'>;
  refusal?: UserError;
}

/** Rejects a write that is not due yet with a UserError, which names the other field manager. */
export function backingOff(transport: Transport, now: () => number = () => performance.now()): Transport {
  /** The oldest first. */
  const histories = new Map<string, History>();

  async function json(request: ApiRequest): Promise<unknown> {
    const { method, path, body, query } = request;
    if ((method !== 'PUT' && method !== 'PATCH') || query?.['dryRun']) return transport.json(request);
    for (const [key, { at }] of histories) {
      if (at + FORGET_AFTER_MS > now()) break;
      histories.delete(key);
    }
    const key = `${method} ${path}`;
    const last = histories.get(key);
    const content = last && contentOf(path, String(body));
    const repeats = last && last.content === content ? last.repeats + 1 : 1;
    const pauseMs = Math.min(LONGEST_PAUSE_MS, FIRST_PAUSE_MS * 2 ** (repeats - FREE_WRITES - 1));
    if (last && repeats > FREE_WRITES && now() < last.at + pauseMs)
      throw (last.refusal ??= await refusalOf(request, last));

    const answer = (await transport.json(request)) as KubeObject;
    const { name, managedFields } = answer.metadata;
    histories.delete(key);
    histories.set(key, {
      at: now(),
      repeats,
      content,
      ...(repeats >= FREE_WRITES && { written: { name, managedFields } }),
    });
    return answer;
  }

  async function refusalOf({ path, accept, signal }: ApiRequest, { written }: History): Promise<UserError> {
    const { metadata } = (await transport.json({ method: 'GET', path, accept, signal })) as KubeObject;
    const before = new Set(written?.managedFields?.map(hashOf));
    const isStatus = path.endsWith('/status');
    const others = (metadata.managedFields ?? []).filter(
      (it) => it.manager !== FIELD_MANAGER && (it.subresource === 'status') === isStatus,
    );
    // A client that only removes fields leaves no trace, so then every other manager is a suspect.
    const since = others.filter((entry) => !before.has(hashOf(entry)));
    const names = [...new Set((since.length > 0 ? since : others).map(({ manager = '' }) => manager))];
    const who =
      since.length > 0
        ? `The field manager ${listOf(names)}`
        : `Another client${names.length > 0 ? `, perhaps the field manager ${listOf(names)},` : ''}`;
    const subject = path
      .split('/')
      .slice(isStatus ? -3 : -2)
      .join('/');
    return new UserError(
      `${who} keeps undoing xfam's write to ${subject}, so xfam now repeats it only about once a minute. Make that client leave xfam's fields alone.`,
    );
  }

  return { ...transport, json };
}

/** An update carries the object's status too, which the API server ignores. */
function contentOf(path: string, body: string): string {
  const content = JSON.parse(body, (key, value: unknown) => (INCIDENTAL.test(key) ? undefined : value)) as object;
  return hashOf(path.endsWith('/status') ? content : { ...content, status: undefined });
}
