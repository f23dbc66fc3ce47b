// ManagedResourceActivationPolicy, and the ManagedResourceDefinitions that Crossplane keeps for it.
import { z } from 'zod';
import { Conditions } from './conditions.ts';
import { defineKind, objectOf } from './kind.ts';
import type { Resource } from './kubernetes.ts';

const api = { group: 'apiextensions.crossplane.io', version: 'v1alpha1' };

export const ActivationPolicy = objectOf('ManagedResourceActivationPolicy', {
  spec: z.object({
    activate: z.array(z.string()).min(1).describe('Globs over CRD names, such as *.s3.aws.upbound.io.'),
  }),
  status: z
    .object({
      conditions: Conditions,
      activated: z.array(z.string()).optional().describe('The installed kinds that match.'),
    })
    .optional(),
}).describe('Chooses which kinds of safe-start providers are installed. With no policy at all, every kind is.');
export type ActivationPolicy = z.infer<typeof ActivationPolicy>;

export const ACTIVATION_POLICIES = defineKind({
  ...api,
  kind: 'ManagedResourceActivationPolicy',
  plural: 'managedresourceactivationpolicies',
  categories: ['crossplane'],
  shortNames: ['mrap'],
  schema: ActivationPolicy,
});

/** Served only where Crossplane 2 has been. xfam makes none. */
export const MRDS: Resource = {
  ...api,
  kind: 'ManagedResourceDefinition',
  plural: 'managedresourcedefinitions',
  namespaced: false,
};
