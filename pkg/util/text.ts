// Small pieces of the sentences that users read.

/** `1 object`, `2,043 CRDs`. */
export function count(amount: number, noun: string, plural = `${noun}s`): string {
  // The first `toLocaleString` takes 5 MiB for locale data, which the manager otherwise never needs.
  return `${amount < 1000 ? amount : amount.toLocaleString('en-US')} ${amount === 1 ? noun : plural}`;
}

/** `a, b and c`, or `a, b, c and 7 more` past `limit`. */
export function listOf(items: readonly string[], limit = 5): string {
  const shown = items.length > limit ? [...items.slice(0, limit), `${items.length - limit} more`] : items;
  return shown.length < 2 ? shown.join('') : `${shown.slice(0, -1).join(', ')} and ${shown.at(-1) ?? ''}`;
}

/** Replaces control characters, so that text from a package or a cluster cannot drive a terminal. */
export function printable(text: string): string {
  return text.replace(/(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, '\ufffd');
}
