// Waits for a cluster to come to a state.
import { ApiError, hasStatus, UnreachableError } from '../client/kube/errors.ts';
import { sleep } from '../client/kube/timing.ts';

/**
 * Calls `isDone` until it says so, and resolves to whether that came within `timeoutMs`. The failures of an API server
 * that is busy or restarting go to `onRetry`, and count as a no. A slow server, or a long wait, is asked less often.
 */
export async function poll(
  timeoutMs: number,
  isDone: () => Promise<boolean>,
  onRetry?: (error: Error) => void,
): Promise<boolean> {
  const began = Date.now();
  for (;;) {
    const asked = Date.now();
    try {
      if (await isDone()) return true;
    } catch (error) {
      if (!isTransient(error)) throw error;
      onRetry?.(error);
    }
    const now = Date.now();
    if (now - began >= timeoutMs) return false;
    await sleep(Math.min(2000, Math.max(50, now - asked, (now - began) / 20)));
  }
}

function isTransient(error: unknown): error is Error {
  return (
    error instanceof UnreachableError ||
    hasStatus(error, 409, 429) ||
    (error instanceof ApiError && error.status >= 500)
  );
}
