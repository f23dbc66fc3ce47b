// Checks one document of a package, and reduces it to a summary and the JSON to install.
import { createHash } from 'node:crypto';
import { z } from 'zod';
import { summarizeCrd } from '../../../apis/crd.ts';
import { StringMap } from '../../../apis/kubernetes.ts';
import { type MetaKind, META_GROUP, type PackageMeta } from '../../../apis/package-meta.ts';
import { ContentError, excerpt, shaped } from '../../client/oci/errors.ts';
import { stringifyJson } from '../../util/json.ts';
import { enforce } from '../../util/limits.ts';
import { parseYaml, YamlError } from '../../util/yaml/parse.ts';
import type { PackagedObject } from './content.ts';
import { PACKAGE_LIMITS } from './limits.ts';
import { parseMeta } from './meta.ts';
import { PACKAGE_FILE } from './read.ts';
import type { RawDocument } from './yaml.ts';

/** Plain data, so that it can be cached. */
export type DocumentSummary =
  | { readonly role: 'blank' }
  | { readonly role: 'meta'; readonly meta: PackageMeta }
  | { readonly role: 'object'; readonly object: PackagedObject; readonly installedBy: MetaKind | undefined };

export interface CheckedDocument {
  readonly summary: DocumentSummary;
  /** Set for an object. */
  readonly json?: string;
}

const Typed = z.looseObject({ apiVersion: z.string(), kind: z.string() });

const DNS_LABEL = z.string().regex(/^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$/, 'not a DNS label');
const DNS_NAME = z.string().regex(/^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/, 'not a DNS name');
const optionalMap = StringMap.nullish().transform((map) => map ?? undefined);
const flag = z.boolean().nullish().transform(Boolean);

/** The metadata that a package may set. Other fields, such as owners and finalizers, are dropped. */
const Named = z.object({ metadata: z.object({ name: DNS_NAME, labels: optionalMap, annotations: optionalMap }) });

/** The fields of a CRD that xfam reads. The API server validates the rest. */
const Definition = z.object({
  spec: z.object({
    group: DNS_NAME,
    scope: z.enum(['Cluster', 'Namespaced']),
    names: z.object({ plural: DNS_LABEL, kind: z.string().regex(/^[A-Za-z][A-Za-z0-9-]{0,62}$/, 'not a kind') }),
    versions: z.array(z.object({ name: DNS_LABEL, served: flag, storage: flag })).min(1),
    conversion: z
      .object({ strategy: z.string().default('None') })
      .nullish()
      .transform((conversion) => conversion ?? undefined),
  }),
});

const ManagedDefinition = z.object({
  spec: z.looseObject({ state: z.enum(['Active', 'Inactive']).nullish(), connectionDetails: z.unknown().optional() }),
});

const Webhooks = z.object({ webhooks: z.array(z.object({ clientConfig: z.object({}).nullish() })).nullish() });

/** Parses and validates one document of a package. Throws a ContentError that gives the line in `file`. */
export function checkDocument(document: RawDocument, file = PACKAGE_FILE): CheckedDocument {
  const value = parseDocument(document, file);
  if (value === undefined) return { summary: { role: 'blank' } };

  const place = `at line ${document.line} of ${file}`;
  const typed = shaped(Typed, value, `the document ${place}`);
  const subject = `the ${excerpt(typed.kind, 80)} ${place}`;
  if (typed.apiVersion.startsWith(`${META_GROUP}/`)) {
    enforce(PACKAGE_LIMITS.meta, stringifyJson(value).length);
    return { summary: { role: 'meta', meta: parseMeta(typed, subject) } };
  }

  const rule = ruleFor(typed);
  if (!rule)
    throw new ContentError(`${subject} (${excerpt(typed.apiVersion, 80)}) is of a kind that no package may hold`);
  const { object, json } = toPackagedObject(typed, subject);
  return { summary: { role: 'object', object, installedBy: rule.installedBy }, json };
}

function parseDocument({ bytes, line }: RawDocument, file: string): unknown {
  try {
    return parseYaml(bytes.toString(), { line });
  } catch (error) {
    if (!(error instanceof YamlError)) throw error;
    throw new ContentError(`${file} is not valid YAML at line ${error.line}: ${excerpt(error.reason)}`);
  }
}

