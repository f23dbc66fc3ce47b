// The objects that a user's files declare, checked as far as that is possible without a cluster.
import { basename, dirname } from 'node:path';
import { z } from 'zod';
import type { ImageConfig } from '../../../apis/image-config.ts';
import { apiVersionOf } from '../../../apis/kubernetes.ts';
import { PACKAGE_KINDS } from '../../../apis/package-kinds.ts';
import { FUNCTIONS, PROVIDERS, StoredProvider } from '../../../apis/package.ts';
import { parseReference } from '../../client/oci/reference.ts';
import { messageOf } from '../../util/errors.ts';
import { isValidGlob } from '../crd/selection.ts';
import { subDocument, valueAt, type Document, type Documents, type SkippedFile } from './document.ts';
import { DECLARED_KINDS, declaredKind, type Declared } from './kinds.ts';
import { findRelevantKustomizations, isKustomization, onlyListsFiles } from './kustomize.ts';
import { selectManifests, typeOf, type Manifest } from './objects.ts';
import { describePath, type FileProblem, type Path } from './problems.ts';
import { describeInvalidChoice, parseStrictly } from './strict.ts';
import { xfamKeyProblems } from './xfam-keys.ts';

export interface Files {
  /** Packages and their settings, in the order to write them. */
  readonly manifests: readonly Manifest<Declared>[];
  /** Further, different versions of objects in `manifests`, as when a repository has a folder for each cluster. */
  readonly variants: readonly Manifest<Declared>[];
  /** Packages and settings whose name or image is a variable, as Terraform, Flux or envsubst fill it in. */
  readonly unsubstituted: readonly Document[];
  /** The documents of other kinds, such as Compositions. */
  readonly others: readonly Document[];
  /** The kustomizations that were read as plain files and that may change which packages are declared. */
  readonly unrendered: readonly Document[];
  /** Every kustomization that was read as a plain file. */
  readonly kustomizations: readonly Document[];
  /** Helm templates and other files in the folders that are not plain manifests. */
  readonly skippedFiles: readonly SkippedFile[];
  /** The objects that have a problem and are therefore not among `manifests`, as `Kind/name`. */
  readonly rejected: readonly string[];
  /** Mistakes, which stop every command. */
  readonly problems: readonly FileProblem[];
  /** The syntax errors among `problems`, which hide what a file declares. */
  readonly unreadable: readonly FileProblem[];
  /** One problem for each unrendered overlay. These stop a command that needs the exact objects. */
  readonly overlayProblems: readonly FileProblem[];
  /** One problem for each of `variants`. These too stop only a command that needs the exact objects. */
  readonly variantProblems: readonly FileProblem[];
}

/** Fields that the API takes any text for, and where it reads a misspelt word as the default. */
const CHOICES: Readonly<Record<string, readonly string[]>> = {
  revisionActivationPolicy: ['Automatic', 'Manual'],
  packagePullPolicy: ['IfNotPresent', 'Always', 'Never'],
};

/** Includes what only Crossplane 1 accepts. `crdViolations` tells whether a given cluster does. */
const ACCEPTED_KINDS = [
  { ...PROVIDERS, schema: StoredProvider },
  { ...FUNCTIONS, version: 'v1beta1' },
  ...DECLARED_KINDS,
];

/** Sorts documents into packages with their settings and all else, and collects the mistakes in them. */
export async function parseFiles(read: Documents): Promise<Files> {
  const unsubstituted = read.documents.filter(hasPlaceholder);
  const documents = read.documents.filter(
    (document) => !isKustomization(document) && !unsubstituted.includes(document),
  );
  const selected = selectManifests<Declared>({ documents, problems: [] }, ACCEPTED_KINDS);
  const { manifests, variants, rejected, skipped: others } = selected;
  // An object with one mistake is searched for more, so that a single run reports them all.
  const declaring = [...[...manifests, ...variants].map(({ document }) => document), ...rejected];
  const unrendered = findRelevantKustomizations(read, [...declaring, ...unsubstituted]);
  const overlays = unrendered.filter((document) => !onlyListsFiles(document));
  // A patch is a partial object, so the problems of the files that an overlay names would only mislead.
  const overlayText = JSON.stringify(overlays.map(({ value }) => value));
  const problems = [
    ...selected.problems,
    ...declaring.flatMap(invalidValueProblems),
    ...[...declaring, ...others].flatMap(xfamKeyProblems),
    ...(await deploymentTemplateProblems(declaring)),
  ].filter(({ file }) => overlays.length === 0 || !overlayText.includes(basename(file)));
  const variantProblems = new Set(selected.variantProblems);
  const rank = ({ object }: Manifest<Declared>) => DECLARED_KINDS.indexOf(declaredKind(object));
  return {
    manifests: manifests
      .map((one) => ({ ...one, object: { ...one.object, apiVersion: apiVersionOf(declaredKind(one.object)) } }))
      .sort((a, b) => rank(a) - rank(b) || a.object.metadata.name.localeCompare(b.object.metadata.name)),
    variants,
    unsubstituted,
    others,
    unrendered,
    kustomizations: read.documents.filter(isKustomization),
    skippedFiles: read.skippedFiles ?? [],
    rejected: [...rejected, ...unsubstituted].map(
      (one) => `${typeOf(one).kind}/${String(valueAt(one.value, ['metadata', 'name']))}`,
    ),
    problems: [...read.problems, ...problems.filter((problem) => !variantProblems.has(problem))],
    unreadable: read.problems,
    overlayProblems: overlays.map((overlay) => ({
      file: overlay.locate().file,
      message: `This kustomization is not rendered. ${describeRenderStep(overlay)}`,
    })),
    variantProblems: selected.variantProblems,
  };
}

