// Builds one package from a folder with a crossplane.yaml.
import { basename, dirname } from 'node:path';
import { RUNTIME } from '../../apis/marks.ts';
import type { MetaDocument } from '../../apis/package-meta.ts';
import { attempt } from '../oci/artifact.ts';
import { versionOf } from '../oci/reference.ts';
import { UsageError, UserError } from '../util/errors.ts';
import { assemble } from '../xpkg/assemble.ts';
import { buildPackage } from '../xpkg/build.ts';
import { metaOf } from '../xpkg/meta.ts';
import { crdOf, distinctObjects, documentFrom } from './documents.ts';
import { readFolder } from './folder.ts';
import { findRuntimes } from './runtimes.ts';
import type { Runtime } from './spec.ts';
import { packageNameOf, parsePackage } from './template.ts';
import type { BuiltPackage, Workshop } from './workshop.ts';

export interface PackageSpec {
  /** The crossplane.yaml. */
  readonly file: string;
  readonly meta: MetaDocument;
  readonly to: string;
  readonly runtime?: Runtime;
  /** Files and folders to leave out, relative to the package's folder. */
  readonly ignore?: readonly string[];
}

export async function buildSingle(spec: PackageSpec, workshop: Workshop): Promise<BuiltPackage> {
  const reference = parsePackage(spec.to, { tagged: true });
  const runtime = runtimeOf(spec);
  const objects = await attempt('build', dirname(spec.file), () => readObjects(spec, workshop));
  const service = spec.meta.metadata.name;
  const packages = [{ service, name: packageNameOf(spec.to) }];
  const found = await findRuntimes({ runtime, packages, version: versionOf(reference), platforms: [] }, workshop);
  const runtimes = found.get(service) ?? [];
  const meta = documentFrom(runtimes.length === 0 && spec.meta.kind === 'Provider' ? marked(spec.meta) : spec.meta);
  return {
    service,
    reference,
    artifact: await buildPackage([meta, ...objects.map(({ bytes }) => bytes)], runtimes, workshop.spool),
    crds: objects.filter(crdOf).length,
    platforms: runtimes.map(({ platform }) => platform),
  };
}

function runtimeOf({ meta: { kind, metadata }, runtime }: PackageSpec): Runtime {
  const isMarked = metadata.annotations?.[RUNTIME] === 'none';
  if (kind === 'Configuration' || isMarked) {
    if (!runtime || runtime.kind === 'none') return { kind: 'none' };
    const why = isMarked ? `has the annotation ${RUNTIME}: none` : 'is a Configuration';
    throw new UsageError(`${metadata.name} ${why}, so it takes no runtime.`);
  }
  if (runtime) return runtime;
  throw new UsageError(`A ${kind} needs a runtime. Give --runtime IMAGE or --binaries DIR, or else --no-runtime.`);
}

function marked(meta: MetaDocument): MetaDocument {
  const annotations = { ...meta.metadata.annotations, [RUNTIME]: 'none' };
  return { ...meta, metadata: { ...meta.metadata, annotations } };
}

async function readObjects({ file, meta, ignore = [] }: PackageSpec, workshop: Workshop) {
  const documents = await readFolder(dirname(file), [basename(file), ...ignore], workshop.spool);
  const second = documents.find(({ summary }) => summary.role === 'meta');
  if (second) throw new UserError(`${second.place} is a second meta document; leave it out with --ignore`);
  const objects = distinctObjects(documents, (text) => workshop.warn(text));
  const { warnings } = assemble([{ role: 'meta', meta: metaOf(meta, file) }, ...objects.map(({ summary }) => summary)]);
  for (const warning of warnings) workshop.warn(`An installer will say: ${warning}`);
  return objects;
}
