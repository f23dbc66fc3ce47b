// Reads what doctor needs from the cluster and registries, and collects the findings of every check. Writes nothing.
import { CRDS } from '../../../apis/builtin.ts';
import { type CrdSummary, type CustomResourceDefinition, summarizeCrd } from '../../../apis/crd.ts';
import { namesOf, isDeleting } from '../../../apis/kubernetes.ts';
import { labelOf, OWNER_LABEL } from '../../../apis/metadata.ts';
import { keyOf } from '../../../apis/package.ts';
import { hasStatus, ifForbidden } from '../../client/kube/errors.ts';
import { readCompositions } from '../../cluster/compositions.ts';
import { controllerConfigsInUse } from '../../cluster/controller-config.ts';
import { FUNCTIONS_FORBIDDEN, withFunctions } from '../../cluster/functions.ts';
import { readMigrations } from '../../cluster/migration-journal.ts';
import { countObjects } from '../../cluster/objects.ts';
import { readPlatformFacts } from '../../cluster/platform.ts';
import { type ClusterClient, readClusterState } from '../../cluster/read.ts';
import { readResourcesByProvider } from '../../cluster/resource-health.ts';
import type { PackageSource } from '../../format/xpkg/content.ts';
import { platformFindings } from '../../model/report/platform.ts';
import { mapParallel } from '../../util/parallel.ts';
import { functionFindings, missingKindFindings } from './compositions.ts';
import { AS_ANOTHER_USER, notChecked, type Diagnosis } from './diagnosis.ts';
import { duplicateFindings } from './duplicates.ts';
import { deferToGitOps } from './gitops.ts';
import { legacyFindings } from './legacy.ts';
import { lockFindings } from './lock.ts';
import { guardNotes, sleeperFindings, untestedCrossplaneFindings, sharingFindings } from './managers.ts';
import { deferToMigrations, migrationFindings } from './migrations.ts';
import { notReadyFindings } from './not-ready.ts';
import { uninstalledCrdFindings, unlistedCrdFindings } from './object-refs.ts';
import { overheadFindings } from './overhead.ts';
import { terminatingCrdFindings, uncontrolledCrdFindings, danglingControllerFindings } from './ownership.ts';
import { findDeniedAccess, permissionFindings, listAccessChecks } from './permissions.ts';
import {
  readWebhookBackends,
  stoppedCrossplaneFindings,
  tryConversion,
  conversionWebhookFindings,
  type Conversion,
} from './webhooks.ts';

export interface DoctorOptions extends ClusterClient {
  /** Undefined with --offline. Packages are then not compared with what is installed. */
  readonly source: PackageSource | undefined;
  readonly budget: number;
}

const SEVERITIES = ['problem', 'warning', 'note'];

/** Runs the checks that need only a few lists. Every finding that has a repair comes from here. */
export async function examineStructure(client: ClusterClient) {
  const { state, functions } = await withFunctions(client.kube, await readClusterState(client));
  const legacy = await controllerConfigsInUse(client.kube, state.packages);
  const migrations = await readMigrations(client, state);
  const findings = [
    ...danglingControllerFindings(state),
    ...duplicateFindings(state),
    ...lockFindings(state, functions === 'read'),
    ...unlistedCrdFindings(state),
    ...legacyFindings(state, legacy),
    ...functionFindings(state),
    ...(functions === 'forbidden' ? [notChecked('Functions', FUNCTIONS_FORBIDDEN, AS_ANOTHER_USER)] : []),
  ];
  return {
    state,
    migrations,
    hasFunctions: functions === 'read',
    findings: await deferToGitOps(client.kube, state, deferToMigrations(findings, migrations)),
  };
}

/** Runs every check, and returns the findings with problems first, then warnings, then notes. */
export async function examine(options: DoctorOptions): Promise<Diagnosis[]> {
  const { kube, budget } = options;
  const { state, migrations, hasFunctions, findings } = await examineStructure(options);
  const owned = namesOf(state.packages.flatMap((pkg) => state.crdsOf(keyOf(pkg))));
  const { managed, converted } = await readProviderCrds(options, new Set(owned));
  const usage = await countObjects(kube, managed, { atMost: 1 });
  const terminating = state.crds.filter((crd) => isDeleting(crd) && managed.has(crd.metadata.name));
  const conversions = await mapParallel(converted, 8, async ({ crd, service }): Promise<Conversion> => {
    const live = state.crd(crd.name);
    const result = usage.get(crd.name) === 0 ? 'untried' : await tryConversion(kube, crd);
    return { crd: crd.name, service, result, package: live && state.packageOwning(live) };
  });
  const compositions = await readCompositions(kube);
  const platform = await readPlatformFacts(kube, state, { hasFunctions, usage });
  const resources = await readResourcesByProvider(kube, state, usage);
  const all = [
    ...findings,
    ...platformFindings(state, platform),
    ...guardNotes(platform.guard, state),
    ...terminatingCrdFindings(terminating, await countObjects(kube, namesOf(terminating))),
    ...uncontrolledCrdFindings(state, managed, usage),
    ...conversionWebhookFindings(conversions, await readWebhookBackends(options, state).catch(ifForbidden(undefined))),
    ...(await unlessForbidden('Permissions', async () =>
      permissionFindings(state, await findDeniedAccess(options, listAccessChecks(state))),
    )),
    ...(await uninstalledCrdFindings(options.source, state)),
    ...missingKindFindings(state, compositions),
    ...sleeperFindings(state, usage, options.namespace),
    ...notReadyFindings(state, migrations),
    ...migrationFindings(migrations),
    ...untestedCrossplaneFindings(state),
    ...(await stoppedCrossplaneFindings(kube, state).catch(ifForbidden([]))),
    ...sharingFindings(state),
    ...overheadFindings(state, { usage, migrations, compositions, resources }, budget),
  ];
  return deferToMigrations(all, migrations).sort(
    (a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity),
  );
}

/**
 * Returns the names of the CRDs that belong to providers, and those among them with a conversion webhook. CRDs are
 * large, so they are read in small pages and not kept.
 */
async function readProviderCrds({ kube }: ClusterClient, owned: ReadonlySet<string>) {
  const managed = new Set<string>();
  const converted: { crd: CrdSummary; service: string }[] = [];
  const isOurs = (crd: CustomResourceDefinition) =>
    owned.has(crd.metadata.name) ||
    labelOf(crd, OWNER_LABEL) !== undefined ||
    ['crossplane', 'managed'].every((category) => crd.spec.names.categories?.includes(category));
  for await (const page of kube.objects(CRDS).pages({ pageSize: 50 })) {
    for (const crd of page.filter(isOurs)) {
      managed.add(crd.metadata.name);
      const { service, url } = crd.spec.conversion?.webhook?.clientConfig ?? {};
      const address = service ? `${service.namespace}/${service.name}` : url;
      if (address && crd.spec.versions.length > 1) converted.push({ crd: summarizeCrd(crd), service: address });
    }
  }
  return { managed, converted };
}

/** Runs `check`, and turns a 403 into a NotChecked warning about `what`. */
async function unlessForbidden(what: string, check: () => Promise<Diagnosis[]>): Promise<Diagnosis[]> {
  try {
    return await check();
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    return [notChecked(what, error.message, AS_ANOTHER_USER)];
  }
}
