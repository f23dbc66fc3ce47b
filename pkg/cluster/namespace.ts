// Finds the namespace that the package manager runs in, which is also where the providers' pods run.
import { DEPLOYMENTS } from '../../apis/builtin.ts';
import { leaseExpiryTime, LEASES } from '../../apis/lease.ts';
import { labelOf } from '../../apis/metadata.ts';
import type { Kube } from '../client/kube/api.ts';
import { ifForbidden } from '../client/kube/errors.ts';
import { type CrossplaneJob, crossplaneLease, xfamLease } from '../model/state/managers.ts';
import { UserError } from '../util/errors.ts';
import { listOf } from '../util/text.ts';

export const DEFAULT_NAMESPACE = 'crossplane-system';

/** The namespaces that show a package manager. In each list, Crossplane's come before xfam's. */
export interface ManagerNamespaces {
  /** A manager holds a live Lease there, or has a Deployment there. */
  readonly installed: readonly string[];
  /** A manager's Lease has lapsed there, as after the manager was uninstalled. */
  readonly former: readonly string[];
}

/** `asked` is the user's `--namespace`. It is refused if the manager is known to run elsewhere. */
export function chooseNamespace({ installed, former }: ManagerNamespaces, asked: string | undefined): string {
  if (asked === undefined) return installed[0] ?? former[0] ?? DEFAULT_NAMESPACE;
  if (installed.length === 0 || installed.includes(asked)) return asked;
  throw new UserError(
    `No package manager runs in the namespace ${asked}. One runs in ${listOf([...new Set(installed)])}. ` +
      'Leave out --namespace, and unset POD_NAMESPACE.',
  );
}

/** Lists that the user may not read count as empty, so a user with rights in one namespace names it with `-n`. */
export async function readManagerNamespaces(kube: Kube): Promise<ManagerNamespaces> {
  const [crossplaneLeases, xfamLeases, deployments] = await Promise.all([
    listLeasesNamed(kube, crossplaneLease('packages')),
    listLeasesNamed(kube, xfamLease('packages')),
    kube
      .metadata(DEPLOYMENTS)
      .list({ labelSelector: 'app.kubernetes.io/name in (crossplane,xfam)' })
      .catch(ifForbidden([])),
  ]);
  const leases = [...crossplaneLeases, ...xfamLeases];
  const deploymentsOfChart = (chart: string) =>
    deployments.filter((deployment) => labelOf(deployment, 'app.kubernetes.io/name') === chart);
  const installed = [
    ...leases.filter((lease) => leaseExpiryTime(lease) > Date.now()),
    ...deploymentsOfChart('crossplane'),
    ...deploymentsOfChart('xfam'),
  ];
  return {
    installed: installed.flatMap(({ metadata }) => metadata.namespace ?? []),
    former: leases.flatMap(({ metadata }) => metadata.namespace ?? []),
  };
}

/** The namespaces that have Crossplane's Lease for `job`. */
export async function crossplaneNamespaces(kube: Kube, job: CrossplaneJob): Promise<string[]> {
  const leases = await listLeasesNamed(kube, crossplaneLease(job));
  return leases.flatMap(({ metadata }) => metadata.namespace ?? []);
}

/** The Leases of that name in all namespaces. Empty if listing them is forbidden. */
function listLeasesNamed(kube: Kube, name: string) {
  return kube
    .objects(LEASES)
    .list({ fieldSelector: `metadata.name=${name}` })
    .catch(ifForbidden([]));
}
