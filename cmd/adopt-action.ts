// The action of `xfam adopt`.
import { FAMILY_LABEL } from '../apis/metadata.ts';
import { keyOf, PROVIDERS } from '../apis/package.ts';
import { PACKAGE_STATE } from '../pkg/cluster/kinds.ts';
import { readClusterState } from '../pkg/cluster/read.ts';
import { throwProblems } from '../pkg/format/manifests/problems.ts';
import { familiesFor, type Candidate } from '../pkg/command/plan/adopt.ts';
import { buildReport } from '../pkg/model/report/report.ts';
import { UserError } from '../pkg/util/errors.ts';
import { mapParallel } from '../pkg/util/parallel.ts';
import { toYamlStream } from '../pkg/util/yaml/emit.ts';
import { connect } from './connect.ts';
import type { ClusterFlags } from './options.ts';
import { readFiles } from './planner.ts';
import type { FileFlags } from './planning.ts';
import { openSource, type RegistryFlags } from './source.ts';
import { print, progress } from './terminal.ts';

export interface AdoptFlags extends ClusterFlags, RegistryFlags, FileFlags {}

export async function run(flags: AdoptFlags): Promise<void> {
  const { families, remarks } = familiesFor(await (flags.filename || flags.kustomize ? inFiles : inCluster)(flags));
  for (const remark of remarks) progress(remark);
  if (families.length === 0) throw new UserError('No Provider was found that is a service of a family.');
  print(toYamlStream(families).trimEnd());
}

async function inFiles(flags: AdoptFlags): Promise<Candidate[]> {
  const { manifests, problems } = await readFiles(flags);
  throwProblems(problems);
  const objects = manifests.map(({ object }) => object);
  const imageConfigs = objects.filter((object) => object.kind === 'ImageConfig');
  const source = await openSource(flags, { namespace: flags.namespace, imageConfigs });
  const providers = objects.filter((object) => object.kind === 'Provider');
  return mapParallel(providers, 8, async (provider) => {
    const { meta } = await source.meta(provider.spec.package);
    return { provider, family: meta.labels[FAMILY_LABEL] };
  });
}

async function inCluster(flags: AdoptFlags): Promise<Candidate[]> {
  const kube = await connect(flags);
  const state = await readClusterState({ kube, namespace: flags.namespace }, PACKAGE_STATE).finally(() => kube.close());
  const entries = new Map(buildReport(state).packages.map((entry) => [entry.key, entry]));
  return state.list(PROVIDERS).map((provider) => {
    const { family, origin } = entries.get(keyOf(provider)) ?? {};
    return { provider, family, isDependency: origin === 'dependency' };
  });
}
