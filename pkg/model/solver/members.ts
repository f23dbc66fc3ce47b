// Works out which Providers a ProviderFamily should have, once its version is chosen.
import { basename } from 'node:path/posix';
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
  SLEEP_AFTER,
  ALLOW_UPGRADE,
  CANARY,
  ROLLOUT_STEPS,
  TRIAL_TOLERANCE,
  TRIAL_WAIT,
  annotationOf,
  parseJsonAnnotation,
  labelOf,
  MEMBER_LABEL,
  MIGRATE_STORAGE,
  stateAnnotations,
} from '../../../apis/metadata.ts';
import { type Provider, providerKey, PROVIDERS } from '../../../apis/package.ts';
import { packageNameOf, type Revision } from '../../../apis/revision.ts';
import { sourceOf, splitReference, withVersion } from '../../client/oci/reference.ts';
import { groupBy } from '../../util/collections.ts';
import { hashOf } from '../../util/hash.ts';
import type { ClusterState } from '../state/cluster-state.ts';
import { unusedPackageName } from './changes.ts';

const Membership = z.object({
  /** The UID of the family that last wrote the member. A family that was restored from a backup has another UID. */
  family: z.string().optional(),
  service: z.string().optional(),
  reference: z.string(),
  /**
   * The names of the spec fields and annotations that the family set, so that they are removed when the family drops
   * them.
   */
  settings: z.array(z.string()),
});
type Membership = z.infer<typeof Membership>;

/** Annotations that a user may put on the family instead of on each member. */
const INHERITED_ANNOTATIONS = [ALLOW_UPGRADE, MIGRATE_STORAGE];

export interface Member {
  /** The entry of spec.services. Undefined for a shared member, such as the config provider. */
  readonly service?: string;
  /** The Provider as the family wants it. */
  readonly provider: Provider;
  /** The Provider in the cluster. Undefined if it has to be created. */
  readonly present?: Provider;
}

export interface Expansion {
  readonly version: string;
  /** Shared members come before services. */
  readonly members: readonly Member[];
  /** Providers with the family's label that are members no longer. */
  readonly leaving: readonly Provider[];
  /** Set if a service belongs to another family. The family then changes no member. */
  readonly conflict?: string;
}

/**
 * The version that was last chosen for the family, even if its spec has changed since. It is stored twice, because
 * `kubectl replace` removes the annotation and a restore removes the status.
 */
export function lastChoice(family: ProviderFamily): VersionChoice | undefined {
  return parseJsonAnnotation(family, FAMILY_CHOICE, VersionChoice) ?? family.status?.choice;
}

/**
 * The version that was chosen for the family's current spec. Undefined if the spec has changed since the last choice.
 */
export function currentChoice(family: ProviderFamily): VersionChoice | undefined {
  const choice = lastChoice(family);
  return choice?.spec === hashOf(family.spec) ? choice : undefined;
}

/** Parses the annotation in which a family records what it has set on a member. */
export function readMembership(provider: Provider | undefined): Membership | undefined {
  return parseJsonAnnotation(provider, MEMBERSHIP, Membership);
}

export function serviceRepository({ spec }: ProviderFamily, service: string): string {
  return spec.package.replaceAll(SERVICE_PLACEHOLDER, service);
}

export function isMemberOf(provider: Provider, family: ProviderFamily): boolean {
  return labelOf(provider, MEMBER_LABEL) === family.metadata.name;
}

/**
 * Lists the Providers that the family should have at the chosen version, and its former members. An existing Provider
 * of a member's package is adopted, whatever its name.
 */
