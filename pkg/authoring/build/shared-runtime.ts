// Refuses a family in which two members would run the same program. A provider starts a controller for every kind that
// it was compiled with, so each member needs its own.
import { createHash } from 'node:crypto';
import { posix } from 'node:path';
import { ContentError } from '../../client/oci/errors.ts';
import type { Image } from '../../client/oci/image.ts';
import type { Layer } from '../../client/oci/layer.ts';
import { readTar } from '../../client/oci/tar.ts';
import { isTemplate } from '../../format/family/template.ts';
import { groupBy } from '../../util/collections.ts';
import { UsageError, UserError } from '../../util/errors.ts';
import { canonicalJson } from '../../util/hash.ts';
import { mapParallel } from '../../util/parallel.ts';
import { listOf } from '../../util/text.ts';
import type { RuntimeSource } from '../source/spec.ts';
import { PROGRAM_PATH } from './binaries.ts';
import { commandOf, type RuntimeImages } from './runtimes.ts';

export const WHY_NOT_SHARED =
  "it would crash on the CRDs that its package lacks, or run its siblings' controllers a second time";

/** The file that an image runs. */
interface Program {
  readonly layer: Layer;
  readonly name: string;
  readonly size: number;
}

/** Throws if a family's runtime is given without `{service}`, as every member would then get the same image. */
export function refuseSharedLocation(runtime: RuntimeSource | undefined): void {
  const shared = runtime?.kind === 'images' ? runtime.locations.find(({ name }) => !isTemplate(name)) : undefined;
  if (shared)
    throw new UsageError(`The runtime ${shared.name} needs {service} in it. Shared by all, ${WHY_NOT_SHARED}.`);
}

/**
 * Throws if a member's runtime is the monolith's program, or if two members have the same layers, command and
 * environment.
 */
export async function refuseSharedRuntimes(runtimes: RuntimeImages, monolith: readonly Image[]): Promise<void> {
  const all = [...runtimes].flatMap(([service, images]) => images.map((image) => ({ service, image })));
  for (const original of all.length > 0 ? monolith.filter(({ layers }) => layers.length > 0) : []) {
    const isCopy = await sameProgramTest(original);
    const candidates = all.filter(({ image }) => image.platform === original.platform);
    await mapParallel(candidates, 4, async ({ service, image }) => {
      if (!(await isCopy(image))) return;
      throw new UserError(
        `The runtime of ${service} is the monolith's own: ${WHY_NOT_SHARED}. Build one for it alone.`,
      );
    });
  }
  // Members may share a program if their arguments or environment differ, as those can select the service.
  const identity = (image: Image) => [
    image.platform,
    layerDigests(image),
    commandOf(image),
    image.configuration.config?.Env,
  ];
  for (const alike of groupBy(all, ({ image }) => canonicalJson(identity(image))).values()) {
    if (alike.length === 1) continue;
    const services = listOf(alike.map(({ service }) => service));
    throw new UserError(`${services} have the same runtime: ${WHY_NOT_SHARED}. Build one for each.`);
  }
}

function layerDigests({ layers }: Image): string {
  return layers.map(({ diffId }) => diffId).join();
}

/**
 * Returns a test of whether an image runs the same program as `original`, even if the image was rebuilt. Programs are
 * hashed only when their sizes are equal.
 */
async function sameProgramTest(original: Image): Promise<(image: Image) => Promise<boolean>> {
  const theirs = await findProgram(original);
  let theirHash: Promise<string> | undefined;
  return async (image) => {
    if (layerDigests(image) === layerDigests(original)) return true;
    const ours = theirs && (await findProgram(image));
    if (!theirs || ours?.size !== theirs.size) return false;
    return (await (theirHash ??= hashOfProgram(theirs))) === (await hashOfProgram(ours));
  };
}

/**
 * The file in the topmost layer that the image's command names. Wrappers such as a shell or an init are in lower
 * layers.
 */
async function findProgram(image: Image): Promise<Program | undefined> {
  const words = commandOf(image).flatMap((part) => part.split(/\s+/));
  const paths = words.length > 0 ? words.map((word) => posix.join('/', word)) : [`/${PROGRAM_PATH}`];
  try {
    for (const layer of image.layers.toReversed()) {
      for await (const { name, type, size } of readTar(layer.open())) {
        if (type === 'file' && paths.some((path) => `/${name}`.endsWith(path))) return { layer, name, size };
      }
    }
  } catch (error) {
    if (!(error instanceof ContentError)) throw error;
  }
  return undefined;
}

async function hashOfProgram({ layer, name }: Program): Promise<string> {
  const hash = createHash('sha256');
  for await (const entry of readTar(layer.open())) {
    if (entry.name !== name) continue;
    for await (const chunk of entry.content) hash.update(chunk);
    break;
  }
  return hash.digest('hex');
}
