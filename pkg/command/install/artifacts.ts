// Builds xfam's container image and its Helm chart as OCI artifacts, with no Docker and no Helm.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseDocument } from 'yaml';
import { VERSION } from '../../../apis/version.ts';
import { attempt, rawManifest, type Artifact } from '../../client/oci/artifact.ts';
import { artifactOf, readImages, type Image } from '../../client/oci/image.ts';
import { buildLayer } from '../../client/oci/layer.ts';
import { digestOf, OCI_MANIFEST } from '../../client/oci/manifest.ts';
import { formatReference, versionOf, type Reference } from '../../client/oci/reference.ts';
import type { RegistryClient } from '../../client/oci/registry.ts';
import { unexpected } from '../../client/oci/repository.ts';
import { bytesOf, type Spool } from '../../client/oci/spool.ts';
import { UserError } from '../../util/errors.ts';
import { parseYaml } from '../../util/yaml/parse.ts';
import { listFolder, listImageFiles } from './image-files.ts';

/** A test keeps this and IMAGE_SETTINGS equal to the Dockerfile's last stage. */
export const BASE_IMAGE = 'node:26-slim';

export const IMAGE_SETTINGS = {
  WorkingDir: '/app',
  User: '65532:65532',
  Env: ['NODE_ENV=production', 'XFAM_CACHE_DIR=/cache/xfam', 'MALLOC_MMAP_THRESHOLD_=131072'],
  ExposedPorts: { '8080/tcp': {}, '8081/tcp': {} },
  Entrypoint: ['node', '/app/dist/cmd/xfam.js'],
  Cmd: ['run'],
};

export function chartFolder(root: string): string {
  return join(root, 'charts', 'xfam');
}

/** The base image of each Linux platform. Downloads manifests only. */
export async function readBaseImages(registries: RegistryClient, base: Reference): Promise<Image[]> {
  const read = () => readImages(registries.repository(base), versionOf(base), base);
  const images = (await attempt('read the base image', base, read))?.filter((it) => it.platform.startsWith('linux/'));
  if (images?.length) return images;
  throw new UserError(`There is no Linux image at ${formatReference(base)}. Name a Node.js image with --base-image.`);
}

/** Adds one layer with the package at `root` to each base image. The code is JavaScript, so all platforms share it. */
export async function buildImage(root: string, bases: readonly Image[], spool: Spool): Promise<Artifact> {
  const layer = await buildLayer(listImageFiles(root), spool);
  const variableName = (assignment: string) => assignment.split('=', 1)[0];
  const ownVariables = new Set(IMAGE_SETTINGS.Env.map(variableName));
  return artifactOf(
    bases.map(({ platform, configuration, layers }) => {
      const { config } = configuration;
      const Env = [...(config?.Env ?? []).filter((it) => !ownVariables.has(variableName(it))), ...IMAGE_SETTINGS.Env];
      const Labels = { ...config?.Labels, 'org.opencontainers.image.version': VERSION };
      return {
        platform,
        configuration: { ...configuration, config: { ...config, ...IMAGE_SETTINGS, Env, Labels } },
        layers: [...layers, layer],
      };
    }),
  );
}

/** The chart as `helm push` would store it. `defaultImage` replaces those keys under `image` in its values.yaml. */
export async function buildChart(
  root: string,
  spool: Spool,
  defaultImage: Readonly<Record<string, string>> = {},
): Promise<Artifact> {
  const folder = chartFolder(root);
  const values = parseDocument(readFileSync(join(folder, 'values.yaml'), 'utf8'));
  for (const [key, value] of Object.entries(defaultImage)) values.setIn(['image', key], value);
  const files = listFolder(folder, 'xfam').map((file) =>
    file.name === 'xfam/values.yaml' ? { ...file, content: bytesOf(values.toString({ lineWidth: 0 })) } : file,
  );
  const archive = await buildLayer(files, spool);
  const text = JSON.stringify(parseYaml(readFileSync(join(folder, 'Chart.yaml'), 'utf8')));
  const config = { ...bytesOf(text), digest: digestOf(text) };
  const manifest = rawManifest({
    mediaType: OCI_MANIFEST,
    config: { mediaType: 'application/vnd.cncf.helm.config.v1+json', digest: config.digest, size: config.size },
    layers: [
      { mediaType: 'application/vnd.cncf.helm.chart.content.v1.tar+gzip', digest: archive.digest, size: archive.size },
    ],
  });
  return { ...manifest, blobs: [config, archive], children: [] };
}

/** Rejects unless the user may push to the repository. Opens an upload and cancels it, which stores nothing. */
export function assertPushAllowed(registries: RegistryClient, reference: Reference): Promise<void> {
  return attempt('push to', reference, async () => {
    const repository = registries.repository(reference);
    const opened = await repository.request('blobs/uploads/', { method: 'POST', access: 'push' });
    const location = opened.header('location');
    if (opened.status !== 202 || !location) throw unexpected(opened, 'the start of an upload');
    // Many registries cannot cancel an upload, and expire it instead.
    await repository.request(repository.follow(opened, location), { method: 'DELETE', access: 'push' }).catch(() => {});
  });
}
