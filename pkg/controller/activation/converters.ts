// Finds the revisions that a Continuous rule may scale to zero although the API server needs their conversion webhooks.
import type { ActivationRule } from '../../../apis/activation-rule.ts';
import { CRDS } from '../../../apis/builtin.ts';
import { isControlledBy, type KubeObject } from '../../../apis/kubernetes.ts';
import { packageKeyOf } from '../../../apis/package-kinds.ts';
import type { Revision } from '../../../apis/revision.ts';
import { convertsByWebhook } from '../../format/crd/spec.ts';
import type { RuleTarget } from '../../model/rules/report.ts';
import { selects } from '../../model/rules/selector.ts';
import type { Context } from '../context.ts';

/**
 * Returns a function that lists those revisions' names for one rule. It reads each generation of a CRD at most once.
 */
export function createConverterFinder({ kube, cluster, signal }: Context) {
  const known = new Map<string, { readonly generation?: number; readonly convertsVersions: boolean }>();
  cluster.subscribe([CRDS], (after, before) => after ?? known.delete(before?.metadata.name ?? ''));

  async function convertsVersions({ metadata: { name, generation } }: KubeObject): Promise<boolean> {
    const seen = known.get(name);
    if (seen && seen.generation === generation) return seen.convertsVersions;
    const crd = await kube.objects(CRDS).get(name, { signal });
    const answer = crd !== undefined && convertsByWebhook(crd) && crd.spec.versions.length > 1;
    known.set(name, { generation, convertsVersions: answer });
    return answer;
  }

  async function servesConversion(revision: Revision): Promise<boolean> {
    for (const crd of cluster.state.crdsOf(packageKeyOf(revision)))
      if (isControlledBy(crd, revision) && (await convertsVersions(crd))) return true;
    return false;
  }

  return async ({ spec }: ActivationRule, targets: readonly RuleTarget[]): Promise<string[]> => {
    const names: string[] = [];
    for (const { revision, committed } of spec.enforcement === 'Continuous' ? targets : []) {
      if (committed && selects(spec.selector, revision) && (await servesConversion(revision)))
        names.push(revision.metadata.name);
    }
    return names;
  };
}
