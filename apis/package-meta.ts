// The meta document of a package, in group meta.pkg.crossplane.io.
import { z } from 'zod';
import { StringMap } from './kubernetes.ts';

export const META_GROUP = 'meta.pkg.crossplane.io';

export const MetaKind = z.enum(['Provider', 'Configuration', 'Function']);
export type MetaKind = z.infer<typeof MetaKind>;

export const DependsOn = z.object({
  version: z.string(),
  apiVersion: z.string().nullish(),
  kind: z.string().nullish(),
  package: z.string().nullish(),
  configuration: z.string().nullish(),
  provider: z.string().nullish(),
  function: z.string().nullish(),
});

/** The meta document as a package's author writes it. Unknown fields are ignored. */
export const MetaDocument = z.object({
  apiVersion: z.string(),
  kind: MetaKind,
  metadata: z.object({ name: z.string(), labels: StringMap.nullish(), annotations: StringMap.nullish() }),
  spec: z
    .object({
      crossplane: z.object({ version: z.string().nullish() }).nullish(),
      dependsOn: z.array(DependsOn).nullish(),
      capabilities: z.array(z.string()).nullish(),
      controller: z
        .object({ image: z.string().nullish(), permissionRequests: z.array(z.unknown()).nullish() })
        .nullish()
        .catch(undefined),
    })
    .nullish(),
});
export type MetaDocument = z.infer<typeof MetaDocument>;

export const Dependency = z.object({
  kind: MetaKind,
  /** The repository, as the package wrote it. */
  package: z.string(),
  /** A version constraint, or a digest. */
  constraint: z.string(),
  /** Absent when it was declared with one of the deprecated keys. */
  apiVersion: z.string().optional(),
});
export type Dependency = z.infer<typeof Dependency>;

/** The meta document with its deprecated spellings resolved and its defaults filled in. The rest of xfam reads this. */
export const PackageMeta = z.object({
  kind: MetaKind,
  name: z.string(),
  labels: StringMap,
  annotations: StringMap,
  crossplaneConstraint: z.string().optional(),
  dependencies: z.array(Dependency),
  capabilities: z.array(z.string()),
  /** `spec.controller.image`, which only Crossplane 1 runs. */
  controllerImage: z.string().optional(),
  /** Set if `spec.controller.permissionRequests` has rules, which only Crossplane 1 grants. */
  requestsPermissions: z.boolean().optional(),
});
export type PackageMeta = z.infer<typeof PackageMeta>;

/** Capabilities are compared by their letters and digits alone, so `SafeStart` is `safe-start`. */
export function hasCapability(capabilities: readonly string[] | undefined, wanted: string): boolean {
  const plain = (text: string) => text.toLowerCase().replace(/[^a-z0-9]/g, '');
  return capabilities?.some((capability) => plain(capability) === plain(wanted)) ?? false;
}
