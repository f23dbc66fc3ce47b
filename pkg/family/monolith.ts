// Reads what is to be split: a published package, an .xpkg file, a YAML stream or a folder.
import { stat } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import type { PackageMeta } from '../../apis/package-meta.ts';
import { attempt } from '../oci/artifact.ts';
import { shaped } from '../oci/errors.ts';
import { readImages, type Image } from '../oci/image.ts';
import { filesIn, MARKER } from '../oci/layout.ts';
import { parseReference, versionOf } from '../oci/reference.ts';
import type { Bytes, Spool } from '../oci/spool.ts';
import { filesOfTar, isTar } from '../oci/tar.ts';
import { UserError } from '../util/errors.ts';
import { withoutPackage } from '../xpkg/build.ts';
import { imageInFiles, type LocatedImage } from '../xpkg/file.ts';
import { readDocuments } from '../xpkg/read.ts';
import { parseYaml } from '../xpkg/yaml.ts';
import { crdOf, distinctObjects, metasIn, storeDocument, type StoredDocument } from './documents.ts';
import { readFile, readFolder } from './folder.ts';
import type { CrdIdentity } from './partition.ts';
import type { Source } from './spec.ts';
import { WebhookConfiguration } from './webhooks.ts';
import type { Workshop } from './workshop.ts';

export interface StoredCrd extends CrdIdentity {
  readonly conversionWebhook: boolean;
  readonly bytes: Bytes;
}

export interface Monolith {
  readonly meta?: PackageMeta;
  readonly crds: readonly StoredCrd[];
  readonly webhooks: readonly WebhookConfiguration[];
  /** Its runtime for each platform. None when it is not an image. */
  readonly runtimes: readonly Image[];
}

export async function readMonolith(source: Source, workshop: Workshop): Promise<Monolith> {
  const name = source.kind === 'image' ? source.reference : source.path;
  const ignore = (source.kind === 'path' && source.ignore) || [];
  workshop.progress(`Reading ${name}`);
  return attempt('split', name, async () => {
    const image = await locate(source, workshop);
    const documents = await (image
      ? storePackage(image, workshop.spool, true)
      : storeFiles(name, ignore, workshop.spool));
    const images = image ? await readImages(image.source, image.digest) : [];
    return { ...(await sortOut(documents, workshop)), runtimes: (images ?? []).map(withoutPackage) };
  });
}

/** Undefined for files that are no image. */
async function locate(source: Source, workshop: Workshop): Promise<LocatedImage | undefined> {
  if (source.kind === 'image') {
    const reference = parseReference(source.reference);
    const images = workshop.source.repository(reference);
    const digest = await images.resolve(versionOf(reference));
    if (!digest) throw new UserError('the registry has no such package');
    return { source: images, digest };
  }
  const found = await stat(source.path).catch(() => undefined);
  if (!found)
    throw new UserError('there is no such file or folder, and a published package needs its registry and tag');
  if (found.isDirectory()) {
    const files = filesIn(source.path);
    return (await files(MARKER)) && imageInFiles(files);
  }
  if (!source.path.endsWith('.xpkg') && !(found.isFile() && (await isTar(source.path)))) return undefined;
  const files = await filesOfTar(source.path, workshop.spool);
  return imageInFiles((name) => Promise.resolve(files.get(name)));
}

export async function storePackage(image: LocatedImage, spool: Spool, skim: boolean): Promise<StoredDocument[]> {
  const documents: StoredDocument[] = [];
  await readDocuments(image.source, image.digest, async (raw) => {
    documents.push(await storeDocument(raw, spool, { skim }));
  });
  return documents;
}

async function storeFiles(path: string, ignore: readonly string[], spool: Spool): Promise<StoredDocument[]> {
  return (await stat(path)).isDirectory() ? readFolder(path, ignore, spool) : readFile(path, spool);
}

async function sortOut(documents: readonly StoredDocument[], workshop: Workshop): Promise<Omit<Monolith, 'runtimes'>> {
  const [meta, another] = metasIn(documents);
  if (another) throw new UserError('it has more than one meta document, so it is more than one package');
  if (meta && meta.kind !== 'Provider') throw new UserError(`it is a ${meta.kind}, and only a Provider can be split`);

  const crds: StoredCrd[] = [];
  const webhooks: WebhookConfiguration[] = [];
  for (const document of distinctObjects(documents, (text) => workshop.warn(text))) {
    const { summary, bytes, place } = document;
    const crd = crdOf(document);
    if (crd) {
      crds.push({ ...crd, bytes });
    } else if (summary.role === 'object' && summary.installedBy === 'Provider') {
      webhooks.push(shaped(WebhookConfiguration, parseYaml((await buffer(bytes.open())).toString()), place));
    } else {
      workshop.warn(`The document at ${place} is left out: a Provider does not install that kind.`);
    }
  }
  if (crds.length === 0) throw new UserError('it holds no CRD');
  return { meta, crds, webhooks };
}
