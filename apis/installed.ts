// The kinds that packages install, and where the API server keeps them.
import { z } from 'zod';
import { ACTIVATION_POLICIES, MRDS } from './activation-policy.ts';
import { CRDS, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS } from './builtin.ts';
import { type KubeObject, NameReference, pluralOf, type Resource } from './kubernetes.ts';
import type { PackageKind } from './package.ts';

function crossplane(group: string, version: string, kind: string): Resource {
  return { group: `${group}.crossplane.io`, version, kind, plural: pluralOf(kind), namespaced: false };
}

export const CRD = CRDS.kind;
export const MRD = MRDS.kind;
export const XRDS = crossplane('apiextensions', 'v1', 'CompositeResourceDefinition');
export const COMPOSITIONS = crossplane('apiextensions', 'v1', 'Composition');

/** The fields of a Composition or a CompositionRevision that say what it composes, and with which Functions. */
export const CompositionPipeline = z.object({
  spec: z.object({
    compositeTypeRef: z.object({ apiVersion: z.string(), kind: z.string() }),
    pipeline: z.array(z.object({ functionRef: NameReference })).default([]),
  }),
});

interface InstalledKind {
  readonly resource: Resource<KubeObject>;
  /** The kind of package that installs such objects, and so the kind that their `OWNER_LABEL` refers to. */
  readonly installedBy: PackageKind;
}

/** The kinds that packages may contain. ManagedResourceDefinitions are listed because xfam takes Crossplane's over. */
export const INSTALLED_KINDS: readonly InstalledKind[] = [
  ...[CRDS, VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS, MRDS].map((resource) => ({
    resource,
    installedBy: 'Provider' as const,
  })),
  ...[
    XRDS,
    COMPOSITIONS,
    ACTIVATION_POLICIES,
    ...['Operation', 'CronOperation', 'WatchOperation'].map((kind) => crossplane('ops', 'v1alpha1', kind)),
  ].map((resource) => ({ resource, installedBy: 'Configuration' as const })),
];

/** The entry of `INSTALLED_KINDS` for this kind. Undefined for a kind that no package installs. */
export function findInstalledKind(kind: string): InstalledKind | undefined {
  return INSTALLED_KINDS.find(({ resource }) => resource.kind === kind);
}

/** Whether the object is a CRD or an XRD. Deleting either deletes users' objects too. */
export function isCrdOrXrd({ kind }: Pick<KubeObject, 'kind'>): boolean {
  return kind === CRD || kind === XRDS.kind;
}

export function isWebhookConfiguration({ kind }: Pick<KubeObject, 'kind'>): boolean {
  return kind.endsWith('WebhookConfiguration');
}
