// Reads the objects of a Go template without running it: every branch counts, and every action is a computed value.
import * as yaml from 'yaml';
import { valueAt } from '../manifests/document.ts';
import { COMPUTED, mergeBodies, MORE_FIELDS, type Body } from './body.ts';

/** A private-use character that replaces each action that prints something, so that the template parses as YAML. */
const PLACEHOLDER = '\ue000';
const ACTION = /\{\{(?:(?!\{\{|\}\})[^])*\}\}/g;
/** Actions that print nothing, or only an annotation. */
const SILENT_ACTION =
  /^\{\{-?\s*(?:\/\*|(?:if|else|end|range|with|define|break|continue|fail|setResourceNameAnnotation)\b|\$\w*\s*:?=)/;

/** If a function's input sets `delims`, returns its `inline` templates rewritten with `{{` and `}}`. Otherwise `{}`. */
export function normalizeDelimiters(input: Body): Body {
  const [left, right] = ['left', 'right'].map((side) => valueAt(input, ['delims', side]));
  if (typeof left !== 'string' || typeof right !== 'string' || !left || !right) return {};
  const rewritten = (template: string) => {
    const [start = '', ...actions] = template.split(left);
    return [start, ...actions.map((action) => action.replace(right, '}}'))].join('{{');
  };
  const templates = [valueAt(input, ['inline', 'template']), valueAt(input, ['inline', 'templates'])].flat();
  return { inline: templates.filter((template) => typeof template === 'string').map(rewritten) };
}

/** Parses one YAML document of a Go template. Undefined if it is not valid YAML even without its actions. */
export function parseTemplateDocument(text: string): unknown {
  const lines = text
    .replace(ACTION, (action) => (SILENT_ACTION.test(action) ? '' : placeholderForAction(action)))
    .split('\n');
  const tree = yaml.parseDocument(lines.map(completePlaceholderLine).join('\n'), { version: '1.1', uniqueKeys: false });
  return tree.errors.length > 0 ? undefined : toBodyValue(tree.contents);
}

/** The text that replaces a printing action. After `nindent N`, the placeholder is on a new line, indented by N. */
function placeholderForAction(action: string): string {
  const [, columns] = /\bnindent\s+(\d{1,2})\b/.exec(action) ?? [];
  return columns ? `\n${' '.repeat(Number(columns))}${PLACEHOLDER}` : PLACEHOLDER;
}

/** Turns a line that is only a placeholder into a list item if its neighbours are list items, and else into a field. */
function completePlaceholderLine(line: string, at: number, lines: readonly string[]): string {
  if (line.trim() !== PLACEHOLDER) return line;
  const indent = line.slice(0, line.indexOf(PLACEHOLDER));
  const isSibling = (other: string | undefined) => other?.startsWith(`${indent}- `) ?? false;
  const above = lines.slice(Math.max(0, at - 50), at).findLast((other) => other.slice(0, indent.length + 1).trim());
  return isSibling(above) || isSibling(lines[at + 1]) ? `${indent}- ${PLACEHOLDER}` : `${line}: ${PLACEHOLDER}`;
}

/** Converts a YAML node to a body: placeholders become COMPUTED, and repeated keys (from branches) are merged. */
function toBodyValue(node: unknown): unknown {
  if (yaml.isSeq(node)) return node.items.map(toBodyValue);
  if (yaml.isScalar(node)) return String(node.value).includes(PLACEHOLDER) ? COMPUTED : node.value;
  if (!yaml.isMap(node)) return yaml.isAlias(node) ? COMPUTED : undefined;
  const fields = new Map<string, unknown>();
  for (const { key, value } of node.items) {
    const name = yaml.isScalar(key) ? (key.source ?? '') : PLACEHOLDER;
    if (name.includes(PLACEHOLDER) || name === '<<') fields.set(MORE_FIELDS, COMPUTED);
    else fields.set(name, mergeBodies(fields.get(name), toBodyValue(value)));
  }
  return fields.size === 1 && fields.has(MORE_FIELDS) ? COMPUTED : Object.fromEntries(fields);
}
