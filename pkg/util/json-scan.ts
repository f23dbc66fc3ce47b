// Finds the parts of a large JSON text in its bytes, so that each can be parsed by itself or not at all.
const [QUOTE, BACKSLASH, COLON, COMMA] = [0x22, 0x5c, 0x3a, 0x2c];
const [OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = [0x5b, 0x5d, 0x7b, 0x7d];

/**
 * Tracks strings and nesting in JSON across chunks. It does not validate, so each part that it finds must still be
 * parsed.
 */
class Scanner {
  #depth = 0;
  #inString = false;
  #escaped = false;

  /** Visits each bracket, colon and comma outside strings, with the number of brackets around it. */
  scan(bytes: Buffer, visit: (sign: number, index: number, depth: number) => void): void {
    for (let index = 0; index < bytes.length; index++) {
      const byte = bytes[index];
      if (this.#escaped) this.#escaped = false;
      else if (byte === QUOTE) this.#inString = !this.#inString;
      else if (this.#inString) this.#escaped = byte === BACKSLASH;
      else if (byte === OPEN_LIST || byte === OPEN_OBJECT) visit(byte, index, this.#depth++);
      else if (byte === CLOSE_LIST || byte === CLOSE_OBJECT) visit(byte, index, --this.#depth);
      else if (byte === COLON || byte === COMMA) visit(byte, index, this.#depth);
    }
  }
}

/** The text of the value at `path` in nested objects, as a view of `json`. Of two equal keys the last counts. */
export function jsonAt(json: Buffer, ...path: readonly string[]): Buffer | undefined {
  const [key, ...rest] = path;
  if (key === undefined) return json;
  let [start, isWanted, found] = [0, false, undefined as Buffer | undefined];
  new Scanner().scan(json, (sign, index, depth) => {
    if (depth > (sign === COLON || sign === COMMA ? 1 : 0)) return;
    if (isWanted) found = json.subarray(start, index);
    isWanted = sign === COLON && JSON.parse(json.toString('utf8', start, index)) === key;
    start = index + 1;
  });
  return found && jsonAt(found, ...rest);
}

/**
 * Parses a streamed JSON object such as a Kubernetes list. Each object in a top-level array is passed to `visit` as it
 * arrives, and is null in the result.
 */
export async function parseInItems(chunks: AsyncIterable<Buffer>, visit: (item: unknown) => void): Promise<unknown> {
  const scanner = new Scanner();
  const [outline, item]: [Buffer[], Buffer[]] = [[], []];
  let [inList, parts] = [false, outline];
  for await (const chunk of chunks) {
    let start = 0;
    scanner.scan(chunk, (sign, index, depth) => {
      if (depth === 1) inList = sign === OPEN_LIST;
      if (depth !== 2 || !inList) return;
      if (sign === OPEN_OBJECT) {
        outline.push(Buffer.from(chunk.subarray(start, index)), Buffer.from('null'));
        [parts, start] = [item, index];
      } else if (sign === CLOSE_OBJECT) {
        visit(JSON.parse(Buffer.concat([...item.splice(0), chunk.subarray(start, index + 1)]).toString()));
        [parts, start] = [outline, index + 1];
      }
    });
    parts.push(chunk.subarray(start));
  }
  return JSON.parse(Buffer.concat(outline).toString());
}
