// Finds the kinds that Compositions and other manifests name, and the fields that they write.
import { isMapping, valueAt } from '../manifests/document.ts';
import { type Body, listAt, patchedBases, patchesType } from './body.ts';
import { parseTemplateDocument, normalizeDelimiters } from './go-template.ts';
import { parseObjectLiterals } from './literals.ts';

/** One place where a manifest or a template names a kind. */
export interface Mention {
  readonly group: string;
  /** Undefined when a template computes it: then any kind of the group may be meant. */
  readonly kind?: string;
  /** Undefined when a template computes it. */
  readonly version?: string;
  /** The fields that are written. Undefined when only the kind could be made out. */
  readonly body?: Body;
  /**
   * Found in a template or code, where the pairing of kind and group may be wrong. It counts only if the kind exists.
   */
  readonly guessed?: boolean;
  /** The manifest that has the mention, such as `Composition network`. */
  readonly by: string;
}

export interface Mentions {
  readonly mentions: readonly Mention[];
  /** One line for each source that may use further kinds but could not be read in full, with the reason. */
  readonly unread: readonly string[];
  /** The Functions that pipelines call, by name. */
  readonly calls?: readonly { readonly name: string; readonly by: string }[];
}

const DOCUMENT_SEPARATOR = /^[ \t]*---[ \t]*$/m;
const PATCHED_TYPE = 'a patch sets the apiVersion or kind of a resource';
const API_VERSION = /(?<![\w.-])([a-z0-9-]{1,63}(?:\.[a-z0-9-]{1,63}){1,8})\/(?:v\d|\{\{|\$\{)/g;
const LITERAL_KIND = /\bkind["']?[ \t]*[:=][ \t]*["']?([A-Z][A-Za-z0-9]*)(?![\w{$])/g;
const COMPUTED_KIND = /\bkind["']?[ \t]*[:=][ \t]*(?:["']?\w*(?:\{\{|\$\{)|[a-z_])/;
/** An apiVersion whose group is not literal text. The composite's own apiVersion names no composed kind. */
const COMPUTED_GROUP =
  /\bapiVersion["']?\]?[ \t]*[:=](?!=)[ \t]*(?!["']?(?:v\d\w*\b(?![./-])|[a-z0-9.-]+\/)|[^\n]{0,40}(?:composite\.resource|\b[od]?xr)\.apiVersion)\S/;
/** A Go template action that prints a whole object, which comes from the composite or the environment. */
const PRINTED_OBJECT = /^\{\{(?![^}]*:?=)[^}]*\b(?:toYaml|toJson|tpl)\b(?![^}]*indent)/m;
/** The first part of each module name that KCL or Python code imports, and each CUE import of a module with a host. */
const IMPORT =
  /^[ \t]*(?:import|from)[ \t]+(\.*\w*)|^[ \t]*(?:import[ \t]+)?(?:\w+[ \t]+)?"(\w+\.\w[\w.]*\/[^"\n]*)"[ \t]*$/gm;
/** Modules of the standard libraries, the function SDK and Kubernetes, none of which defines a provider's kind. */
const HARMLESS_MODULE =
  /^(|base32|base64|collections?|copy|crossplane|crypto|datetime|functools|google|grpc|hashlib|ipaddress|itertools|json|k8s|manifests|math|net|random|re|regex|runtime|string|template|time|typing|units|uuid|yaml)$/;
/** Values of `source` by which a templating function is told to find its template somewhere else. */
const EXTERNAL_SOURCE = /^(?:FileSystem|Environment|(?:\w+:\/|github\.com|\.{0,2})\/\S+)$/;
/** Functions that only pass on what earlier steps composed. */
const COMPOSES_NOTHING = /auto-ready|environment-configs|extra-resources|sequencer|cel-filter|status-transformer/;

/** Finds the kinds that a manifest is, embeds or, as a Composition, composes. `by` names the manifest in messages. */
export function mentionsIn(manifest: unknown, by: string): Mentions {
  const items = valueAt(manifest, ['items']);
  if (Array.isArray(items)) return mergeMentions(items.map((item) => mentionsIn(item, by)));
  if (valueAt(manifest, ['kind']) !== 'Composition') return { mentions: findInValue(manifest, by, false), unread: [] };

  const spec = valueAt(manifest, ['spec']);
  const resources = {
    mentions: findInValue(patchedBases(spec), by, true),
    unread: patchesType(spec) ? [`${by}: ${PATCHED_TYPE}`] : [],
  };
  const steps = listAt(manifest, 'spec', 'pipeline');
  const calls = steps.map((step) => ({ name: String(valueAt(step, ['functionRef', 'name'])), by }));
  return mergeMentions([{ ...resources, calls }, ...steps.map((step) => findInPipelineStep(step, by))]);
}

/** Finds the kinds in the text of a Go template, or of KCL, CUE or Python code. */
export function mentionsInTemplate(text: string, by: string): Mention[] {
  return text.split(DOCUMENT_SEPARATOR).flatMap((document) => findInTemplateText(document, by));
}

export function mergeMentions(parts: readonly Mentions[]): Mentions {
  return {
    mentions: parts.flatMap((part) => part.mentions),
    unread: parts.flatMap((part) => part.unread),
    calls: parts.flatMap((part) => part.calls ?? []),
  };
}

/** Finds the kinds in one step's input, and says why the step may compose more. */
function findInPipelineStep(step: unknown, by: string): Mentions {
  const text = (...path: string[]) => {
    const value = valueAt(step, path);
    return typeof value === 'string' ? value : '(unnamed)';
  };
  const input = valueAt(step, ['input']);
  // The input's own type belongs to the function, and is not composed.
  const body = isMapping(input)
    ? { ...input, apiVersion: undefined, ...patchedResources(input), ...normalizeDelimiters(input) }
    : {};
  const mentions = findInValue(body, by, true);
  const where = `${by}, step ${text('step')}`;
  const name = text('functionRef', 'name');
  const reason = describeUnreadPart(isMapping(input) ? input : {}, body, mentions, name);
  return { mentions, unread: reason === undefined ? [] : [`${where}: ${reason}`] };
}

/** Why a pipeline step may compose kinds beyond `mentions`, or undefined if its input shows all that it composes. */
function describeUnreadPart(
  input: Body,
  body: Body,
  mentions: readonly Mention[],
  functionName: string,
): string | undefined {
  const stringsAt = (...paths: string[][]) => paths.flatMap((path) => allStrings(valueAt(input, path)));
  if (stringsAt(['source'], ['spec', 'source']).some((source) => EXTERNAL_SOURCE.test(source))) {
    return 'its template is not in the Composition';
  }
  const imported = stringsAt(['spec', 'source'], ['script'], ['export', 'value'], ['composite'])
    .flatMap((code) => [...code.matchAll(IMPORT)].map(([, name, path]) => name ?? path ?? ''))
    .find((name) => !HARMLESS_MODULE.test(name));
  if (imported !== undefined) return `its code imports ${imported}, which may define further kinds`;
  if (allStrings(body).some((template) => COMPUTED_GROUP.test(template))) return 'its template computes an apiVersion';
  const documents = allStrings(body['inline']).flatMap((template) => template.split(DOCUMENT_SEPARATOR));
  if (documents.some((text) => !text.includes('apiVersion') && PRINTED_OBJECT.test(text))) {
    return 'its template prints whole objects that are only known at run time';
  }
  if (patchesType(input)) return PATCHED_TYPE;
  const isKnownFormat = Array.isArray(input['resources']) || mentions.some(({ guessed }) => guessed);
  if (isKnownFormat || COMPOSES_NOTHING.test(`${functionName} ${stringsAt(['apiVersion']).join()}`)) return undefined;
  return mentions.length > 0
    ? `${functionName} may compose more than the kinds that its input names`
    : `the input of ${functionName} names no kind, so its code or files decide`;
}

/** If the input has patch-and-transform `resources`, returns them as bases with their patched fields marked. */
function patchedResources(input: Body): Body {
  return Array.isArray(input['resources']) ? { resources: patchedBases(input) } : {};
}

/** Finds every mapping with an apiVersion and a kind, at any depth. `withTemplates` searches strings too. */
function findInValue(value: unknown, by: string, withTemplates: boolean): Mention[] {
  if (typeof value === 'string') return withTemplates ? mentionsInTemplate(value, by) : [];
  if (Array.isArray(value)) return value.flatMap((item) => findInValue(item, by, withTemplates));
  if (!isMapping(value)) return [];

  const { apiVersion, kind, ...rest } = value;
  const inner = findInValue(Object.values(rest), by, withTemplates);
  if (typeof apiVersion !== 'string' || typeof kind !== 'string' || !apiVersion.includes('/')) return inner;
  const [group = '', version] = apiVersion.split('/');
  return [{ group, version, kind, body: value, by }, ...inner];
}

/**
 * Parses the objects in a template or code. If some do not parse, also guesses every pairing of its groups and kinds.
 */
function findInTemplateText(text: string, by: string): Mention[] {
  const captured = (pattern: RegExp) => [...new Set([...text.matchAll(pattern)].map(([, word = '']) => word))];
  const groups = captured(API_VERSION);
  if (groups.length === 0) return [];
  const ofTemplate = findInValue(parseTemplateDocument(text), by, false);
  const parsed = ofTemplate.length > 0 ? ofTemplate : findInValue(parseObjectLiterals(text), by, false);
  const kinds = captured(LITERAL_KIND);
  const anyKind = kinds.length === 0 || COMPUTED_KIND.test(text);
  const isAllParsed = parsed.length >= [...text.matchAll(API_VERSION)].length;
  const guesses = (isAllParsed ? [] : groups)
    .flatMap((group): Mention[] => (anyKind ? [{ group, by }] : kinds.map((kind) => ({ group, kind, by }))))
    .filter(({ group, kind }) => !parsed.some((known) => known.group === group && known.kind === kind));
  return [...parsed, ...guesses].map((mention) => ({ ...mention, guessed: true }));
}

function allStrings(value: unknown): string[] {
  if (typeof value === 'string') return [value];
  return typeof value === 'object' && value !== null ? Object.values(value).flatMap(allStrings) : [];
}
