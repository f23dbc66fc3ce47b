// What a user has to know about a forecast, beyond its figures.
import { ON_DELETE } from '../../apis/marks.ts';
import { keyOf } from '../../apis/package.ts';
import type { Problem } from '../../apis/reasons.ts';
import { describeFindings, droppedFindings, type Finding } from '../crd/findings.ts';
import { migratable } from '../lifecycle/admission.ts';
import { skippedWarnings } from '../lifecycle/dependencies.ts';
import { isDigest, sourceOf, splitReference } from '../oci/reference.ts';
import { exclusionsOf } from '../rbac/membership.ts';
import { listOf } from '../util/text.ts';
import { isTriedAnyway, servingAfter, takesOver, type Course } from './course.ts';
import type { Forecast } from './forecast.ts';
import type { CrdChange, Notice, Totals } from './model.ts';
import { describeObjects, type Removal } from './removals.ts';
import { isCrossplane, type Scene } from './scene.ts';

/** The summary's lines on schemas and rollback already say these. */
const IN_THE_SUMMARY: readonly Finding['code'][] = ['SchemaChanged', 'Irreversible', 'ValidationAdded'];

/** `concerns` says whether the files bear on a package. Trouble that another one has anyway blocks nothing. */
export function packageNotices(
  forecast: Forecast,
  crds: readonly CrdChange[],
  concerns: (key: string) => boolean,
  scene: Scene,
): Notice[] {
  const { courses, removals, resolution } = forecast;
  const notices = [
    ...courses.flatMap((course) => [...problemNotices(course, scene), ...findingNotices(course, crds)]),
    ...removals.flatMap((removal) => removalNotices(removal, scene)),
  ].map((notice): Notice =>
    concerns(notice.subject ?? '')
      ? notice
      : { ...notice, severity: 'warning', message: `as before, ${notice.message}` },
  );

  const remarks = courses.filter(takesOver).flatMap(({ key, content }) => {
    const functions = isCrossplane(scene) ? [] : skippedWarnings(resolution.outcomes.get(key) ?? { state: 'unknown' });
    return [...(content?.warnings ?? []), ...functions].map((message): Notice => ({
      severity: 'note',
      code: 'PartSkipped',
      subject: key,
      message,
    }));
  });
  const unneeded = resolution.unneeded.filter((key) => courses.some((course) => course.key === key));
  return [
    ...notices,
    ...exclusionNotices(courses, scene).filter(({ subject = '' }) => concerns(subject)),
    ...(isCrossplane(scene) ? pinNotices(courses) : []),
    ...remarks,
    ...(removals.length > 0 ? unneeded : []).map((subject): Notice => ({
      severity: 'note',
      code: 'Unneeded',
      subject,
      message: 'it stays, although nothing needs it any more.',
    })),
  ];
}

function problemNotices(course: Course, scene: Scene): Notice[] {
  const { key: subject, problem, risk, heading, serving } = course;
  const notice = (severity: Notice['severity'], { reason, message }: Problem, sequel = ''): Notice[] => [
    { severity, code: reason, subject, message: `${message.replace(/\.?$/, '.')} ${sequel}`.trimEnd() },
  ];
  if (risk && !problem) {
    const sequel = heading === 'stage' ? 'This counts once it is activated.' : 'Crossplane goes on regardless.';
    return notice('warning', risk, sequel);
  }
  if (!problem) return [];
  if (!isTriedAnyway(course, scene)) return notice('hold', problem);
  const stops = serving && heading !== 'stay' ? ' stops the running pod and' : '';
  return notice('warning', problem, `Crossplane does not hold this: it${stops} leaves a package unhealthy.`);
}

