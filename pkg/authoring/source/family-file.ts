// family.yaml: each version's schema, and its conversion to the internal form.
import { isAbsolute, join, normalize, sep } from 'node:path';
import { z } from 'zod';
import { MetaKind } from '../../../apis/package-meta.ts';
import { isTag, sourceOf } from '../../client/oci/reference.ts';
import { isTemplate, parsePackage, parseTemplate } from '../../format/family/template.ts';
import { parseConstraint, parseReleaseTag } from '../../model/solver/constraint.ts';
import { messageOf } from '../../util/errors.ts';
import { Annotations, Dependencies, TemplatedLabels, VersionConstraint } from './fields.ts';
import type { FamilySpec, PackageLocation, RuntimeSource } from './spec.ts';

export const FAMILY_FILE_GROUP = 'family.xfam.dev';

const Names = z.array(z.string().min(1)).min(1);
const Name = z.string().regex(/^[a-z0-9]([a-z0-9-]*[a-z0-9])?$/, 'use lower-case letters, digits and hyphens');

/**
 * A path inside the family file's folder. Other paths are refused, so that a file from a repository cannot publish
 * other files of the machine that builds it.
 */
const InnerPath = z
  .string()
  .min(1)
  .transform((path) => path.replaceAll('\\', '/'))
  .refine(
    (path) => !isAbsolute(path) && normalize(path).split(sep)[0] !== '..',
    "must be a relative path inside the family file's folder",
  );

/**
 * A schema for strings that `parse` accepts. The error of `parse` becomes the field's problem, and so gets a line
 * number.
 */
function stringAcceptedBy(parse: (text: string) => unknown) {
  return z.string().superRefine((text, context) => {
    try {
      parse(text);
    } catch (error) {
      context.addIssue({ code: 'custom', message: messageOf(error) });
    }
  });
}

const Repositories = stringAcceptedBy((text) => {
  if (sourceOf(text) !== text) throw new RangeError('leave the tag out, and give it as "version"');
  if (/[{}]/.test(text)) parseTemplate(text, 'v1.0.0');
  else parsePackage(`${text}:v1.0.0`);
});
const Version = z.string().refine((tag) => isTag(tag) && parseReleaseTag(tag), 'not a version such as v1.2.0');

function exactlyOneOf(...keys: readonly string[]) {
  const given = (value: object) => Object.keys(value).filter((key) => keys.includes(key));
  return z.refine<object>((value) => given(value).length === 1, `needs exactly one of ${keys.join(', ')}`);
}

const oneOfInJsonSchema = (...keys: readonly string[]) => ({
  allOf: [{ oneOf: keys.map((key) => ({ required: [key] })) }],
});

const SourceV1Alpha1 = z
  .strictObject({
    package: stringAcceptedBy(parsePackage).optional().describe('A published monolith, with its tag or digest.'),
    path: InnerPath.optional().describe('A folder, a YAML stream or an .xpkg file, relative to this file.'),
    ignore: Names.optional().describe('Files and folders to leave out. Patterns may hold *, ? and [a-z].'),
  })
  .check(exactlyOneOf('package', 'path'))
  .meta({ description: 'Where the CRDs come from.', ...oneOfInJsonSchema('package', 'path') });

const RuntimeV1Alpha1 = z
  .strictObject({
    image: z
      .string()
      .optional()
      .describe('The image of each service, with {service} in it. Without a tag, it has the version of the family.'),
    files: z
      .array(InnerPath)
      .min(1)
      .optional()
      .describe('Tarballs of docker save, or OCI layouts, with {service} in their paths: one for each platform.'),
    binaries: z
      .strictObject({
        path: InnerPath.describe('A folder that holds <os>_<architecture>/<service>, relative to this file.'),
        base: z.string().describe('The image to lay each binary on, or "scratch".'),
      })
      .optional(),
    none: z.literal(true).optional().describe('Publishes schemas alone.'),
    platforms: Names.optional().describe('Such as linux/amd64. By default, all that the source or any runtime has.'),
  })
  .check(exactlyOneOf('image', 'files', 'binaries', 'none'))
  .meta({
    description: 'What each member runs. The config provider is the service "config".',
    ...oneOfInJsonSchema('image', 'files', 'binaries', 'none'),
  });

const Meta = z.strictObject({
  labels: TemplatedLabels.optional().describe('{service} in a value stands for the service.'),
  annotations: Annotations.optional().describe('{service} in a value stands for the service.'),
  crossplane: VersionConstraint.optional().describe('A constraint on the version of Crossplane.'),
  capabilities: z.array(z.string()).optional().describe('Such as safe-start.'),
  dependsOn: Dependencies.optional().describe('More dependencies, written as in crossplane.yaml.'),
});

const Accepted = z.strictObject({
  crd: z.string().min(1).describe('The name of a CRD or XRD. It may hold *.'),
  field: z
    .string()
    .min(1)
    .optional()
    .describe('As lint prints it, with all that is within it. By default, any change.'),
  reason: z.string().trim().min(1).describe('Why the change is acceptable for users.'),
});

const FOR_FAMILIES = [
  'configName',
  'configConstraint',
  'services',
  'exclude',
  'merge',
  'cores',
  'bundles',
  'serviceMeta',
] as const;

