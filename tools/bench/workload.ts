// The packages that the benchmark of `trim` installs, made from a folder of CRDs.
import type { CustomResourceDefinition } from '../../apis/crd.ts';
import { FAMILY_LABEL } from '../../apis/metadata.ts';
import { partition, type CrdIdentity } from '../../pkg/authoring/build/partition.ts';
import { documentsInFile, listFiles } from '../../pkg/authoring/source/folder.ts';
import { CONFIG } from '../../pkg/format/family/template.ts';
import { checkDocument } from '../../pkg/format/xpkg/document.ts';
import { UserError } from '../../pkg/util/errors.ts';
import { parseJson } from '../../pkg/util/json.ts';
import type { TestRegistry } from '../../test/supply/server.ts';

export interface WorkloadOptions {
  readonly services?: readonly string[];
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
      crds.push({ ...summary.object.crd, text: `${raw.bytes.toString()}\n`, json });
    }
  }
  if (crds.length === 0) throw new UserError(`${path} holds no CRD.`);
  const { members } = partition(crds, { services: options.services });
  const nameOf = (service: string) => (service === CONFIG ? CONFIG_PROVIDER : `provider-bench-${service}`);
  return new Map(members.map((member) => [nameOf(member.service), member.crds]));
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
