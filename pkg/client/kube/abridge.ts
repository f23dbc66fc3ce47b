// Labels and annotations may take a megabyte an object, and a cache holds thousands of objects.
import type { KubeObject, StringMap } from '../../../apis/kubernetes.ts';
import { hashOf } from '../../util/hash.ts';

const KEPT_BYTES = 2048;
/** What an entry takes beside its text. */
const ENTRY_BYTES = 32;
/** The keys that are kept first. Among the others, short entries are. */
const PREFERRED = [/^state\.xfam\.dev\//, /^([^/]+\.)?xfam\.dev\//, /^([^/]+\.)?crossplane\.io\//];

/** Leaves out entries until the labels and the annotations each fit, and marks an object that has lost any with a hash of all. */
export function abridged<T extends KubeObject>(object: T): T {
  const { metadata } = object;
  const [labels, annotations] = [fitting(metadata.labels), fitting(metadata.annotations)];
  if (labels === metadata.labels && annotations === metadata.annotations) return object;
  return {
    ...object,
    metadata: { ...metadata, labels, annotations, abridged: hashOf([metadata.labels, metadata.annotations]) },
  };
}

function fitting(map: StringMap | undefined): StringMap | undefined {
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
