// Provider, Configuration and Function: a user's request to have a package installed.
import { z } from 'zod';
import { Conditions } from './conditions.ts';
import { printerColumn, conditionColumn, reasonColumn, defineKind, objectSchema, PKG_GROUP, celRules } from './kind.ts';
import { NameReference, StringMap } from './kubernetes.ts';

export const RuntimeConfigReference = z.object({
  name: z.string(),
  apiVersion: z.string().default('pkg.crossplane.io/v1beta1'),
  kind: z.string().default('DeploymentRuntimeConfig'),
});
export type RuntimeConfigReference = z.infer<typeof RuntimeConfigReference>;

export const PullSecrets = z
  .array(z.object({ name: z.string().default('') }))
  .optional()
  .describe("Secrets in the manager's namespace that hold credentials for the registry.");

export const AppliedImageConfigs = z
  .array(z.object({ name: z.string(), reason: z.string() }))
  .optional()
  .describe('The ImageConfigs that applied, and what each did.');

/** The spec fields that are copied from a package to its current revision. */
export const inheritedFields = {
  packagePullPolicy: z
    .string()
    .default('IfNotPresent')
    .describe('IfNotPresent looks a tag up once, Always every minute. With Never, only the package cache is used.'),
  packagePullSecrets: PullSecrets,
  ignoreCrossplaneConstraints: z
    .boolean()
    .default(false)
    .describe('Install the package even if it asks for another version of Crossplane.'),
  skipDependencyResolution: z.boolean().default(false).describe('Neither install nor wait for dependencies.'),
  commonLabels: StringMap.optional().describe('Labels for every object that the package installs.'),
  commonAnnotations: StringMap.optional().describe('Annotations for every object that the package installs.'),
};

export const runtimeFields = {
  runtimeConfigRef: RuntimeConfigReference.prefault({ name: 'default' }).describe(
    'The DeploymentRuntimeConfig that the runtime starts from.',
  ),
};

/** A dotted host, a path, and a tag, a digest or both. */
const QUALIFIED = '^[^./]+([.][^./]+)+(/[^/:@]+)+(:[^:@]+(@sha256.+)?|@sha256.+)$';
const QUALIFIED_HINT = 'must name a registry, a repository and a tag or digest, as in registry.example.com/org/name:v1';

const packageFields = {
  package: z
    .string()
    .describe('The OCI image of the package.')
    .meta(celRules([`self.matches('${QUALIFIED}')`, QUALIFIED_HINT])),
  revisionActivationPolicy: z
    .string()
    .default('Automatic')
    .describe('Automatic activates each new revision. Manual stages it until its desiredState is set to Active.'),
  revisionHistoryLimit: z.int().default(1).describe('How many earlier revisions to keep. 0 keeps all.'),
  ...inheritedFields,
};

const PackageStatus = z.object({
  conditions: Conditions,
  observedGeneration: z.int().optional(),
  currentRevision: z.string().optional().describe('The revision that runs, or the staged revision if none runs.'),
  currentIdentifier: z.string().optional().describe('The last spec.package that was resolved.'),
  resolvedPackage: z.string().optional().describe('The image after ImageConfig rewrites.'),
  appliedImageConfigRefs: AppliedImageConfigs,
});
export type PackageStatus = z.infer<typeof PackageStatus>;

export const Provider = objectSchema('Provider', {
  spec: z.object({ ...packageFields, ...runtimeFields }),
  status: PackageStatus.optional(),
}).describe('Installs a provider package: its CRDs, its runtime and its dependencies.');

/** Spec fields that only Crossplane 1's CRDs have. xfam reads them, but its own CRDs do not offer them. */
export const legacyFields = { controllerConfigRef: NameReference.optional() };
export const StoredProvider = Provider.extend({ spec: Provider.shape.spec.extend(legacyFields) });
export type Provider = z.infer<typeof StoredProvider>;

export const Configuration = objectSchema('Configuration', {
  spec: z.object(packageFields),
  status: PackageStatus.optional(),
}).describe('Installs a configuration package: its dependencies, and those of its objects that the cluster serves.');
export type Configuration = z.infer<typeof Configuration>;

/** Only Crossplane manages Functions, so xfam reads this kind and ships no CRD for it. */
const FunctionPackage = objectSchema('Function', StoredProvider.pick({ spec: true, status: true }).shape);

export type Package = Provider | Configuration | z.infer<typeof FunctionPackage>;
export type PackageKind = Package['kind'];

const shared = {
  group: PKG_GROUP,
  version: 'v1',
  categories: ['crossplane', 'pkg'],
};

const columns = [
  conditionColumn('INSTALLED', 'Installed'),
  conditionColumn('HEALTHY', 'Healthy'),
  printerColumn('PACKAGE', '.spec.package'),
  reasonColumn('STATE', 'Ready'),
];

export const PROVIDERS = defineKind<Provider>(
  {
    ...shared,
    kind: 'Provider',
    plural: 'providers',
    schema: Provider,
    columns: [...columns, reasonColumn('RUNTIME', 'RuntimeActive')],
  },
  StoredProvider,
);
export const CONFIGURATIONS = defineKind({
  ...shared,
  kind: 'Configuration',
  plural: 'configurations',
  columns,
  schema: Configuration,
});

export const FUNCTIONS = defineKind({ ...shared, kind: 'Function', plural: 'functions', schema: FunctionPackage });

/** Why the API server would refuse `reference` as a spec.package, if it would. */
export function packageReferenceProblem(reference: string): string | undefined {
  return new RegExp(QUALIFIED).test(reference) ? undefined : QUALIFIED_HINT;
}

/** A package's key, such as `Provider/aws-s3`. It has the kind, as a Provider and a Configuration may share a name. */
export function packageKey(kind: PackageKind, name: string): string {
  return `${kind}/${name}`;
}

/** The key of this package. See `packageKey`. */
export function keyOf({ kind, metadata }: Package): string {
  return packageKey(kind, metadata.name);
}

export function providerKey(name: string): string {
  return packageKey('Provider', name);
}

/** The package's name in a package key: `aws-s3` in `Provider/aws-s3`. */
export function nameInKey(key: string): string {
  return key.slice(key.indexOf('/') + 1);
}

/** The names of the Secrets in `spec.packagePullSecrets`. */
export function pullSecretNames({ spec }: { readonly spec: Pick<Package['spec'], 'packagePullSecrets'> }): string[] {
  return spec.packagePullSecrets?.map(({ name }) => name) ?? [];
}

/** Whether the package's revisionActivationPolicy is Manual, so that a user activates its revisions. */
export function isManual(pkg: Package | undefined): boolean {
  return pkg?.spec.revisionActivationPolicy === 'Manual';
}
