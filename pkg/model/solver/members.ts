// The Providers that a ProviderFamily stands for, once its version is chosen.
import { z } from 'zod';
import {
  FAMILIES,
  FAMILY_CHOICE,
  FamilySetting,
  MEMBERSHIP,
  type ProviderFamily,
  SERVICE_PLACEHOLDER,
  VersionChoice,
} from '../../../apis/family.ts';
import { apiVersionOf, isDeleting } from '../../../apis/kubernetes.ts';
import {
  ALLOW_UPGRADE,
  annotationOf,
  jsonAnnotationOf,
  labelOf,
  MEMBER_LABEL,
  MIGRATE_STORAGE,
  stateAnnotations,
} from '../../../apis/metadata.ts';
import { type Provider, providerKey, PROVIDERS } from '../../../apis/package.ts';
import type { Revision } from '../../../apis/revision.ts';
import { sourceOf, splitReference, withVersion } from '../../client/oci/reference.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { groupBy } from '../../util/collections.ts';
import { hashOf } from '../../util/hash.ts';
import { freeName } from './changes.ts';

const Membership = z.object({
  /** The UID of the family that last had it as a member. A restored family has another. */
  family: z.string().optional(),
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

/** The last choice, whichever spec it was for. `kubectl replace` takes the annotation, and a restore the status. */
export function lastChoiceOf(family: ProviderFamily): VersionChoice | undefined {
  return jsonAnnotationOf(family, FAMILY_CHOICE, VersionChoice) ?? family.status?.choice;
}

/** The choice that holds for the present spec, if one was made. */
export function choiceOf(family: ProviderFamily): VersionChoice | undefined {
  const choice = lastChoiceOf(family);
  return choice?.spec === hashOf(family.spec) ? choice : undefined;
}

export function membershipOf(provider: Provider | undefined): Membership | undefined {
  return jsonAnnotationOf(provider, MEMBERSHIP, Membership);
}

export function repositoryOf({ spec }: ProviderFamily, service: string): string {
  return spec.package.replaceAll(SERVICE_PLACEHOLDER, service);
}

export function isMemberOf(provider: Provider, family: ProviderFamily): boolean {
  return labelOf(provider, MEMBER_LABEL) === family.metadata.name;
}

/** An existing Provider of a member's identity is adopted, whatever its name. */
export function expand(family: ProviderFamily, choice: VersionChoice, state: ClusterState): Expansion {
  const [providers, families, identities] = [state.list(PROVIDERS), state.list(FAMILIES), state.identities];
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
    const present = twins.get(identities.of(reference))?.toSorted((a, b) => byPrecedence(a, b, family))[0];
    const otherFamily = present && others.find((other) => keeps(other, present))?.metadata.name;
    if (present && otherFamily !== undefined) {
      // Families may share a config provider. It stays with the first, and the package manager judges its version.
      if (service === undefined) continue;
      conflict ??= `Provider ${present.metadata.name} is a member of ProviderFamily ${otherFamily}. Remove ${service} from one of the two.`;
      continue;
    }
    const remembered = choice.names?.[sourceOf(reference)];
    const name =
      present?.metadata.name ??
      (remembered && !names.has(remembered) ? remembered : freeName(reference, (it) => names.has(it)));
    names.add(name);
    const earlier = present ?? outlivedBy(state.committedRevision(providerKey(name)));
    members.push({ service, present, provider: memberProvider(family, name, { service, reference }, earlier) });
  }
  const kept = new Set(members.map(({ present }) => present));
  const leaving = providers.filter((provider) => isMemberOf(provider, family) && !kept.has(provider));
  return { version, members, leaving, conflict };
}

/** A Provider that is gone while its revision runs on comes back with the settings of that revision. */
function outlivedBy(revision: Revision | undefined): Provider | undefined {
  const spec = { ...revision?.spec, package: revision?.spec.image };
  return revision && PROVIDERS.parse({ apiVersion: '', kind: 'Provider', metadata: { name: '' }, spec });
}

/** A member that is on its way out of one family is free to join another. */
function keeps(family: ProviderFamily, provider: Provider): boolean {
  const service = membershipOf(provider)?.service;
  const isWanted = service === undefined || family.spec.services.includes(service);
  return isMemberOf(provider, family) && isWanted && !isDeleting(family);
}

function byPrecedence(a: Provider, b: Provider, family: ProviderFamily): number {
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
    family: family.metadata.uid,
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
