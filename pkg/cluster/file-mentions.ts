// Finds the kinds that a user's files need, including through the Configurations that the files declare.
import { COMPOSITIONS } from '../../apis/installed.ts';
import { pullSecretsOf } from '../../apis/package.ts';
import { hasRegistry, isDigest, sourceOf, withVersion } from '../client/oci/reference.ts';
import { mentionsIn, mentionsInTemplate, mergeMentions, type Mentions } from '../format/compositions/mentions.ts';
import { describeRenderStep, type Files } from '../format/manifests/files.ts';
import { onlyListsFiles } from '../format/manifests/kustomize.ts';
import { describePosition } from '../format/manifests/problems.ts';
import type { PackageSource } from '../format/xpkg/source.ts';
import { highestFirst, parseConstraint } from '../model/solver/constraint.ts';
import { messageOf } from '../util/errors.ts';
import { mapParallel } from '../util/parallel.ts';

/** Whatever may use further kinds and could not be read in full is named in `unread`. */
export async function readMentionsInFiles(files: Files, source: PackageSource): Promise<Mentions> {
  const packaged = await readDeclaredConfigurations(files, source);
  const unread = [
    ...files.skippedFiles
      .filter(({ usesCrossplane }) => usesCrossplane)
      .map(({ file, reason }) => `${file}: ${reason}`),
    ...files.unrendered
      .filter((one) => !onlyListsFiles(one))
      .map((one) => `${one.locate().file}: the kustomization is not rendered. ${describeRenderStep(one)}`),
  ];
  return mergeMentions([
    ...files.others.map((document) => mentionsIn(document.value, describePosition(document.locate()))),
    ...packaged,
    { mentions: files.skippedFiles.flatMap(({ file, text }) => mentionsInTemplate(text, file)), unread },
  ]);
}

/** Fetches each declared Configuration and, at any depth, the Configurations that it depends on. */
async function readDeclaredConfigurations({ manifests, variants }: Files, source: PackageSource): Promise<Mentions[]> {
  const declared = [...manifests, ...variants]
    .map(({ object }) => object)
    .filter((one) => one.kind === 'Configuration');
  const seen = new Set(declared.map(({ spec }) => sourceOf(spec.package)));

  async function read(
    name: string,
    locate: () => Promise<string>,
    pullSecrets: string[],
    withDependencies: boolean,
  ): Promise<Mentions> {
    const parts: Mentions[] = [];
    try {
      const content = await source.load(requireRegistry(await locate()), { pullSecrets });
      for (const object of content.objects.filter(({ kind }) => kind === COMPOSITIONS.kind)) {
        parts.push(mentionsIn(await content.read(object), `Composition ${object.name} of Configuration ${name}`));
      }
      for (const { kind, package: repository, constraint } of withDependencies ? content.meta.dependencies : []) {
        if (kind !== 'Configuration' || seen.has(repository)) continue;
        seen.add(repository);
        parts.push(await read(repository, () => highestMatch(repository, constraint, pullSecrets), pullSecrets, true));
      }
    } catch (error) {
      parts.push({ mentions: [], unread: [`Configuration ${name}: ${messageOf(error)}`] });
    }
    return mergeMentions(parts);
  }

  async function highestMatch(repository: string, constraint: string, pullSecrets: string[]): Promise<string> {
    if (isDigest(constraint)) return withVersion(repository, constraint);
    const parsed = parseConstraint(constraint);
    const [tag] = parsed ? highestFirst(await source.tags(requireRegistry(repository), { pullSecrets }), parsed) : [];
    if (tag === undefined) throw new Error(`no version meets ${constraint}`);
    return withVersion(repository, tag);
  }

  return mapParallel(declared, 4, (pkg) =>
    read(pkg.metadata.name, async () => pkg.spec.package, pullSecretsOf(pkg), !pkg.spec.skipDependencyResolution),
  );
}

/** The registry of a short name depends on the version of Crossplane, which files do not show. */
function requireRegistry(reference: string): string {
  if (!hasRegistry(reference)) throw new Error(`${reference} names no registry`);
  return reference;
}
