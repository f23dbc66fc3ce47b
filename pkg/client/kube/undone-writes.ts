// Slows down a write that another client keeps reverting, so that two controllers do not overwrite each other at full
// speed.
import { FIELD_MANAGER, type KubeObject, type ObjectMeta } from '../../../apis/kubernetes.ts';
import { UserError } from '../../util/errors.ts';
import { hashOf } from '../../util/hash.ts';
import { listOf } from '../../util/text.ts';
import type { ApiRequest, Transport } from './transport.ts';

/**
 * This many identical writes in a row are sent without delay. After that, the pause between writes doubles each time.
 */
const FREE_WRITES = 5;
const FIRST_PAUSE_MS = 2000;
const LONGEST_PAUSE_MS = 60_000;
const FORGET_AFTER_MS = 3 * LONGEST_PAUSE_MS;

/**
 * Fields that are ignored when two writes are compared. `observedGeneration` is not among them, so a status for a newer
 * generation counts as a new write.
 */
const INCIDENTAL = /^(resourceVersion|generation|lastTransitionTime|.*\/(applied|revision))$/;

interface History {
  readonly at: number;
  readonly repeats: number;
  /** The hash of the write. It is not computed for the first write, since most objects are written only once. */
  readonly content?: string;
  readonly written?: Pick<ObjectMeta, 'name' | 'managedFields'>;
  refusal?: UserError;
}

/**
 * Wraps a transport. A PUT or PATCH that repeats the previous ones too soon is rejected with a UserError that names the
 * field manager that reverted them.
 */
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
    const content = last && hashOfWrite(path, String(body));
    const repeats = last && last.content === content ? last.repeats + 1 : 1;
    const pauseMs = Math.min(LONGEST_PAUSE_MS, FIRST_PAUSE_MS * 2 ** (repeats - FREE_WRITES - 1));
    if (last && repeats > FREE_WRITES && now() < last.at + pauseMs)
      throw (last.refusal ??= await describeRevertingClient(request, last));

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

  /** Reads the object's managedFields to find who changed it since xfam's last write. */
  async function describeRevertingClient(
    { path, accept, signal }: ApiRequest,
    { written }: History,
  ): Promise<UserError> {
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

/**
 * A hash of what a write sets. The status in an update of the main resource is left out, because the API server ignores
 * it.
 */
function hashOfWrite(path: string, body: string): string {
  const content = JSON.parse(body, (key, value: unknown) => (INCIDENTAL.test(key) ? undefined : value)) as object;
  return hashOf(path.endsWith('/status') ? content : { ...content, status: undefined });
}
