// A package whose documents are settled, and whose image is yet to be built.
import type { MetaDocument } from '../../../apis/package-meta.ts';
import type { Image } from '../../client/oci/image.ts';
import { metaOf } from '../../format/xpkg/meta.ts';
import type { PackageDocuments, StoredObject } from '../source/documents.ts';
import type { ExampleFile } from '../source/examples.ts';
import { withoutRuntime } from '../source/meta.ts';

export interface PackageDraft extends PackageDocuments {
  /** Its service in a family, and otherwise its name. */
  readonly service: string;
  readonly metaDocument: MetaDocument;
  readonly examples: readonly ExampleFile[];
  readonly hasRuntime: boolean;
}

/** All that one spec builds. */
export interface ReleaseDraft {
  /** Each comes after those that it depends on. */
  readonly packages: readonly PackageDraft[];
  /** When a monolith's image is split: its runtime for each platform. */
  readonly monolith: readonly Image[];
}

export function draftOf(
  reference: string,
  written: MetaDocument,
  parts: {
    service?: string;
    objects?: readonly StoredObject[];
    examples?: readonly ExampleFile[];
    hasRuntime?: boolean;
  },
): PackageDraft {
  const { service = written.metadata.name, objects = [], examples = [], hasRuntime = false } = parts;
  const metaDocument = hasRuntime ? written : withoutRuntime(written);
  const meta = metaOf(metaDocument, `The meta document of ${written.metadata.name}`);
  return { reference, service, meta, metaDocument, objects, examples, hasRuntime };
}
