// The packages that the benchmark installs, made from a folder of CRDs.
import type { CustomResourceDefinition } from '../../../apis/crd.ts';
import { FAMILY_LABEL } from '../../../apis/metadata.ts';
import { partition, type CrdIdentity } from '../../../pkg/authoring/build/partition.ts';
import { withConversionWebhook, documentFrom } from '../../../pkg/authoring/source/documents.ts';
import { documentsInFile, listFiles } from '../../../pkg/authoring/source/folder.ts';
import { CONFIG } from '../../../pkg/format/family/template.ts';
import { checkDocument } from '../../../pkg/format/xpkg/document.ts';
import { UserError } from '../../../pkg/util/errors.ts';
import { parseJson } from '../../../pkg/util/json.ts';
import { parseYaml } from '../../../pkg/util/yaml/parse.ts';
import type { TestRegistry } from '../../../test/supply/server.ts';

export interface WorkloadOptions {
  readonly services?: readonly string[];
  readonly monolith?: boolean;
  readonly conversionWebhook?: boolean;
}

export interface Crd extends CrdIdentity {
  /** As its maintainers wrote it. */
  readonly text: string;
  readonly json: string;
}

/** The CRDs by package. A family's config provider comes first. */
export type Workload = ReadonlyMap<string, readonly Crd[]>;

const CONFIG_PROVIDER = 'provider-family-bench';

export const definitionOf = (crd: Crd) => parseJson(crd.json) as CustomResourceDefinition;

/** `path` is a folder or a YAML stream, which may be compressed. */
export async function readWorkload(path: string, options: WorkloadOptions): Promise<Workload> {
  const crds: Crd[] = [];
  for (const file of await listFiles(path, /\.ya?ml(\.gz)?$/, [])) {
    for await (const raw of documentsInFile(file)) {
      if (!raw.bytes.includes('CustomResourceDefinition')) continue;
      const { summary, json = '' } = checkDocument(raw);
      if (summary.role !== 'object' || !summary.object.crd) continue;
      const crd = { ...summary.object.crd, text: `${raw.bytes.toString()}\n`, json };
      const needsWebhook = options.conversionWebhook && !crd.conversionWebhook;
      crds.push(needsWebhook ? { ...crd, text: withConversionWebhook(crd.text, definitionOf(crd)) } : crd);
    }
  }
  if (crds.length === 0) throw new UserError(`${path} holds no CRD.`);
  const { members } = partition(crds, { services: options.services });
  if (options.monolith) return new Map([['provider-bench', members.flatMap((member) => member.crds)]]);
  const nameOf = (service: string) => (service === CONFIG ? CONFIG_PROVIDER : `provider-bench-${service}`);
  return new Map(members.map((member) => [nameOf(member.service), member.crds]));
}

/** The next release: in each package, the first CRD and then every `every`th has another schema. With 0, none has. */
export function withChanges(workload: Workload, every: number): Workload {
  const change = (crd: Crd, index: number) => (index % every === 0 ? retitled(crd) : crd);
  return new Map([...workload].map(([name, crds]) => [name, crds.map(change)]));
}

function retitled(crd: Crd): Crd {
  const definition = parseYaml(crd.text) as CustomResourceDefinition;
  for (const { schema } of definition.spec.versions) Object.assign(schema?.openAPIV3Schema ?? {}, { title: 'Changed' });
  return { ...crd, text: documentFrom(definition) };
}

export async function publish(
  registry: TestRegistry,
  workload: Workload,
  tag: string,
  capabilities?: readonly string[],
): Promise<void> {
  const labels = workload.has(CONFIG_PROVIDER) ? { [FAMILY_LABEL]: CONFIG_PROVIDER } : undefined;
  const config = { provider: `${registry.host}/acme/${CONFIG_PROVIDER}`, version: `>=${tag}` };
  for (const [name, crds] of workload) {
    const meta = {
      apiVersion: 'meta.pkg.crossplane.io/v1',
      kind: 'Provider',
      // The tag makes a package differ from the last even if none of its CRDs does.
      metadata: { name, labels, annotations: { release: tag } },
      spec: { capabilities, dependsOn: labels && name !== CONFIG_PROVIDER ? [config] : [] },
    };
    await registry.publish(`acme/${name}:${tag}`, meta, ...crds.map(({ text }) => text));
  }
}
