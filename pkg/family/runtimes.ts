// Finds each package's runtime, for every platform.
import { attempt } from '../oci/artifact.ts';
import { buildLayer, emptyImage, platformOf, readImages, USUAL_PLATFORM, type Image } from '../oci/image.ts';
import { parseReference, splitReference, versionOf, withVersion } from '../oci/reference.ts';
import type { Bytes } from '../oci/spool.ts';
import { UsageError, UserError } from '../util/errors.ts';
import { mapParallel } from '../util/parallel.ts';
import { listOf } from '../util/text.ts';
import { withoutPackage } from '../xpkg/build.ts';
import { checkBinaries, findBinaries, PROGRAM_PATH } from './binaries.ts';
import { CONFIG, type Runtime } from './spec.ts';
import { fillTemplate } from './template.ts';
import type { Workshop } from './workshop.ts';

export interface RuntimeRequest {
  readonly runtime: Runtime;
  /** Each service, with the last path segment of its package. */
  readonly packages: readonly { readonly service: string; readonly name: string }[];
  /** The tag of an image whose template has none. */
  readonly version: string;
  /** Those that the source has, and that its users may therefore run on. */
  readonly platforms: readonly string[];
}

/** By service. */
export type Runtimes = ReadonlyMap<string, readonly Image[]>;

const WIDTH = 4;

export function findRuntimes(request: RuntimeRequest, workshop: Workshop): Promise<Runtimes> {
  const { runtime } = request;
  if (runtime.kind === 'none') return Promise.resolve(new Map());
  if (runtime.kind === 'image') return fromImages(runtime, request, workshop);
  return fromBinaries(runtime, request, workshop);
}

async function fromImages(
  runtime: Extract<Runtime, { kind: 'image' }>,
  { packages, version, platforms }: RuntimeRequest,
  workshop: Workshop,
): Promise<Runtimes> {
  const { tag, digest } = splitReference(runtime.template);
  const template = (tag ?? digest) ? runtime.template : withVersion(runtime.template, version);
  workshop.progress(`Looking up the runtimes at ${template}`);
  const offers = await mapParallel(packages, WIDTH, async ({ service, name }) => {
    const reference = fillTemplate(template, service);
    // In a published family, the config provider's image is named after the family.
    const sibling = service === CONFIG && template.replace(/[^/]*\{service\}[^/:]*(?=:[^/]*$)/, () => name);
    const images =
      (await imagesAt(reference, workshop)) ??
      (sibling && sibling !== template ? await imagesAt(sibling, workshop) : undefined);
    return { service, where: reference, byPlatform: new Map(images?.toReversed().map((it) => [it.platform, it])) };
  });
  const idle = offers.filter(({ byPlatform }) => [...byPlatform.values()].some((it) => commandOf(it).length === 0));
  if (idle.length > 0) {
    workshop.warn(
      `There is no entrypoint in ${listOf(
        idle.map(({ where }) => where),
        3,
      )}, so no pod can start from it.`,
    );
  }
  return forEveryPlatform(offers, runtime.platforms, platforms);
}

async function fromBinaries(
  runtime: Extract<Runtime, { kind: 'binaries' }>,
  { packages, platforms }: RuntimeRequest,
  workshop: Workshop,
): Promise<Runtimes> {
  const binaries = forEveryPlatform(await findBinaries(runtime.folder, packages), runtime.platforms, platforms);
  const all = [...binaries.values()].flat();
  await checkBinaries(all, runtime.base === 'scratch', workshop);
  const baseFor = await basesAt(runtime.base, workshop);
  for (const { platform } of all) baseFor(platform);

  const built = await mapParallel([...binaries], WIDTH, async ([service, own]) => {
    const images = await mapParallel(own, 1, ({ platform, content }) => layOn(baseFor(platform), content, workshop));
    workshop.progress(`Packed the runtime of ${service}`);
    return [service, images] as const;
  });
  return new Map(built);
}

async function basesAt(base: string, workshop: Workshop): Promise<(platform: string) => Image> {
  if (base === 'scratch') return emptyImage;
  const images = await imagesAt(base, workshop);
  if (!images) throw new UserError(`The base image ${base} does not exist.`);
  return (platform) => {
    const image = images.find((candidate) => candidate.platform === platform);
    if (image) return image;
    throw new UserError(`The base image ${base} lacks ${platform}. Use another, or leave that out with --platform.`);
  };
}

async function layOn(base: Image, content: Bytes, { spool }: Workshop): Promise<Image> {
  const layer = await buildLayer([{ name: PROGRAM_PATH, content, mode: 0o755 }], spool);
  const config = { ...base.settings.config, Entrypoint: [`/${PROGRAM_PATH}`], Cmd: undefined };
  return { ...base, settings: { ...base.settings, config }, layers: [...base.layers, layer] };
}

function imagesAt(text: string, { source }: Workshop): Promise<Image[] | undefined> {
  const reference = parseReference(text);
  return attempt('read the image', text, async () => {
    const images = await readImages(source.repository(reference), versionOf(reference), reference);
    if (images?.some(({ layers }) => layers.some(({ diffId }) => !diffId))) {
      throw new UserError('its configuration does not list all of its layers');
    }
    return images?.map(withoutPackage);
  });
}

export function commandOf({ settings: { config } }: Image): string[] {
  return [...(config?.Entrypoint ?? []), ...(config?.Cmd ?? [])];
}

export interface Offer<T> {
  readonly service: string;
  /** Where it was looked for. */
  readonly where: string;
  readonly byPlatform: ReadonlyMap<string, T>;
}

/**
 * Each service's runtimes for the `chosen` platforms, or else for all that the source or any service has. A family
 * with a gap would work on some nodes only in part.
 */
export function forEveryPlatform<T>(
  offers: readonly Offer<T>[],
  chosen: readonly string[] | undefined,
  ofSource: readonly string[],
): Map<string, T[]> {
  const absent = offers.filter(({ byPlatform }) => byPlatform.size === 0);
  if (absent.length > 0) {
    const services = listOf(absent.map(({ service }) => service));
    throw new UserError(`There is no runtime for ${services}: nothing is at ${absent[0]?.where}. Each needs its own.`);
  }
  const offered = offers.flatMap(({ byPlatform }) => [...byPlatform.keys()]);
  const platforms = [...new Set(chosen?.map(parsePlatform) ?? [...ofSource, ...offered])].sort();
  if (platforms.length > 1 && !platforms.includes(USUAL_PLATFORM)) {
    throw new UserError(`Of several platforms, one must be ${USUAL_PLATFORM}: package managers read that one.`);
  }
  const gaps = offers.flatMap(({ service, byPlatform }) => {
    const lacking = platforms.filter((platform) => !byPlatform.has(platform));
    return lacking.length > 0 ? [`${service} lacks ${lacking.join(', ')}`] : [];
  });
  if (gaps.length > 0) {
    throw new UserError(
      `Each runtime must exist for every platform, and ${listOf(gaps)}. Build those, or choose fewer with --platform.`,
    );
  }
  return new Map(offers.map((it) => [it.service, platforms.flatMap((platform) => it.byPlatform.get(platform) ?? [])]));
}

function parsePlatform(text: string): string {
  if (!/^[a-z0-9]+([/_][a-z0-9]+){1,2}$/.test(text)) {
    throw new UsageError(`"${text}" is not a platform. Write it like linux/amd64 or linux/arm/v7.`);
  }
  const [os, architecture, variant] = text.split(/[/_]/);
  return platformOf({ os, architecture, variant });
}
