// How much xfam accepts from a registry. Each limit is well above what real packages need.
import { MIB, type Limit } from '../../util/limits.ts';

export const REGISTRY_LIMITS = {
  manifest: { name: 'manifest size', max: 4 * MIB, bytes: true },
  indexDepth: { name: 'nested indexes', max: 4 },
  entries: { name: 'layers or entries per manifest', max: 1000 },
  layer: { name: 'layer size', max: 2048 * MIB, bytes: true },
  unpacked: { name: 'unpacked image size', max: 4096 * MIB, bytes: true },
  padding: { name: 'padding in layers', max: 32 * MIB, bytes: true },
  files: { name: 'files per image', max: 250_000 },
  zstdWindow: { name: 'zstd window size', max: 32 * MIB, bytes: true },
  tagPage: { name: 'tag page size', max: 8 * MIB, bytes: true },
  tagPages: { name: 'tag pages', max: 1000 },
  tags: { name: 'tags per repository', max: 200_000 },
  token: { name: 'token answer size', max: MIB, bytes: true },
  redirects: { name: 'redirects', max: 10 },
} as const satisfies Record<string, Limit>;
