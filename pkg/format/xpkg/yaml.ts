// Splits a package's stream of YAML into documents.
import { enforce } from '../../util/limits.ts';
import { PACKAGE_LIMITS } from './limits.ts';

export interface RawDocument {
  /** Everything between two `---` lines, byte for byte. */
  readonly bytes: Buffer;
  /** The line of the stream that it starts on, from 1. */
  readonly line: number;
}

/** Splits a stream at its `---` lines, holding one document at a time. Documents of no bytes are left out. */
export async function* splitDocuments(
  chunks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
  onGrowth?: (heldBytes: number) => Promise<void> | undefined,
): AsyncGenerator<RawDocument> {
  const splitter = new Splitter();
  for await (const chunk of chunks) {
    yield* splitter.push(chunk);
    await onGrowth?.(splitter.size);
  }
  yield* splitter.end();
}

const NEWLINE = 0x0a;
const DASH = 0x2d;
const SEPARATOR = /^---([ \t]+#[^\n]*|[ \t\r]*)\n?$/;

class Splitter {
  /** The whole lines of the present document, then the pieces of a line that has not ended. */
  #lines: Buffer[] = [];
  #partial: Buffer[] = [];
  #size = 0;
  #firstLine = 1;
  #line = 1;

  /** Of the document that has not ended yet. */
  get size(): number {
    return this.#size;
  }

  *push(chunk: Uint8Array): Generator<RawDocument> {
    const bytes = Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length);
    const end = bytes.lastIndexOf(NEWLINE) + 1;
    const start = this.#partial.length > 0 ? bytes.indexOf(NEWLINE) + 1 : 0;
    if (start > 0) yield* this.#scan(this.#completeLine(bytes.subarray(0, start)));
    if (end > start) yield* this.#scan(bytes.subarray(start, end));
    if (end < bytes.length) this.#keep(this.#partial, bytes.subarray(end));
  }

  *end(): Generator<RawDocument> {
    yield* this.#scan(this.#completeLine(Buffer.alloc(0)));
    yield* this.#finish();
  }

  #completeLine(rest: Buffer): Buffer {
    const line = Buffer.concat([...this.#partial.splice(0), rest]);
    this.#size -= line.length - rest.length;
    return line;
  }

  *#scan(lines: Buffer): Generator<RawDocument> {
    let kept = 0;
    for (let start = 0; start < lines.length;) {
      const end = lines.indexOf(NEWLINE, start) + 1 || lines.length;
      this.#line++;
      if (lines[start] === DASH && SEPARATOR.test(lines.toString('latin1', start, end))) {
        this.#keep(this.#lines, lines.subarray(kept, start));
        yield* this.#finish();
        kept = end;
      }
      start = end;
    }
    this.#keep(this.#lines, lines.subarray(kept));
  }

  #keep(list: Buffer[], bytes: Buffer): void {
    enforce(PACKAGE_LIMITS.document, (this.#size += bytes.length));
    list.push(bytes);
  }

  *#finish(): Generator<RawDocument> {
    const document = { bytes: Buffer.concat(this.#lines.splice(0)), line: this.#firstLine };
    this.#size = 0;
    this.#firstLine = this.#line;
    if (document.bytes.length > 0) yield document;
  }
}
