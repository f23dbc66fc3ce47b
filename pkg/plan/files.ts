// The objects that a user's files declare, checked as far as that is possible without a cluster.
import { z } from 'zod';
import * as marks from '../../apis/marks.ts';
import { packageReferenceProblem } from '../../apis/package.ts';
import { isValidGlob } from '../crd/selection.ts';
import { deploymentSpecSchema } from '../manifests/deployment.ts';
import { partOf, valueAt, type Document, type Documents } from '../manifests/document.ts';
import { selectManifests, typeOf, type Manifest } from '../manifests/objects.ts';
import { closest, describePath, type Path, type Problem } from '../manifests/problems.ts';
import { explainChoice, parseStrictly } from '../manifests/strict.ts';
import { parseReference } from '../oci/reference.ts';
import { groupBy } from '../util/collections.ts';
import { messageOf } from '../util/errors.ts';
import { count, listOf } from '../util/text.ts';
import { PRUNE } from './edits.ts';
import { DECLARED_KINDS, type Declared } from './kinds.ts';
import type { Notice } from './model.ts';

export interface Files {
  /** In the order to write them. */
  readonly manifests: readonly Manifest<Declared>[];
  readonly notices: readonly Notice[];
  readonly problems: readonly Problem[];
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
    ['metadata', 'annotations', marks.ON_DELETE],
    ['Orphan', 'Delete'],
  ],
];

const ANNOTATIONS = [
  marks.ON_DELETE,
  marks.ALLOW_UPGRADE,
  marks.MIGRATE_STORAGE,
  marks.RUNTIME_DEADLINE,
  marks.PAUSED,
  PRUNE,
];

export async function declaredIn(read: Documents): Promise<Files> {
  const { manifests, rejected, skipped, problems } = selectManifests(read, DECLARED_KINDS);
  // An object with one mistake is searched for more, so that a single run reports them all.
  const documents = [...manifests.map(({ document }) => document), ...rejected];
  const rank = ({ object }: Manifest<Declared>) => DECLARED_KINDS.findIndex(({ kind }) => kind === object.kind);
  return {
    manifests: manifests.toSorted(
      (a, b) => rank(a) - rank(b) || a.object.metadata.name.localeCompare(b.object.metadata.name),
    ),
    notices: skippedNotice(skipped),
    problems: [...problems, ...documents.flatMap(valueProblems), ...(await templateProblems(documents))],
  };
}

function valueProblems(document: Document): Problem[] {
  const problems: Problem[] = [];
  const check = (path: Path, problemWith: (text: string) => string | undefined) => {
    const value = valueAt(document.value, path);
    const message = typeof value === 'string' ? problemWith(value) : undefined;
    if (message) problems.push({ ...document.locate(path), message });
  };
  const each = (path: Path) => Object.keys(valueAt(document.value, path) ?? {});

  for (const [path, choices] of CHOICES) {
    check(path, (text) => (choices.includes(text) ? undefined : explainChoice(describePath(path), text, choices)));
  }
  for (const key of each(['metadata', 'annotations']).filter((name) => !ANNOTATIONS.includes(name))) {
    const meant = ANNOTATIONS.find((known) => closest(lastPart(key), [lastPart(known)]) && closest(key, [known]));
    check(['metadata', 'annotations', key], () => meant && `Unknown annotation ${key}. Did you mean "${meant}"?`);
  }
  const { kind } = typeOf(document);
  if (kind === 'Provider' || kind === 'Configuration') check(['spec', 'package'], referenceProblem);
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
async function templateProblems(documents: readonly Document[]): Promise<Problem[]> {
  const path = ['spec', 'deploymentTemplate'];
  const templated = documents.filter(({ value }) => valueAt(value, [...path, 'spec']) instanceof Object);
  if (templated.length === 0) return [];
  const schema = z.looseObject({ spec: await deploymentSpecSchema() });
  return templated.flatMap(
    (document) => parseStrictly(partOf(document, path, valueAt(document.value, path)), schema).problems,
  );
}

function skippedNotice(skipped: readonly Document[]): Notice[] {
  if (skipped.length === 0) return [];
  const kinds = [...groupBy(skipped, (document) => typeOf(document).kind || 'no kind').keys()].sort();
  const message = `Skipped ${count(skipped.length, 'document')} that xfam does not plan: ${listOf(kinds)}.`;
  return [{ severity: 'note', code: 'Skipped', message }];
}
