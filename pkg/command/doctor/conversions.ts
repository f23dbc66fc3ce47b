// Has the API server convert a stored object, which is the only proof that a conversion webhook works.
import { resourceOf, type CrdSummary } from '../../../apis/crd.ts';
import type { Kube } from '../../client/kube/api.ts';
import { hasStatus } from '../../client/kube/errors.ts';
import { messageOf } from '../../util/errors.ts';

/** `untried`: there is no object to convert, or none that the user may read. */
export type Trial = 'works' | 'untried' | { readonly failure: string };

/** The API server waits longer than this for a webhook that does not answer. */
const PATIENCE_MS = 10_000;

/** Gets one object in every served version. A list would not do, as the API server may answer it from its cache. */
export async function tryConversion(kube: Kube, crd: CrdSummary): Promise<Trial> {
  const stored = resourceOf(crd);
  const signal = AbortSignal.timeout(PATIENCE_MS);
  try {
    for await (const [sample] of stored ? kube.metadata(stored).pages({ pageSize: 1, signal }) : []) {
      if (!sample || !stored) continue;
      const { name, namespace } = sample.metadata;
      for (const version of crd.versions.filter(({ served }) => served)) {
        await kube.metadata({ ...stored, version: version.name }).get(name, { namespace, signal });
      }
      return 'works';
    }
    return 'untried';
  } catch (error) {
    if (hasStatus(error, 403)) return 'untried';
    return { failure: signal.aborted ? `no answer came within ${PATIENCE_MS / 1000} seconds` : messageOf(error) };
  }
}
