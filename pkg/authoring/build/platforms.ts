// Which platforms a release has.
import { DEFAULT_PLATFORM, platformOf, type Image } from '../../client/oci/image.ts';
import { UsageError, UserError } from '../../util/errors.ts';
import { listOf } from '../../util/text.ts';

export interface FoundRuntime<T> {
  readonly service: string;
  /** The path or reference at which the runtime was looked for, for messages. */
  readonly where: string;
  readonly byPlatform: ReadonlyMap<string, T>;
}

/** Indexes images by platform. Throws if two images have the same platform, since one of them would be dropped. */
export function byPlatform(sources: readonly { name: string; images: readonly Image[] }[]): Map<string, Image> {
  const found = new Map<string, { name: string; image: Image }>();
  for (const { name, images } of sources) {
    for (const image of images) {
      const earlier = found.get(image.platform)?.name;
      if (earlier !== undefined) {
        const where = images.some((it) => it !== image && it.platform === image.platform)
          ? `${name} has two images`
          : `${earlier} and ${name} are both`;
        throw new UserError(`${where} for ${image.platform}. Give one image for each platform.`);
      }
      found.set(image.platform, { name, image });
    }
  }
  return new Map([...found].map(([platform, { image }]) => [platform, image]));
}

/**
 * Sorts the platforms and removes repeats. Throws if there are several and none is linux/amd64, which package managers
 * read.
 */
export function checkPlatforms(all: readonly string[]): string[] {
  const platforms = [...new Set(all)].sort();
  if (platforms.length < 2 || platforms.includes(DEFAULT_PLATFORM)) return platforms;
  throw new UserError(`Of several platforms, one must be ${DEFAULT_PLATFORM}: package managers read that one.`);
}

/**
 * Each service's runtimes for the `chosen` platforms, or else for every platform that the source or any service has.
 * Throws if a service lacks a platform, because only part of the family would run on such nodes.
 */
export function forEveryPlatform<T>(
  found: readonly FoundRuntime<T>[],
  chosen: readonly string[] | undefined,
  ofSource: readonly string[],
): Map<string, T[]> {
  const absent = found.filter((it) => it.byPlatform.size === 0);
  if (absent.length > 0) {
    const services = listOf(absent.map(({ service }) => service));
    throw new UserError(`There is no runtime for ${services}: nothing is at ${absent[0]?.where}. Each needs its own.`);
  }
  const available = found.flatMap((it) => [...it.byPlatform.keys()]);
  const platforms = checkPlatforms(chosen?.map(parsePlatform) ?? [...ofSource, ...available]);
  const missing = found.flatMap((it) => {
    const lacking = platforms.filter((platform) => !it.byPlatform.has(platform));
    return lacking.length > 0 ? [`${it.service} lacks ${lacking.join(', ')}`] : [];
  });
  if (missing.length > 0) {
    throw new UserError(
      `Each runtime must exist for every platform, and ${listOf(missing)}. Build those, or choose fewer with --platform.`,
    );
  }
  return new Map(found.map((it) => [it.service, platforms.flatMap((platform) => it.byPlatform.get(platform) ?? [])]));
}

export function parsePlatform(text: string): string {
  if (!/^[a-z0-9]+([/_][a-z0-9]+){1,2}$/.test(text)) {
    throw new UsageError(`"${text}" is not a platform. Write it like linux/amd64 or linux/arm/v7.`);
  }
  const [os, architecture, variant] = text.split(/[/_]/);
  return platformOf({ os, architecture, variant });
}
