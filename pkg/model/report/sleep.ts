// What the commands say about providers that sleep, could sleep or are kept awake.
import { SLEEP_AFTER } from '../../../apis/metadata.ts';
import { listOf } from '../../util/text.ts';

/** `-o json` prints this type, so fields may be added but not changed. */
export interface SleepEntry {
  /** The name of the Provider. */
  readonly name: string;
  readonly state: 'asleep' | 'couldSleep' | 'keptAwake';
  /** The value of its sleep-after annotation. */
  readonly sleepAfter?: string;
  /** What its pods use or request. Absent if they were not measured and request nothing. */
  readonly memory?: { readonly bytes: number; readonly source: 'measured' | 'requested' };
  /** For a sleeper: its CRDs that have objects or cannot be counted. The manager should have woken it. */
  readonly inUse?: readonly string[];
  /** The active kinds that need its conversion or admission webhook. Empty if they could not be determined. */
  readonly webhookKinds?: readonly string[];
  /** Whether `xfam trim` would remove all of `webhookKinds`. */
  readonly wouldTrimHelp?: boolean;
}

/** A sentence for the sleepers, one for the providers that could sleep, and one for each that is kept awake. */
export function describeSleep(entries: readonly SleepEntry[]): string[] {
  const having = (state: SleepEntry['state']) => entries.filter((entry) => entry.state === state);
  const names = (some: readonly SleepEntry[]) => listOf(some.map(({ name }) => name));
  const [asleep, empty] = [having('asleep'), having('couldSleep')];
  const [waiting, unasked] = [empty.filter((one) => one.sleepAfter), empty.filter((one) => !one.sleepAfter)];
  const neglected = asleep.filter(({ inUse }) => inUse?.length);
  return [
    asleep.length > 0 && `Asleep, with no pod: ${names(asleep)}${describeMemory(asleep, 'frees')}.`,
    neglected.length > 0 && `Asleep although objects exist: ${names(neglected)}. Run xfam doctor.`,
    waiting.length > 0 && `Empty, and about to sleep: ${names(waiting)}${describeMemory(waiting, 'will free')}.`,
    unasked.length > 0 &&
      `Empty, and could sleep: ${names(unasked)}${describeMemory(unasked, 'would free')}. To allow that, set the annotation ${SLEEP_AFTER}, such as to 30m.`,
    ...having('keptAwake').map(describeKeptAwake),
  ].filter((sentence) => sentence !== false);
}

function describeKeptAwake({ name, webhookKinds = [], wouldTrimHelp }: SleepEntry): string {
  if (webhookKinds.length === 0) return `${name} cannot sleep until xfam knows which kinds need its webhooks.`;
  const trim = wouldTrimHelp ? ` xfam trim would remove ${webhookKinds.length > 1 ? 'those kinds' : 'that kind'}.` : '';
  return `${name} cannot sleep, as its pod serves a webhook for ${listOf(webhookKinds, 3)}.${trim}`;
}

/** Such as `, which frees 412 MiB as measured and 256 MiB as requested`. Empty if neither is known. */
function describeMemory(entries: readonly SleepEntry[], verb: string): string {
  const amounts = (['measured', 'requested'] as const).flatMap((source) => {
    const bytes = entries.reduce((sum, { memory }) => sum + (memory?.source === source ? memory.bytes : 0), 0);
    return bytes > 0 ? `${Math.round(bytes / 2 ** 20).toLocaleString('en-US')} MiB as ${source}` : [];
  });
  const atLeast = entries.some(({ memory }) => !memory) ? 'at least ' : '';
  return amounts.length > 0 ? `, which ${verb} ${atLeast}${amounts.join(' and ')}` : '';
}
