// ManagedResourceActivationPolicy, and the ManagedResourceDefinitions that Crossplane keeps for it.
import { z } from 'zod';
import { Conditions } from './conditions.ts';
import { defineKind, objectSchema } from './kind.ts';
import type { Resource } from './kubernetes.ts';

/** The name of the activation policy that `xfam trim` writes. */
export const TRIM_POLICY = 'xfam-trim';
/**
 * Annotation on an activation policy: a time. xfam removes the empty CRDs that no policy activates and that were
 * created no later than this time or than the policy. A kind that is activated afterwards is not removed.
 */
export const REMOVE_INACTIVE = 'xfam.dev/remove-inactive-kinds';
/**
 * Annotation on an activation policy that `xfam trim` has narrowed: its earlier patterns, as JSON, for `--undo`. It
 * lists none if trim created the policy.
 */
export const BEFORE_TRIM = 'xfam.dev/activate-before-trim';
/**
 * Annotation on the activation policy of `xfam trim`: the globs given with `--keep`, as JSON. Later trims keep those
 * kinds too.
 */
export const KEPT_BY_REQUEST = 'xfam.dev/keep-kinds';
/**
 * The pattern for a policy that activates nothing. A policy needs at least one, and ProviderConfigs are always
 * installed.
 */
export const NO_KINDS = 'providerconfigs.*';

const api = { group: 'apiextensions.crossplane.io', version: 'v1alpha1' };

export const ActivationPolicy = objectSchema('ManagedResourceActivationPolicy', {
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

/** Served only where Crossplane 2 is or was installed. xfam creates no ManagedResourceDefinitions. */
export const MRDS: Resource = {
  ...api,
  kind: 'ManagedResourceDefinition',
  plural: 'managedresourcedefinitions',
  namespaced: false,
};
