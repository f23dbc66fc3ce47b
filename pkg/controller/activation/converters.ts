// Finds the runtimes that a Continuous rule may stop although the API server needs them for conversion.
import type { ActivationRule } from '../../../apis/activation-rule.ts';
import { CRDS } from '../../../apis/builtin.ts';
import { controllerOf, type KubeObject } from '../../../apis/kubernetes.ts';
import type { Revision } from '../../../apis/revision.ts';
import type { Candidate } from '../../activation/report.ts';
import { selects } from '../../activation/selector.ts';
import { convertsByWebhook } from '../../crd/spec.ts';
import type { Context } from '../context.ts';

/** Gives the function that names them for one rule. It reads each generation of a CRD at most once. */
export async function createConverters({ kube, caches, signal }: Context) {
  const crds = await caches.metadata(CRDS);
  const controlledBy = crds.index((crd) => [controllerOf(crd)?.uid ?? '']);
  const known = new Map<string, { readonly generation?: number; readonly converts: boolean }>();
  crds.subscribe((after, before) => after ?? known.delete(before?.metadata.name ?? ''));

  async function converts({ metadata: { name, generation } }: KubeObject): Promise<boolean> {
    const seen = known.get(name);
    if (seen && seen.generation === generation) return seen.converts;
    const crd = await kube.objects(CRDS).get(name, { signal });
    const answer = crd !== undefined && convertsByWebhook(crd) && crd.spec.versions.length > 1;
    known.set(name, { generation, converts: answer });
    return answer;
  }

  async function servesConversion({ metadata }: Revision): Promise<boolean> {
    for (const crd of controlledBy(metadata.uid ?? '')) if (await converts(crd)) return true;
    return false;
  }

  return async ({ spec }: ActivationRule, candidates: readonly Candidate[]): Promise<string[]> => {
    const names: string[] = [];
    for (const { revision, serving } of spec.enforcement === 'Continuous' ? candidates : []) {
      if (serving && selects(spec.selector, revision) && (await servesConversion(revision)))
        names.push(revision.metadata.name);
    }
    return names;
  };
}
