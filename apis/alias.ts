// PackageAlias: several prefixes that are one publisher.
import { z } from 'zod';
import { printerColumn, defineKind, objectSchema, XFAM_GROUP } from './kind.ts';

export const PackageAlias = objectSchema('PackageAlias', {
  spec: z.object({
    prefixes: z
      .array(z.string().min(1))
      .min(2)
      .describe('Repository prefixes, each a registry and some path segments, under which the packages are the same.'),
  }),
}).describe('Declares several prefixes to be one publisher, for dependencies, duplicates and family membership.');
export type PackageAlias = z.infer<typeof PackageAlias>;

export const ALIASES = defineKind({
  group: XFAM_GROUP,
  version: 'v1alpha1',
  kind: 'PackageAlias',
  plural: 'packagealiases',
  categories: ['xfam'],
  columns: [printerColumn('PREFIXES', '.spec.prefixes')],
  schema: PackageAlias,
});
