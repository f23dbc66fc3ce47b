// Every kind whose CRD xfam ships.
import { ACTIVATION_POLICIES } from './activation-policy.ts';
import { ACTIVATION_RULES } from './activation-rule.ts';
import { ALIASES } from './alias.ts';
import { FAMILIES } from './family.ts';
import { IMAGE_CONFIGS } from './image-config.ts';
import type { Kind } from './kind.ts';
import { LOCKS } from './lock.ts';
import { CONFIGURATIONS, PROVIDERS } from './package.ts';
import { CONFIGURATION_REVISIONS, PROVIDER_REVISIONS } from './revision.ts';
import { RUNTIME_CONFIGS } from './runtime-config.ts';

export const KINDS: readonly Kind[] = [
  PROVIDERS,
  PROVIDER_REVISIONS,
  CONFIGURATIONS,
  CONFIGURATION_REVISIONS,
  LOCKS,
  IMAGE_CONFIGS,
  RUNTIME_CONFIGS,
  ACTIVATION_POLICIES,
  FAMILIES,
  ALIASES,
  ACTIVATION_RULES,
];
