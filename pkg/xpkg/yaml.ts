// YAML as Kubernetes reads it, within limits.
import { load, YAMLException, type EventType, type State } from 'js-yaml';
import { enforce, LimitError } from '../oci/limits.ts';
import { messageOf, UserError } from '../util/errors.ts';
import { PACKAGE_LIMITS } from './limits.ts';
import { KUBERNETES_SCHEMA } from './yaml-schema.ts';

export interface RawDocument {
  /** Everything between two `---` lines, byte for byte. */
  readonly bytes: Buffer;
  /** The line of the stream that it starts on, from 1. */
  readonly line: number;
}

export class YamlError extends UserError {
  override name = 'YamlError';
  readonly reason: string;
  readonly line: number;

  constructor(reason: string, line: number) {
    super(`line ${line} is not valid YAML: ${reason}`);
    this.reason = reason;
    this.line = line;
  }
}

export interface YamlOptions {
  /** The line that the text starts on, for errors. */
  readonly line?: number;
  /** Refuse a repeated key. Otherwise the last one wins. */
  readonly uniqueKeys?: boolean;
}

/** The value of one document; undefined when it is blank or all comments. Throws a YamlError or a LimitError. */
export function parseYaml(text: string, { line = 1, uniqueKeys = false }: YamlOptions = {}): unknown {
  const budget = new Budget();
  const options = {
    schema: KUBERNETES_SCHEMA,
    json: !uniqueKeys,
    maxDepth: PACKAGE_LIMITS.nesting.max,
    listener: (event: EventType, state: State) => budget.charge(event, state),
  };
  try {
    const value = load(text, options) ?? undefined;
    budget.settle(value);
    return value;
  } catch (error) {
    if (error instanceof LimitError) throw error;
    if (!(error instanceof YAMLException)) throw new YamlError(messageOf(error), line);
    if (error.reason.includes('maxDepth')) throw new LimitError(PACKAGE_LIMITS.nesting);
    throw new YamlError(error.reason.slice(0, 200), line + (error.mark?.line ?? 0));
  }
}

/** Stops a parse as soon as the document stands for more than it may, which aliases let a tiny one do. */
class Budget {
  #values = 0;
  #expanded = 0;

  charge(event: EventType, state: State): void {
    if (event !== 'close') return;
    enforce(PACKAGE_LIMITS.values, ++this.#values);
    const isAlias = !state.kind && state.result !== null;
    if (isAlias) this.#expand(state.result, 0);
  }

  /** An alias inside its own anchor is only seen to be endless once that anchor is complete. */
  settle(value: unknown): void {
    if (this.#expanded === 0) return;
    this.#expanded = 0;
    this.#expand(value, 0);
  }

  #expand(value: unknown, depth: number): void {
    enforce(PACKAGE_LIMITS.nesting, depth);
    enforce(PACKAGE_LIMITS.aliases, (this.#expanded += 8 + (typeof value === 'string' ? value.length : 0)));
    if (typeof value !== 'object' || value === null) return;
    for (const [key, inner] of Object.entries(value)) {
      this.#expanded += key.length;
      this.#expand(inner, depth + 1);
    }
  }
}

/** Splits a stream at its `---` lines, holding one document at a time. Documents of no bytes are left out. */
export async function* splitDocuments(
  chunks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
): AsyncGenerator<RawDocument> {
  const splitter = new Splitter();
  for await (const chunk of chunks) yield* splitter.push(chunk);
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
