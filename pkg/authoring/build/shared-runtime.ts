// A provider starts a controller for every kind that it was compiled with. So no two members may run one program.
import { createHash } from 'node:crypto';
import { posix } from 'node:path';
import { ContentError } from '../../client/oci/errors.ts';
import type { Image } from '../../client/oci/image.ts';
import type { Layer } from '../../client/oci/layer.ts';
import { readTar } from '../../client/oci/tar.ts';
import { groupBy } from '../../util/collections.ts';
import { UsageError, UserError } from '../../util/errors.ts';
import { canonicalJson } from '../../util/hash.ts';
import { mapParallel } from '../../util/parallel.ts';
import { listOf } from '../../util/text.ts';
import { PROGRAM_PATH } from './binaries.ts';
import { commandOf, type RuntimeImages } from './runtimes.ts';
import type { RuntimeSource } from '../source/spec.ts';
import { isTemplate } from '../../format/family/template.ts';

export const WHY_NOT_SHARED =
  "it would crash on the CRDs that its package lacks, or run its siblings' controllers a second time";

/** The file that an image runs. */
interface Program {
  readonly layer: Layer;
  readonly name: string;
  readonly size: number;
}

export function refuseSharedLocation(runtime: RuntimeSource | undefined): void {
  const shared = runtime?.kind === 'images' ? runtime.locations.find(({ name }) => !isTemplate(name)) : undefined;
  if (shared)
    throw new UsageError(`The runtime ${shared.name} needs {service} in it. Shared by all, ${WHY_NOT_SHARED}.`);
}

export async function refuseSharedRuntimes(runtimes: RuntimeImages, monolith: readonly Image[]): Promise<void> {
  const all = [...runtimes].flatMap(([service, images]) => images.map((image) => ({ service, image })));
  for (const original of all.length > 0 ? monolith.filter(({ layers }) => layers.length > 0) : []) {
    const isCopy = await copiesOf(original);
    const candidates = all.filter(({ image }) => image.platform === original.platform);
    await mapParallel(candidates, 4, async ({ service, image }) => {
      if (!(await isCopy(image))) return;
      throw new UserError(
        `The runtime of ${service} is the monolith's own: ${WHY_NOT_SHARED}. Build one for it alone.`,
      );
    });
  }
  // One program that is told its service by arguments or by the environment is fine.
  const identity = (image: Image) => [
    image.platform,
    contentOf(image),
    commandOf(image),
    image.configuration.config?.Env,
  ];
  for (const alike of groupBy(all, ({ image }) => canonicalJson(identity(image))).values()) {
    if (alike.length === 1) continue;
    const services = listOf(alike.map(({ service }) => service));
    throw new UserError(`${services} have the same runtime: ${WHY_NOT_SHARED}. Build one for each.`);
  }
}

function contentOf({ layers }: Image): string {
  return layers.map(({ diffId }) => diffId).join();
}

/** Tells a copy even in a rebuilt image. Sizes settle nearly every case, and those are at the start of a layer. */
async function copiesOf(original: Image): Promise<(image: Image) => Promise<boolean>> {
  const theirs = await programOf(original);
  let theirHash: Promise<string> | undefined;
  return async (image) => {
    if (contentOf(image) === contentOf(original)) return true;
    const ours = theirs && (await programOf(image));
    if (!theirs || ours?.size !== theirs.size) return false;
    return (await (theirHash ??= hashOfProgram(theirs))) === (await hashOfProgram(ours));
  };
}

/** The topmost file that the command names. Wrappers such as a shell or an init lie in the layers below it. */
async function programOf(image: Image): Promise<Program | undefined> {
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
