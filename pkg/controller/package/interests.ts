/** Remembers which topics each key has read, and wakes it when one of them changes. */
export class Interests {
  readonly #wake: (key: string) => void;
  readonly #topicsByKey = new Map<string, Set<string>>();
  readonly #keysByTopic = new Map<string, Set<string>>();

  constructor(wake: (key: string) => void) {
    this.#wake = wake;
  }

  /** Forgets what `key` has read. Returns a function that notes a topic as read, and passes its value on. */
  renew(key: string): <T>(topic: string, value: T) => T {
    this.forget(key);
    const topics = new Set<string>();
    this.#topicsByKey.set(key, topics);
    return (topic, value) => {
      if (!topics.has(topic)) {
        topics.add(topic);
        this.#keysByTopic.set(topic, (this.#keysByTopic.get(topic) ?? new Set<string>()).add(key));
      }
      return value;
    };
  }

  forget(key: string): void {
    for (const topic of this.#topicsByKey.get(key) ?? []) {
      const keys = this.#keysByTopic.get(topic);
      keys?.delete(key);
      if (keys?.size === 0) this.#keysByTopic.delete(topic);
    }
    this.#topicsByKey.delete(key);
  }

  notify(topics: readonly string[]): void {
    for (const key of new Set(topics.flatMap((topic) => [...(this.#keysByTopic.get(topic) ?? [])]))) this.#wake(key);
  }
}
