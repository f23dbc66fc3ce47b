// Checks one document of a package, and reduces it to a summary and the JSON to install.
import { createHash } from 'node:crypto';
import { z } from 'zod';
import { summarize } from '../../../apis/crd.ts';
import { StringMap } from '../../../apis/kubernetes.ts';
import { META_GROUP, type MetaKind, type PackageMeta } from '../../../apis/package-meta.ts';
import { ContentError, excerpt, shaped } from '../../client/oci/errors.ts';
import { enforce } from '../../util/limits.ts';
import { stringifyJson } from '../../util/json.ts';
import { parseYaml, YamlError } from '../../util/yaml/parse.ts';
import type { PackagedObject } from './content.ts';
import { CRD, MRD, ruleFor } from './kinds.ts';
import { PACKAGE_LIMITS } from './limits.ts';
import { metaOf } from './meta.ts';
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

/** Owners, finalizers and the like are not a package's to set, so they are dropped. */
const Named = z.object({ metadata: z.object({ name: DNS_NAME, labels: optionalMap, annotations: optionalMap }) });

/** What xfam itself reads of a CRD. The API server judges the rest. */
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

/** Throws a ContentError that says where in package.yaml the fault is. */
export function checkDocument(document: RawDocument): CheckedDocument {
  const value = valueOf(document);
  if (value === undefined) return { summary: { role: 'blank' } };

  const place = `at line ${document.line} of ${PACKAGE_FILE}`;
  const typed = shaped(Typed, value, `the document ${place}`);
  const subject = `the ${excerpt(typed.kind, 80)} ${place}`;
  if (typed.apiVersion.startsWith(`${META_GROUP}/`)) {
    enforce(PACKAGE_LIMITS.meta, stringifyJson(value).length);
    return { summary: { role: 'meta', meta: metaOf(typed, subject) } };
  }

  const rule = ruleFor(typed);
  if (!rule)
    throw new ContentError(`${subject} (${excerpt(typed.apiVersion, 80)}) is of a kind that no package may hold`);
  const { object, json } = objectOf(typed, subject);
  return { summary: { role: 'object', object, installedBy: rule.installedBy }, json };
}

function valueOf({ bytes, line }: RawDocument): unknown {
  try {
    return parseYaml(bytes.toString(), { line });
  } catch (error) {
    if (!(error instanceof YamlError)) throw error;
    throw new ContentError(`${PACKAGE_FILE} is not valid YAML at line ${error.line}: ${excerpt(error.reason)}`);
  }
}

function objectOf(typed: z.infer<typeof Typed>, subject: string): { object: PackagedObject; json: string } {
  const { metadata } = shaped(Named, typed, subject);
  const { metadata: _metadata, status: _status, ...written } = typed;
  const { body, declaredState } = typed.kind === MRD.kind ? describedBy(written, subject) : { body: written };
  if (body.kind.endsWith('WebhookConfiguration')) shaped(Webhooks, body, subject);

  const { apiVersion, kind } = body;
  const crd = kind === CRD.kind ? summarize({ ...CRD, metadata, ...shaped(Definition, body, subject) }) : undefined;
  if (crd && crd.name !== `${crd.plural}.${crd.group}`) {
    throw new ContentError(`${subject} is named ${crd.name}, and must be named ${crd.plural}.${crd.group}`);
  }

  // The one pass over the whole object: its text gives both the hash and the JSON.
  const text = stringifyJson(body);
  enforce(PACKAGE_LIMITS.object, text.length);
  const hash = createHash('sha256').update(text).digest('hex').slice(0, 24);
  return {
    object: { apiVersion, kind, name: metadata.name, hash, crd, declaredState },
    json: `{"metadata":${JSON.stringify(metadata)},${text.slice(1)}`,
  };
}

/** The CRD that an MRD describes. */
function describedBy(mrd: unknown, subject: string) {
  const { state, connectionDetails: _details, ...spec } = shaped(ManagedDefinition, mrd, subject).spec;
  return { body: { ...CRD, spec }, declaredState: state ?? 'Inactive' };
}
