// Parses YAML or JSON into documents that remember where each value was written.
import { messageOf } from '../../util/errors.ts';
import { LongInteger } from '../../util/json.ts';
import { LimitError } from '../../util/limits.ts';
import { decode } from '../../util/yaml/encoding.ts';
import { YAML_LIMITS, AliasCounter } from '../../util/yaml/limits.ts';
import { YAML_TAGS } from '../../util/yaml/scalars.ts';
import type { Path, Position, FileProblem } from './problems.ts';
import * as yaml from 'yaml';

export interface Document {
  /** Plain data, with anchors and merge keys resolved. Never null: empty documents are left out. */
  readonly value: unknown;
  /** Where the value at `path` is written in the file. If that value is absent, the position of its nearest parent. */
  locate(path?: Path): Position;
  /** The source text of the scalar at `path`, such as `1.20` for the number 1.2. */
  spelling(path: Path): string | undefined;
}

export interface Documents {
  readonly documents: readonly Document[];
  readonly problems: readonly FileProblem[];
  readonly skippedFiles?: readonly SkippedFile[];
}

/** A file in a folder that is not plain YAML or JSON, such as a Helm template, and that is no reason to stop. */
export interface SkippedFile {
  readonly file: string;
  /** A sentence, such as `It is a Helm template.` */
  readonly reason: string;
  readonly text: string;
  /** Whether the text names a kind of Crossplane's or xfam's, or a managed resource. */
  readonly usesCrossplane: boolean;
}

type Locator = (offset: number) => Position;

/** Parses one file. A document with a syntax error is reported and left out, and the other documents are still read. */
export function parseDocuments(file: string, content: Uint8Array | string): Documents {
  const { text, damaged } = decode(typeof content === 'string' ? Buffer.from(content) : content);
  if (text.includes('\0')) {
    return { documents: [], problems: [{ file, message: 'This is not a text file. Save it as UTF-8 or UTF-16.' }] };
  }
  const documents: Document[] = [];
  const problems: FileProblem[] = [];
  const aliases = new AliasCounter();
  for (const part of splitJsonStream(text)) {
    const lineCounter = new yaml.LineCounter();
    const at: Locator = (offset) => ({ file, line: part.linesBefore + lineCounter.linePos(offset).line });
    const options = { schema: 'failsafe', customTags: [...YAML_TAGS], merge: true, prettyErrors: false };
    for (const tree of yaml.parseAllDocuments(part.text, { ...options, uniqueKeys: false, lineCounter })) {
      const broken = syntaxProblems(tree, part.text, at);
      problems.push(...(broken.length > 0 ? broken : likelyMistakes(tree, at, damaged)));
      if (broken.length > 0) continue;
      try {
        const value = toPlainValue(tree, aliases);
        if (value !== null) documents.push(toDocument(value, tree, at));
      } catch (error) {
        const message = `The aliases of this document cannot be expanded: ${messageOf(error)}. Write the values out.`;
        return { documents, problems: [...problems, { ...at(tree.range[0]), message }] };
      }
    }
  }
  return { documents, problems };
}

/** Wraps the value at `prefix`, such as an item of a List, as a document that keeps its positions in the file. */
export function subDocument(whole: Document, prefix: Path, value: unknown): Document {
  return {
    value,
    locate: (path = []) => whole.locate([...prefix, ...path]),
    spelling: (path) => whole.spelling([...prefix, ...path]),
  };
}

export function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof LongInteger);
}

/** The value that the keys and indexes of `path` lead to, or undefined. Inherited properties are ignored. */
export function valueAt(value: unknown, path: Path): unknown {
  const child = (parent: unknown, key: string | number): unknown =>
    typeof parent === 'object' && parent !== null && Object.hasOwn(parent, key) ? Reflect.get(parent, key) : undefined;
  return path.reduce(child, value);
}

/**
 * Splits concatenated JSON objects, which `jq` and `kubectl` print and YAML does not allow. Other text is not split.
 */
