// Publishes several images so that an interruption at any point leaves nothing broken.
import { groupBy } from '../../util/collections.ts';
import { UserError } from '../../util/errors.ts';
import { mapParallel } from '../../util/parallel.ts';
import { count, listOf } from '../../util/text.ts';
import { attempt, type Artifact, type ImageTarget } from './artifact.ts';
import { attach, pendingAttachments, type Attachment } from './attachments.ts';
import { formatReference, type Reference } from './reference.ts';

export interface Publication {
  readonly reference: Reference;
  readonly artifact: Artifact;
  readonly attachments?: readonly Attachment[];
}

export interface PublishOptions {
  /** Lets a tag that has other content move. */
  readonly overwrite?: boolean;
  /** Checks the tags and writes nothing. */
  readonly dryRun?: boolean;
  progress(text: string): void;
}

export type TagChange = 'new' | 'unchanged' | 'replaced';

interface Step<T> {
  readonly item: T;
  readonly change: TagChange;
  readonly attachments: readonly Attachment[];
  /** The tags whose present content this step would replace. */
  readonly overwrites: readonly string[];
}

const WIDTH = 6;

/** Uploads all content, and only then moves the tags, in the order given. What is there already is not sent again. */
export async function publish<T extends Publication>(
  target: ImageTarget,
  items: readonly T[],
  options: PublishOptions,
): Promise<(T & { readonly change: TagChange })[]> {
  refuseDuplicateTags(items);
  const steps = await mapParallel(items, WIDTH, (item) => planStep(target, item));
  refuseOverwrites(steps, options);
  const pending = steps.filter(({ change, attachments }) => change !== 'unchanged' || attachments.length > 0);
  if (!options.dryRun && pending.length > 0) {
    let done = 0;
    await mapParallel(pending, WIDTH, async (step) => {
      await attempt('push', step.item.reference, () => uploadStep(target, step));
      options.progress(`[${++done}/${pending.length}] Uploaded ${formatReference(step.item.reference)}`);
    });
    options.progress(`Tagging ${count(pending.length, 'package')}`);
    for (const { item } of pending) await tagItem(target, item, options);
  }
  return steps.map(({ item, change }) => ({ ...item, change }));
}

/**
 * Compares one publication with the target: whether its tag is new, unchanged or replaced, and which attachments are
 * missing.
 */
function planStep<T extends Publication>(target: ImageTarget, item: T): Promise<Step<T>> {
  const { reference, artifact } = item;
  return attempt('push', reference, async () => {
    const present = await target.repository(reference).resolve(reference.tag ?? artifact.digest);
    const change = present === undefined ? 'new' : present === artifact.digest ? 'unchanged' : 'replaced';
    const pending = await pendingAttachments(target, reference, item.attachments ?? []);
    const tags = [...(change === 'replaced' ? [reference.tag] : []), ...pending.clashingTags];
    const overwrites = tags.map((tag) => formatReference({ ...reference, tag, digest: undefined }));
    return { item, change, attachments: pending.attachments, overwrites };
  });
}

function refuseDuplicateTags(items: readonly Publication[]): void {
  const tagged = items.filter(({ reference }) => reference.tag);
  for (const [name, sameTag] of groupBy(tagged, (item) => formatReference({ ...item.reference, digest: undefined }))) {
    if (new Set(sameTag.map(({ artifact }) => artifact.digest)).size === 1) continue;
    throw new UserError(`Two different packages would both become ${name}. Publish them to different places.`);
  }
}

function refuseOverwrites(steps: readonly Step<unknown>[], { overwrite }: PublishOptions): void {
  const tags = steps.flatMap(({ overwrites }) => overwrites);
  if (overwrite || tags.length === 0) return;
  const [have, them] = tags.length === 1 ? ['has', 'it'] : ['have', 'them'];
  throw new UserError(
    `${listOf(tags, 3)} already ${have} other content. Publish a new version, or add --overwrite to replace ${them}.`,
  );
}

async function uploadStep(target: ImageTarget, { item, change, attachments }: Step<Publication>): Promise<void> {
  if (change !== 'unchanged') await upload(target, item.reference, item.artifact);
  for (const { artifact } of attachments) await upload(target, item.reference, artifact);
}

async function upload(target: ImageTarget, repository: Reference, artifact: Artifact): Promise<void> {
  for (const child of artifact.children) await upload(target, repository, child);
  for (const blob of artifact.blobs) await target.putBlob(repository, blob);
  await target.putManifest(repository, artifact);
}

/**
 * Tags a publication's attachments and then the publication, so that a package is never available without its
 * signatures.
 */
async function tagItem(target: ImageTarget, item: Publication, options: PublishOptions): Promise<void> {
  // Uploads take long, and someone else may have published meanwhile.
  const step = await planStep(target, item);
  refuseOverwrites([step], options);
  await attempt('tag', item.reference, async () => {
    await attach(target, item.reference, step.attachments);
    await target.name(item.reference, item.artifact);
  });
}