/** Every problem that stops a command which needs exactly one version of each object, such as `plan`. */
export function strictProblems({ problems, overlayProblems, variantProblems, unsubstituted }: Files): FileProblem[] {
  return overlayProblems.length > 0
    ? [...overlayProblems]
    : [...problems, ...variantProblems, ...unsubstituted.map(placeholderProblem)];
}

function hasPlaceholder(document: Document): boolean {
  const { apiVersion, kind } = typeOf(document);
  const texts = [
    ['metadata', 'name'],
    ['spec', 'package'],
    ['spec', 'version'],
  ].map((path) => valueAt(document.value, path));
  return (
    ACCEPTED_KINDS.some((known) => known.kind === kind && apiVersionOf(known) === apiVersion) &&
    texts.some((text) => typeof text === 'string' && /\$[{\w]|\{\{/.test(text))
  );
}

export function placeholderProblem(document: Document): FileProblem {
  const message = `This ${typeOf(document).kind} has a variable in its name or image. Substitute it and pipe the result to -f -, or leave the file out.`;
  return { ...document.locate(), message };
}

export function describeRenderStep(kustomization: Document): string {
  return `Render it with -k ${dirname(kustomization.locate().file)}, or leave it out with --exclude.`;
}

export function declaredImageConfigs({ manifests }: Files): ImageConfig[] {
  return manifests.map(({ object }) => object).filter((object) => object.kind === 'ImageConfig');
}

/** Reports values that the CRDs accept and that cannot work: misspelt policies, malformed references and globs. */
function invalidValueProblems(document: Document): FileProblem[] {
  const problems: FileProblem[] = [];
  const check = (path: Path, problemWith: (text: string) => string | undefined) => {
    const value = valueAt(document.value, path);
    const message = typeof value === 'string' ? problemWith(value) : undefined;
    if (message) problems.push({ ...document.locate(path), message });
  };
  for (const [field, choices] of Object.entries(CHOICES)) {
    const path = ['spec', field];
    check(path, (text) =>
      choices.includes(text) ? undefined : describeInvalidChoice(describePath(path), text, choices),
    );
  }
  if (Object.hasOwn(PACKAGE_KINDS, typeOf(document).kind)) check(['spec', 'package'], referenceProblem);
  for (const index of Object.keys(valueAt(document.value, ['spec', 'activate']) ?? {})) {
    check(['spec', 'activate', Number(index)], (glob) => (isValidGlob(glob) ? undefined : `"${glob}" is not a glob.`));
  }
  return problems;
}

function referenceProblem(reference: string): string | undefined {
  try {
    parseReference(reference);
    return undefined;
  } catch (error) {
    return `spec.package: ${messageOf(error)}`;
  }
}

/** Checks a runtime config's Deployment template. xfam's CRD takes anything there, so a misspelt field would pass. */
async function deploymentTemplateProblems(documents: readonly Document[]): Promise<FileProblem[]> {
  const path = ['spec', 'deploymentTemplate'];
  const templated = documents.filter(({ value }) => valueAt(value, [...path, 'spec']) instanceof Object);
  if (templated.length === 0) return [];
  const { DeploymentSpec } = await import('./deployment.generated.ts');
  const schema = z.looseObject({ spec: DeploymentSpec });
  return templated.flatMap(
    (document) => parseStrictly(subDocument(document, path, valueAt(document.value, path)), schema).problems,
  );
}
