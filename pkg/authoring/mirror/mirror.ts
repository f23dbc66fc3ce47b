// Copies packages as they are, with their signatures and attestations.
import type { ImageConfig } from '../../../apis/image-config.ts';
import { PKG_GROUP } from '../../../apis/kind.ts';
import { toDnsLabel } from '../../../apis/names.ts';
import { attempt, readArtifact, type Artifact } from '../../client/oci/artifact.ts';
import { isAttachmentTag, readAttachments } from '../../client/oci/attachments.ts';
import type { OciLayout } from '../../client/oci/layout.ts';
import { publish, type TagChange } from '../../client/oci/publish.ts';
import {
  formatReference,
  hasRegistry,
  parseReference,
  sourceOf,
  tryParseReference,
  type Reference,
} from '../../client/oci/reference.ts';
import type { Release } from '../../model/solver/resolution.ts';
import { UsageError, UserError } from '../../util/errors.ts';
import { hashOf } from '../../util/hash.ts';
import { mapParallel } from '../../util/parallel.ts';
import { count } from '../../util/text.ts';
import type { Destination, BuildContext } from '../source/context.ts';

export interface MirroredPackage {
  readonly source: string;
  readonly reference: string;
  readonly digest: string;
  /** The images under its index, or 1. */
  readonly images: number;
  /** Signatures, attestations and other artifacts that refer to it. */
  readonly attachments: number;
  readonly change: TagChange;
}

type Copy = Pick<Release, 'reference' | 'digest'>;

/** Parses the target of a mirror: a registry with an optional path. The result has no slash at its end. */
export function parsePrefix(text: string): string {
  const prefix = text.replace(/\/+$/, '');
  if (hasRegistry(`${prefix}/name`) && tryParseReference(`${prefix}/name`)) return prefix;
  throw new UsageError(`"${text}" is no place in a registry. Write it like registry.example.org/mirror, with no tag.`);
}

/**
 * A reference under the mirror's prefix. The whole path is kept, so that the members of a family stay in one
 * organisation.
 */
function mirroredReference(reference: Reference, prefix: string | undefined): Reference {
  return prefix === undefined ? reference : { ...reference, ...parseReference(`${prefix}/${reference.repository}`) };
}

/** The packages of a layout, in the order in which they were added, which has dependencies first. */
export function packagesIn(layout: OciLayout): Copy[] {
  const packages = layout.references.filter(({ tag }) => !isAttachmentTag(tag ?? ''));
  if (packages.length === 0) throw new UserError('The archive holds no image that is named with its registry.');
  return packages.map((reference) => ({ reference: formatReference(reference) }));
}

/**
 * Copies packages with their attachments to `target`, under `prefix`. Without a prefix, as for an archive, each keeps
 * its reference. Tags are set in the order of `copies`.
 */
export async function mirror(
  copies: readonly Copy[],
  prefix: string | undefined,
  { target, ...options }: Destination,
  context: BuildContext,
): Promise<MirroredPackage[]> {
  context.progress(`Looking for the signatures of ${count(copies.length, 'package')}`);
  const items = await mapParallel(copies, 4, ({ reference: source, digest }) =>
    attempt('read', source, async () => {
      const written = parseReference(source);
      const origin = { ...written, digest: digest ?? written.digest };
      const artifact = await readArtifact(context.source, origin);
      if (!artifact) throw new UserError('it is not there');
      const attachments = await readAttachments(context.source, origin, artifact);
      return { source, reference: mirroredReference(written, prefix), artifact, attachments };
    }),
  );
  const published = await publish(target, items, { ...options, progress: (text) => context.progress(text) });
  return published.map(({ source, reference, artifact, attachments, change }) => ({
    source,
    reference: formatReference(reference),
    digest: artifact.digest,
    images: countImages(artifact),
    attachments: attachments.filter((attachment) => attachment.artifact.children.length === 0).length,
    change,
  }));
}

function countImages({ children }: Artifact): number {
  return children.length === 0 ? 1 : children.reduce((sum, child) => sum + countImages(child), 0);
}

/**
 * The ImageConfigs that rewrite `references` to the mirror, one for each organisation, so that manifests and
 * dependencies can keep their names.
 */
export function imageConfigsFor(references: readonly string[], prefix: string): ImageConfig[] {
  const rewrites = new Map(
    references.flatMap((text) => {
      const { registry, repository } = parseReference(text);
      const path = repository.replace(/\/.*/, '/');
      // A prefix is matched as text, and Docker Hub has two spellings.
      const hosts = registry.endsWith('docker.io') ? [registry, 'docker.io'] : [sourceOf(text).replace(/\/.*/, '')];
      return hosts.map((host) => [`${host}/${path}`, `${prefix}/${path}`] as const);
    }),
  );
  const moved = [...rewrites].filter(([from, to]) => from !== to).sort(([a], [b]) => (a < b ? -1 : 1));
  const nameOf = (from: string) => toDnsLabel(`mirror-${from}`);
  const isShared = (from: string) => moved.some(([other]) => other !== from && nameOf(other) === nameOf(from));
  return moved.map(([from, to]) => ({
    apiVersion: `${PKG_GROUP}/v1beta1`,
    kind: 'ImageConfig',
    metadata: { name: isShared(from) ? `${nameOf(from)}-${hashOf(from).slice(0, 6)}` : nameOf(from) },
    spec: { matchImages: [{ type: 'Prefix', prefix: from }], rewriteImage: { prefix: to } },
  }));
}
