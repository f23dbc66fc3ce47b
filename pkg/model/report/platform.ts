// What an accidental deletion leaves behind, and whether the deletion guard works. `status` and `doctor` both report these.
import { z } from 'zod';
import { GUARD_NAME } from '../../../apis/guard.ts';
import { isDeleting, type KubeObject, namesOf } from '../../../apis/kubernetes.ts';
import { annotationOf, isPaused, ON_DELETE } from '../../../apis/metadata.ts';
import { FUNCTIONS } from '../../../apis/package.ts';
import { groupBy } from '../../util/collections.ts';
import { count, listOf } from '../../util/text.ts';
import type { ClusterState } from '../state/cluster-state.ts';

/**
 * - `absent`: the cluster has no webhook configuration for the guard, as with a bare `xfam run`.
 * - `failing`: the API server gets no answer from the guard, and so refuses every guarded deletion.
 * - `untested`: the user lacks the permission that the test needs.
 */
export type GuardHealth =
  { readonly state: 'working' | 'absent' } | { readonly state: 'failing' | 'untested'; readonly cause: string };

/** A cluster-scoped managed resource and a namespaced one that manage the same external resource. */
export interface Twins {
  readonly external: string;
  readonly clusterScoped: KubeObject;
  readonly namespaced: KubeObject;
}

export interface PlatformFacts {
  readonly guard: GuardHealth;
  /** By the name of each Composition: the names of the Functions that its pipeline calls. */
  readonly functionCalls: ReadonlyMap<string, readonly string[]>;
  readonly terminatingProviderConfigs: readonly KubeObject[];
  readonly twins: readonly Twins[];
}

export interface PlatformFinding {
  readonly code:
    'DeletionGuard' | 'MissingFunction' | 'DuplicateFunction' | 'TerminatingProviderConfig' | 'ManagedTwice';
  readonly subject: string;
  readonly severity: 'problem' | 'warning';
  readonly summary: string;
  readonly cause: string;
  readonly remedy: string;
}

export function platformFindings(state: ClusterState, facts: PlatformFacts): PlatformFinding[] {
  const twinsByKind = groupBy(facts.twins, ({ clusterScoped }) => `${clusterScoped.kind} ${clusterScoped.apiVersion}`);
  return [
    ...(facts.guard.state === 'failing' ? [failingGuardFinding(facts.guard.cause)] : []),
    ...missingFunctionFindings(state, facts.functionCalls),
    ...duplicateFunctionFindings(state, facts.functionCalls),
    ...facts.terminatingProviderConfigs.map(terminatingProviderConfigFinding),
    ...[...twinsByKind.values()].flatMap(twinFindings),
  ];
}

function failingGuardFinding(cause: string): PlatformFinding {
  return {
    code: 'DeletionGuard',
    subject: GUARD_NAME,
    severity: 'problem',
    summary: 'The deletion guard does not answer, so even unused packages and definitions cannot be deleted.',
    cause: `A test request failed: ${cause}.`,
    remedy: `Check that a pod of xfam's manager is ready, and that no firewall or NetworkPolicy keeps the API server from the port of Service ${GUARD_NAME}. Until then, the annotation ${ON_DELETE}=Delete lets a deletion through unchecked.`,
  };
}

function missingFunctionFindings(state: ClusterState, calls: PlatformFacts['functionCalls']): PlatformFinding[] {
  const installed = namesOf(state.list(FUNCTIONS));
  const missing = [...calls].flatMap(([composition, names]) =>
    names.filter((name) => !installed.includes(name)).map((name) => ({ composition, name })),
  );
  return [...groupBy(missing, ({ name }) => name)].map(([name, callers]) => {
    const compositions = [...new Set(callers.map(({ composition }) => composition))];
    const renamed = installed.find((other) => other.endsWith(`-${name}`));
    return {
      code: 'MissingFunction',
      subject: name,
      severity: 'problem',
      summary: `Function ${name} is not installed, so the composites of ${count(compositions.length, 'Composition')} cannot be reconciled: ${listOf(compositions)}.`,
      cause: renamed
        ? `A Composition calls a Function by its name, and ${renamed} has another. Crossplane installs a missing dependency under such a name.`
        : 'It was deleted, or never applied.',
      remedy: `If it was deleted by mistake, revert that change. Otherwise install Function ${name}, or change the functionRef of those Compositions.`,
    };
  });
}

