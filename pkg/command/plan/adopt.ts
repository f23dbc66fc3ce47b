// Builds the ProviderFamilies that would take over a set of Providers without changing them. Pure.
import { FAMILIES, FamilySetting, SERVICE_PLACEHOLDER } from '../../../apis/family.ts';
import { apiVersionOf } from '../../../apis/kubernetes.ts';
import { labelOf, MANAGED_LABEL } from '../../../apis/metadata.ts';
import { toDnsLabel } from '../../../apis/names.ts';
import type { Provider } from '../../../apis/package.ts';
import { splitReference } from '../../client/oci/reference.ts';
import { parseReleaseTag } from '../../model/solver/constraint.ts';
import { groupBy } from '../../util/collections.ts';
import { canonicalJson, sameJson } from '../../util/hash.ts';
import { listOf } from '../../util/text.ts';
import { nonDefaultSettings } from './pin.ts';

export interface Candidate {
  readonly provider: Provider;
  /** The provider-family label of the Provider's package. */
  readonly family?: string;
  /**
   * True if it was installed as a dependency. A family adds its dependencies itself, so these are not listed as
   * services.
   */
  readonly isDependency?: boolean;
  /** True if xfam has taken it over from Crossplane, whether or not it has the label itself. */
  readonly isHandedOver?: boolean;
}

export interface Adoption {
  readonly families: readonly object[];
  /** Sentences on the Providers that are left out, or that the family would change. */
  readonly remarks: readonly string[];
}

interface ParsedCandidate extends Candidate {
  readonly name: string;
  /** The repository, before and after its last slash. */
  readonly folder: string;
  readonly base: string;
  readonly tag?: string;
  readonly settings: Record<string, unknown>;
}

/**
 * Builds one ProviderFamily for each family label and publisher. A family has one version and one set of settings, so
 * its services are the largest group of Providers that agree on both.
 */
export function buildFamilies(candidates: readonly Candidate[]): Adoption {
  const parts = candidates.map(parseCandidate);
  const canBeMember = ({ family, tag }: ParsedCandidate) =>
    family !== undefined && parseReleaseTag(tag ?? '') !== undefined;
  const remarks = parts
    .filter((part) => !canBeMember(part))
    .map(
      ({ name, family }) =>
        `${name} is left out, as ${family ? 'its tag is no version' : 'its package has no family label'}.`,
    );
  const names = new Set<string>();
  const families = [
    ...groupBy(parts.filter(canBeMember), ({ family, folder }) => `${family} ${folder}`).values(),
  ].flatMap((sameFamily) => {
    const services = sameFamily.filter(({ base, family, isDependency }) => base !== family && !isDependency);
    const [chosen = []] = [...groupBy(services, versionAndSettingsKey).values()].sort((a, b) => b.length - a.length);
    const [first] = chosen;
    if (!first) return [];
    remarks.push(...sameFamily.flatMap((part) => describeDifference(part, first, services.includes(part)) ?? []));
    const prefix = commonServicePrefix(chosen);
    const own = toDnsLabel(first.family?.replace(/^provider-family-/, '') ?? '');
    const name = names.has(own) ? `${own}-${names.size + 1}` : own;
    names.add(name);
    const managed = managedLabel(sameFamily);
    const spec = {
      package: `${first.folder}/${prefix}${SERVICE_PLACEHOLDER}`,
      version: first.tag,
      services: [...new Set(chosen.map(({ base }) => base.slice(prefix.length)))].sort(),
      ...first.settings,
    };
    return [
      {
        apiVersion: apiVersionOf(FAMILIES),
        kind: FAMILIES.kind,
        metadata: { name, ...(managed && { labels: { [MANAGED_LABEL]: managed } }) },
        spec,
      },
    ];
  });
  return { families, remarks };
}

/** The family's value of `xfam.dev/managed`. One labelled Provider has xfam manage its whole family. */
function managedLabel(candidates: readonly Candidate[]): string | undefined {
  const values = candidates.map(({ provider }) => labelOf(provider, MANAGED_LABEL));
  if (values.includes('true')) return 'true';
  if (values.includes('false')) return 'false';
  return candidates.some(({ isHandedOver }) => isHandedOver) ? 'true' : undefined;
}

/** Splits a Provider's reference, and picks the non-default settings that a ProviderFamily can carry. */
function parseCandidate(candidate: Candidate): ParsedCandidate {
  const { metadata, spec } = candidate.provider;
  const { source, tag } = splitReference(spec.package);
  const slash = source.lastIndexOf('/');
  const settings = Object.entries(nonDefaultSettings(candidate.provider)).flatMap(([key, value]) => {
    if (!FamilySetting.safeParse(key).success) return [];
    return [[key, key === 'runtimeConfigRef' ? { name: spec.runtimeConfigRef.name } : value] as const];
  });
  return {
    ...candidate,
    name: metadata.name,
    folder: source.slice(0, slash),
    base: source.slice(slash + 1),
    tag,
    settings: Object.fromEntries(settings),
  };
}

function versionAndSettingsKey({ tag, settings }: ParsedCandidate): string {
  return canonicalJson([tag, settings]);
}

/** Says how a Provider differs from `model`, whose version and settings the family takes. Undefined if it does not. */
function describeDifference(part: ParsedCandidate, model: ParsedCandidate, isService: boolean): string | undefined {
  const { name, tag, settings, provider } = part;
  const differences = [
    ...(tag === model.tag ? [] : [`version (${tag}, not ${model.tag})`]),
    ...Object.keys({ ...settings, ...model.settings }).filter((key) => !sameJson(settings[key], model.settings[key])),
  ];
  if (differences.length === 0) {
    return provider.spec.package.includes('@')
      ? `${name} keeps its digest, but the family names only a tag.`
      : undefined;
  }
  return isService
    ? `${name} is left out, as it differs from ${model.name} in ${listOf(differences)}. Keep its Provider.`
    : `${name} differs from the services in ${listOf(differences)}. As a member it takes what the family says.`;
}

/**
 * The text before `{service}`: `provider-aws-` for `provider-family-aws`, or else the words that all names start with.
 */
function commonServicePrefix(services: readonly ParsedCandidate[]): string {
  const words = services[0]?.base.split(/(?<=-)/) ?? [];
  const usual = `${services[0]?.family?.replace('-family-', '-')}-`;
  const shared = services.length > 1 ? words.map((_word, at) => words.slice(0, at).join('')).reverse() : [];
  return [usual, ...shared].find((prefix) => services.every(({ base }) => base.startsWith(prefix))) ?? '';
}
