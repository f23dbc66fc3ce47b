// Reads a cluster's Compositions.
import { COMPOSITIONS } from '../../apis/installed.ts';
import type { KubeObject } from '../../apis/kubernetes.ts';
import type { Kube } from '../client/kube/api.ts';
import { hasStatus } from '../client/kube/errors.ts';
import { mentionsIn, mergeMentions, type Mentions } from '../format/compositions/mentions.ts';
import { messageOf } from '../util/errors.ts';

/** The kinds that the cluster's Compositions mention. If the user may not list Compositions, `unread` says so. */
export async function readCompositions(
  kube: Kube,
  include: (composition: KubeObject) => boolean = () => true,
): Promise<Mentions> {
  const parts: Mentions[] = [];
  try {
    for await (const page of kube.objects(COMPOSITIONS).pages({ pageSize: 100 })) {
      parts.push(...page.filter(include).map((one) => mentionsIn(one, `Composition ${one.metadata.name}`)));
    }
  } catch (error) {
    if (!hasStatus(error, 403, 404)) throw error;
    if (hasStatus(error, 403)) parts.push({ mentions: [], unread: [`any Composition: ${messageOf(error)}`] });
  }
  return mergeMentions(parts);
}
