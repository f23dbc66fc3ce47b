// Packages in memory, for the tests of what decides from their content.
import { summarizeCrd } from '../../apis/crd.ts';
import type { Unstructured } from '../../apis/kubernetes.ts';
import { sourceOf, splitReference } from '../../pkg/client/oci/reference.ts';
import type { PackageContent, PackagedObject, PackageSource } from '../../pkg/format/xpkg/content.ts';
import { needing, repositoryOf } from './catalog.ts';
import { crd } from './packages.ts';

/** The two ways in which a package gives its documents. */
export function reading(documentOf: (object: PackagedObject) => Unstructured): Pick<PackageContent, 'read' | 'use'> {
  return { read: async (object) => documentOf(object), use: async (object, work) => work(documentOf(object)) };
}

export class MemorySource implements PackageSource {
  /** The last path segment of each repository that was asked for. */
  readonly asked = new Set<string>();
  readonly denied = new Set<string>();
  readonly #contents = new Map<string, PackageContent>();

  /** `image` is `name:tag`, and `crds` are names. */
  publish(image: string, crds: readonly string[], needs = {}, meta = {}): this {
    const common = { labels: {}, annotations: {}, capabilities: [] };
    this.#contents.set(repositoryOf(image), {
      digest: `sha256:${String(this.#contents.size).padStart(64, '0')}`,
      meta: { kind: 'Provider', name: sourceOf(image), ...common, dependencies: needing(needs), ...meta },
      objects: crds.map((name) => {
        const { apiVersion, kind } = crd(name);
        return { apiVersion, kind, name, hash: name, crd: summarizeCrd(crd(name)) };
      }),
      warnings: [],
      ...reading(({ name }) => ({ ...crd(name) })),
    });
    return this;
  }

  async resolve(reference: string): Promise<string | undefined> {
    const name = sourceOf(reference).replace(/.*\//, '');
    this.asked.add(name);
    if (this.denied.has(name)) throw new Error(`${name}: denied`);
    return this.#contents.get(reference)?.digest;
  }

  async tags(repository: string): Promise<string[]> {
    const references = [...this.#contents.keys()].filter((reference) => sourceOf(reference) === repository);
    return references.flatMap((reference) => splitReference(reference).tag ?? []);
  }

  async load(reference: string): Promise<PackageContent> {
    const content = this.#contents.get(reference);
    if (!content) throw new Error(`${reference} does not exist`);
    return content;
  }

  meta(reference: string): Promise<PackageContent> {
    return this.load(reference);
  }
}