function splitJsonStream(text: string): { text: string; linesBefore: number }[] {
  const whole = [{ text, linesBefore: 0 }];
  if (!/^\s*\{\s*"/.test(text) || /^(---|\s*#)/m.test(text)) return whole;
  const parts = [];
  let [depth, start, linesBefore] = [0, 0, 0];
  for (const { 0: token, index } of text.matchAll(/"(?:[^"\\\n]|\\.)*"|[{}]/g)) {
    if (token === '{') depth++;
    if (token !== '}' || --depth > 0) continue;
    const part = text.slice(start, index + 1);
    parts.push({ text: part, linesBefore });
    linesBefore += part.split('\n').length - 1;
    start = index + 1;
  }
  return [...parts, { text: text.slice(start), linesBefore }];
}

const SYNTAX_HINTS: Partial<Record<yaml.ErrorCode, string>> = {
  TAB_AS_INDENT: 'Indent with spaces.',
  BAD_INDENT: 'Check the indentation.',
  BLOCK_AS_IMPLICIT_KEY: 'Check the indentation, and quote a value that contains a colon.',
  MULTILINE_IMPLICIT_KEY: 'Check the indentation, and that each colon has a space after it.',
  UNEXPECTED_TOKEN: 'Quote a value that starts with a sign such as > or |.',
  BAD_SCALAR_START: 'Put the value in quotes.',
};

/** Lines that come from pasting out of a web page or Markdown. The parser's own messages for them would mislead. */
const PASTE_MISTAKES: readonly (readonly [RegExp, string])[] = [
  [/^\s*```/, 'This is a Markdown code fence. Remove the line.'],
  [/^\s*\/[/*]/, 'YAML and JSON have no comments of this form. Start a comment with #.'],
  [/\u00a0/, 'This line has a no-break space, as in text copied from a web page. Use a plain space.'],
];

/**
 * The errors that make a document unusable. Only the parser's first is reported, as later ones mostly follow from it.
 */
function syntaxProblems(tree: yaml.Document, text: string, at: Locator): FileProblem[] {
  const [error] = tree.errors;
  if (error) {
    const [offset] = error.pos;
    const [line = ''] = text.slice(text.slice(0, offset).lastIndexOf('\n') + 1).split('\n', 1);
    const message =
      PASTE_MISTAKES.find(([sign]) => sign.test(line))?.[1] ??
      `This is not valid YAML or JSON: ${error.message}. ${SYNTAX_HINTS[error.code] ?? ''}`.trimEnd();
    return [{ ...at(offset), message }];
  }
  const problems: FileProblem[] = [];
  const anchors = new Set<string | undefined>();
  yaml.visit(tree, {
    Value: (_key, node) => void anchors.add(node.anchor),
    Alias(_key, node) {
      if (anchors.has(node.source)) return;
      const message =
        `*${node.source} names no anchor. An anchor must come earlier in the same document. ` +
        'If this is meant as text, put it in quotes.';
      problems.push({ ...at(startOffset(node)), message });
    },
    Pair(_key, { key }) {
      if (!yaml.isCollection(key)) return;
      problems.push({
        ...at(startOffset(key)),
        message: 'This looks like a template. Render it first, or put it in quotes.',
      });
    },
  });
  return problems;
}

/** Finds valid YAML that the author cannot have meant: duplicate keys, bad UTF-8, no-break spaces and curly quotes. */
function likelyMistakes(tree: yaml.Document, at: Locator, damaged: boolean): FileProblem[] {
  const problems: FileProblem[] = [];
  const report = (node: unknown, message: string) => problems.push({ ...at(startOffset(node)), message });
  yaml.visit(tree, {
    Map(_key, { items }) {
      const seen = new Map<string, unknown>();
      for (const { key } of items.filter((pair) => !isMergeKey(pair.key))) {
        const name = keyText(key);
        const first = seen.has(name) ? at(startOffset(seen.get(name))).line : undefined;
        const remedy = ['apiVersion', 'kind'].includes(name) ? 'Put a line with --- between two objects' : 'Remove one';
        if (first !== undefined) report(key, `"${name}" is given twice, here and on line ${first}. ${remedy}.`);
        seen.set(name, key);
      }
    },
    Scalar(role, node) {
      const text = node.source ?? '';
      if (damaged && text.includes('\ufffd')) report(node, 'This value is not UTF-8. Save the file as UTF-8.');
      if (role === 'key' && text.startsWith('\u00a0')) {
        report(node, 'This line is indented with no-break spaces, as in text copied from a web page. Use spaces.');
      }
      if (node.type === 'PLAIN' && /^[\u2018\u201c].*[\u2019\u201d]$/.test(text)) {
        report(node, `${text} is in typographic quotes, which YAML takes as part of the text. Use straight quotes.`);
      }
    },
  });
  return problems;
}

function toDocument(value: unknown, tree: yaml.Document, at: Locator): Document {
  const follow = (path: Path) => {
    let found: ChildNode = { node: tree.contents, label: tree.contents };
    for (const key of path) {
      const child = findChildNode(tree, found.node, key);
      if (!child) return { ...found, node: undefined };
      found = child;
    }
    return found;
  };
  return {
    value,
    locate: (path = []) => at(startOffset(follow(path).label)),
    spelling(path) {
      const node = resolveAlias(tree, follow(path).node);
      return yaml.isScalar(node) ? node.source : undefined;
    },
  };
}

/** A value's YAML node, and the node whose line a message should give: the value's key, if it has one. */
interface ChildNode {
  readonly node: unknown;
  readonly label: unknown;
}

/** Looks `key` up in a YAML sequence or mapping, following aliases and `<<` merge keys. */
function findChildNode(tree: yaml.Document, parent: unknown, key: string | number): ChildNode | undefined {
  const node = resolveAlias(tree, parent);
  if (yaml.isSeq(node)) {
    const item: unknown = node.items[Number(key)];
    return item === undefined ? undefined : { node: item, label: item };
  }
  if (!yaml.isMap(node)) return undefined;
  const own = node.items.findLast((pair) => keyText(pair.key) === key);
  if (own) return { node: own.value, label: own.key };
  return node.items
    .filter((pair) => isMergeKey(pair.key))
    .map((pair) => resolveAlias(tree, pair.value))
    .flatMap((merged) => (yaml.isSeq(merged) ? merged.items : [merged]))
    .map((merged) => findChildNode(tree, merged, key))
    .find((child) => child !== undefined);
}

function resolveAlias(tree: yaml.Document, node: unknown): unknown {
  return yaml.isAlias(node) ? node.resolve(tree) : node;
}

function keyText(key: unknown): string {
  return String(yaml.isScalar(key) ? key.value : key);
}

function startOffset(node: unknown): number {
  return yaml.isNode(node) ? (node.range?.[0] ?? 0) : 0;
}

/**
 * Converts a YAML document to plain data. An alias shares its anchor's object, so the result must not be mutated. The
 * library's own conversion is not used, because it limits the number of aliases but not their expanded size.
 */
function toPlainValue(tree: yaml.Document, aliases: AliasCounter): unknown {
  const anchors = new Map<string, unknown>();

  function read(node: unknown): unknown {
    if (yaml.isAlias(node)) {
      // The alias is inside its own anchor, so expanding it would never end.
      if (!anchors.has(node.source)) throw new LimitError(YAML_LIMITS.nesting);
      aliases.add(anchors.get(node.source));
      return anchors.get(node.source);
    }
    if (!yaml.isScalar(node) && !yaml.isCollection(node)) return null;
    if (node.anchor) anchors.delete(node.anchor);
    const value = yaml.isScalar(node) ? node.value : yaml.isMap(node) ? mapping(node) : node.items.map(read);
    if (node.anchor) anchors.set(node.anchor, value);
    return value;
  }

  /** A mapping's own keys override merged keys, and an earlier merge overrides a later one. */
  function mapping({ items }: yaml.YAMLMap): object {
    const fields = new Map<string, unknown>();
    for (const { key, value } of items) {
      if (!isMergeKey(key)) {
        fields.set(String(read(key)), read(value));
        continue;
      }
      for (const source of [read(value)].flat()) {
        if (!(source instanceof Object) || Array.isArray(source)) throw new TypeError('<< takes only mappings');
        for (const [name, inner] of Object.entries(source)) if (!fields.has(name)) fields.set(name, inner);
      }
    }
    return Object.fromEntries(fields);
  }

  return read(tree.contents);
}

function isMergeKey(key: unknown): boolean {
  return yaml.isScalar(key) && key.source === '<<' && key.type === 'PLAIN';
}
