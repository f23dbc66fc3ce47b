// Puts the Providers that ProviderFamilies stand for among a plan's objects, as the family controller would.
import type { ProviderFamily } from '../../apis/family.ts';
import { isDeleting } from '../../apis/kubernetes.ts';
import { annotationOf, ON_DELETE } from '../../apis/marks.ts';
import { keyOf, type Provider } from '../../apis/package.ts';
import type { Problem } from '../../apis/reasons.ts';
import { expandFamily } from '../cluster/family.ts';
import { blockingFindings } from '../lifecycle/admission.ts';
import { isMemberOf, type Expansion } from '../solver/members.ts';
import { messageOf } from '../util/errors.ts';
import type { Course, Examine } from './course.ts';
import type { Edit } from './edits.ts';
import { idOf, ofKind, type Declared } from './kinds.ts';
import type { Notice } from './model.ts';
import type { Departure } from './removals.ts';
import type { Scene } from './scene.ts';
import type { Goal } from './wait.ts';

export interface Families {
  /** The scene's objects, with every member as it is to be. */
  readonly objects: Map<string, Declared>;
  /** By key, for each member of a family that the files declare. */
  readonly reasons: Map<string, string>;
  /** By key: the members that their family will not write, as one of them does not pass the check. */
  readonly withheld: Map<string, Problem>;
  readonly departures: Departure[];
  readonly notices: Notice[];
  readonly goals: Goal[];
}

export async function familiesOf(
  scene: Scene,
  declared: readonly string[],
  edits: readonly Edit[],
  examine: Examine,
): Promise<Families> {
  const found: Families = {
    objects: new Map(scene.objects),
    reasons: new Map(),
    withheld: new Map(),
    departures: [],
    notices: [],
    goals: [],
  };
  const providers = () => ofKind(found.objects.values(), 'Provider');
  const families = ofKind(scene.objects.values(), 'ProviderFamily');
  const leave = (family: ProviderFamily, members: readonly Provider[]) => {
    if (annotationOf(family, ON_DELETE) === 'Orphan') return;
    for (const pkg of members)
      found.departures.push({ pkg, reason: `left family ${family.metadata.name}`, by: 'family' });
    found.notices.push(
      ...members.filter((pkg) => declared.includes(keyOf(pkg))).map((pkg) => declaredMemberNotice(pkg, family)),
    );
  };

  for (const family of ofKind(
    edits.flatMap(({ action, object }) => (action === 'delete' ? object : [])),
    'ProviderFamily',
  )) {
    found.goals.push({ id: idOf(family), state: 'gone' });
    leave(
      family,
      providers().filter((pkg) => isMemberOf(pkg, family)),
    );
  }
  for (const family of families.filter((one) => declared.includes(idOf(one)) && !isDeleting(one))) {
    const around = { providers: providers(), families, identities: scene.identities };
    const expansion = await expandFamily(family, around, scene.source).catch(messageOf);
    const flaw = typeof expansion === 'string' ? expansion : expansion.conflict;
    if (typeof expansion === 'string' || flaw !== undefined) {
      found.notices.push({ severity: 'hold', code: 'FamilyUnresolved', subject: idOf(family), message: flaw ?? '' });
    } else if (await addMembers(family, expansion, found, examine)) {
      leave(family, expansion.leaving);
      if (family.spec.revisionActivationPolicy !== 'Manual') found.goals.push({ id: idOf(family), state: 'healthy' });
    }
  }
  return found;
}

/** Resolves to whether every member passes the check. Until then, the family changes none. */
async function addMembers(
  family: ProviderFamily,
  { members }: Expansion,
  found: Families,
  examine: Examine,
): Promise<boolean> {
  const moving = members.filter(({ provider, present }) => provider.spec.package !== present?.spec.package);
  const courses = await Promise.all(moving.map(({ provider }) => examine(provider)));
  const culprit = courses.find(ownProblem);
  for (const { provider, present } of members) {
    const key = keyOf(provider);
    const course = courses.find((one) => one.key === key);
    found.reasons.set(key, `family ${family.metadata.name}`);
    found.objects.set(key, culprit && !course && present ? present : provider);
    if (!culprit || !course) continue;
    const message = `its family changes no member until ${culprit.pkg.metadata.name} passes the check.`;
    found.withheld.set(key, ownProblem(course) ?? { reason: 'WaitingForDependencies', message });
  }
  return culprit === undefined;
}

/** A family holds for xfam's reasons even beside Crossplane. */
function ownProblem({ problem, risk, pkg, content, check }: Course): Problem | undefined {
  return problem ?? (blockingFindings(pkg, content?.digest ?? '', check?.findings ?? []).length > 0 ? risk : undefined);
}

function declaredMemberNotice(pkg: Provider, { metadata }: ProviderFamily): Notice {
  const message = `the files declare it, but ProviderFamily ${metadata.name} would delete it as a former member. Annotate the family xfam.dev/on-delete=Orphan first.`;
  return { severity: 'refusal', code: 'KeptByFamily', subject: keyOf(pkg), message };
}
