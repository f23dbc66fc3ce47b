// family.yaml: each version's schema, and its conversion to the internal form.
import { isAbsolute, join, normalize, sep } from 'node:path';
import { z } from 'zod';
import { isTag, sourceOf } from '../oci/reference.ts';
import { releaseVersionOf } from '../solver/constraint.ts';
import { messageOf } from '../util/errors.ts';
import { Annotations, Labels, VersionConstraint } from './fields.ts';
import type { FamilySpec, Runtime } from './spec.ts';
import { isTemplate, parsePackage, parseTemplate } from './template.ts';

const Names = z.array(z.string().min(1)).min(1);
const Name = z.string().regex(/^[a-z0-9]([a-z0-9-]*[a-z0-9])?$/, 'use lower-case letters, digits and hyphens');

/** A file from a repository must not be able to publish what lies around it on the machine that builds it. */
const InnerPath = z
  .string()
  .min(1)
  .transform((path) => path.replaceAll('\\', '/'))
  .refine(
    (path) => !isAbsolute(path) && normalize(path).split(sep)[0] !== '..',
    "must be a relative path inside the family file's folder",
  );

/** Text that `parse` takes. Its complaint becomes the field's, and so gets a line number. */
function textFor(parse: (text: string) => unknown) {
  return z.string().superRefine((text, context) => {
    try {
      parse(text);
    } catch (error) {
      context.addIssue({ code: 'custom', message: messageOf(error) });
    }
  });
}

const Repositories = textFor((text) => {
  if (sourceOf(text) !== text) throw new RangeError('leave the tag out, and give it as "version"');
  parseTemplate(text, 'v1.0.0');
});
const Version = z.string().refine((tag) => isTag(tag) && releaseVersionOf(tag), 'not a version such as v1.2.0');

function exactlyOneOf(...keys: readonly string[]) {
  const given = (value: object) => Object.keys(value).filter((key) => keys.includes(key));
  return z.refine<object>((value) => given(value).length === 1, `needs exactly one of ${keys.join(', ')}`);
}

const oneOfInJsonSchema = (...keys: readonly string[]) => ({
  allOf: [{ oneOf: keys.map((key) => ({ required: [key] })) }],
});

const SourceV1Alpha1 = z
  .strictObject({
    package: textFor(parsePackage).optional().describe('A published monolith, with its tag or digest.'),
    path: InnerPath.optional().describe('A folder of CRDs, a YAML stream or an .xpkg file, relative to this file.'),
    ignore: Names.optional().describe('Files and folders within that folder that hold no CRDs.'),
  })
  .check(exactlyOneOf('package', 'path'))
  .meta({ description: 'Where the CRDs come from.', ...oneOfInJsonSchema('package', 'path') });

const RuntimeV1Alpha1 = z
  .strictObject({
    image: z
      .string()
      .refine(isTemplate, 'needs {service} in it, since each service must have a runtime of its own')
      .optional()
      .describe('The image of each service, with {service} in it. Without a tag, it has the version of the family.'),
    binaries: z
      .strictObject({
        path: InnerPath.describe('A folder that holds <os>_<architecture>/<service>, relative to this file.'),
        base: z.string().describe('The image to lay each binary on, or "scratch".'),
      })
      .optional(),
    none: z.literal(true).optional().describe('Publishes schemas alone.'),
    platforms: Names.optional().describe('Such as linux/amd64. By default, all that the source or any runtime has.'),
  })
  .check(exactlyOneOf('image', 'binaries', 'none'))
  .meta({
    description: 'What each member runs. The config provider is the service "config".',
    ...oneOfInJsonSchema('image', 'binaries', 'none'),
  });

export const FamilyFile = z
  .strictObject({
    apiVersion: z.literal('family.xfam.dev/v1alpha1'),
    kind: z.literal('Family'),
    package: Repositories.describe('The repository of each service, with {service} in its last part, and no tag.'),
    version: Version.describe('The tag of every member: a semantic version such as v1.2.0.'),
    configName: Name.optional().describe("The config provider's name. By default, provider-family-<cloud>."),
    source: SourceV1Alpha1,
    runtime: RuntimeV1Alpha1,
    services: Names.optional().describe('The services to publish. By default, all. Patterns may hold *.'),
    exclude: z.array(z.string().min(1)).optional().describe('Services to leave out.'),
    merge: z.record(Name, Names).optional().describe('A service, and the services or API groups that it takes in.'),
    cores: z.record(Name, Names).optional().describe('A service, and the kinds that move to <service>-core.'),
    bundles: z.record(Name, Names).optional().describe("A meta-provider's name, and the services that it installs."),
    meta: z
      .strictObject({
        labels: Labels.optional(),
        annotations: Annotations.optional(),
        crossplane: VersionConstraint.optional().describe('A constraint on the version of Crossplane.'),
        capabilities: z.array(z.string()).optional().describe('Such as safe-start.'),
      })
      .optional()
      .describe("Added to every member's meta document, over what the source's says."),
  })
  .meta({ title: 'xfam family file', description: 'What `xfam family build` publishes.' });
export type FamilyFile = z.infer<typeof FamilyFile>;

/** `folder` holds the file. */
export function specOf(file: FamilyFile, folder: string): FamilySpec {
  const { source, services, exclude, merge, cores } = file;
  return {
    source: source.path
      ? { kind: 'path', path: join(folder, source.path), ignore: source.ignore }
      : { kind: 'image', reference: source.package ?? '' },
    to: `${file.package}:${file.version}`,
    configName: file.configName,
    rules: { services, exclude, merge, cores },
    runtime: runtimeOf(file.runtime, folder),
    meta: file.meta,
    bundles: file.bundles,
  };
}

function runtimeOf({ image, binaries, platforms }: FamilyFile['runtime'], folder: string): Runtime {
  if (binaries) return { kind: 'binaries', folder: join(folder, binaries.path), base: binaries.base, platforms };
  return image === undefined ? { kind: 'none' } : { kind: 'image', template: image, platforms };
}

/** The files of schemas/, by path, for editors. */
export function familySchemas(): Map<string, string> {
  const schema = z.toJSONSchema(FamilyFile, { target: 'draft-7', io: 'input' });
  return new Map([['schemas/family.v1alpha1.json', `${JSON.stringify(schema, undefined, 2)}\n`]]);
}