/** An object's summary, and the JSON to install. An MRD is converted to the CRD that it describes. */
function toPackagedObject(typed: z.infer<typeof Typed>, subject: string): { object: PackagedObject; json: string } {
  const { metadata } = shaped(Named, typed, subject);
  const { metadata: _metadata, status: _status, ...written } = typed;
  const { body, declaredState } = typed.kind === MRD.kind ? crdFromMrd(written, subject) : { body: written };
  if (body.kind.endsWith('WebhookConfiguration')) shaped(Webhooks, body, subject);

  const { apiVersion, kind } = body;
  const crd = kind === CRD.kind ? summarizeCrd({ ...CRD, metadata, ...shaped(Definition, body, subject) }) : undefined;
  if (crd && crd.name !== `${crd.plural}.${crd.group}`) {
    throw new ContentError(`${subject} is named ${crd.name}, and must be named ${crd.plural}.${crd.group}`);
  }

  // The object is serialized once, and that text gives both the hash and the JSON.
  const text = stringifyJson(body);
  enforce(PACKAGE_LIMITS.object, text.length);
  const hash = createHash('sha256').update(text).digest('hex').slice(0, 24);
  return {
    object: { apiVersion, kind, name: metadata.name, hash, crd, declaredState },
    json: `{"metadata":${JSON.stringify(metadata)},${text.slice(1)}`,
  };
}

/** The CRD that an MRD describes. */
function crdFromMrd(mrd: unknown, subject: string) {
  const { state, connectionDetails: _details, ...spec } = shaped(ManagedDefinition, mrd, subject).spec;
  return { body: { ...CRD, spec }, declaredState: state ?? 'Inactive' };
}

export const CRD = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' } as const;
export const MRD = { apiVersion: 'apiextensions.crossplane.io/v1alpha1', kind: 'ManagedResourceDefinition' } as const;

const ADMISSION = 'admissionregistration.k8s.io/v1';
const EXTENSIONS = 'apiextensions.crossplane.io';

interface KindRule {
  readonly apiVersion: string;
  /** Every kind of that version, if not given. */
  readonly kinds?: readonly string[];
  /** The type of package that installs these kinds. Any other type skips them with a warning. */
  readonly installedBy?: MetaKind;
}

const RULES: readonly KindRule[] = [
  { apiVersion: CRD.apiVersion, kinds: [CRD.kind], installedBy: 'Provider' },
  { apiVersion: MRD.apiVersion, kinds: [MRD.kind], installedBy: 'Provider' },
  {
    apiVersion: ADMISSION,
    kinds: ['ValidatingWebhookConfiguration', 'MutatingWebhookConfiguration'],
    installedBy: 'Provider',
  },
  {
    apiVersion: `${EXTENSIONS}/v1`,
    kinds: ['CompositeResourceDefinition', 'Composition'],
    installedBy: 'Configuration',
  },
  { apiVersion: `${EXTENSIONS}/v2`, kinds: ['CompositeResourceDefinition'], installedBy: 'Configuration' },
  { apiVersion: `${EXTENSIONS}/v1alpha1`, kinds: ['ManagedResourceActivationPolicy'], installedBy: 'Configuration' },
  {
    apiVersion: 'ops.crossplane.io/v1alpha1',
    kinds: ['Operation', 'CronOperation', 'WatchOperation'],
    installedBy: 'Configuration',
  },
  { apiVersion: `${EXTENSIONS}/v1`, kinds: ['CompositionRevision'] },
  { apiVersion: `${EXTENSIONS}/v1alpha1`, kinds: ['Usage'] },
  { apiVersion: ADMISSION },
];

/**
 * The rule for a document's kind. Undefined for a kind that no package may hold, which makes the whole package invalid.
 */
export function ruleFor({ apiVersion, kind }: { apiVersion: string; kind: string }): KindRule | undefined {
  return RULES.find((rule) => rule.apiVersion === apiVersion && (rule.kinds?.includes(kind) ?? true));
}
