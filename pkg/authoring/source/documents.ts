// The documents of a package or a folder: parsed and checked once, and kept on disk byte for byte.
import { buffer } from 'node:stream/consumers';
import type { CustomResourceDefinition } from '../../../apis/crd.ts';
import { XRDS } from '../../../apis/installed.ts';
import type { Unstructured } from '../../../apis/kubernetes.ts';
import type { MetaKind, PackageMeta } from '../../../apis/package-meta.ts';
import { ContentError } from '../../client/oci/errors.ts';
import { digestOf } from '../../client/oci/manifest.ts';
import type { Bytes, Spool } from '../../client/oci/spool.ts';
import { convertsByWebhook } from '../../format/crd/spec.ts';
import { crdProblems, unconvertedField } from '../../format/crd/validity.ts';
import type { PackagedObject } from '../../format/xpkg/content.ts';
import { checkDocument } from '../../format/xpkg/document.ts';
import { PACKAGE_FILE } from '../../format/xpkg/read.ts';
import type { RawDocument } from '../../format/xpkg/yaml.ts';
import { messageOf, UserError } from '../../util/errors.ts';
import { canonicalJson } from '../../util/hash.ts';
import { stringifyJson, parseJson } from '../../util/json.ts';
import { toYaml } from '../../util/yaml/emit.ts';
import { parseYaml } from '../../util/yaml/parse.ts';
import { toApiDefinition } from './definitions.ts';

export interface StoredObject extends PackagedObject {
  readonly installedBy: MetaKind | undefined;
  /** The document's bytes, ending with a newline. */
  readonly bytes: Bytes;
  /** The digest of `bytes`. */
  readonly digest: string;
  /** Such as `crds/bucket.yaml:1`. */
  readonly place: string;
  /** For a CRD or XRD: why the API server would refuse it. */
  readonly problems: readonly string[];
  /** For a CRD or XRD: how its versions differ, if nothing converts between them. */
  readonly unconverted?: string;
}

export type StoredDocument = StoredObject | { readonly meta: PackageMeta; readonly place: string };

/** A package's meta document and objects, whether it is published or about to be built. */
export interface PackageDocuments {
  readonly reference: string;
  readonly meta: PackageMeta;
  readonly objects: readonly StoredObject[];
}

export interface StoreOptions {
  readonly file?: string;
  /** Adds a conversion webhook to every CRD that has none. */
  readonly conversionWebhook?: boolean;
}

/** Checks one document, and keeps an object's bytes in `spool`. Returns an empty list for a blank document. */
export async function storeDocument(raw: RawDocument, spool: Spool, options: StoreOptions): Promise<StoredDocument[]> {
  const { file = PACKAGE_FILE, conversionWebhook } = options;
  const place = `${file}:${raw.line}`;
  const { summary, json = '' } = checkInFile(raw, file);
  if (summary.role === 'blank') return [];
  if (summary.role === 'meta') return [{ meta: summary.meta, place }];

  let { object } = summary;
  let { bytes } = raw;
  try {
    let definition = toApiDefinition(parseJson(json) as Unstructured);
    if (conversionWebhook && object.crd && definition && !convertsByWebhook(definition)) {
      bytes = Buffer.from(withConversionWebhook(bytes.toString(), definition));
      definition = { ...definition, spec: { ...definition.spec, conversion: WEBHOOK_CONVERSION } };
      object = { ...object, crd: { ...object.crd, conversionWebhook } };
    }
    const problems = definition ? crdProblems(definition) : [];
    const unconverted = definition && problems.length === 0 ? unconvertedField(definition) : undefined;
    // The parser's strings are slices of the document's text, so they are copied to let that text be freed.
    const checked = structuredClone({ ...object, installedBy: summary.installedBy, problems, unconverted });
    const ended = bytes.at(-1) === 0x0a ? bytes : Buffer.concat([bytes, Buffer.from('\n')]);
    return [{ ...checked, bytes: await spool.keep([ended]), digest: digestOf(ended), place }];
  } catch (error) {
    throw error instanceof UserError ? new ContentError(`${object.name} at ${place}: ${error.message}`) : error;
  }
}

/** Checks a document, and names `file` in the error for an exceeded limit too. */
function checkInFile(raw: RawDocument, file: string) {
  try {
    return checkDocument(raw, file);
  } catch (error) {
    throw error instanceof ContentError ? error : new ContentError(`${file}: ${messageOf(error)}`);
  }
}

/** Parses a stored object. An MRD is read as the CRD that it describes. */
export async function readObject({ bytes }: StoredObject): Promise<Unstructured> {
  return parseJson(checkDocument({ bytes: await buffer(bytes.open()), line: 1 }).json ?? '') as Unstructured;
}

/** The objects that define a package's APIs: a Provider's CRDs, a Configuration's XRDs, or a Function's inputs. */
export function definitionsIn({ meta, objects }: PackageDocuments): StoredObject[] {
  return objects.filter(({ kind, crd }) => (meta.kind === 'Configuration' ? kind === XRDS.kind : crd));
}

/** Serializes a document that xfam generates, with sorted keys, so that equal values give equal text. */
export function documentFrom(value: object): string {
  return toYaml(JSON.parse(canonicalJson(value)));
}

/** A CRD's `spec.conversion`. The package manager adds the Service and its CA when it installs the CRD. */
export const WEBHOOK_CONVERSION = {
  strategy: 'Webhook',
  webhook: { clientConfig: { service: { path: '/convert' } }, conversionReviewVersions: ['v1'] },
};

/** The `spec:` line, and the indentation of the first key below it. */
const BLOCK_SPEC = /^spec:[ \t]*(?:#.*)?(\r?\n)(?=(?:[ \t]*(?:#.*)?\r?\n)*( +)\w)/m;
/** Characters that JSON allows unescaped and YAML does not. */
const UNPRINTABLE = /[\x7f-\x9f\u2028\u2029\ufffe\uffff]/g;

/**
 * Adds `spec.conversion` to the YAML `text` of a CRD or MRD, which parses to `crd`. For block-style YAML it inserts one
 * line and keeps every other byte.
 */
export function withConversionWebhook(text: string, crd: CustomResourceDefinition): string {
  if (!('conversion' in crd.spec) && BLOCK_SPEC.test(text)) {
    return text.replace(BLOCK_SPEC, `$&$2conversion: ${JSON.stringify(WEBHOOK_CONVERSION)}$1`);
  }
  const written = parseYaml(text) as CustomResourceDefinition;
  const json = stringifyJson({ ...written, spec: { ...written.spec, conversion: WEBHOOK_CONVERSION } });
  return json.replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}
