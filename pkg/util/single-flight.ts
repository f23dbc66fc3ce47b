// Lets concurrent callers share one run of the same work.
import { abortable } from './abort.ts';

interface Call<T> {
  readonly result: Promise<T>;
  readonly controller: AbortController;
  waiting: number;
}

/** Callers that ask for one key at the same time share one run, which is cancelled when the last of them gives up. */
export class SingleFlight<T> {
  readonly #running = new Map<string, Call<T>>();

  async run(key: string, signal: AbortSignal | undefined, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    signal?.throwIfAborted();
    const call = this.#running.get(key) ?? this.#start(key, work);
    call.waiting++;
    try {
      return await abortable(call.result, signal);
    } finally {
      if (--call.waiting === 0) {
        this.#running.delete(key);
        if (signal?.aborted) call.controller.abort(signal.reason);
      }
    }
  }

  #start(key: string, work: (signal: AbortSignal) => Promise<T>): Call<T> {
    const controller = new AbortController();
    const call = { result: work(controller.signal), controller, waiting: 0 };
    this.#running.set(key, call);
    return call;
  }
}
