// Limits the labels and annotations that a metadata cache keeps. They may take a megabyte for one object, and a cache
// holds thousands of objects.
import type { KubeObject, StringMap } from '../../../apis/kubernetes.ts';
import { hashOf } from '../../util/hash.ts';

const KEPT_BYTES = 2048;
/** The memory that one label or annotation takes in addition to its key and value. */
const ENTRY_BYTES = 32;
/** Keys that match these patterns are kept first, in this order. Among the other entries, the shortest are kept. */
const PREFERRED = [/^state\.xfam\.dev\//, /^([^/]+\.)?xfam\.dev\//, /^([^/]+\.)?crossplane\.io\//];

/**
 * Drops labels and annotations until each map fits in KEPT_BYTES. If any were dropped, sets `metadata.abridged` to a
 * hash of the complete maps.
 */
export function abridged<T extends KubeObject>(object: T): T {
  const { metadata } = object;
  const [labels, annotations] = [entriesThatFit(metadata.labels), entriesThatFit(metadata.annotations)];
  if (labels === metadata.labels && annotations === metadata.annotations) return object;
  return {
    ...object,
    metadata: { ...metadata, labels, annotations, abridged: hashOf([metadata.labels, metadata.annotations]) },
  };
}

/** Returns the same map if it fits, and otherwise the preferred and shortest entries that do. */
function entriesThatFit(map: StringMap | undefined): StringMap | undefined {
  const entries = Object.entries(map ?? {}).map(([key, value]) => {
    const size = key.length + value.length + ENTRY_BYTES;
    return { key, value, size };
  });
  if (entries.reduce((sum, { size }) => sum + size, 0) <= KEPT_BYTES) return map;
  const rankOf = (key: string) => PREFERRED.findIndex((pattern) => pattern.test(key)) + 1 || PREFERRED.length + 1;
  const ranked = entries.map((entry) => ({ ...entry, rank: rankOf(entry.key) }));
  let room = KEPT_BYTES;
  const kept = ranked
    .sort((a, b) => a.rank - b.rank || a.size - b.size)
    .filter(({ size }) => size <= room && (room -= size) >= 0);
  return Object.fromEntries(kept.map(({ key, value }) => [key, value]));
}
