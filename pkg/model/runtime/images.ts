// Decides which image references a provider's pod runs, so that what runs is what xfam checked and verified.
import { z } from 'zod';
import type { ImageConfig } from '../../../apis/image-config.ts';
import { annotationOf, DIGEST, parseJsonAnnotation, VERIFIED_IMAGES } from '../../../apis/metadata.ts';
import type { ProviderRevision } from '../../../apis/revision.ts';
import { formatReference, type Reference, tryParseReference } from '../../client/oci/reference.ts';
import { runtimeImageSettings, settingsFor, type PullSettings } from '../../format/xpkg/image-configs.ts';
import { hashOf } from '../../util/hash.ts';
import { RUNTIME_CONTAINER } from './pods.ts';

/** An image that a runtime config names, and that a signature policy covers. */
export interface PolicedImage {
  readonly settings: PullSettings;
  /** Its key in the annotation `verified-images`. The key changes with the policy, so a new policy verifies it again. */
  readonly key: string;
  /** Undefined until it has been verified. */
  readonly digest?: string;
}

export interface PodImages {
  /** The package's reference as `repository:tag@digest`, or without a digest under packagePullPolicy Never. */
  readonly pinned: string;
  /** The package's reference as Crossplane writes it. */
  readonly underCrossplane: string;
  /** The package's reference as xfam 0.1 wrote it. */
  readonly underEarlierXfam: string;
  readonly policed: readonly PolicedImage[];
}

const VerifiedImages = z.record(z.string(), z.string());

/** `containers` are the runtime config's containers and init containers. */
export function resolvePodImages(
  revision: ProviderRevision,
  containers: readonly { readonly name: string; readonly image?: string }[],
  imageConfigs: readonly ImageConfig[],
): PodImages {
  const { image, verification } = settingsFor(revision.spec.image, imageConfigs);
  const digest = annotationOf(revision, DIGEST);
  const parsed = tryParseReference(image);
  const format = (fields: Partial<Reference>) => (parsed ? formatReference({ ...parsed, ...fields }) : image);
  const underCrossplane = format(parsed?.digest ? { tag: undefined } : {});
  const underEarlierXfam = verification && digest ? format({ tag: undefined, digest }) : underCrossplane;
  // A node knows an image that was loaded onto it only by the name that it was loaded under.
  const pinned = revision.spec.packagePullPolicy === 'Never' || !digest ? underEarlierXfam : format({ digest });

  const verified = parseJsonAnnotation(revision, VERIFIED_IMAGES, VerifiedImages);
  const policed = containers.flatMap((container) => {
    const replaced = container.name === RUNTIME_CONTAINER ? revision.spec.image : undefined;
    const settings = container.image ? runtimeImageSettings(container.image, imageConfigs, replaced) : undefined;
    if (!settings?.verification) return [];
    const key = hashOf([settings.image, settings.verification]).slice(0, 16);
    return [{ settings, key, digest: verified?.[key] }];
  });
  return { pinned, underCrossplane, underEarlierXfam, policed };
}

/** An image of the runtime config, with the digest that was verified for it if a signature policy covers it. */
export function pinConfiguredImage(image: string, { policed }: PodImages): string {
  const digest = policed.find(({ settings }) => settings.image === image)?.digest;
  const reference = digest && tryParseReference(image);
  return reference ? formatReference({ ...reference, digest }) : image;
}

/** The images that a signature policy covers and that have not passed it yet. No pod may run them. */
export function unverifiedImages({ policed }: PodImages): PolicedImage[] {
  return policed.filter(({ digest }) => digest === undefined);
}
