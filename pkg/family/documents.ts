// The documents of a package or a folder: known by their summaries, and kept on disk byte for byte.
import { dump } from 'js-yaml';
import type { PackageMeta } from '../../apis/package-meta.ts';
import { ContentError } from '../oci/errors.ts';
import { digestOf } from '../oci/manifest.ts';
import { bytesOf, type Bytes, type Spool } from '../oci/spool.ts';
import { messageOf, UserError } from '../util/errors.ts';
import { canonicalJson } from '../util/hash.ts';
import { checkDocument, type Summary } from '../xpkg/document.ts';
import { PACKAGE_FILE } from '../xpkg/read.ts';
import type { RawDocument } from '../xpkg/yaml.ts';

export interface StoredDocument {
  readonly summary: Summary;
  /** Its last line is ended. */
  readonly bytes: Bytes;
  /** Of its bytes. */
  readonly digest: string;
  /** Such as `crds/bucket.yaml:1`. */
  readonly place: string;
}

export interface StoreOptions {
  readonly file?: string;
  /** Does not look into a CRD's schemas, which are nearly all of its bytes. For what a program wrote. */
  readonly skim?: boolean;
}

export async function storeDocument(raw: RawDocument, spool: Spool, options: StoreOptions): Promise<StoredDocument> {
  const { file = PACKAGE_FILE, skim } = options;
  const ended = raw.bytes.at(-1) === 0x0a ? raw.bytes : Buffer.concat([raw.bytes, Buffer.from('\n')]);
  // The copy lets go of the document's text, which the parser's strings are slices of.
  const summary = structuredClone((skim ? skimCrd(raw) : undefined) ?? summaryOf(raw, file));
  return { summary, bytes: await spool.keep([ended]), digest: digestOf(ended), place: `${file}:${raw.line}` };
}

function summaryOf(raw: RawDocument, file: string): Summary {
  try {
    return checkDocument(raw).summary;
  } catch (cause) {
    const message = messageOf(cause);
    const placed = message.includes(PACKAGE_FILE) ? message.replace(PACKAGE_FILE, () => file) : `${file}: ${message}`;
    throw new ContentError(placed);
  }
}

/** A CRD in the usual layout, with a stub for its versions. Undefined for anything else. */
function skimCrd({ bytes, line }: RawDocument): Summary | undefined {
  const start = bytes.indexOf('\n  versions:\n', Math.max(0, bytes.indexOf('\nspec:\n')));
  if (start < 0) return undefined;
  const body = start + '\n  versions:'.length;
  const length = bytes.toString('latin1', body).search(/\n(?! {3}| {2}-|\n)/);
  const rest = bytes.subarray(length < 0 ? bytes.length : body + length);
  const outline = Buffer.concat([bytes.subarray(0, body), Buffer.from(' [{name: v1}]'), rest]);
  try {
    const { summary } = checkDocument({ bytes: outline, line });
    return summary.role === 'object' && summary.object.crd ? summary : undefined;
  } catch {
    return undefined;
  }
}

/** One of each object. Copies must be the same, since only one can be installed. */
export function distinctObjects(documents: readonly StoredDocument[], warn: (text: string) => void): StoredDocument[] {
  const objects = new Map<string, StoredDocument>();
  for (const document of documents) {
    if (document.summary.role !== 'object') continue;
    const name = `${document.summary.object.kind} ${document.summary.object.name}`;
    const first = objects.get(name);
    const where = `${name} is at both ${first?.place} and ${document.place}`;
    if (!first) objects.set(name, document);
    else if (first.digest === document.digest) warn(`${where}. One copy is kept.`);
    else throw new UserError(`${where}, and the two differ. Remove one.`);
  }
  return [...objects].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, document]) => document);
}

export function metasIn(documents: readonly StoredDocument[]): PackageMeta[] {
  return documents.flatMap(({ summary }) => (summary.role === 'meta' ? [summary.meta] : []));
}

export function crdOf({ summary }: StoredDocument) {
  return summary.role === 'object' ? summary.object.crd : undefined;
}

/** A document that xfam composes. Equal values give equal bytes. */
export function documentFrom(value: object): Bytes {
  return bytesOf(dump(JSON.parse(canonicalJson(value)), { lineWidth: -1 }));
}
