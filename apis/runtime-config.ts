// DeploymentRuntimeConfig: the starting point of a provider's Deployment, Service and ServiceAccount.
import { z } from 'zod';
import { defineKind, objectSchema, PKG_GROUP } from './kind.ts';
import { StringMap } from './kubernetes.ts';

const metadata = z
  .object({ name: z.string().optional(), labels: StringMap.optional(), annotations: StringMap.optional() })
  .optional();

export const DeploymentRuntimeConfig = objectSchema('DeploymentRuntimeConfig', {
  spec: z
    .object({
      deploymentTemplate: z
        .object({
          metadata,
          spec: z.looseObject({}).optional().describe('A DeploymentSpec. Its selector is overwritten.'),
        })
        .optional(),
      serviceTemplate: z.object({ metadata }).optional(),
      serviceAccountTemplate: z.object({ metadata }).optional(),
    })
    .optional(),
}).describe("Templates for a provider's Deployment, Service and ServiceAccount.");
export type DeploymentRuntimeConfig = z.infer<typeof DeploymentRuntimeConfig>;

export const RUNTIME_CONFIGS = defineKind({
  group: PKG_GROUP,
  version: 'v1beta1',
  kind: 'DeploymentRuntimeConfig',
  plural: 'deploymentruntimeconfigs',
  categories: ['crossplane'],
  schema: DeploymentRuntimeConfig,
});
