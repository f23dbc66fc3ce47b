// Finds each package's runtime, for every platform.
import { existsSync } from 'node:fs';
import { attempt } from '../../client/oci/artifact.ts';
import { emptyImage, readImages, type Image } from '../../client/oci/image.ts';
import { buildLayer } from '../../client/oci/layer.ts';
import { parseReference, sourceOf, versionOf, withVersion } from '../../client/oci/reference.ts';
import type { Bytes } from '../../client/oci/spool.ts';
import { CONFIG, fillTemplate } from '../../format/family/template.ts';
import { withoutPackage } from '../../format/xpkg/build.ts';
import { readImageFile } from '../../format/xpkg/file.ts';
import { UserError } from '../../util/errors.ts';
import { mapParallel } from '../../util/parallel.ts';
import { listOf } from '../../util/text.ts';
import type { BuildContext } from '../source/context.ts';
import { refuseEscape } from '../source/folder.ts';
import type { PackageLocation, RuntimeSource } from '../source/spec.ts';
import { checkBinaries, findBinaries, PROGRAM_PATH } from './binaries.ts';
import { byPlatform, forEveryPlatform, parsePlatform } from './platforms.ts';

interface NamedService {
  readonly service: string;
  /** The last path segment of its package. */
  readonly name: string;
}

export interface RuntimeRequest {
  readonly runtime: RuntimeSource;
  readonly packages: readonly NamedService[];
  /** The tag of an image whose template has none. */
  readonly version: string;
  /** The platforms of the source package. Its users may run on them, so each service needs them too. */
  readonly platforms: readonly string[];
}

/** The runtime image of each platform, by service. */
export type RuntimeImages = ReadonlyMap<string, readonly Image[]>;

const WIDTH = 4;

/** Reads each package's runtime images, or builds them from binaries, as the request says. */
export function findRuntimes(request: RuntimeRequest, context: BuildContext): Promise<RuntimeImages> {
  const { runtime } = request;
  if (runtime.kind === 'none') return Promise.resolve(new Map());
  if (runtime.kind === 'images') return fromImages(runtime, request, context);
  return fromBinaries(runtime, request, context);
}

async function fromImages(
  runtime: Extract<RuntimeSource, { kind: 'images' }>,
  { packages, version, platforms }: RuntimeRequest,
  context: BuildContext,
): Promise<RuntimeImages> {
  const templates = runtime.locations.map(({ kind, name, root }) => ({
    kind,
    root,
    name: kind === 'image' && sourceOf(name) === name ? withVersion(name, version) : name,
  }));
  context.progress(`Looking up the runtimes at ${listOf(templates.map(({ name }) => name))}`);
  const chosen = runtime.platforms?.map(parsePlatform);
  const [unused, noEntrypoint] = [new Set<string>(), new Set<string>()];
  const found = await mapParallel(packages, WIDTH, async (item) => {
    const sources = await mapParallel(templates, 1, (template) => imagesOfService(template, item, context));
    for (const { name, images } of sources) {
      if (images.some((image) => commandOf(image).length === 0)) noEntrypoint.add(name);
      if (chosen && !images.some(({ platform }) => chosen.includes(platform))) unused.add(name);
    }
    const absent = sources.find(({ images }) => images.length === 0);
    return { service: item.service, where: absent?.name ?? '', byPlatform: byPlatform(absent ? [] : sources) };
  });
  const runtimes = forEveryPlatform(found, chosen, platforms);
  if (unused.size > 0) context.warn(`Left out, for having none of the chosen platforms: ${listOf([...unused], 3)}.`);
  if (noEntrypoint.size > 0) {
    context.warn(`There is no entrypoint in ${listOf([...noEntrypoint], 3)}, so no pod can start from it.`);
  }
  return runtimes;
}

/**
 * Reads the runtime images at the location that `template` gives for one service. `images` is empty if there are none.
 */
async function imagesOfService(template: PackageLocation, { service, name }: NamedService, context: BuildContext) {
  const own = fillTemplate(template.name, service);
  // In a published family, the config provider's image is named after the family.
  const ofFamily = template.name.replace(/[^/]*\{service\}[^/:]*(?=:[^/]*$)/, () => name);
  for (const candidate of service === CONFIG && ofFamily !== template.name ? [own, ofFamily] : [own]) {
    const images = await readRuntimeImages({ ...template, name: candidate }, context);
    if (images) return { name: candidate, images };
  }
  return { name: own, images: [] };
}

async function fromBinaries(
  runtime: Extract<RuntimeSource, { kind: 'binaries' }>,
  { packages, platforms }: RuntimeRequest,
  context: BuildContext,
): Promise<RuntimeImages> {
  const binaries = forEveryPlatform(await findBinaries(runtime.folder, packages), runtime.platforms, platforms);
  const all = [...binaries.values()].flat();
  await checkBinaries(all, runtime.base.name === 'scratch', context);
  const baseFor = await readBaseImages(runtime.base, context);
  for (const { platform } of all) baseFor(platform);

  const built = await mapParallel([...binaries], WIDTH, async ([service, own]) => {
    const images = await mapParallel(own, 1, ({ platform, content }) => addBinary(baseFor(platform), content, context));
    context.progress(`Packed the runtime of ${service}`);
    return [service, images] as const;
  });
  return new Map(built);
}

/**
 * Reads the base image, and returns a function that gives its image for a platform, or throws if it lacks that
 * platform.
 */
async function readBaseImages(base: PackageLocation, context: BuildContext): Promise<(platform: string) => Image> {
  const { name } = base;
  if (name === 'scratch') return emptyImage;
  const images = await readRuntimeImages(base, context);
  if (!images) throw new UserError(`The base image ${name} does not exist.`);
  return (platform) => {
    const image = images.find((candidate) => candidate.platform === platform);
    if (image) return image;
    throw new UserError(`The base image ${name} lacks ${platform}. Use another, or leave that out with --platform.`);
  };
}

async function addBinary(base: Image, content: Bytes, { spool }: BuildContext): Promise<Image> {
  const layer = await buildLayer([{ name: PROGRAM_PATH, content, mode: 0o755 }], spool);
  const config = { ...base.configuration.config, Entrypoint: [`/${PROGRAM_PATH}`], Cmd: undefined };
  return { ...base, configuration: { ...base.configuration, config }, layers: [...base.layers, layer] };
}

/**
 * Reads the image of each platform from a registry or a file, without any package layers. Undefined if nothing is
 * there.
 */
function readRuntimeImages(
  { kind, name, root }: PackageLocation,
  { source, spool }: BuildContext,
): Promise<Image[] | undefined> {
  async function read(): Promise<Image[] | undefined> {
    if (kind === 'path') {
      if (!existsSync(name)) return undefined;
      if (root !== undefined) await refuseEscape(root, name);
      return (await readImageFile(name, spool)).images;
    }
    const reference = parseReference(name);
    const images = await readImages(source.repository(reference), versionOf(reference), reference);
    // Of an index's entries for one platform, a container runtime takes the first.
    return images?.filter((image) => images.find(({ platform }) => platform === image.platform) === image);
  }
  return attempt('read the image', name, async () => {
    const images = await read();
    if (images?.some(({ layers }) => layers.some(({ diffId }) => !diffId))) {
      throw new UserError('its configuration does not list all of its layers');
    }
    return images?.map(withoutPackage);
  });
}

/** The image's entrypoint, followed by its default arguments. */
export function commandOf({ configuration: { config } }: Image): string[] {
  return [...(config?.Entrypoint ?? []), ...(config?.Cmd ?? [])];
}
