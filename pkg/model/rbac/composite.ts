// The roles of a CompositeResourceDefinition, on clusters where Crossplane serves those.
import { z } from 'zod';
import type { ClusterRole } from '../../../apis/builtin.ts';
import { ObjectMeta, referenceTo, type Resource } from '../../../apis/kubernetes.ts';
import { reservedGroupProblem, aggregationLabels, ALL, clusterRole, READ, rulesForCrds } from './rules.ts';

export const COMPOSITE_ROLE_PREFIX = 'crossplane:composite:';

const Names = z.object({ plural: z.string() });

/** Parsing drops the schemas, which are most of an XRD. */
const Xrd = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  metadata: ObjectMeta,
  spec: z.object({ group: z.string(), names: Names, claimNames: Names.optional() }),
});
export type Xrd = z.infer<typeof Xrd>;

export const XRD_SPECS: Resource<Xrd> = {
  group: 'apiextensions.crossplane.io',
  version: 'v1',
  kind: 'CompositeResourceDefinition',
  plural: 'compositeresourcedefinitions',
  namespaced: false,
  parse: (raw) => Xrd.parse(raw),
};

/**
 * The aggregated ClusterRoles for an XRD's composite and claim. None if its names are invalid or its group is reserved.
 */
export function compositeRoles(xrd: Xrd): ClusterRole[] {
  const { group, names, claimNames } = xrd.spec;
  const plurals = [names.plural, ...(claimNames ? [claimNames.plural] : [])];
  // The roles are written before the CRDs, so the API server has not yet refused a name such as `*`.
  const wellFormed = /^[a-z0-9.-]+$/.test(group) && plurals.every((plural) => /^[a-z0-9-]+$/.test(plural));
  if (!wellFormed || reservedGroupProblem(group)) return [];

  const kinds = plurals.map((plural) => `${plural}.${group}`);
  const finalizers = {
    apiGroups: [group],
    resources: plurals.map((plural) => `${plural}/finalizers`),
    verbs: ['update'],
  };
  const roles = [
    { target: 'crossplane', also: [], rules: [...rulesForCrds(kinds, ALL), finalizers] },
    { target: 'edit', also: ['admin', 'ns-admin', 'ns-edit'], rules: rulesForCrds(kinds, ALL) },
    { target: 'view', also: ['ns-view'], rules: rulesForCrds(kinds, READ) },
    { target: 'browse', also: [], rules: rulesForCrds(kinds.slice(0, 1), READ) },
  ];
  return roles.map(({ target, also, rules }) => {
    const name = `${COMPOSITE_ROLE_PREFIX}${xrd.metadata.name}:aggregate-to-${target}`;
    return clusterRole(
      { name, labels: aggregationLabels(target, ...also), ownerReferences: [referenceTo(xrd, true)] },
      rules,
    );
  });
}