function findingNotices(course: Course, crds: readonly CrdChange[]): Notice[] {
  if (!takesOver(course)) return [];
  const { key: subject, pkg, check, risk } = course;
  const kept = crds.filter((crd) => crd.action === 'keep' && crd.package === subject);
  const dropped = droppedFindings(
    new Map(kept.map(({ name, objects = 0 }) => [name, objects === 'unknown' ? { unknown: '' } : objects])),
  );
  const findings = [...(check?.findings ?? []), ...dropped];
  const migrations = migratable(pkg, findings);
  const warnings = findings.filter(({ severity, code }) => severity === 'warning' && !IN_THE_SUMMARY.includes(code));
  const overridden = risk ? [] : findings.filter(({ severity }) => severity === 'hold');
  const say = (code: string, message: string): Notice[] => [{ severity: 'warning', code, subject, message }];
  return [
    ...(overridden.length > 0
      ? say('HoldOverridden', `its annotation lets this through. ${describeFindings(overridden)}`)
      : []),
    ...(migrations.length > 0 && !risk
      ? say(
          'StorageMigration',
          `every object of ${listOf(
            migrations.map(({ crd }) => crd),
            3,
          )} is rewritten first.`,
        )
      : []),
    ...[...new Set(warnings.map(({ code }) => code))].flatMap((code) =>
      say(code, describeFindings(warnings.filter((finding) => finding.code === code))),
    ),
  ];
}

function removalNotices({ pkg, crds, policy, hold }: Removal, scene: Scene): Notice[] {
  const subject = keyOf(pkg);
  if (hold) return [{ severity: 'hold', subject, ...hold }];
  const objects = describeObjects(crds);
  if (objects === undefined) return [];
  if (policy === 'Orphan') {
    return [{ severity: 'warning', code: 'ObjectsOrphaned', subject, message: `nothing will reconcile ${objects}.` }];
  }
  const cause = isCrossplane(scene)
    ? 'Crossplane protects nothing. To keep them, first stage the package that is to take over, or run xfam migrate.'
    : `Its annotation ${ON_DELETE} asks for that.`;
  return [
    { severity: 'destruction', code: 'ObjectsDestroyed', subject, message: `removing it deletes ${objects}. ${cause}` },
  ];
}

function exclusionNotices(courses: readonly Course[], scene: Scene): Notice[] {
  const running = courses.flatMap((course) => {
    const revision = servingAfter(course, scene);
    return revision
      ? [
          {
            key: course.key,
            revision: Object.assign({}, revision, { spec: { ...revision.spec, desiredState: 'Active' } }),
          },
        ]
      : [];
  });
  const exclusions = exclusionsOf(
    running.map(({ revision }) => revision),
    scene.identities,
  );
  return running.flatMap(({ key, revision }): Notice[] => {
    const message = exclusions.get(revision.metadata.name);
    return message ? [{ severity: 'warning', code: 'LeftOutOfFamily', subject: key, message }] : [];
  });
}

/** Crossplane records a pinned package under its digest, which meets no version constraint. */
function pinNotices(courses: readonly Course[]): Notice[] {
  const pinned = new Map(
    courses
      .filter(({ pkg }) => splitReference(pkg.spec.package).digest)
      .map(({ key, pkg }) => [sourceOf(pkg.spec.package), key]),
  );
  return courses.flatMap(({ key: subject, pkg, content }) =>
    (pkg.spec.skipDependencyResolution ? [] : (content?.meta.dependencies ?? [])).flatMap((dependency): Notice[] => {
      const other = isDigest(dependency.constraint) ? undefined : pinned.get(dependency.package);
      const message = `Crossplane will not see that ${other}, which is pinned to a digest, meets ${dependency.constraint}. Set skipDependencyResolution.`;
      return other ? [{ severity: 'warning', code: 'PinnedDependency', subject, message }] : [];
    }),
  );
}

/** `strict` makes it a refusal. Files that add no CRD pass even then, so that a cluster can get back under. */
export function budgetNotices({ before, after, budget }: Totals['crds'], strict: boolean, changed: boolean): Notice[] {
  if (after <= budget || !changed) return [];
  const message =
    `The cluster would have ${after} CRDs, over its budget of ${budget}. ` +
    'Install fewer services, or choose kinds with a ManagedResourceActivationPolicy.';
  return [{ severity: strict && after > before ? 'refusal' : 'warning', code: 'OverBudget', message }];
}
