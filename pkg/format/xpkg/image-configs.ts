// Which ImageConfig settings apply to a reference.
import type { ImageConfig } from '../../../apis/image-config.ts';
import { formatReference, tryParseReference } from '../../client/oci/reference.ts';

type Spec = ImageConfig['spec'];

export interface AppliedImageConfig {
  readonly name: string;
  readonly reason: 'RewriteImage' | 'SetImagePullSecret' | 'ConfigureRuntime' | 'VerifyImage';
}

export interface PullSettings {
  /** The reference after its rewrite, if it has one. */
  readonly image: string;
  readonly pullSecret?: string;
  readonly runtimeConfigRef?: NonNullable<Spec['runtime']>['configRef'];
  readonly verification?: Spec['verification'];
  /** `ConfigureRuntime` belongs in a revision's status only. */
  readonly applied: AppliedImageConfig[];
}

interface Match<T> {
  readonly name: string;
  readonly prefix: string;
  readonly value: T;
}

/**
 * Rewrites the reference once, and matches the other settings against the rewritten reference. A signature policy for the
 * original reference applies too, unless the rewritten reference has its own: adding a mirror must not end verification.
 */
export function settingsFor(reference: string, imageConfigs: readonly ImageConfig[]): PullSettings {
  if (imageConfigs.length === 0) return { image: reference, applied: [] };
  const rewrite = bestMatch([reference], imageConfigs, (spec) => spec.rewriteImage?.prefix);
  const image = rewrite ? rewrite.value + reference.slice(rewrite.prefix.length) : reference;
  const secret = bestMatch([image], imageConfigs, (spec) => spec.registry?.authentication?.pullSecretRef.name);
  const runtime = bestMatch([image], imageConfigs, (spec) => spec.runtime?.configRef);
  const policyFor = (name: string) => bestMatch(equivalentSpellings(name), imageConfigs, (spec) => spec.verification);
  const hasPolicies = imageConfigs.some(({ spec }) => spec.verification);
  const verification = hasPolicies ? (policyFor(image) ?? policyFor(reference)) : undefined;

  const applied = (match: Match<unknown> | undefined, reason: AppliedImageConfig['reason']) =>
    match ? [{ name: match.name, reason }] : [];
  return {
    image,
    pullSecret: secret?.value,
    runtimeConfigRef: runtime?.value,
    verification: verification?.value,
    applied: [
      ...applied(rewrite, 'RewriteImage'),
      ...applied(secret, 'SetImagePullSecret'),
      ...applied(runtime, 'ConfigureRuntime'),
      ...applied(verification, 'VerifyImage'),
    ],
  };
}

/**
 * The settings for an image that a runtime config names. The kubelet pulls such an image as written, so it is not
 * rewritten. If it stands in for the package `replacedPackage` and has no signature policy, the package's applies.
 */
export function runtimeImageSettings(
  image: string,
  imageConfigs: readonly ImageConfig[],
  replacedPackage?: string,
): PullSettings {
  const own = settingsFor(
    image,
    imageConfigs.map((config) => ({ ...config, spec: { ...config.spec, rewriteImage: undefined } })),
  );
  if (own.verification || replacedPackage === undefined) return own;
  const { verification, applied } = settingsFor(replacedPackage, imageConfigs);
  return { ...own, verification, applied };
}

/**
 * The ways to write one reference, so that a dependency cannot avoid a signature policy by spelling its registry
 * differently.
 */
function equivalentSpellings(image: string): string[] {
  const reference = tryParseReference(image);
  if (!reference) return [image];
  const canonical = formatReference({ ...reference, registry: reference.registry.replace(/\.?(:443)?$/, '') });
  return [image, canonical, canonical.replace(/^index\.(?=docker\.io\/)/, '')];
}

/**
 * Among the ImageConfigs that have a setting, the one with the longest matching prefix. The first name breaks a tie, so
 * the choice is stable.
 */
function bestMatch<T>(
  spellings: readonly string[],
  imageConfigs: readonly ImageConfig[],
  settingOf: (spec: Spec) => T | undefined,
): Match<T> | undefined {
  const matches = imageConfigs.flatMap(({ metadata: { name }, spec }) => {
    const value = settingOf(spec);
    if (!value) return [];
    return spec.matchImages
      .filter(({ prefix }) => prefix !== '' && spellings.some((spelling) => spelling.startsWith(prefix)))
      .map(({ prefix }) => ({ name, prefix, value }));
  });
  return matches.sort((a, b) => b.prefix.length - a.prefix.length || (a.name < b.name ? -1 : 1))[0];
}
