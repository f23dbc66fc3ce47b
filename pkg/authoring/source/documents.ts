// The documents of a package or a folder: parsed and checked once, and kept on disk byte for byte.
import { buffer } from 'node:stream/consumers';
import { XRDS } from '../../../apis/installed.ts';
import type { Unstructured } from '../../../apis/kubernetes.ts';
import type { MetaKind, PackageMeta } from '../../../apis/package-meta.ts';
import { convertsByWebhook } from '../../format/crd/spec.ts';
import { crdProblems, unconvertedField } from '../../format/crd/validity.ts';
import { ContentError } from '../../client/oci/errors.ts';
import { digestOf } from '../../client/oci/manifest.ts';
import type { Bytes, Spool } from '../../client/oci/spool.ts';
import { messageOf, UserError } from '../../util/errors.ts';
import { canonicalJson } from '../../util/hash.ts';
import { parseJson } from '../../util/json.ts';
import type { PackagedObject } from '../../format/xpkg/content.ts';
import { checkDocument } from '../../format/xpkg/document.ts';
import { PACKAGE_FILE } from '../../format/xpkg/read.ts';
import type { RawDocument } from '../../format/xpkg/yaml.ts';
import { toYaml } from '../../util/yaml/emit.ts';
import { WEBHOOK_CONVERSION, withConversionWebhook } from './conversion.ts';
import { definitionOf } from './definitions.ts';

export interface StoredObject extends PackagedObject {
  readonly installedBy: MetaKind | undefined;
  /** Its last line is ended. */
  readonly bytes: Bytes;
  /** Of its bytes. */
  readonly digest: string;
  /** Such as `crds/bucket.yaml:1`. */
  readonly place: string;
  /** For a CRD or XRD: why the API server would refuse it. */
  readonly problems: readonly string[];
  /** For a CRD or XRD: how its versions differ, if nothing converts between them. */
  readonly unconverted?: string;
}

export type StoredDocument = StoredObject | { readonly meta: PackageMeta; readonly place: string };

/** A package less its image: one that is published, or one that is about to be built. */
export interface PackageDocuments {
  readonly reference: string;
  readonly meta: PackageMeta;
  readonly objects: readonly StoredObject[];
}

export interface StoreOptions {
  readonly file?: string;
  /** Gives the webhook to every CRD that has none. */
  readonly conversionWebhook?: boolean;
}

/** Gives nothing for a blank document. */
export async function storeDocument(raw: RawDocument, spool: Spool, options: StoreOptions): Promise<StoredDocument[]> {
  const { file = PACKAGE_FILE, conversionWebhook } = options;
  const place = `${file}:${raw.line}`;
  const { summary, json = '' } = checkInFile(raw, file);
  if (summary.role === 'blank') return [];
  if (summary.role === 'meta') return [{ meta: summary.meta, place }];

  let { object } = summary;
  let { bytes } = raw;
  try {
    let definition = definitionOf(parseJson(json) as Unstructured);
    if (conversionWebhook && object.crd && definition && !convertsByWebhook(definition)) {
      bytes = Buffer.from(withConversionWebhook(bytes.toString(), definition));
      definition = { ...definition, spec: { ...definition.spec, conversion: WEBHOOK_CONVERSION } };
      object = { ...object, crd: { ...object.crd, conversionWebhook } };
    }
    const problems = definition ? crdProblems(definition) : [];
    const unconverted = definition && problems.length === 0 ? unconvertedField(definition) : undefined;
    // The copy lets go of the document's text, which the parser's strings are slices of.
    const checked = structuredClone({ ...object, installedBy: summary.installedBy, problems, unconverted });
    const ended = bytes.at(-1) === 0x0a ? bytes : Buffer.concat([bytes, Buffer.from('\n')]);
    return [{ ...checked, bytes: await spool.keep([ended]), digest: digestOf(ended), place }];
  } catch (error) {
    throw error instanceof UserError ? new ContentError(`${object.name} at ${place}: ${error.message}`) : error;
  }
}

function checkInFile(raw: RawDocument, file: string) {
  try {
    return checkDocument(raw);
  } catch (cause) {
    const message = messageOf(cause);
    const placed = message.includes(PACKAGE_FILE) ? message.replace(PACKAGE_FILE, () => file) : `${file}: ${message}`;
    throw new ContentError(placed);
  }
}

/** An MRD is read as the CRD that it describes. */
export async function readObject({ bytes }: StoredObject): Promise<Unstructured> {
  return parseJson(checkDocument({ bytes: await buffer(bytes.open()), line: 1 }).json ?? '') as Unstructured;
}

/** The objects that define a package's APIs: a Provider's CRDs, a Configuration's XRDs, or a Function's inputs. */
export function definitionsIn({ meta, objects }: PackageDocuments): StoredObject[] {
  return objects.filter(({ kind, crd }) => (meta.kind === 'Configuration' ? kind === XRDS.kind : crd));
}

/** A document that xfam composes. Equal values give equal text. */
export function documentFrom(value: object): string {
  return toYaml(JSON.parse(canonicalJson(value)));
}
