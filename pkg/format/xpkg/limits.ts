// How much xfam accepts in a package. The largest real one is about 100 MB, and the API server takes 3 MiB an object.
import { MIB, type Limit } from '../../util/limits.ts';

export const PACKAGE_LIMITS = {
  content: { name: 'package.yaml size', max: 200 * MIB, bytes: true },
  documents: { name: 'documents per package', max: 20_000 },
  document: { name: 'document size', max: 5 * MIB, bytes: true },
  object: { name: 'object size as JSON', max: 3 * MIB, bytes: true },
  meta: { name: 'meta document size', max: MIB, bytes: true },
  summaries: { name: 'names, labels and annotations per package', max: 16 * MIB, bytes: true },
  signatures: { name: 'signatures per image', max: 100 },
  signature: { name: 'signature or attestation size', max: 24 * MIB, bytes: true },
} as const satisfies Record<string, Limit>;
