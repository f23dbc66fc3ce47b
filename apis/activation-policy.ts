// ManagedResourceActivationPolicy, and the ManagedResourceDefinitions that Crossplane keeps for it.
import { z } from 'zod';
import { Conditions } from './conditions.ts';
import { defineKind, objectOf } from './kind.ts';
import type { Resource } from './kubernetes.ts';

/** The policy that `xfam trim` writes. */
export const TRIM_POLICY = 'xfam-trim';
/**
 * On a policy: a time. Empty CRDs that no policy activates are removed, if they were created no later than that or than
 * the policy. So the instruction does not reach a kind that is activated afterwards.
 */
export const REMOVE_INACTIVE = 'xfam.dev/remove-inactive-kinds';
/** On a policy that `xfam trim` has narrowed: its patterns before that, as JSON. None for one that did not exist. */
export const BEFORE_TRIM = 'xfam.dev/activate-before-trim';
/** On the policy of `xfam trim`: the globs given with `--keep`, as JSON. Later trims keep them too. */
export const KEPT_BY_REQUEST = 'xfam.dev/keep-kinds';
/** A policy needs one pattern. This one changes nothing, as ProviderConfigs are always installed. */
export const NO_KINDS = 'providerconfigs.*';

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