/** After a pruned Function is restored, the copy that Crossplane installed meanwhile is still there. */
function duplicateFunctionFindings(state: ClusterState, calls: PlatformFacts['functionCalls']): PlatformFinding[] {
  const { identities } = state;
  const called = new Set([...calls.values()].flat());
  const functions = state.list(FUNCTIONS).filter((pkg) => !isDeleting(pkg));
  const copies = [...groupBy(functions, ({ spec }) => identities.of(spec.package)).values()];
  return copies
    .filter((group) => group.length > 1)
    .map((group) => {
      const names = namesOf(group).sort();
      const spare = names.filter((name) => !called.has(name));
      return {
        code: 'DuplicateFunction',
        subject: names.join(', '),
        severity: 'problem',
        summary: `Functions ${listOf(names)} install the same package, which stops Crossplane from resolving dependencies.`,
        cause:
          'Crossplane installs its own copy of a Function that a Configuration needs whenever that Function is missing.',
        remedy:
          spare.length > 0 && spare.length < names.length
            ? `Keep ${listOf(names.filter((name) => called.has(name)))}, which Compositions call. No Composition calls ${listOf(spare)}, which can be deleted.`
            : 'Keep the Function that you declared, and have every Composition call it by that name. Then delete the other.',
      };
    });
}

function terminatingProviderConfigFinding(config: KubeObject): PlatformFinding {
  const { kind, apiVersion, metadata } = config;
  const target = `${kind.toLowerCase()}.${apiVersion.split('/')[0]} ${metadata.name}`;
  const flags = metadata.namespace ? ` -n ${metadata.namespace}` : '';
  return {
    code: 'TerminatingProviderConfig',
    subject: describeObject(config),
    severity: 'warning',
    summary: `${describeObject(config)} (${apiVersion}) has been terminating since ${metadata.deletionTimestamp}.`,
    cause:
      'Its provider keeps it while managed resources use it, and it disappears with the last of them, even if Git has it again.',
    remedy: `If it was deleted by mistake, restore its manifest, run kubectl patch ${target}${flags} --type=merge -p '{"metadata":{"finalizers":null}}' and apply the manifest at once; the resources are not touched. Otherwise, move those resources to another ProviderConfig.`,
  };
}

/** One finding for all the twins of one kind. */
function twinFindings([first, ...others]: readonly Twins[]): PlatformFinding[] {
  if (!first) return [];
  const more = others.length > 0 ? ` The same holds for ${count(others.length, 'more pair')} of this kind.` : '';
  return [
    {
      code: 'ManagedTwice',
      subject: describeObject(first.clusterScoped),
      severity: 'warning',
      summary: `${describeObject(first.clusterScoped)} and the namespaced ${describeObject(first.namespaced)} both manage ${first.external}.${more}`,
      cause:
        'Unless their ProviderConfigs name different accounts, each overwrites the changes of the other, and deleting either deletes the external resource.',
      remedy:
        'Set spec.managementPolicies to [Observe] on the one that you do not want to keep. Only then is it safe to remove that one.',
    },
  ];
}

function describeObject({ kind, metadata }: KubeObject): string {
  return `${kind} ${metadata.namespace ? `${metadata.namespace}/` : ''}${metadata.name}`;
}

const ManagedResource = z.object({
  spec: z
    .object({
      managementPolicies: z.array(z.string()).default(['*']),
      forProvider: z
        .object({
          region: z.string().optional().catch(undefined),
          project: z.string().optional().catch(undefined),
          resourceGroupName: z.string().optional().catch(undefined),
          manifest: z
            .object({ kind: z.string(), metadata: z.object({ name: z.string(), namespace: z.string().optional() }) })
            .optional()
            .catch(undefined),
        })
        .optional(),
    })
    .prefault({}),
});

/**
 * Names the external resource that a managed resource writes to, in words that are equal for twins. Undefined if it
 * only observes, is paused or has no external name yet. An Object of provider-kubernetes is known by its manifest.
 */
export function describeExternalResource(object: KubeObject): string | undefined {
  const spec = ManagedResource.safeParse(object).data?.spec;
  if (!spec || isPaused(object) || spec.managementPolicies.every((policy) => policy === 'Observe')) return undefined;
  const { manifest, region, project, resourceGroupName } = spec.forProvider ?? {};
  if (manifest) return describeObject({ apiVersion: '', ...manifest });
  const name = annotationOf(object, 'crossplane.io/external-name');
  return name && [name, region, project, resourceGroupName].filter(Boolean).join(' in ');
}
