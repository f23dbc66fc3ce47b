// Where the members of a family are published: references such as `host/org/provider-aws-{service}:v1.21.0`.
import { SERVICE_PLACEHOLDER } from '../../../apis/family.ts';
import {
  hasRegistry,
  parseReference,
  splitReference,
  withVersion,
  type Reference,
} from '../../client/oci/reference.ts';
import { UsageError } from '../../util/errors.ts';

/** The config provider's service name in rules, in runtime templates and among binaries. */
export const CONFIG = 'config';

export interface Template {
  /** The registry and all of the path but its last segment. */
  readonly prefix: string;
  /** The text before and after `{service}` in the last path segment. */
  readonly before: string;
  readonly after: string;
  readonly version: string;
}

export function isTemplate(text: string): boolean {
  return text.includes(SERVICE_PLACEHOLDER);
}

export function fillTemplate(text: string, service: string): string {
  return text.replaceAll(SERVICE_PLACEHOLDER, service);
}

/** Parses a reference with `{service}` in its last path segment. `version` is used if the text has no tag. */
export function parseTemplate(text: string, version?: string): Template {
  const sample = `registry.example.org/org/provider-aws-${SERVICE_PLACEHOLDER}${version ? '' : ':v1.0.0'}`;
  const refuse = (problem: string) => new UsageError(`"${text}" ${problem}. Write it like ${sample}.`);
  const { source, tag = version, digest } = splitReference(text);
  const prefix = source.slice(0, Math.max(0, source.lastIndexOf('/')));
  const [before = '', after, extra] = source.slice(prefix.length + 1).split(SERVICE_PLACEHOLDER);
  if (!isTemplate(text)) throw refuse(`has no ${SERVICE_PLACEHOLDER}`);
  if (!hasRegistry(source)) throw refuse('names no registry');
  if (after === undefined || extra !== undefined || isTemplate(prefix)) {
    throw refuse(`must have ${SERVICE_PLACEHOLDER} once, in the last part of its path`);
  }
  if (tag === undefined || digest !== undefined) throw refuse('needs a tag, and no digest');
  parseReference(fillTemplate(text, CONFIG));
  return { prefix, before, after, version: tag };
}

/** The last path segment of a service's repository, such as `provider-aws-s3`. */
export function nameIn({ before, after }: Template, service: string): string {
  return `${before}${service}${after}`;
}

/**
 * The service that a last path segment names under the template. Undefined if the segment does not fit the template.
 */
export function serviceIn({ before, after }: Template, name: string): string | undefined {
  const fits = name.length > before.length + after.length && name.startsWith(before) && name.endsWith(after);
  return fits && !name.includes('/') ? name.slice(before.length, name.length - after.length) : undefined;
}

/** The reference of the package `name` under the template's prefix and version. */
export function referenceIn({ prefix, version }: Template, name: string): string {
  return `${prefix}/${name}:${version}`;
}

/** `provider-family-aws` for `provider-aws-{service}`. Undefined when the template does not tell the cloud. */
export function configNameIn({ before }: Template): string | undefined {
  const cloud = before.replace(/^provider-/, '').replace(/[-_.]+$/, '');
  return cloud === '' ? undefined : `provider-family-${cloud}`;
}

/** The last path segment of a reference. */
export function packageNameOf(reference: string): string {
  return splitReference(reference).source.replace(/.*\//, '');
}

/**
 * Parses a reference that must name its registry, and a tag or digest. With `tagged`, it must have a tag and no digest.
 */
export function parsePackage(text: string, { tagged = false } = {}): Reference {
  const refuse = (problem: string) =>
    new UsageError(`"${text}" ${problem}. Write it like registry.example.org/org/name:v1.0.0.`);
  if (isTemplate(text)) throw refuse('is a template, where one package is meant');
  const reference = parseReference(text);
  if (!hasRegistry(text)) throw refuse('names no registry');
  if (tagged && (!reference.tag || reference.digest)) throw refuse('needs a tag, and no digest');
  if (!reference.tag && !reference.digest) throw refuse('needs a tag or a digest');
  return reference;
}

/** A reference's registry and path in canonical spelling, for comparing repositories. */
export function repositoryOf(reference: string): string {
  const { registry, repository } = parseReference(reference);
  return `${registry}/${repository}`;
}

/**
 * A reference's registry and first path segment. Crossplane shares a family's permissions only among packages for which
 * these are equal.
 */
export function organisationOf(reference: string): string {
  return repositoryOf(reference).split('/', 2).join('/');
}

/** Replaces each template among `targets` with one reference for each of `services`, and validates all references. */
export function expandTargets(targets: readonly string[], services: readonly string[] | undefined): string[] {
  const template = targets.find(isTemplate);
  if (template && !services) throw new UsageError(`Say which services ${template} stands for, with --services.`);
  if (!template && services) throw new UsageError('--services needs a reference with {service} in it.');
  const references = targets.flatMap((text) =>
    isTemplate(text) ? (services ?? []).map((service) => fillTemplate(text, service)) : [text],
  );
  for (const reference of references) parsePackage(reference);
  return [...new Set(references)];
}

/**
 * Replaces a reference's or template's repository with `to`, its tag with `tag`, or both. If neither gives a tag, the
 * present tag stays.
 */
export function retargeted(text: string, { to = text, tag }: { readonly to?: string; readonly tag?: string }): string {
  const version = tag ?? splitReference(to).tag ?? splitReference(text).tag;
  return version === undefined || to.includes('@') ? to : withVersion(to, version);
}