export const FamilyFile = z
  .strictObject({
    apiVersion: z.literal(`${FAMILY_FILE_GROUP}/v1alpha1`),
    kind: z.literal('Family'),
    package: Repositories.describe(
      'The repository of each service, with {service} in its last part, and no tag. Without {service}, one package.',
    ),
    version: Version.describe('The tag of every member: a semantic version such as v1.2.0.'),
    configName: Name.optional().describe("The config provider's name. By default, provider-family-<cloud>."),
    configConstraint: z
      .string()
      .refine((text) => text === 'exact' || parseConstraint(text), 'use exact, or a constraint such as ">=v1.2.0"')
      .optional()
      .describe('What services accept of the config provider: exact, or a constraint. By default, >= their version.'),
    source: SourceV1Alpha1,
    examples: z
      .union([InnerPath, z.literal(false)])
      .optional()
      .describe('A folder of example manifests, or false. By default, examples in the source or beside this file.'),
    conversionWebhook: z.boolean().optional().describe('Turns on the conversion webhook of every CRD, as upjet needs.'),
    runtime: RuntimeV1Alpha1.optional(),
    services: Names.optional().describe('The services to publish. By default, all. Patterns may hold *.'),
    exclude: z.array(z.string().min(1)).optional().describe('Services to leave out.'),
    merge: z.record(Name, Names).optional().describe('A service, and the services or API groups that it takes in.'),
    cores: z.record(Name, Names).optional().describe('A service, and the kinds that move to <service>-core.'),
    bundles: z.record(Name, Names).optional().describe("A meta-provider's name, and the services that it installs."),
    meta: Meta.extend({ kind: MetaKind.optional().describe('For one package that has no crossplane.yaml.') })
      .optional()
      .describe("Added to every member's meta document, over what the source's says."),
    serviceMeta: z.record(Name, Meta).optional().describe('A service, and what its meta document gets besides.'),
    accept: z.array(Accepted).optional().describe('Breaking changes that lint is to accept.'),
  })
  .superRefine((file, context) => {
    const refuse = (message: string, ...path: string[]) => context.addIssue({ code: 'custom', path, message });
    const isFamily = /[{}]/.test(file.package);
    const locations = [file.runtime?.image ?? [], file.runtime?.files ?? []].flat();
    if (isFamily && !locations.every(isTemplate)) {
      refuse(
        'needs {service} in it, since each service must have a runtime of its own',
        'runtime',
        file.runtime?.files ? 'files' : 'image',
      );
    }
    if (isFamily && (file.meta?.kind ?? 'Provider') !== 'Provider')
      refuse('a family consists of Providers', 'meta', 'kind');
    if (isFamily) return;
    const familyField = locations.some(isTemplate) ? 'runtime' : FOR_FAMILIES.find((key) => file[key]);
    if (familyField) refuse(`has no {service}, although ${familyField} is written for a family`, 'package');
  })
  .meta({ title: 'xfam family file', description: 'What `xfam family build` publishes.' });
export type FamilyFile = z.infer<typeof FamilyFile>;

/**
 * The parts of a build spec that families and single packages share. Paths are resolved against `folder`, which holds
 * the family file.
 */
export function commonSpecOf(file: FamilyFile, folder: string) {
  const { source, examples, runtime, conversionWebhook, meta, accept } = file;
  const location: PackageLocation = source.path
    ? { kind: 'path', name: join(folder, source.path) }
    : { kind: 'image', name: source.package ?? '' };
  return {
    source: location,
    ignore: source.ignore,
    examples: examples ? join(folder, examples) : (examples as false | undefined),
    to: `${file.package}:${file.version}`,
    runtime: runtime && toRuntimeSource(runtime, folder),
    conversionWebhook,
    meta,
    accept,
  };
}

/** The build spec for a family file whose `package` has `{service}`. */
export function familySpecOf(file: FamilyFile, folder: string): FamilySpec {
  const { configName, configConstraint, services, exclude, merge, cores, serviceMeta, bundles } = file;
  const rules = { services, exclude, merge, cores };
  return { ...commonSpecOf(file, folder), kind: 'family', configName, configConstraint, rules, serviceMeta, bundles };
}

function toRuntimeSource(
  { image, files, binaries, platforms }: z.infer<typeof RuntimeV1Alpha1>,
  root: string,
): RuntimeSource {
  if (image !== undefined) return { kind: 'images', locations: [{ kind: 'image', name: image }], platforms };
  if (files) {
    return {
      kind: 'images',
      locations: files.map((file) => ({ kind: 'path', name: join(root, file), root })),
      platforms,
    };
  }
  if (!binaries) return { kind: 'none' };
  return {
    kind: 'binaries',
    folder: join(root, binaries.path),
    base: { kind: 'image', name: binaries.base },
    platforms,
  };
}

/** The JSON schema of the family file, for editors, keyed by its path in the repository. */
export function familySchemas(): Map<string, string> {
  const schema = z.toJSONSchema(FamilyFile, { target: 'draft-7', io: 'input' });
  return new Map([['schemas/family.v1alpha1.json', `${JSON.stringify(schema, undefined, 2)}\n`]]);
}
