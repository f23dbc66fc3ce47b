import { Command } from 'commander';
import { FAMILY_LABEL } from '../apis/metadata.ts';
import { keyOf, PROVIDERS } from '../apis/package.ts';
import { hasRegistry } from '../pkg/client/oci/reference.ts';
import { PACKAGE_STATE } from '../pkg/cluster/kinds.ts';
import { DEFAULT_NAMESPACE } from '../pkg/cluster/namespace.ts';
import { type ClusterClient, readClusterState } from '../pkg/cluster/read.ts';
import { buildFamilies, type Candidate } from '../pkg/command/plan/adopt.ts';
import { declaredImageConfigs, strictProblems } from '../pkg/format/manifests/files.ts';
import { throwProblems } from '../pkg/format/manifests/problems.ts';
import { buildReport } from '../pkg/model/report/report.ts';
import { UserError } from '../pkg/util/errors.ts';
import { mapParallel } from '../pkg/util/parallel.ts';
import { toYamlStream } from '../pkg/util/yaml/emit.ts';
import { withCluster, withClusterFlags, type ClusterFlags } from './shared/cluster.ts';
import { readFiles, type FileFlags, withFileFlags } from './shared/files.ts';
import { withExamples } from './shared/options.ts';
import { openSource, type RegistryFlags, withoutCluster, withRegistryFlags } from './shared/registry.ts';
import { print, progress } from './shared/terminal.ts';

export function adoptCommand(): Command {
  const command = new Command('adopt')
    .description(
      'Print the ProviderFamily that would take over the Providers of the cluster or of files. Writes nothing.',
    )
    .action(adopt);
  return withExamples(withRegistryFlags(withClusterFlags(withFileFlags(command))), {
    'From what the cluster runs': 'xfam adopt > family.yaml',
    'From a repository, with no cluster': 'xfam adopt -f providers/ > family.yaml',
  });
}

interface AdoptFlags extends ClusterFlags, RegistryFlags, FileFlags {}

async function adopt(flags: AdoptFlags): Promise<void> {
  const { families, remarks } = buildFamilies(
    await (flags.filename || flags.kustomize ? candidatesInFiles(flags) : withCluster(flags, candidatesInCluster)),
  );
  for (const remark of remarks) progress(remark);
  if (families.length === 0) throw new UserError('No Provider was found that is a service of a family.');
  print(toYamlStream(families).trimEnd());
}

/** The Providers that the files declare. Each package's family label is read from its registry. */
async function candidatesInFiles(flags: AdoptFlags): Promise<Candidate[]> {
  const files = await readFiles(flags);
  throwProblems(strictProblems(files));
  const imageConfigs = declaredImageConfigs(files);
  const source = await openSource(flags, { namespace: DEFAULT_NAMESPACE, imageConfigs });
  const providers = files.manifests.map(({ object }) => object).filter((object) => object.kind === 'Provider');
  return withoutCluster(() =>
    mapParallel(providers, 8, async (provider) => {
      if (!hasRegistry(provider.spec.package)) {
        throw new UserError(
          `Provider ${provider.metadata.name} names no registry, which a ProviderFamily needs. Add it to spec.package.`,
        );
      }
      const { meta } = await source.meta(provider.spec.package);
      return { provider, family: meta.labels[FAMILY_LABEL] };
    }),
  );
}

/** The cluster's Providers, each with its family label and whether it was installed as a dependency. */
async function candidatesInCluster(cluster: ClusterClient): Promise<Candidate[]> {
  const state = await readClusterState(cluster, PACKAGE_STATE);
  const entries = new Map(buildReport(state).packages.map((entry) => [entry.key, entry]));
  return state.list(PROVIDERS).map((provider) => {
    const { family, origin } = entries.get(keyOf(provider)) ?? {};
    return {
      provider,
      family,
      isDependency: origin === 'dependency',
      isHandedOver: state.isHandedOver(keyOf(provider)),
    };
  });
}
