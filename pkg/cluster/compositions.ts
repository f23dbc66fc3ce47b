// Reads a cluster's Compositions.
import { COMPOSITIONS } from '../../apis/installed.ts';
import type { KubeObject } from '../../apis/kubernetes.ts';
import type { Kube } from '../client/kube/api.ts';
import { hasStatus } from '../client/kube/errors.ts';
import { mentionsIn, mergeMentions, type Mentions } from '../format/compositions/mentions.ts';
import { messageOf } from '../util/errors.ts';

/** What one Composition mentions. An entry without `composition` says why the Compositions could not be listed. */
export interface ListedComposition extends Mentions {
  /** Only its metadata. */
  readonly composition?: KubeObject;
}

/** The kinds that the cluster's Compositions mention. If the user may not list Compositions, `unread` says so. */
export async function readCompositions(kube: Kube): Promise<Mentions> {
  return mergeMentions(await listCompositions(kube));
}

/** Like `readCompositions`, for a caller that leaves some Compositions out. */
export async function listCompositions(kube: Kube): Promise<ListedComposition[]> {
  const listed: ListedComposition[] = [];
  try {
    for await (const page of kube.objects(COMPOSITIONS).pages({ pageSize: 100 })) {
      for (const one of page) {
        const { name, ownerReferences, labels, deletionTimestamp } = one.metadata;
        const metadata = { name, ownerReferences, labels, deletionTimestamp };
        const composition = { apiVersion: one.apiVersion, kind: one.kind, metadata };
        listed.push({ ...mentionsIn(one, `Composition ${name}`), composition });
      }
    }
  } catch (error) {
    if (!hasStatus(error, 403, 404)) throw error;
    if (hasStatus(error, 403)) listed.push({ mentions: [], unread: [`any Composition: ${messageOf(error)}`] });
  }
  return listed;
}

/** The mentions of those Compositions for which `include` is true. */
export function mentionsAmong(
  listed: readonly ListedComposition[],
  include: (composition: KubeObject) => boolean,
): Mentions {
  return mergeMentions(listed.filter(({ composition }) => !composition || include(composition)));
}
