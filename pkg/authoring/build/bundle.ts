// Drafts a bundle: a package that installs no objects and only depends on some services.
import type { ImageSource } from '../../client/oci/artifact.ts';
import { sourceOf, splitReference } from '../../client/oci/reference.ts';
import { packageNameOf, parsePackage } from '../../format/family/template.ts';
import { parseConstraint, parseReleaseTag, satisfies } from '../../model/solver/constraint.ts';
import { groupBy } from '../../util/collections.ts';
import { UsageError, UserError } from '../../util/errors.ts';
import { listOf } from '../../util/text.ts';
import { dependsOn, emptyMeta, withOverrides } from '../source/meta.ts';
import { absentOf } from '../source/versions.ts';
import { newDraft, type PackageDraft } from './draft.ts';

export interface BundleSpec {
  readonly to: string;
  /** Providers, each with a tag or a digest. */
  readonly references: readonly string[];
  /** The version constraint on each of those Providers. By default, exactly the version in its reference. */
  readonly constraint?: string;
  readonly kind?: 'Provider' | 'Configuration';
}

/**
 * Drafts a bundle. It gets no family label, because that label would grant it the family's permissions, which it does
 * not need.
 */
export function draftBundle(spec: BundleSpec): PackageDraft {
  parsePackage(spec.to, { tagged: true });
  const bySource = groupBy([...new Set(spec.references)].sort(), sourceOf);
  const dependencies = [...bySource].map(([source, [member = '', another]]) => {
    if (another) throw new UsageError(`A bundle cannot hold both ${member} and ${another}.`);
    if (source === sourceOf(spec.to)) throw new UsageError(`The bundle ${spec.to} cannot depend on itself.`);
    return { kind: 'Provider' as const, package: source, constraint: constraintOn(member, spec.constraint) };
  });
  const meta = emptyMeta(packageNameOf(spec.to), spec.kind ?? 'Provider');
  return newDraft(spec.to, withOverrides(meta, [{ dependsOn: dependencies.map(dependsOn) }]), {});
}

/**
 * The constraint for a dependency on `member`: `chosen`, after checking that `member` meets it, or else `member`'s
 * exact tag or digest.
 */
export function constraintOn(member: string, chosen: string | undefined): string {
  const { tag = '', digest } = splitReference(member);
  if (digest) return digest;
  if (!parseReleaseTag(tag)) throw new UsageError(`${member} needs a version such as v1.2.0 as its tag, or a digest.`);
  if (chosen === undefined) return tag;
  if (!parseConstraint(chosen)) throw new UsageError(`"${chosen}" is not a version constraint such as ">=${tag}".`);
  if (!satisfies(tag, chosen)) throw new UsageError(`${member} does not meet the constraint "${chosen}".`);
  return chosen;
}

/** Throws if any of `references` is in none of `sources`, because the bundle could then never be installed. */
export async function refuseAbsent(references: readonly string[], sources: readonly ImageSource[]): Promise<void> {
  let absent = references;
  for (const source of sources) absent = await absentOf(absent, source);
  if (absent.length > 0) throw new UserError(`There is no ${listOf(absent)}. Check the name, or publish it first.`);
}
