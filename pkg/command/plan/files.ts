// The objects that a user's files declare, checked as far as that is possible without a cluster.
import { dirname } from 'node:path';
import { z } from 'zod';
import { apiVersionOf } from '../../../apis/kubernetes.ts';
import { PACKAGE_KINDS } from '../../../apis/package-kinds.ts';
import { FUNCTIONS, packageReferenceProblem } from '../../../apis/package.ts';
import { parseReference } from '../../client/oci/reference.ts';
import { isValidGlob } from '../../format/crd/selection.ts';
import { subDocument, valueAt, type Document, type Documents } from '../../format/manifests/document.ts';
import { isKustomization, onlyListsFiles } from '../../format/manifests/kustomize.ts';
import { selectManifests, typeOf, type Manifest } from '../../format/manifests/objects.ts';
import { closest, describePath, type Path, type FileProblem } from '../../format/manifests/problems.ts';
import { describeInvalidChoice, parseStrictly } from '../../format/manifests/strict.ts';
import { groupBy } from '../../util/collections.ts';
import { messageOf } from '../../util/errors.ts';
import { count, listOf } from '../../util/text.ts';
import { PRUNE } from './edits.ts';
import { type Declared, DECLARED_KINDS, kindOf } from './kinds.ts';
import type { Notice } from './model.ts';
import * as entries from '../../../apis/metadata.ts';

export interface Files {
  /** In the order to write them. */
  readonly manifests: readonly Manifest<Declared>[];
  /** The documents of other kinds, such as Compositions. */
  readonly others: readonly Document[];
  /** The kustomizations among the files. They only list files, as any other is a problem. */
  readonly unrendered: readonly Document[];
  /** The objects that have a problem and are therefore not among `manifests`, as `Kind/name`. */
  readonly rejected: readonly string[];
  readonly problems: readonly FileProblem[];
  /** Those problems that hide which objects the files hold. */
  readonly unreadable: readonly FileProblem[];
}

/** Fields that the API takes any text for, and where it reads a misspelt word as the default. */
const CHOICES: readonly (readonly [Path, readonly string[]])[] = [
  [
    ['spec', 'revisionActivationPolicy'],
    ['Automatic', 'Manual'],
  ],
  [
    ['spec', 'packagePullPolicy'],
    ['IfNotPresent', 'Always', 'Never'],
  ],
  [
    ['metadata', 'annotations', entries.ON_DELETE],
    ['Orphan', 'Delete'],
  ],
  [
    ['metadata', 'labels', entries.MANAGED_LABEL],
    ['true', 'false'],
  ],
];

const ANNOTATIONS = [
  entries.ON_DELETE,
  entries.ALLOW_UPGRADE,
  entries.MIGRATE_STORAGE,
  entries.RUNTIME_DEADLINE,
  entries.PAUSED,
  entries.XFAM_PAUSED,
  PRUNE,
];

/** Many repositories still write Functions in the version that they had first. */
const KINDS = [...DECLARED_KINDS, { ...FUNCTIONS, version: 'v1beta1' }];

export async function declaredIn(read: Documents): Promise<Files> {
  const unrendered = read.documents.filter(isKustomization);
  const overlays = unrendered.filter((document) => !onlyListsFiles(document));
  // The files of an overlay are patches, and their problems would only mislead.
  if (overlays.length > 0) {
    const problems = overlays.map(overlayProblem);
    return { manifests: [], others: [], unrendered, rejected: [], problems, unreadable: problems };
  }
  const plain = { ...read, documents: read.documents.filter((document) => !unrendered.includes(document)) };
  const { manifests, rejected, skipped, problems } = selectManifests(plain, KINDS);
  // An object with one mistake is searched for more, so that a single run reports them all.
  const documents = [...manifests.map(({ document }) => document), ...rejected];
  const rank = ({ object }: Manifest<Declared>) => DECLARED_KINDS.findIndex(({ kind }) => kind === object.kind);
  return {
    manifests: manifests
      .map((one) => ({ ...one, object: { ...one.object, apiVersion: apiVersionOf(kindOf(one.object)) } }))
      .sort((a, b) => rank(a) - rank(b) || a.object.metadata.name.localeCompare(b.object.metadata.name)),
    others: skipped,
    unrendered,
    rejected: rejected.map((one) => `${typeOf(one).kind}/${String(valueAt(one.value, ['metadata', 'name']))}`),
    unreadable: read.problems,
    problems: [...problems, ...documents.flatMap(valueProblems), ...(await templateProblems(documents))],
  };
}

