// ActivationRule: holds revisions back until what they need is ready.
import { z } from 'zod';
import { defineKind, objectOf, XFAM_GROUP } from './kind.ts';

export const ActivationRule = objectOf('ActivationRule', { spec: z.looseObject({}) });
export type ActivationRule = z.infer<typeof ActivationRule>;

export const ACTIVATION_RULES = defineKind({
  group: XFAM_GROUP,
  version: 'v1alpha1',
  kind: 'ActivationRule',
  plural: 'activationrules',
  categories: ['xfam'],
  schema: ActivationRule,
});
