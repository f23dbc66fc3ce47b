// The kinds that xfam reads from files: packages and their settings.
import { ACTIVATION_POLICIES, type ActivationPolicy } from '../../../apis/activation-policy.ts';
import { ACTIVATION_RULES, type ActivationRule } from '../../../apis/activation-rule.ts';
import { ALIASES, type PackageAlias } from '../../../apis/alias.ts';
import { FAMILIES, type ProviderFamily } from '../../../apis/family.ts';
import { IMAGE_CONFIGS, type ImageConfig } from '../../../apis/image-config.ts';
import type { Kind } from '../../../apis/kind.ts';
import { CONFIGURATIONS, FUNCTIONS, type Package, PROVIDERS } from '../../../apis/package.ts';
import { RUNTIME_CONFIGS, type DeploymentRuntimeConfig } from '../../../apis/runtime-config.ts';

/** An object that a user may declare. */
export type Declared =
  Package | ProviderFamily | ImageConfig | DeploymentRuntimeConfig | ActivationPolicy | PackageAlias | ActivationRule;

/** In the order to write them: settings before the packages that they configure. */
export const DECLARED_KINDS: readonly Kind<Declared>[] = [
  ALIASES,
  IMAGE_CONFIGS,
  RUNTIME_CONFIGS,
  ACTIVATION_POLICIES,
  ACTIVATION_RULES,
  PROVIDERS,
  FAMILIES,
  FUNCTIONS,
  CONFIGURATIONS,
];

export function declaredKind({ kind }: Declared): Kind<Declared> {
  const found = DECLARED_KINDS.find((known) => known.kind === kind);
  if (!found) throw new Error(`${kind} is missing from DECLARED_KINDS`);
  return found;
}