function overlayProblem(document: Document): FileProblem {
  return { file: document.locate().file, message: `This kustomization is not rendered. ${renderAdvice(document)}` };
}

function renderAdvice(document: Document): string {
  return `Render it with -k ${dirname(document.locate().file)}, or leave it out with --exclude.`;
}

/** The same files for a cluster in which Functions are skipped. */
export function withoutFunctions(files: Files): Files {
  const functions = files.manifests.filter(({ object }) => object.kind === FUNCTIONS.kind);
  const manifests = files.manifests.filter((manifest) => !functions.includes(manifest));
  return { ...files, manifests, others: [...files.others, ...functions.map(({ document }) => document)] };
}

/** Files that were not rendered never pass as the same as the cluster. */
export function fileNotices({ others, unrendered }: Files, changed: boolean): Notice[] {
  const notices = unrendered.map((document): Notice => ({
    severity: changed ? 'warning' : 'refusal',
    code: 'NotRendered',
    message: `${document.locate().file} is not rendered, so the files count whether it lists them or not. ${renderAdvice(document)}`,
  }));
  return [...notices, ...skippedNotice(others)];
}

function valueProblems(document: Document): FileProblem[] {
  const problems: FileProblem[] = [];
  const check = (path: Path, problemWith: (text: string) => string | undefined) => {
    const value = valueAt(document.value, path);
    const message = typeof value === 'string' ? problemWith(value) : undefined;
    if (message) problems.push({ ...document.locate(path), message });
  };
  const each = (path: Path) => Object.keys(valueAt(document.value, path) ?? {});

  for (const [path, choices] of CHOICES) {
    check(path, (text) =>
      choices.includes(text) ? undefined : describeInvalidChoice(describePath(path), text, choices),
    );
  }
  for (const key of each(['metadata', 'annotations']).filter((name) => !ANNOTATIONS.includes(name))) {
    const meant = ANNOTATIONS.find((known) => closest(lastPart(key), [lastPart(known)]) && closest(key, [known]));
    check(['metadata', 'annotations', key], () => meant && `Unknown annotation ${key}. Did you mean "${meant}"?`);
  }
  if (Object.hasOwn(PACKAGE_KINDS, typeOf(document).kind)) check(['spec', 'package'], referenceProblem);
  for (const index of each(['spec', 'activate'])) {
    check(['spec', 'activate', Number(index)], (glob) => (isValidGlob(glob) ? undefined : `"${glob}" is not a glob.`));
  }
  return problems;
}

function lastPart(key: string): string {
  return key.slice(key.indexOf('/') + 1);
}

function referenceProblem(reference: string): string | undefined {
  try {
    parseReference(reference);
  } catch (error) {
    return `spec.package: ${messageOf(error)}`;
  }
  const problem = packageReferenceProblem(reference);
  return problem && `spec.package ${problem}.`;
}

/** The CRD takes anything for a Deployment's template, so a misspelt field would pass unseen. */
async function templateProblems(documents: readonly Document[]): Promise<FileProblem[]> {
  const path = ['spec', 'deploymentTemplate'];
  const templated = documents.filter(({ value }) => valueAt(value, [...path, 'spec']) instanceof Object);
  if (templated.length === 0) return [];
  const { DeploymentSpec } = await import('../../format/manifests/deployment.generated.ts');
  const schema = z.looseObject({ spec: DeploymentSpec });
  return templated.flatMap(
    (document) => parseStrictly(subDocument(document, path, valueAt(document.value, path)), schema).problems,
  );
}

function skippedNotice(skipped: readonly Document[]): Notice[] {
  if (skipped.length === 0) return [];
  const kinds = [...groupBy(skipped, (document) => typeOf(document).kind || 'no kind').keys()].sort();
  const checked = kinds.includes('Composition')
    ? ' Compositions are only checked against the packages that change.'
    : '';
  const message = `Skipped ${count(skipped.length, 'document')} that xfam does not plan: ${listOf(kinds)}.${checked}`;
  return [{ severity: 'note', code: 'Skipped', message }];
}
