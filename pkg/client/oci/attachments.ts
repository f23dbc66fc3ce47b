// The signatures, attestations and SBOMs that are attached to an image, under cosign's tags or as OCI referrers.
import { canonicalJson } from '../../util/hash.ts';
import { enforce } from '../../util/limits.ts';
import { rawManifest, readArtifact, type Artifact, type ImageSource, type ImageTarget } from './artifact.ts';
import { RegistryError } from './errors.ts';
import { REGISTRY_LIMITS } from './limits.ts';
import { OCI_INDEX, parseManifest, type Descriptor, type RawManifest } from './manifest.ts';
import type { Reference } from './reference.ts';

interface Tagged {
  readonly artifact: Artifact;
  readonly tag: string;
}

interface Referrer {
  readonly artifact: Artifact;
  readonly subject: string;
  /** The referrer's descriptor in its subject's list of referrers. */
  readonly entry: Descriptor;
}

export type Attachment = Tagged | Referrer;

const COSIGN_SUFFIXES = ['sig', 'att', 'sbom'] as const;

/** The tag that lists an image's referrers, in a registry that has no API for them. */
export function referrersTag(digest: string): string {
  return digest.replace(':', '-').slice(0, 71);
}

/** Where cosign's tag format keeps an image's signatures, attestations or SBOM. */
export function cosignTag(digest: string, suffix: (typeof COSIGN_SUFFIXES)[number]): string {
  return `${referrersTag(digest)}.${suffix}`;
}

export function isAttachmentTag(tag: string): boolean {
  return /^sha(256|512)-[0-9a-f]{64}(\.(sig|att|sbom))?$/.test(tag);
}

/**
 * Reads the attachments of the image, of each of its platforms, and of the attachments themselves, since an SBOM may be
 * signed too.
 */
export async function readAttachments(from: ImageSource, home: Reference, image: Artifact): Promise<Attachment[]> {
  const digestsOf = ({ digest, children }: Artifact): string[] => [digest, ...children.flatMap(digestsOf)];
  const subjects = new Set(digestsOf(image));
  const found: Attachment[] = [];
  for (const subject of subjects) {
    const attachments = await readDirectAttachments(from, home, subject);
    enforce(REGISTRY_LIMITS.entries, found.push(...attachments));
    for (const attachment of attachments) {
      if ('subject' in attachment || attachment.tag.endsWith('.sbom')) subjects.add(attachment.artifact.digest);
    }
  }
  return found;
}

/** Reads the attachments of the one manifest whose digest is `subject`. */
async function readDirectAttachments(from: ImageSource, home: Reference, subject: string): Promise<Attachment[]> {
  const read = async (tag: string): Promise<Tagged[]> => {
    const artifact = await readArtifact(from, { ...home, tag, digest: undefined });
    return artifact ? [{ artifact, tag }] : [];
  };
  const [listed, lists, ...signatures] = await Promise.all([
    from.repository(home).referrers(subject),
    read(referrersTag(subject)),
    ...COSIGN_SUFFIXES.map((suffix) => read(cosignTag(subject, suffix))),
  ]);
  // A registry that gained the referrers API later may still list older referrers only under the fallback tag.
  const entries = [...listed, ...lists.flatMap(({ artifact }) => listedDescriptors(artifact))];
  const referrers: Referrer[] = [];
  for (const entry of new Map(entries.map((item) => [item.digest, item])).values()) {
    const artifact = await readArtifact(from, { ...home, digest: entry.digest });
    if (!artifact) throw new RegistryError(`its referrer ${entry.digest} is listed, and is not there`);
    referrers.push({ artifact, subject, entry });
  }
  return [...signatures.flat(), ...lists, ...referrers];
}

/** The entries of an index, or the layers of a manifest. */
function listedDescriptors({ bytes }: RawManifest): Descriptor[] {
  const { manifests, layers } = parseManifest(bytes);
  return manifests ?? layers ?? [];
}

/** Whether every signature or referrer of `part` is in `whole`. */
function covers(whole: RawManifest, part: RawManifest): boolean {
  const keyOf = ({ digest, annotations }: Descriptor) => canonicalJson([digest, annotations]);
  const keys = new Set(listedDescriptors(whole).map(keyOf));
  return listedDescriptors(part).every((entry) => keys.has(keyOf(entry)));
}

/**
 * The attachments that the target does not have yet. `clashingTags` are the cosign tags whose replacement would remove
 * a signature that only the target has.
 */
export async function pendingAttachments(target: ImageSource, home: Reference, wanted: readonly Attachment[]) {
  const images = target.repository(home);
  const attachments: Attachment[] = [];
  const clashingTags: string[] = [];
  for (const attachment of wanted) {
    if ('subject' in attachment) {
      if (!isListed(attachment, await images.referrers(attachment.subject))) attachments.push(attachment);
      continue;
    }
    const present = await images.manifest(attachment.tag);
    if (present && covers(present, attachment.artifact)) continue;
    const wouldLose = present !== undefined && !covers(attachment.artifact, present);
    // The fallback tag for referrers is not replaced, because `attach` adds the referrers to it one by one.
    if (wouldLose && !attachment.tag.includes('.')) continue;
    if (wouldLose) clashingTags.push(attachment.tag);
    attachments.push(attachment);
  }
  return { attachments, clashingTags };
}

function isListed({ entry }: Referrer, entries: readonly Descriptor[]): boolean {
  return entries.some(({ digest }) => digest === entry.digest);
}

/**
 * Tags the uploaded attachments. Adds each referrer to the fallback tag, unless the registry's referrers API already
 * lists it.
 */
export async function attach(target: ImageTarget, home: Reference, attachments: readonly Attachment[]): Promise<void> {
  const images = target.repository(home);
  const at = (tag: string) => ({ ...home, tag, digest: undefined });
  for (const attachment of attachments) {
    if ('tag' in attachment) {
      await target.name(at(attachment.tag), attachment.artifact);
    } else if (!isListed(attachment, await images.referrers(attachment.subject))) {
      const tag = referrersTag(attachment.subject);
      const present = await images.manifest(tag);
      const entries = present ? listedDescriptors(present) : [];
      if (isListed(attachment, entries)) continue;
      const list = rawManifest({ mediaType: OCI_INDEX, manifests: [...entries, attachment.entry] });
      await target.putManifest(home, list);
      await target.name(at(tag), list);
    }
  }
}
