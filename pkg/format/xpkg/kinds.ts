// The kinds that a package may hold, and which type of package installs each.
import type { MetaKind } from '../../../apis/package-meta.ts';

export const CRD = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' } as const;
export const MRD = { apiVersion: 'apiextensions.crossplane.io/v1alpha1', kind: 'ManagedResourceDefinition' } as const;

const ADMISSION = 'admissionregistration.k8s.io/v1';
const EXTENSIONS = 'apiextensions.crossplane.io';

interface KindRule {
  readonly apiVersion: string;
  /** Every kind of that version, if not given. */
  readonly kinds?: readonly string[];
  /** Any other package skips it with a warning. */
  readonly installedBy?: MetaKind;
}

const RULES: readonly KindRule[] = [
  { apiVersion: CRD.apiVersion, kinds: [CRD.kind], installedBy: 'Provider' },
  { apiVersion: MRD.apiVersion, kinds: [MRD.kind], installedBy: 'Provider' },
  {
    apiVersion: ADMISSION,
    kinds: ['ValidatingWebhookConfiguration', 'MutatingWebhookConfiguration'],
    installedBy: 'Provider',
  },
  {
    apiVersion: `${EXTENSIONS}/v1`,
    kinds: ['CompositeResourceDefinition', 'Composition'],
    installedBy: 'Configuration',
  },
  { apiVersion: `${EXTENSIONS}/v2`, kinds: ['CompositeResourceDefinition'], installedBy: 'Configuration' },
  { apiVersion: `${EXTENSIONS}/v1alpha1`, kinds: ['ManagedResourceActivationPolicy'], installedBy: 'Configuration' },
  {
    apiVersion: 'ops.crossplane.io/v1alpha1',
    kinds: ['Operation', 'CronOperation', 'WatchOperation'],
    installedBy: 'Configuration',
  },
  { apiVersion: `${EXTENSIONS}/v1`, kinds: ['CompositionRevision'] },
  { apiVersion: `${EXTENSIONS}/v1alpha1`, kinds: ['Usage'] },
  { apiVersion: ADMISSION },
];

/** Undefined for a kind that fails the whole package. */
export function ruleFor({ apiVersion, kind }: { apiVersion: string; kind: string }): KindRule | undefined {
  return RULES.find((rule) => rule.apiVersion === apiVersion && (rule.kinds?.includes(kind) ?? true));
}
