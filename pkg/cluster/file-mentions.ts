// Finds the kinds that a user's files need, including through the Configurations that the files declare.
import { COMPOSITIONS } from '../../apis/installed.ts';
import { pullSecretNames, type Package } from '../../apis/package.ts';
import { hasRegistry, sourceOf } from '../client/oci/reference.ts';
import { mentionsIn, mentionsInTemplate, mergeMentions, type Mentions } from '../format/compositions/mentions.ts';
import { describeRenderStep, type Files } from '../format/manifests/files.ts';
import { onlyListsFiles } from '../format/manifests/kustomize.ts';
import { typeOf } from '../format/manifests/objects.ts';
import { describePosition } from '../format/manifests/problems.ts';
import type { PackageSource } from '../format/xpkg/content.ts';
import { highestReference } from '../model/solver/resolution.ts';
import { messageOf } from '../util/errors.ts';
import { mapParallel } from '../util/parallel.ts';

/** Whatever may use further kinds and could not be read in full is named in `unread`. */
export async function readMentionsInFiles(files: Files, source: PackageSource): Promise<Mentions> {
  const packaged = await readDeclaredConfigurations(files, source);
  const unread = [
    ...files.skippedFiles
      .filter(({ usesCrossplane }) => usesCrossplane)
      .map(({ file, reason }) => `${file}: ${reason}`),
    ...files.unsubstituted
      .filter((document) => typeOf(document).kind === 'Configuration')
      .map(
        (document) => `${describePosition(document.locate())}: the Configuration has a variable in its name or image`,
      ),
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

  async function read(pkg: Package, name: string, findReference: () => Promise<string | undefined>): Promise<Mentions> {
    const parts: Mentions[] = [];
    const options = { pullSecrets: pullSecretNames(pkg) };
    try {
      const reference = await findReference();
      if (reference === undefined) throw new Error('no version meets the constraint of its dependent');
      const content = await source.load(requireRegistry(reference), options);
      for (const object of content.objects.filter(({ kind }) => kind === COMPOSITIONS.kind)) {
        parts.push(mentionsIn(await content.read(object), `Composition ${object.name} of Configuration ${name}`));
      }
      for (const dependency of pkg.spec.skipDependencyResolution ? [] : content.meta.dependencies) {
        if (dependency.kind !== 'Configuration' || seen.has(dependency.package)) continue;
        seen.add(dependency.package);
        const listTags = (repository: string) => source.tags(requireRegistry(repository), options);
        parts.push(await read(pkg, dependency.package, () => highestReference(dependency, listTags)));
      }
    } catch (error) {
      parts.push({ mentions: [], unread: [`Configuration ${name}: ${messageOf(error)}`] });
    }
    return mergeMentions(parts);
  }

  return mapParallel(declared, 4, (pkg) => read(pkg, pkg.metadata.name, async () => pkg.spec.package));
}

/** The registry of a short name depends on the version of Crossplane, which files do not show. */
function requireRegistry(reference: string): string {
  if (!hasRegistry(reference)) throw new Error(`${reference} names no registry`);
  return reference;
}
