// Turns a file's bytes into text, however an editor or a shell saved them.
import { isUtf8 } from 'node:buffer';

export interface Decoded {
  /** With `\n` line ends and no byte-order marks. */
  readonly text: string;
  /** Some bytes were not UTF-8, and stand in the text as U+FFFD. */
  readonly damaged: boolean;
}

export function decode(bytes: Uint8Array): Decoded {
  const encoding = detectEncoding(bytes);
  const text = new TextDecoder(encoding)
    .decode(bytes)
    .replace(/\r\r?\n?/g, (ending) => (ending === '\r\r' ? '\n\n' : '\n'))
    // Files that were joined with `cat` have a mark at the start of each part.
    .replace(/^\ufeff+/gm, '');
  return { text: withoutPadding(text), damaged: encoding === 'utf-8' && !isUtf8(bytes) };
}

/**
 * UTF-16 is recognised by its byte-order mark or, since a manifest starts with an ASCII character, by the position of
 * the first zero byte.
 */
function detectEncoding([first, second]: Uint8Array): string {
  if (first === 0xff && second === 0xfe) return 'utf-16le';
  if (first === 0xfe && second === 0xff) return 'utf-16be';
  if (first === 0) return 'utf-16be';
  return second === 0 ? 'utf-16le' : 'utf-8';
}

/** Removes the Ctrl-Z or zero bytes with which some Windows tools end a file. */
function withoutPadding(text: string): string {
  let end = text.length;
  while (text[end - 1] === '\0' || text[end - 1] === '\x1a') end--;
  return text.slice(0, end);
}
