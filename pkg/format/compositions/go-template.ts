// Reads the objects of a Go template without running it: every branch counts, and every action is a computed value.
import * as yaml from 'yaml';
import { valueAt } from '../manifests/document.ts';
import { COMPUTED, merged, MORE_FIELDS, type Body } from './body.ts';

const MARK = '\ue000';
const ACTION = /\{\{(?:(?!\{\{|\}\})[^])*\}\}/g;
/** Actions that print nothing, or only an annotation. */
const SILENT =
  /^\{\{-?\s*(?:\/\*|(?:if|else|end|range|with|define|break|continue|fail|setResourceNameAnnotation)\b|\$\w*\s*:?=)/;

/** The `inline` of an input that sets `delims`, with `{{` and `}}` in their place. */
export function withUsualDelimiters(input: Body): Body {
  const [left, right] = ['left', 'right'].map((side) => valueAt(input, ['delims', side]));
  if (typeof left !== 'string' || typeof right !== 'string' || !left || !right) return {};
  const rewritten = (template: string) => {
    const [start = '', ...actions] = template.split(left);
    return [start, ...actions.map((action) => action.replace(right, '}}'))].join('{{');
  };
  const templates = [valueAt(input, ['inline', 'template']), valueAt(input, ['inline', 'templates'])].flat();
  return { inline: templates.filter((template) => typeof template === 'string').map(rewritten) };
}

/** The value of one YAML document of a template. Undefined if it is no YAML even with its actions taken out. */
export function templateValue(text: string): unknown {
  const lines = text.replace(ACTION, (action) => (SILENT.test(action) ? '' : printed(action))).split('\n');
  const tree = yaml.parseDocument(lines.map(asYaml).join('\n'), { version: '1.1', uniqueKeys: false });
  return tree.errors.length > 0 ? undefined : valueOf(tree.contents);
}

/** What `nindent` prints starts a line of its own. */
function printed(action: string): string {
  const [, columns] = /\bnindent\s+(\d{1,2})\b/.exec(action) ?? [];
  return columns ? `\n${' '.repeat(Number(columns))}${MARK}` : MARK;
}

/** A line that is one action prints fields or items, whichever its neighbours are. */
function asYaml(line: string, at: number, lines: readonly string[]): string {
  if (line.trim() !== MARK) return line;
  const indent = line.slice(0, line.indexOf(MARK));
  const isSibling = (other: string | undefined) => other?.startsWith(`${indent}- `) ?? false;
  const above = lines.slice(Math.max(0, at - 50), at).findLast((other) => other.slice(0, indent.length + 1).trim());
  return isSibling(above) || isSibling(lines[at + 1]) ? `${indent}- ${MARK}` : `${line}: ${MARK}`;
}

function valueOf(node: unknown): unknown {
  if (yaml.isSeq(node)) return node.items.map(valueOf);
  if (yaml.isScalar(node)) return String(node.value).includes(MARK) ? COMPUTED : node.value;
  if (!yaml.isMap(node)) return yaml.isAlias(node) ? COMPUTED : undefined;
  const fields = new Map<string, unknown>();
  for (const { key, value } of node.items) {
    const name = yaml.isScalar(key) ? (key.source ?? '') : MARK;
    if (name.includes(MARK) || name === '<<') fields.set(MORE_FIELDS, COMPUTED);
    else fields.set(name, merged(fields.get(name), valueOf(value)));
  }
  return fields.size === 1 && fields.has(MORE_FIELDS) ? COMPUTED : Object.fromEntries(fields);
}
