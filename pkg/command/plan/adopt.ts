// The ProviderFamilies that stand for a set of Providers as they are. Pure.
import { FAMILIES, FamilySetting, SERVICE_PLACEHOLDER } from '../../../apis/family.ts';
import { apiVersionOf } from '../../../apis/kubernetes.ts';
import { labelForm } from '../../../apis/names.ts';
import type { Provider } from '../../../apis/package.ts';
import { splitReference } from '../../client/oci/reference.ts';
import { releaseVersionOf } from '../../model/solver/constraint.ts';
import { groupBy } from '../../util/collections.ts';
import { canonicalJson, sameJson } from '../../util/hash.ts';
import { listOf } from '../../util/text.ts';
import { chosenSettings } from './pin.ts';

export interface Candidate {
  readonly provider: Provider;
  /** Its package's family label. */
  readonly family?: string;
  /** It came as a dependency, and a family finds such members by itself. */
  readonly isDependency?: boolean;
}

export interface Adoption {
  readonly families: readonly object[];
  /** What is left out, and what would change. */
  readonly remarks: readonly string[];
}

interface Part extends Candidate {
  readonly name: string;
  /** The repository, before and after its last slash. */
  readonly folder: string;
  readonly base: string;
  readonly tag?: string;
  readonly settings: Record<string, unknown>;
}

/** A family has one version and one set of settings, so of each it takes the largest group that shares them. */
export function familiesFor(candidates: readonly Candidate[]): Adoption {
  const parts = candidates.map(partOf);
  const isFit = ({ family, tag }: Part) => family !== undefined && releaseVersionOf(tag ?? '') !== undefined;
  const remarks = parts
    .filter((part) => !isFit(part))
    .map(({ name, family }) => `${name} is left out, as ${family ? 'its tag is no version' : 'it is of no family'}.`);
  const names = new Set<string>();
  const families = [...groupBy(parts.filter(isFit), ({ family, folder }) => `${family} ${folder}`).values()].flatMap(
    (circle) => {
      const services = circle.filter(({ base, family, isDependency }) => base !== family && !isDependency);
      const [chosen = []] = [...groupBy(services, likenessOf).values()].sort((a, b) => b.length - a.length);
      const [first] = chosen;
      if (!first) return [];
      remarks.push(...circle.flatMap((part) => remarkOn(part, first, services.includes(part)) ?? []));
      const prefix = prefixOf(chosen);
      const own = labelForm(first.family?.replace(/^provider-family-/, '') ?? '');
      const name = names.has(own) ? `${own}-${names.size + 1}` : own;
      names.add(name);
      const spec = {
        package: `${first.folder}/${prefix}${SERVICE_PLACEHOLDER}`,
        version: first.tag,
        services: [...new Set(chosen.map(({ base }) => base.slice(prefix.length)))].sort(),
        ...first.settings,
      };
      return [{ apiVersion: apiVersionOf(FAMILIES), kind: FAMILIES.kind, metadata: { name }, spec }];
    },
  );
  return { families, remarks };
}

function partOf(candidate: Candidate): Part {
  const { metadata, spec } = candidate.provider;
  const { source, tag } = splitReference(spec.package);
  const slash = source.lastIndexOf('/');
  const settings = Object.entries(chosenSettings(candidate.provider)).flatMap(([key, value]) => {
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

function likenessOf({ tag, settings }: Part): string {
  return canonicalJson([tag, settings]);
}

function remarkOn(part: Part, model: Part, isService: boolean): string | undefined {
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

/** `provider-aws-` in the family `provider-family-aws`, and else the words that all names begin with. */
function prefixOf(services: readonly Part[]): string {
  const words = services[0]?.base.split(/(?<=-)/) ?? [];
  const usual = `${services[0]?.family?.replace('-family-', '-')}-`;
  const shared = services.length > 1 ? words.map((_word, at) => words.slice(0, at).join('')).reverse() : [];
  return [usual, ...shared].find((prefix) => services.every(({ base }) => base.startsWith(prefix))) ?? '';
}
