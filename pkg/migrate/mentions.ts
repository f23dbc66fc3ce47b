// Finds the kinds that Compositions and other manifests name, in their fields and in embedded templates.
import { isMapping, valueAt } from '../manifests/document.ts';

export interface Mention {
  readonly group: string;
  /** Undefined when a template computes it: then any kind of the group may be meant. */
  readonly kind?: string;
  /** Found in text, where a kind is only known to stand near its group. It counts if that kind exists. */
  readonly guessed?: boolean;
  /** Such as `Composition network`. */
  readonly by: string;
}

export interface Mentions {
  readonly mentions: readonly Mention[];
  /** What could compose kinds that are not among `mentions`, and why it could not be read. */
  readonly unread: readonly string[];
}

const API_VERSION = /(?<![\w.-])([a-z0-9-]{1,63}(?:\.[a-z0-9-]{1,63}){1,8})\/(?:v\d|\{\{|\$\{)/g;
const LITERAL_KIND = /\bkind["']?[ \t]*[:=][ \t]*["']?([A-Z][A-Za-z0-9]*)(?![\w{$])/g;
const COMPUTED_KIND = /\bkind["']?[ \t]*[:=][ \t]*(?:["']?\w*(?:\{\{|\$\{)|[a-z_])/;
const COMPUTED_GROUP = /\bapiVersion["']?[ \t]*[:=][ \t]*(?:["']?[\w.-]*(?:\{\{|\$\{)|[A-Za-z_]\w*(?<!v1)[ \t]*[,\n])/;
/** Values of `source` by which a templating function is told to find its template somewhere else. */
const ELSEWHERE = /^(?:FileSystem|Environment|(?:\w+:\/|github\.com|\.{0,2})\/\S+)$/;
/** Functions that only pass on what earlier steps composed. */
const COMPOSES_NOTHING = /auto-ready|environment-configs|extra-resources|sequencer|cel-filter|status-transformer/;

/** `by` names the manifest in messages. */
export function mentionsIn(manifest: unknown, by: string): Mentions {
  const items = valueAt(manifest, ['items']);
  if (Array.isArray(items)) return mergeMentions(items.map((item) => mentionsIn(item, by)));
  if (valueAt(manifest, ['kind']) !== 'Composition') return { mentions: inValue(manifest, by, false), unread: [] };

  const pipeline = valueAt(manifest, ['spec', 'pipeline']);
  const resources = { mentions: inValue(valueAt(manifest, ['spec', 'resources']), by, true), unread: [] };
  return mergeMentions([resources, ...(Array.isArray(pipeline) ? pipeline : []).map((step) => inStep(step, by))]);
}

export function mergeMentions(parts: readonly Mentions[]): Mentions {
  return { mentions: parts.flatMap((part) => part.mentions), unread: parts.flatMap((part) => part.unread) };
}

function inStep(step: unknown, by: string): Mentions {
  const text = (...path: string[]) => {
    const value = valueAt(step, path);
    return typeof value === 'string' ? value : '(unnamed)';
  };
  const input = valueAt(step, ['input']);
  // The input's own type belongs to the function, and is not composed.
  const body = isMapping(input) ? { ...input, apiVersion: undefined } : {};
  const mentions = inValue(body, by, true);
  const where = `${by}, step ${text('step')}`;
  const name = text('functionRef', 'name');
  if ([text('input', 'source'), text('input', 'spec', 'source')].some((source) => ELSEWHERE.test(source))) {
    return { mentions, unread: [`${where}: its template is not in the Composition`] };
  }
  if (textsIn(body).some((template) => COMPUTED_GROUP.test(template))) {
    return { mentions, unread: [`${where}: its template computes an apiVersion`] };
  }
  if (mentions.length > 0 || COMPOSES_NOTHING.test(name)) return { mentions, unread: [] };
  return { mentions, unread: [`${where}: the input of ${name} names no kind, so its code or files decide`] };
}

function inValue(value: unknown, by: string, withTemplates: boolean): Mention[] {
  if (typeof value === 'string') return withTemplates ? value.split(/^\s*---\s*$/m).flatMap((t) => inText(t, by)) : [];
  if (Array.isArray(value)) return value.flatMap((item) => inValue(item, by, withTemplates));
  if (!isMapping(value)) return [];

  const { apiVersion, kind, ...rest } = value;
  const nested = inValue(Object.values(rest), by, withTemplates);
  if (typeof apiVersion !== 'string' || typeof kind !== 'string' || !apiVersion.includes('/')) return nested;
  return [{ group: apiVersion.slice(0, apiVersion.indexOf('/')), kind, by }, ...nested];
}

function inText(text: string, by: string): Mention[] {
  const captured = (pattern: RegExp) => [...new Set([...text.matchAll(pattern)].map(([, word = '']) => word))];
  const kinds = captured(LITERAL_KIND);
  const anyKind = kinds.length === 0 || COMPUTED_KIND.test(text);
  return captured(API_VERSION).flatMap((group) =>
    anyKind ? [{ group, guessed: true, by }] : kinds.map((kind) => ({ group, kind, guessed: true, by })),
  );
}

function textsIn(value: unknown): string[] {
  if (typeof value === 'string') return [value];
  return typeof value === 'object' && value !== null ? Object.values(value).flatMap(textsIn) : [];
}