export function expandMembers(family: ProviderFamily, choice: VersionChoice, state: ClusterState): Expansion {
  const [providers, families, identities] = [state.list(PROVIDERS), state.list(FAMILIES), state.identities];
  const { version, shared } = choice;
  const providersByIdentity = groupBy(providers, ({ spec }) => identities.of(spec.package));
  const names = new Set(providers.map(({ metadata }) => metadata.name));
  const others = families.filter(({ metadata }) => metadata.name !== family.metadata.name);
  const ownMembers = providers.filter((provider) => isMemberOf(provider, family));
  const members: Member[] = [];
  let conflict: string | undefined;

  for (const { service, reference } of [
    ...shared.map((it) => ({ service: undefined, reference: it })),
    ...family.spec.services.map((it) => ({
      service: it,
      reference: withVersion(serviceRepository(family, it), version),
    })),
  ]) {
    const present =
      providersByIdentity.get(identities.of(reference))?.toSorted((a, b) => byAdoptionOrder(a, b, family))[0] ??
      ownMembers.find((member) => fillsSamePlace(member, { service, reference }));
    const otherFamily = present && others.find((other) => stillWantsMember(other, present))?.metadata.name;
    if (present && otherFamily !== undefined) {
      // Families may share a config provider. It stays a member of the first family, and the solver checks its version
      // for the others.
      if (service === undefined) continue;
      conflict ??= `Provider ${present.metadata.name} is a member of ProviderFamily ${otherFamily}. Remove ${service} from one of the two.`;
      continue;
    }
    const remembered = choice.names?.[sourceOf(reference)];
    const name =
      present?.metadata.name ??
      (remembered && !names.has(remembered) ? remembered : unusedPackageName(reference, (it) => names.has(it)));
    names.add(name);
    const earlier = present ?? providerFromRevision(state.committedRevision(providerKey(name)));
    members.push({ service, present, provider: renderMember(family, name, { service, reference }, earlier) });
  }
  const kept = new Set(members.map(({ present }) => present));
  const leaving = ownMembers.filter((provider) => !kept.has(provider));
  return { version, members, leaving, conflict };
}

/**
 * True if `member` is the same service, or a shared member with the same repository name. When spec.package moves to
 * another publisher, such a member is repointed in place and keeps its CRDs.
 */
function fillsSamePlace(member: Provider, { service, reference }: Omit<Membership, 'settings'>): boolean {
  const isSameName = basename(sourceOf(member.spec.package)) === basename(sourceOf(reference));
  return readMembership(member)?.service === service && (service !== undefined || isSameName);
}

/**
 * Rebuilds a deleted Provider's spec from its revision that still runs, so that the member is recreated with the same
 * settings.
 */
export function providerFromRevision(revision: Revision | undefined): Provider | undefined {
  const spec = { ...revision?.spec, package: revision?.spec.image };
  return (
    revision &&
    PROVIDERS.parse({
      apiVersion: apiVersionOf(PROVIDERS),
      kind: 'Provider',
      metadata: { name: packageNameOf(revision) },
      spec,
    })
  );
}

/** True if the Provider is a member that `family` still lists. Otherwise another family may adopt it. */
function stillWantsMember(family: ProviderFamily, provider: Provider): boolean {
  const service = readMembership(provider)?.service;
  const isWanted = service === undefined || family.spec.services.includes(service);
  return isMemberOf(provider, family) && isWanted && !isDeleting(family);
}

/**
 * Orders duplicate Providers for adoption: those that are not being deleted, then existing members, then the oldest.
 */
function byAdoptionOrder(a: Provider, b: Provider, family: ProviderFamily): number {
  const age = ({ metadata }: Provider) => `${metadata.creationTimestamp ?? '9999'} ${metadata.name}`;
  return (
    Number(isDeleting(a)) - Number(isDeleting(b)) ||
    Number(isMemberOf(b, family)) - Number(isMemberOf(a, family)) ||
    (age(a) < age(b) ? -1 : 1)
  );
}

/** Builds a member's Provider: the `present` object with the family's image, label, settings and annotations. */
function renderMember(
  family: ProviderFamily,
  name: string,
  { service, reference }: Omit<Membership, 'settings'>,
  present: Provider | undefined,
): Provider {
  const given = <T>(keys: readonly T[], valueOf: (key: T) => unknown) =>
    keys.flatMap((key) => (valueOf(key) === undefined ? [] : [[key, valueOf(key)] as const]));
  const settings = given(FamilySetting.options, (key) => family.spec[key]);
  const { steps, canary, wait, tolerance } = family.spec.rollout ?? {};
  const fromSpec = new Map([
    [ROLLOUT_STEPS, steps === false ? 'false' : undefined],
    [CANARY, canary !== undefined && canary === service ? 'true' : undefined],
    [TRIAL_WAIT, wait],
    [TRIAL_TOLERANCE, tolerance],
    [SLEEP_AFTER, family.spec.sleepAfter ?? annotationOf(family, SLEEP_AFTER)],
  ]);
  const annotations = given([...INHERITED_ANNOTATIONS, ...fromSpec.keys()], (key) =>
    fromSpec.has(key) ? fromSpec.get(key) : annotationOf(family, key),
  );
  const before = readMembership(present)?.settings ?? [];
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

/**
 * True if `present` names the wanted tag or digest. A digest that a user added to the tag is kept, as removing it would
 * restart the pod.
 */
function isSameImage(present: string, wanted: string): boolean {
  const [one, other] = [splitReference(present), splitReference(wanted)];
  return (
    one.source === other.source && (other.digest === undefined ? one.tag === other.tag : one.digest === other.digest)
  );
}
