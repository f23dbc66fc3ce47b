// Watches the objects that ActivationRules require: one watch each, for as long as a rule names it.
import type { Requirement } from '../../../apis/activation-rule.ts';
import { CRDS } from '../../../apis/builtin.ts';
import { splitCrdName } from '../../../apis/crd.ts';
import { essentialsOf, type Observation } from '../../model/rules/requirement.ts';
import { backoff, linkedAbortController, sleep, whenAborted } from '../../client/kube/timing.ts';
import { messageOf } from '../../util/errors.ts';
import type { Context } from '../context.ts';

export interface RequirementWatcher {
  /** Watches exactly these. Resolves once each has been read, or has failed to be. */
  follow(requirements: readonly Requirement[]): Promise<void>;
  observe(requirement: Requirement): Observation;
}

interface Watch {
  observation: Observation;
  readonly life: AbortController;
  readonly answered: Promise<void>;
}

const UNREAD: Observation = { state: 'unknown', why: 'it has not been read yet' };

/** Discovery trails a CRD by a moment, so a kind is looked for a few times after its group has changed. */
const ATTEMPTS = 5;
const FIRST_RETRY_MS = 250;
/** One slow API must not keep the other rules waiting. */
const PATIENCE_MS = 5000;

export function watchRequirements(context: Context, changed: () => void): RequirementWatcher {
  const watches = new Map<string, Watch>();

  function open(requirement: Requirement): Watch {
    const life = linkedAbortController(context.signal);
    const waiting = linkedAbortController(life.signal);
    const watch: Watch = { observation: UNREAD, life, answered: sleep(PATIENCE_MS, waiting.signal) };
    void keepWatching(context, requirement, life.signal, (observation) => {
      watch.observation = observation;
      waiting.abort();
      changed();
    });
    return watch;
  }

  return {
    async follow(requirements) {
      const wanted = new Map(requirements.map((requirement) => [keyOf(requirement), requirement]));
      for (const [key, { life }] of watches) {
        if (wanted.has(key)) continue;
        life.abort();
        watches.delete(key);
      }
      for (const [key, requirement] of wanted) if (!watches.has(key)) watches.set(key, open(requirement));
      await Promise.all([...watches.values()].map(({ answered }) => answered));
    },
    observe: (requirement) => watches.get(keyOf(requirement))?.observation ?? UNREAD,
  };
}

function keyOf({ apiVersion, kind, namespace, name }: Requirement): string {
  return JSON.stringify([apiVersion, kind, namespace, name]);
}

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
  const unserved = () => report({ state: 'missing', why: `the cluster serves no ${kind} in ${apiVersion}` });
  const resource = await whenServed(context, requirement, signal, unserved);
  let read = () => UNREAD;
  const cache = await context.caches.objects(resource, {
    namespace: resource.namespaced ? (requirement.namespace ?? context.namespace) : undefined,
    fieldSelector: `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}`,
    trim: essentialsOf,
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

/** Sends nothing while no CRD of the kind's group changes. */
async function whenServed(
  context: Context,
  { apiVersion, kind }: Requirement,
  signal: AbortSignal,
  unserved: () => void,
) {
  let attempts = 0;
  let nudge = linkedAbortController(signal);
  const unsubscribe = (await context.caches.metadata(CRDS)).subscribe((crd) => {
    if (!crd || !apiVersion.startsWith(`${splitCrdName(crd.metadata.name).group}/`)) return;
    attempts = ATTEMPTS;
    nudge.abort();
  });
  try {
    for (;;) {
      const resource = (await context.kube.discover(apiVersion, { signal })).find((served) => served.kind === kind);
      if (resource) return resource;
      unserved();
      if (attempts === 0) await whenAborted(nudge.signal);
      nudge.abort();
      nudge = linkedAbortController(signal);
      attempts = Math.max(0, attempts - 1);
      await sleep(backoff(ATTEMPTS - attempts, FIRST_RETRY_MS), signal);
      signal.throwIfAborted();
    }
  } finally {
    nudge.abort();
    unsubscribe();
  }
}

function unreadable(cause: unknown): Observation {
  return { state: 'unknown', why: `it cannot be read: ${messageOf(cause)}` };
}
