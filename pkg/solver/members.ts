// The Providers that a ProviderFamily stands for, once its version is chosen.
import { z } from 'zod';
import {
  FAMILY_CHOICE,
  FamilySetting,
  MEMBERSHIP,
  SERVICE_PLACEHOLDER,
  type ProviderFamily,
} from '../../apis/family.ts';
import { apiVersionOf, isDeleting, type KubeObject } from '../../apis/kubernetes.ts';
import {
  ALLOW_UPGRADE,
  annotationOf,
  labelOf,
  MEMBER_LABEL,
  MIGRATE_STORAGE,
  stateAnnotations,
} from '../../apis/marks.ts';
import { PROVIDERS, type Provider } from '../../apis/package.ts';
import { splitReference, withVersion } from '../oci/reference.ts';
import { groupBy } from '../util/collections.ts';
import { hashOf } from '../util/hash.ts';
import { freeName } from './changes.ts';
import type { Identities } from './identity.ts';

const Choice = z.object({
  /** The hash of the spec that it was made for. */
  spec: z.string(),
  version: z.string(),
  /** The references of the members that the services depend on, such as the config provider. Dependencies first. */
  shared: z.array(z.string()),
});
export type Choice = z.infer<typeof Choice>;

const Membership = z.object({
  service: z.string().optional(),
  reference: z.string(),
  /** The settings and annotations that came from the family, so that they can go when it drops them. */
  settings: z.array(z.string()),
});
type Membership = z.infer<typeof Membership>;

/** Annotations that a user may put on the family instead of on each member. */
const HANDED_DOWN = [ALLOW_UPGRADE, MIGRATE_STORAGE];

export interface Member {
  /** Undefined for one that the services share. */
  readonly service?: string;
  /** As it is to be. */
  readonly provider: Provider;
  /** As it is, unless it has to be created. */
  readonly present?: Provider;
}

export interface Expansion {
  readonly version: string;
  /** Those that the services share come first. */
  readonly members: readonly Member[];
  /** Providers with the family's label that are members no longer. */
  readonly leaving: readonly Provider[];
  /** Why the family can change nothing, if so. */
  readonly conflict?: string;
}

export interface Surroundings {
  readonly providers: readonly Provider[];
  readonly families: readonly ProviderFamily[];
  readonly identities: Identities;
}

function recorded<T>(schema: z.ZodType<T>, object: KubeObject | undefined, key: string): T | undefined {
  try {
    return schema.parse(JSON.parse(annotationOf(object, key) ?? ''));
  } catch {
    return undefined;
  }
}

/** The last choice, whichever spec it was for. */
export function lastChoiceOf(family: ProviderFamily): Choice | undefined {
  return recorded(Choice, family, FAMILY_CHOICE);
}

/** The choice that holds for the present spec, if one was made. */
export function choiceOf(family: ProviderFamily): Choice | undefined {
  const choice = lastChoiceOf(family);
  return choice?.spec === hashOf(family.spec) ? choice : undefined;
}

export function membershipOf(provider: Provider | undefined): Membership | undefined {
  return recorded(Membership, provider, MEMBERSHIP);
}

export function repositoryOf({ spec }: ProviderFamily, service: string): string {
  return spec.package.replaceAll(SERVICE_PLACEHOLDER, service);
}

export function isMemberOf(provider: Provider, family: ProviderFamily): boolean {
  return labelOf(provider, MEMBER_LABEL) === family.metadata.name;
}

/** An existing Provider of a member's identity is adopted, whatever its name. */
export function expand(
  family: ProviderFamily,
  choice: Choice,
  { providers, families, identities }: Surroundings,
): Expansion {
  const { version, shared } = choice;
  const twins = groupBy(providers, ({ spec }) => identities.of(spec.package));
  const names = new Set(providers.map(({ metadata }) => metadata.name));
  const others = families.filter(({ metadata }) => metadata.name !== family.metadata.name);
  const members: Member[] = [];
  let conflict: string | undefined;

  for (const { service, reference } of [
    ...shared.map((it) => ({ service: undefined, reference: it })),
    ...family.spec.services.map((it) => ({ service: it, reference: withVersion(repositoryOf(family, it), version) })),
  ]) {
    const present = twins.get(identities.of(reference))?.toSorted((a, b) => byClaim(a, b, family))[0];
    const keeper = present && others.find((other) => keeps(other, present))?.metadata.name;
    if (present && keeper !== undefined) {
      // Families may share a config provider. It stays with the first, and the package manager judges its version.
      if (service === undefined) continue;
      conflict ??= `Provider ${present.metadata.name} is a member of ProviderFamily ${keeper}. Remove ${service} from one of the two.`;
      continue;
    }
    const name = present?.metadata.name ?? freeName(reference, (it) => names.has(it));
    names.add(name);
    members.push({ service, present, provider: memberProvider(family, name, { service, reference }, present) });
  }
  const kept = new Set(members.map(({ present }) => present));
  const leaving = providers.filter((provider) => isMemberOf(provider, family) && !kept.has(provider));
  return { version, members, leaving, conflict };
}

/** A member that is on its way out of one family is free to join another. */
function keeps(family: ProviderFamily, provider: Provider): boolean {
  const service = membershipOf(provider)?.service;
  const isWanted = service === undefined || family.spec.services.includes(service);
  return isMemberOf(provider, family) && isWanted && !isDeleting(family);
}

function byClaim(a: Provider, b: Provider, family: ProviderFamily): number {
  const age = ({ metadata }: Provider) => `${metadata.creationTimestamp ?? '9999'} ${metadata.name}`;
  return (
    Number(isDeleting(a)) - Number(isDeleting(b)) ||
    Number(isMemberOf(b, family)) - Number(isMemberOf(a, family)) ||
    (age(a) < age(b) ? -1 : 1)
  );
}

function memberProvider(
  family: ProviderFamily,
  name: string,
  { service, reference }: Omit<Membership, 'settings'>,
  present: Provider | undefined,
): Provider {
  const given = <T>(keys: readonly T[], valueOf: (key: T) => unknown) =>
    keys.flatMap((key) => (valueOf(key) === undefined ? [] : [[key, valueOf(key)] as const]));
  const settings = given(FamilySetting.options, (key) => family.spec[key]);
  const annotations = given(HANDED_DOWN, (key) => annotationOf(family, key));
  const before = membershipOf(present)?.settings ?? [];
  const own = (fields: object = {}) => Object.entries(fields).filter(([key]) => !before.includes(key));

  const image = present && isSameImage(present.spec.package, reference) ? present.spec.package : reference;
  const membership: Membership = {
    service,
    reference,
    settings: [...settings, ...annotations].map(([key]) => key),
  };
  return PROVIDERS.parse({
    ...present,
    apiVersion: apiVersionOf(PROVIDERS),
    kind: 'Provider',
    metadata: {
      ...present?.metadata,
      name,
      labels: { ...present?.metadata.labels, [MEMBER_LABEL]: family.metadata.name },
      annotations: {
        ...Object.fromEntries([...own(present?.metadata.annotations), ...annotations]),
        ...stateAnnotations({ [MEMBERSHIP]: JSON.stringify(membership) }),
      },
    },
    spec: { ...Object.fromEntries([...own(present?.spec), ...settings]), package: image },
  });
}

/** A digest that a user has put beside the very tag stays: taking it off would restart the pod. */
function isSameImage(present: string, wanted: string): boolean {
  const [one, other] = [splitReference(present), splitReference(wanted)];
  return (
    one.source === other.source && (other.digest === undefined ? one.tag === other.tag : one.digest === other.digest)
  );
}
