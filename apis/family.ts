// ProviderFamily: several services of one family, at one version.
import { z } from 'zod';
import { Conditions } from './conditions.ts';
import { column, conditionColumn, defineKind, objectOf, XFAM_GROUP } from './kind.ts';
import { PullSecrets, RuntimeConfigReference } from './package.ts';

export const ProviderFamily = objectOf('ProviderFamily', {
  spec: z.object({
    package: z.string().describe('A repository with {service} in it, and no tag.'),
    version: z.string().describe('A constraint. The highest version at which every service exists is taken.'),
    services: z.array(z.string()).min(1),
    packagePullSecrets: PullSecrets,
    runtimeConfigRef: RuntimeConfigReference.optional(),
  }),
  status: z.object({ conditions: Conditions, version: z.string().optional() }).optional(),
}).describe('Keeps one Provider for each service, and the config provider, at one version.');
export type ProviderFamily = z.infer<typeof ProviderFamily>;

export const FAMILIES = defineKind({
  group: XFAM_GROUP,
  version: 'v1alpha1',
  kind: 'ProviderFamily',
  plural: 'providerfamilies',
  categories: ['xfam'],
  columns: [conditionColumn('HEALTHY', 'Healthy'), column('VERSION', '.status.version')],
  schema: ProviderFamily,
});
