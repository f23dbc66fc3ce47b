// What a plan checks and reports about the files themselves.
import { CRDS } from '../../../apis/builtin.ts';
import { crdNameOf } from '../../../apis/crd.ts';
import { buildCrd } from '../../../apis/definition.ts';
import { idOf } from '../../../apis/kubernetes.ts';
import { isPackage } from '../../../apis/package-kinds.ts';
import { FUNCTIONS } from '../../../apis/package.ts';
import { ifForbidden } from '../../client/kube/errors.ts';
import { crdViolations } from '../../format/manifests/crd-violations.ts';
import { describeRenderStep, type Files } from '../../format/manifests/files.ts';
import { declaredKind } from '../../format/manifests/kinds.ts';
import { typeOf } from '../../format/manifests/objects.ts';
import { throwProblems } from '../../format/manifests/problems.ts';
import { groupBy } from '../../util/collections.ts';
import { canonicalJson } from '../../util/hash.ts';
import { count, listOf } from '../../util/text.ts';
import type { PlanTarget } from './context.ts';
import type { DeclaredChange } from './edits.ts';
import type { PlanRequest } from './intent.ts';
import { Notice } from './model.ts';

/** Moves the Functions to `others`, for a cluster that does not serve Functions or does not let the user list them. */
export function withoutFunctions(files: Files): Files {
  const functions = files.manifests.filter(({ object }) => object.kind === FUNCTIONS.kind);
  const manifests = files.manifests.filter((manifest) => !functions.includes(manifest));
  return { ...files, manifests, others: [...files.others, ...functions.map(({ document }) => document)] };
}

/**
 * Throws what the cluster's CRDs would refuse of the objects to be written. Where the cluster has no such CRD, xfam's
 * own applies, unless the plan is for a Crossplane whose version is unknown.
 */
export async function assertCrdsAccept(
  { kube, before }: PlanTarget,
  { manifests }: Files,
  edits: readonly DeclaredChange[],
): Promise<void> {
  const written = new Set(edits.filter(({ action }) => action !== 'delete').map(({ object }) => idOf(object)));
  const byKind = groupBy(
    manifests.filter(({ object }) => written.has(idOf(object))),
    ({ object }) => declaredKind(object),
  );
  const problems = await Promise.all(
    [...byKind].map(async ([kind, ofKind]) => {
      const live = await kube?.objects(CRDS).get(crdNameOf(kind)).catch(ifForbidden(undefined));
      const crd = live ?? (before.manager === 'crossplane' || kind === FUNCTIONS ? undefined : buildCrd(kind));
      return crd ? ofKind.flatMap((manifest) => crdViolations(manifest, crd)) : [];
    }),
  );
  throwProblems(problems.flat());
}

/** Says what was not rendered or not planned. A kustomization that was not rendered never passes as "No changes". */
export function fileNotices({ files, base, isApplying }: PlanRequest, changed: boolean): Notice[] {
  // A change to any kustomization may prune composites, whose kinds cannot be told from other applications' kinds.
  const known = new Set(base?.kustomizations.map(({ value }) => canonicalJson(value)));
  const edited = base ? files.kustomizations.filter(({ value }) => !known.has(canonicalJson(value))) : [];
  const unrendered = [...new Set([...files.unrendered, ...edited])].map((document): Notice => ({
    severity: changed || !files.unrendered.includes(document) ? 'warning' : 'refusal',
    code: 'NotRendered',
    message: `${document.locate().file} is not rendered, so the files count whether it lists them or not. ${describeRenderStep(document)}`,
  }));
  const templates = files.skippedFiles
    .filter(({ usesCrossplane }) => usesCrossplane)
    .map(({ file, reason }) =>
      Notice.warning(
        'FileSkipped',
        `${file} is not planned: ${reason} Pipe the rendered output to -f -, or leave the file out with --exclude.`,
      ),
    );
  return [
    ...unrendered,
    ...templates,
    ...crossplane1Notices(files),
    ...skippedNotices(files),
    ...(isApplying ? notAppliedNotices(files) : []),
  ];
}

/** Warns of the packages whose manifests only Crossplane 1 accepts. */
function crossplane1Notices({ manifests }: Files): Notice[] {
  const packages = manifests.filter(({ object }) => isPackage(object));
  return [...groupBy(packages, ({ object }) => declaredKind(object))].flatMap(([kind, ofKind]) => {
    const crd = buildCrd(kind);
    return ofKind.flatMap((manifest): Notice[] => {
      const written = { ...manifest.written, apiVersion: manifest.object.apiVersion };
      const [violation] = crdViolations({ ...manifest, written }, crd);
      if (!violation) return [];
      const message = `only Crossplane 1 accepts this manifest. Before you move to Crossplane 2 or xfam, give spec.package a registry and a version, and replace any controllerConfigRef (xfam doctor --fix).`;
      return [Notice.warning('OnlyCrossplane1', message, idOf(manifest.object))];
    });
  });
}

/** Names the skipped files and fragments. */
function skippedNotices({ others, skippedFiles }: Files): Notice[] {
  const fragments = others.filter((document) => !typeOf(document).kind || !typeOf(document).apiVersion);
  const skipped = new Set([
    ...skippedFiles.filter(({ usesCrossplane }) => !usesCrossplane).map(({ file }) => file),
    ...fragments.map((document) => document.locate().file),
  ]);
  const message = `Skipped what is not a Kubernetes manifest in ${count(skipped.size, 'file')}: ${listOf([...skipped], 3)}.`;
  return skipped.size > 0 ? [Notice.note('Skipped', message)] : [];
}

/** Names the kinds that `apply` leaves to the user. */
function notAppliedNotices({ others }: Files): Notice[] {
  const kinds = new Set(others.map(typeOf).flatMap(({ apiVersion, kind }) => (apiVersion && kind) || []));
  const message = `xfam apply writes only packages and their settings, and not these kinds: ${listOf([...kinds].sort())}.`;
  return kinds.size > 0 ? [Notice.note('NotApplied', message)] : [];
}
