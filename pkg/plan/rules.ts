// Which of a plan's new revisions an ActivationRule would keep waiting, as things stand.
import type { Requirement } from '../../apis/activation-rule.ts';
import { holdOn } from '../activation/enforcement.ts';
import { assess, type Observation } from '../activation/requirement.ts';
import { messageOf } from '../util/errors.ts';
import { revisionFor, takesOver, type Course } from './course.ts';
import { ofKind } from './kinds.ts';
import type { Notice } from './model.ts';
import { isCrossplane, type Scene } from './scene.ts';

/** Only warnings: waiting is what a rule is for, and what it waits for may be on its way. */
export async function ruleNotices(courses: readonly Course[], scene: Scene): Promise<Notice[]> {
  const rules = ofKind(scene.objects.values(), 'ActivationRule');
  const arriving = courses.filter(takesOver);
  if (rules.length === 0 || arriving.length === 0) return [];
  // Only a manager with the gate on gives a rule a status.
  const enforced =
    scene.gates.ActivationRules ||
    ofKind(scene.cluster.objects.values(), 'ActivationRule').some(({ status }) => status);
  if (!enforced || isCrossplane(scene)) {
    const message = 'ActivationRules hold nothing back unless xfam manages packages, with the gate ActivationRules on.';
    return [{ severity: 'note', code: 'RulesIgnored', message }];
  }
  const assessed = async (requirement: Requirement) => assess(requirement, await observe(requirement, scene));
  const standings = await Promise.all(
    rules.map(async (rule) => ({
      rule,
      assessments: await Promise.all(rule.spec.requires.map(assessed)),
      now: new Date(),
    })),
  );
  return arriving.flatMap((course): Notice[] => {
    const revision = revisionFor(course);
    const message = revision && holdOn(revision, standings);
    return message ? [{ severity: 'warning', code: 'WaitingForActivationRule', subject: course.key, message }] : [];
  });
}

async function observe({ apiVersion, kind, name, namespace }: Requirement, scene: Scene): Promise<Observation> {
  const { kube } = scene.cluster;
  try {
    const resource = (await kube?.discover(apiVersion))?.find((served) => served.kind === kind);
    const object = resource && (await kube?.objects(resource).get(name, { namespace: namespace ?? scene.namespace }));
    return object ? { state: 'found', object } : { state: 'missing', why: 'it does not exist' };
  } catch (error) {
    return { state: 'unknown', why: `it cannot be read: ${messageOf(error)}` };
  }
}
