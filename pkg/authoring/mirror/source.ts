// Packages as the solver asks for them, from a registry or a layout.
import { META_GROUP, type PackageMeta } from '../../../apis/package-meta.ts';
import { attempt, type ImageRepository, type ImageSource } from '../../client/oci/artifact.ts';
import { parseReference } from '../../client/oci/reference.ts';
import { soleMeta } from '../../format/xpkg/assemble.ts';
import type { PackageSource } from '../../format/xpkg/content.ts';
import { checkDocument, type DocumentSummary } from '../../format/xpkg/document.ts';
import { readDocuments } from '../../format/xpkg/read.ts';
import { UserError } from '../../util/errors.ts';
import { findImage } from '../source/versions.ts';

export type MetaSource = Omit<PackageSource, 'load'>;

/** Asks for nothing twice, so a tag that moves meanwhile changes no answer. */
export function metaSourceOf(source: ImageSource): MetaSource {
  const imagesOf = (text: string) => source.repository(parseReference(text));
  const resolve = memoized('look up', async (text) => (await findImage(source, text))?.digest);
  return {
    resolve,
    tags: memoized('list the tags of', (text) => imagesOf(text).tags()),
    meta: memoized('read', async (text) => {
      const digest = await resolve(text);
      if (!digest) throw new UserError('there is no such package');
      return { digest, meta: await metaIn(imagesOf(text), digest) };
    }),
  };
}

function memoized<T>(verb: string, ask: (reference: string) => Promise<T>): (reference: string) => Promise<T> {
  const answers = new Map<string, Promise<T>>();
  return (reference) => {
    const answer = answers.get(reference) ?? attempt(verb, reference, () => ask(reference));
    answers.set(reference, answer);
    return answer;
  };
}

async function metaIn(images: ImageRepository, digest: string): Promise<PackageMeta> {
  const summaries: DocumentSummary[] = [];
  await readDocuments(images, digest, (document) => {
    if (document.bytes.includes(META_GROUP)) summaries.push(checkDocument(document).summary);
  });
  return soleMeta(summaries);
}
