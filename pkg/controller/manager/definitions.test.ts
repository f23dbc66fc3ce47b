import { expect } from 'chai';
import { definitionStep } from './definitions.ts';

describe('definitionStep', () => {
  const live = (name: string, generation: number, mark?: string) => ({
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name, generation, annotations: mark ? { 'state.xfam.dev/definition': mark } : undefined },
  });
  const cases = [
    ['creates a missing CRD', undefined, 'create'],
    ["leaves Crossplane's alone", live('locks.pkg.crossplane.io', 1), 'keep'],
    ['leaves a current one alone', live('locks.pkg.crossplane.io', 1, 'new/1'), 'keep'],
    ['updates its own', live('locks.pkg.crossplane.io', 2, 'old/2'), 'update'],
    ['leaves one that Crossplane has since rewritten', live('locks.pkg.crossplane.io', 3, 'old/2'), 'keep'],
    ['updates an edited one that cannot be Crossplane’s', live('packagealiases.xfam.dev', 3, 'old/2'), 'update'],
  ] as const;
  for (const [what, crd, step] of cases) it(what, () => expect(definitionStep(crd, 'new')).to.equal(step));
});
