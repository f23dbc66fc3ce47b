// Watches the objects that ActivationRules require: one watch each, for as long as a rule names it.
import type { Requirement } from '../../../apis/activation-rule.ts';
import { CRDS } from '../../../apis/builtin.ts';
import { splitCrdName } from '../../../apis/crd.ts';
import { backoff, linkedAbortController, sleep, whenAborted } from '../../client/kube/timing.ts';
import { trimRequiredObject, type Observation } from '../../model/rules/requirement.ts';
import { messageOf } from '../../util/errors.ts';
import type { Context } from '../context.ts';

export interface RequirementWatcher {
  /**
   * Starts and stops watches to match `requirements`. Resolves once each object was read, or the read failed or timed
   * out.
   */
  watchOnly(requirements: readonly Requirement[]): Promise<void>;
  observe(requirement: Requirement): Observation;
}

interface Watch {
  observation: Observation;
  readonly controller: AbortController;
  readonly firstRead: Promise<void>;
}

const UNREAD: Observation = { state: 'unknown', why: 'it has not been read yet' };

/**
 * A new CRD shows in discovery only after a moment, so discovery is tried this many times after a CRD of the group
 * changes.
 */
const ATTEMPTS = 5;
const FIRST_RETRY_MS = 250;
/** How long to wait for the first read of an object, so that one slow API does not hold up the other rules. */
const FIRST_READ_TIMEOUT_MS = 5000;

export function watchRequirements(context: Context, changed: () => void): RequirementWatcher {
  const watches = new Map<string, Watch>();

  function open(requirement: Requirement): Watch {
    const controller = linkedAbortController(context.signal);
    const waiting = linkedAbortController(controller.signal);
    const watch: Watch = { observation: UNREAD, controller, firstRead: sleep(FIRST_READ_TIMEOUT_MS, waiting.signal) };
    void keepWatching(context, requirement, controller.signal, (observation) => {
      watch.observation = observation;
      waiting.abort();
      changed();
    });
    return watch;
  }

  return {
    async watchOnly(requirements) {
      const wanted = new Map(requirements.map((requirement) => [watchKey(requirement), requirement]));
      for (const [key, { controller }] of watches) {
        if (wanted.has(key)) continue;
        controller.abort();
        watches.delete(key);
      }
      for (const [key, requirement] of wanted) if (!watches.has(key)) watches.set(key, open(requirement));
      await Promise.all([...watches.values()].map(({ firstRead }) => firstRead));
    },
    observe: (requirement) => watches.get(watchKey(requirement))?.observation ?? UNREAD,
  };
}

function watchKey({ apiVersion, kind, namespace, name }: Requirement): string {
  return JSON.stringify([apiVersion, kind, namespace, name]);
}

/** Starts the watch of one required object, retrying with backoff until that succeeds or `signal` fires. */
async function keepWatching(
  context: Context,
  requirement: Requirement,
  signal: AbortSignal,
  report: (observation: Observation) => void,
): Promise<void> {
  for (let failures = 1; !signal.aborted; failures++) {
    try {
      return await watchObject(context, requirement, signal, report);
    } catch (error) {
      if (!signal.aborted) report(unreadable(error));
      await sleep(backoff(failures, FIRST_RETRY_MS), signal);
    }
  }
}

async function watchObject(
  context: Context,
  requirement: Requirement,
  signal: AbortSignal,
  report: (observation: Observation) => void,
): Promise<void> {
  const { name, apiVersion, kind } = requirement;
  const reportUnserved = () => report({ state: 'missing', why: `the cluster serves no ${kind} in ${apiVersion}` });
  const resource = await whenServed(context, requirement, signal, reportUnserved);
  let read = () => UNREAD;
  const cache = await context.caches.objects(resource, {
    namespace: resource.namespaced ? (requirement.namespace ?? context.namespace) : undefined,
    fieldSelector: `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}`,
    trim: trimRequiredObject,
    signal,
    onFailure(failure) {
      if (failure !== undefined) report(unreadable(failure));
      else if (read() !== UNREAD) report(read());
    },
  });
  read = () => {
    const object = cache.get(name);
    return object ? { state: 'found', object } : { state: 'missing', why: 'it does not exist' };
  };
  cache.subscribe(() => report(read()));
  report(read());
}

/**
 * Resolves to the requirement's resource once the cluster serves it. While no CRD of its group changes, no request is
 * sent.
 */
async function whenServed(
  context: Context,
  { apiVersion, kind }: Requirement,
  signal: AbortSignal,
  reportUnserved: () => void,
) {
  let attempts = 0;
  let crdChange = linkedAbortController(signal);
  const unsubscribe = (await context.caches.metadata(CRDS)).subscribe((crd) => {
    if (!crd || !apiVersion.startsWith(`${splitCrdName(crd.metadata.name).group}/`)) return;
    attempts = ATTEMPTS;
    crdChange.abort();
  });
  try {
    for (;;) {
      const resource = (await context.kube.discover(apiVersion, { signal })).find((served) => served.kind === kind);
      if (resource) return resource;
      reportUnserved();
      if (attempts === 0) await whenAborted(crdChange.signal);
      crdChange.abort();
      crdChange = linkedAbortController(signal);
      attempts = Math.max(0, attempts - 1);
      await sleep(backoff(ATTEMPTS - attempts, FIRST_RETRY_MS), signal);
      signal.throwIfAborted();
    }
  } finally {
    crdChange.abort();
    unsubscribe();
  }
}

function unreadable(cause: unknown): Observation {
  return { state: 'unknown', why: `it cannot be read: ${messageOf(cause)}` };
}
