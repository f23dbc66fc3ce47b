import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../pkg/util/errors.ts';

type Truthy<T> = Exclude<T, false | 0 | '' | null | undefined>;

/** Gives the first truthy result of `check`. A check that throws, as a failed `expect` does, is tried again. */
export async function until<T>(what: string, check: () => T | Promise<T>, timeoutMs = 60_000): Promise<Truthy<T>> {
  const deadline = Date.now() + timeoutMs;
  for (let waitMs = 20; ; waitMs = Math.min(1.5 * waitMs, 250)) {
    let problem = '';
    try {
      const result = await check();
      if (result) return result as Truthy<T>;
    } catch (error) {
      problem = `: ${messageOf(error)}`;
    }
    if (Date.now() > deadline) throw new Error(`Timed out waiting for ${what}${problem}`);
    await sleep(waitMs);
  }
}
